from pathlib import Path

import numpy as np
import pytest
import yaml

from hyperfit_ros import InputError, calibrate_magnetometer
from hyperfit_ros.io import mag_file
from hyperfit_ros.io.calibration_file import plain
from hyperfit_ros.simulation.magnetometer import drive, tumble
from test.calibration.magnetometer.runs import MOTOR, record, travel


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


def test_what_a_gyro_and_a_current_add_comes_back_exactly(tmp_path):
    log = travel(seconds=30, motor=MOTOR, delay=0.02)
    saved = calibrate_magnetometer(log.samples, **log.aids, current=log.current)
    mag_file.save(tmp_path / 'mag.yaml', saved)
    loaded = mag_file.load(tmp_path / 'mag.yaml')
    np.testing.assert_equal(mag_file.payload(loaded), mag_file.payload(saved))
    assert all(getattr(loaded, name) is not None for name in ('motor', 'rotation', 'gyro_bias'))


@pytest.mark.parametrize('model', ['full', 'planar'])
def test_a_file_of_the_first_release_loads_whole_and_corrects_as_it_did(model):
    """Release 0.1.0 wrote these files, and gave the corrections in `corrected.yaml`."""
    folder = Path(__file__).parent / 'magnetometer_v1'
    loaded, written = (
        mag_file.load(folder / f'{model}.yaml'),
        (folder / f'{model}.yaml').read_text(),
    )
    attributes = plain(mag_file.payload(loaded)) | {'kind': 'magnetometer', 'version': 1}
    assert {k: v for k, v in attributes.items() if v is not None} == {
        k: v for k, v in yaml.safe_load(written).items() if v is not None
    }
    then = yaml.safe_load((folder / 'corrected.yaml').read_text())
    np.testing.assert_allclose(loaded.apply(then['raw'], current=5.0), then[model], rtol=1e-14)
