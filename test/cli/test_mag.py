import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

from hyperfit_ros.cli.main import main
from hyperfit_ros.io import mag_file
from hyperfit_ros.simulation.magnetometer import drive, scatter
from test.calibration.magnetometer.runs import cap, record

RUN = record(count=600, disturbed=0.1)


@pytest.fixture
def mag(tmp_path):
    """Run the command on samples, saved in microtesla."""

    def invoke(*options, samples=RUN.log):
        np.savetxt(tmp_path / 'log.txt', samples * 1e6)
        arguments = ['mag', str(tmp_path / 'log.txt'), *map(str, options)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return invoke


def test_the_verdict_names_columns_model_unit_and_disturbances(mag):
    result = mag()
    assert result.exit_code == 0
    for words in ('first three', 'full model', 'heading error', 'microtesla', 'disturbed  rows'):
        assert words in result.output


def test_json_and_the_saved_file_agree(mag, tmp_path):
    printed = json.loads(mag('--json', '--output', tmp_path / 'mag.yaml').output.split('\n')[1])
    np.testing.assert_allclose(printed['offset'], RUN.sensor.offset * 1e6, atol=0.2)
    assert printed['matrix'] == mag_file.load(tmp_path / 'mag.yaml').matrix.tolist()


@pytest.mark.parametrize('samples', [RUN.log, record(drive).log[:, :2]])
def test_a_plot_is_written(mag, tmp_path, samples):
    assert mag('--plot', tmp_path / 'mag.png', samples=samples).exit_code == 0
    assert (tmp_path / 'mag.png').read_bytes().startswith(b'\x89PNG')


def test_a_refused_run_keeps_the_last_good_file(mag, tmp_path):
    path = tmp_path / 'mag.yaml'
    mag('--output', path)
    good = path.read_bytes()
    result = mag('--output', path, samples=record(partial(scatter, z=cap(30))).log)
    assert result.exit_code == 1 and 'turn' in result.output
    assert path.read_bytes() == good


def test_an_export_prints_the_autopilots_parameters(mag):
    result = mag('--export', 'ardupilot', '--unit', 'uT', '--frame', 'frd', '--raw')
    line = next(line for line in result.output.splitlines() if line.startswith('COMPASS_OFS_X,'))
    assert float(line.split(',')[1]) == pytest.approx(-1e7 * RUN.sensor.offset[0], abs=2)


@pytest.mark.parametrize(
    ('options', 'words'),
    [
        ('--export px4 --frame flu --raw', 'needs --unit'),
        ('--unit counts', 'expected the unit'),
        ('--columns 1', 'two or three'),
        ('--field-strength nan', 'a number > 0'),
        ('--topic /imu/mag', 'for bags'),
    ],
)
def test_a_wrong_call_is_named(mag, options, words):
    result = mag(*options.split())
    assert result.exit_code == 2 and words in result.output


def test_the_log_is_never_overwritten(mag, tmp_path):
    assert mag('--output', tmp_path / 'log.txt').exit_code == 2
