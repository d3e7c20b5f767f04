import re

import pytest
from click.testing import CliRunner

from hyperfit_ros.cli.main import main


def demo(tmp_path, *arguments):
    plot = tmp_path / 'demo.png'
    result = CliRunner().invoke(main, ['demo', '--plot', str(plot), *arguments])
    assert result.exit_code == 0, result.output
    assert plot.read_bytes().startswith(b'\x89PNG')
    return lambda pattern: float(re.search(pattern, result.output)[1])


def test_demo_tracks_both_targets_and_calibrates_the_magnetometer(tmp_path):
    figure = demo(tmp_path, '--duration', '3')
    assert figure(r'ball: .* RMS error (\S+) mm') < 6
    assert figure(r'ellipsoid: .* RMS error (\S+) mm') < 6
    assert figure(r'(\S+) deg calibrated') == pytest.approx(0.8, abs=0.3)


def test_demo_calibrates_two_lidars(tmp_path):
    figure = demo(tmp_path, '--two-lidars', '--duration', '8')
    assert figure(r'error +(\S+) mm') < 10
    assert figure(r'error .* mm, (\S+) deg') < 0.2


def test_demo_calibrates_a_camera_against_a_lidar(tmp_path):
    figure = demo(tmp_path, '--rig', '--duration', '7')
    assert figure(r'error +(\S+) mm') < 10
    assert figure(r'error .* mm, (\S+) deg') < 0.2
