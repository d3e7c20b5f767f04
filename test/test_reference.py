"""The manual and the shipped files agree with the code."""

import re
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import hyperfit_ros
from hyperfit_ros import limits
from hyperfit_ros.cli.main import COMMANDS
from hyperfit_ros.nodes.extrinsics_publisher import settings as publisher_settings
from hyperfit_ros.nodes.landmark import settings as landmark_settings
from hyperfit_ros.nodes.lidar_calibration import settings as lidar_settings
from hyperfit_ros.nodes.mag_calibration import settings as mag_settings
from hyperfit_ros.nodes.sim import settings as sim_settings
from hyperfit_ros.nodes.tracker import settings as tracker_settings
from hyperfit_ros.settings import markdown_table

ROOT = Path(__file__).parents[1]
MANUAL = '\n'.join(page.read_text(encoding='utf-8') for page in ROOT.glob('docs/*.md'))
NODES = (
    tracker_settings,
    mag_settings,
    lidar_settings,
    sim_settings,
    landmark_settings,
    publisher_settings,
)


@pytest.mark.parametrize(
    'settings', [*(node.SETTINGS for node in NODES), tracker_settings.TARGET_SETTINGS]
)
def test_manual_holds_each_nodes_parameter_table(settings):
    table = markdown_table(settings)
    if table not in MANUAL:
        pytest.fail(f'the manual should hold this table:\n\n{table}', pytrace=False)


@pytest.mark.parametrize('name', COMMANDS)
def test_manual_lists_each_commands_options(name):
    """The page describes --json and --plot once, for all."""
    options = import_module(f'hyperfit_ros.cli.{name}').command.params
    flags = {each.opts[0] for each in options if each.param_type_name == 'option'}
    (row,) = re.findall(rf'^\| \[`{name}[ `].*', MANUAL, re.MULTILINE)
    assert set(re.findall(r'`(--[\w-]+)`', row)) == flags - {'--json', '--plot'}


def test_manual_names_every_public_call_and_limit():
    assert [name for name in hyperfit_ros.__all__ if f'`{name}' not in MANUAL] == []
    bounds = {name: value for name, value in vars(limits).items() if name.startswith('MAX_')}
    assert [name for name, value in bounds.items() if f' {value:,}' not in MANUAL] == []


def test_package_metadata_has_one_version():
    version = ElementTree.parse(ROOT / 'package.xml').findtext('version')
    assert version == hyperfit_ros.__version__
    assert re.search(r"version='(.*)'", (ROOT / 'setup.py').read_text())[1] == version


@pytest.mark.parametrize('path', sorted(ROOT.glob('config/*.rviz')), ids=lambda path: path.stem)
def test_rviz_config_shows_the_nodes_markers(path):
    displays = yaml.safe_load(path.read_text())['Visualization Manager']['Displays']
    assert any(d['Topic']['Value'].endswith('/markers') for d in displays if 'Topic' in d)
