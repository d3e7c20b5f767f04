import numpy as np
import pytest
import yaml

from hyperfit_ros import InputError, calibrate_magnetometer
from hyperfit_ros.io import mag_file
from hyperfit_ros.simulation.magnetometer import drive, tumble
from test.calibration.magnetometer.runs import record


@pytest.mark.parametrize('motion', [tumble, drive])
def test_a_calibration_comes_back_exactly(tmp_path, motion):
    saved = calibrate_magnetometer(record(motion, disturbed=0.1).log)
    mag_file.save(tmp_path / 'mag.yaml', saved)
    loaded = mag_file.load(tmp_path / 'mag.yaml')
    np.testing.assert_equal(mag_file.payload(loaded), mag_file.payload(saved))


@pytest.mark.parametrize(
    'change',
    [
        {'model': 'best'},
        {'offset': [1, 2]},
        {'offset': [1, 2, float('nan')]},
        {'matrix': [[1, 0, 0], [0, 1, 0], [0, 0, -1]]},
        {'matrix': [[1, 0.1, 0], [-0.1, 1, 0], [0, 0, 1]]},
        {'matrix': 'identity'},
        {'field_strength': 0},
        {'unobserved_axis': None, 'model': 'planar'},
        {'counts': 3},
        {'covariance': [[0] * 9] * 4},
    ],
)
def test_a_damaged_value_is_named(tmp_path, change):
    path = tmp_path / 'mag.yaml'
    mag_file.save(path, calibrate_magnetometer(record(count=200).log))
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | change))
    with pytest.raises(InputError, match=f'is damaged: {next(iter(change))}'):
        mag_file.load(path)
