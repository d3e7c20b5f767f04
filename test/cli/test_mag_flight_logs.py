"""A simulated autopilot flies with wrong parameters, and must be right with the exported ones."""

import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from hyperfit_ros.cli.main import main
from test.calibration.magnetometer.runs import MOTOR, travel, turned
from test.io.flight_log_writing import axes, write_dataflash, write_telemetry, write_ulog

ORIENTATIONS = {0: np.eye(3), 2: turned(90), 4: turned(180), 8: turned(roll=180)}
FLIGHT = travel(rate=20, mount=ORIENTATIONS[2], motor=MOTOR, delay=0.03, dip=-60)
TRUTH = FLIGHT.directions @ FLIGHT.vehicle.mount.T
DEVICE = 15_012_897
ARDUPILOT = {
    **axes('COMPASS_OFS_{}', [50.0, -20, 10]),
    **axes('COMPASS_DIA_{}', [1.1, 0.9, 1]),
    **axes('COMPASS_ODI_{}', [0.05, 0, -0.02]),
    **axes('COMPASS_MOT_{}', [1.0, 2, -1]),
    **axes('COMPASS_MOT2_{}', [80.0, 0, 0]),
    'COMPASS_MOTCT': 2,
    'COMPASS_SCALE': 1.1,
    'COMPASS_ORIENT': 8,
    'COMPASS_EXTERNAL': 1,
    'COMPASS_DEV_ID': DEVICE,
}
PX4 = {'CAL_MAG0_ID': 7, 'CAL_MAG1_ID': DEVICE, 'CAL_MAG1_ROT': 4, 'CAL_MAG1_XOFF': 0.1}


def vector(parameters, pattern):
    return np.array([parameters[pattern.format(axis)] for axis in 'XYZ'])


def matrix(parameters, diagonal, off_diagonal):
    (xx, yy, zz), (xy, xz, yz) = vector(parameters, diagonal), vector(parameters, off_diagonal)
    return np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])


def ardupilot(parameters, tesla):
    """AP_Compass_Backend's rotate_field and correct_field."""
    field = 1e7 * tesla @ ORIENTATIONS[parameters['COMPASS_ORIENT']].T
    field = (field + vector(parameters, 'COMPASS_OFS_{}')) * parameters['COMPASS_SCALE']
    field = field @ matrix(parameters, 'COMPASS_DIA_{}', 'COMPASS_ODI_{}')
    return field + np.outer(FLIGHT.current, vector(parameters, 'COMPASS_MOT_{}'))


def px4(parameters, tesla):
    """calibration::Magnetometer::Correct, with the current in kiloamperes."""
    field = 1e4 * tesla + np.outer(FLIGHT.current / 1000, vector(parameters, 'CAL_MAG1_{}COMP'))
    field = field - vector(parameters, 'CAL_MAG1_{}OFF')
    field = field @ matrix(parameters, 'CAL_MAG1_{}SCALE', 'CAL_MAG1_{}ODIAG')
    return field @ ORIENTATIONS[parameters['CAL_MAG1_ROT']].T


def worst_degrees(fields):
    cosines = np.sum(fields * TRUTH, axis=1) / np.linalg.norm(fields, axis=1)
    return np.degrees(np.arccos(cosines.min()))


def dataflash(folder, **changes):
    stamps = {'TimeUS': 1e6 * (1 + FLIGHT.times), 'I': 0}
    motor = np.outer(FLIGHT.current, vector(ARDUPILOT, 'COMPASS_MOT_{}'))
    offsets, fields = vector(ARDUPILOT, 'COMPASS_OFS_{}'), ardupilot(ARDUPILOT, FLIGHT.samples)
    messages = {
        'MAG': stamps | axes('Mag{}', fields) | axes('Ofs{}', offsets) | axes('MO{}', motor),
        'IMU': {'TimeUS': 1e6 * (1 + FLIGHT.gyro_times), 'I': 0} | axes('Gyr{}', FLIGHT.gyro),
        'BAT': stamps | {'Curr': FLIGHT.current},
        'GPS': {'TimeUS': [1e6], 'Status': 3, 'GMS': 0, 'GWk': 2300, 'Lat': 48.0, 'Lng': 11.0},
    }
    return write_dataflash(folder / 'flight.BIN', ARDUPILOT | changes, messages)


def telemetry(folder, parameters=ARDUPILOT):
    fields = ardupilot(ARDUPILOT, FLIGHT.samples)
    columns = 1 + FLIGHT.times, fields, FLIGHT.gyro[::10], FLIGHT.current
    return write_telemetry(folder / 'flight.tlog', parameters, *columns)


def ulog(folder, **changes):
    stamps = {'timestamp': 1e6 * (1 + FLIGHT.times)}
    gyro = axes('gyro_rad[{}]', FLIGHT.gyro, '012')
    messages = {
        'sensor_mag': stamps | {'device_id': DEVICE} | axes('{}', 1e4 * FLIGHT.samples, 'xyz'),
        'sensor_combined': {'timestamp': 1e6 * (1 + FLIGHT.gyro_times)} | gyro,
        'battery_status': stamps | {'current_a': FLIGHT.current},
    }
    return write_ulog(folder / 'flight.ulg', PX4 | changes, messages)


def mag(*arguments):
    return CliRunner().invoke(main, ['mag', *map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    lines = mag(*arguments, '--json').output.splitlines()
    return json.loads(next(line for line in lines if line.startswith('{')))


@pytest.mark.parametrize('write', [dataflash, telemetry])
def test_ardupilot_is_right_with_the_export(tmp_path, write):
    found = report(write(tmp_path), '--export', 'ardupilot')
    exported = found['export']
    assert worst_degrees(ardupilot(ARDUPILOT | exported, FLIGHT.noiseless)) < 0.3
    assert (exported['COMPASS_DEV_ID'], exported['COMPASS_ORIENT']) == (DEVICE, 2)
    assert found['old_parameters']['COMPASS_OFS_X'] == 50
    assert found['heading_residual_deg']['after'] < 1.5 < found['heading_residual_deg']['before']


def test_px4_is_right_with_the_export_in_the_slot_of_the_device(tmp_path):
    exported = report(ulog(tmp_path), '--export', 'px4')['export']
    assert worst_degrees(px4(exported, FLIGHT.noiseless)) < 0.3
    assert exported['CAL_MAG_COMP_TYP'] == 2
    assert f'param set CAL_MAG1_ID {DEVICE}\n' in mag(ulog(tmp_path), '--export', 'px4').output


def test_a_compass_that_px4_has_not_met_takes_a_free_slot(tmp_path):
    exported = report(ulog(tmp_path, CAL_MAG1_ID=9), '--export', 'px4')['export']
    assert (exported['CAL_MAG2_ID'], exported['CAL_MAG2_ROT']) == (DEVICE, 2)


def test_a_logged_place_scales_the_field_and_throttle_terms_are_cleared(tmp_path):
    path, picture = dataflash(tmp_path, COMPASS_MOTCT=1), tmp_path / 'headings.png'
    found = report(path, '--export', 'ardupilot', '--plot', picture)
    fields = ardupilot(ARDUPILOT | found['export'], FLIGHT.noiseless)
    np.testing.assert_allclose(np.linalg.norm(fields, axis=1), 487, atol=4)  # near Munich, 2024
    assert found['export']['COMPASS_MOT2_X'] == 0 and picture.stat().st_size


def test_an_internal_compass_that_is_turned_is_not_exported(tmp_path):
    result = mag(dataflash(tmp_path, COMPASS_EXTERNAL=0), '--export', 'ardupilot')
    assert result.exit_code == 1 and "board's orientation" in result.output


def test_telemetry_without_parameters_is_not_taken_for_raw(tmp_path):
    result = mag(telemetry(tmp_path, {}), '--export', 'ardupilot')
    assert result.exit_code == 2 and '--raw' in result.output
    assert 'is not undone' in mag(telemetry(tmp_path, {})).output


@pytest.mark.parametrize(
    ('options', 'status', 'words'),
    [
        ('--no-gyro', 1, 'too little coverage'),
        ('--rows 1', 1, 'takes one of 0'),
        ('--export ardupilot', 2, 'use --export px4'),
    ],
)
def test_what_a_log_cannot_give_is_named(tmp_path, options, status, words):
    result = mag(ulog(tmp_path), *options.split())
    assert result.exit_code == status and words in result.output


@pytest.mark.parametrize('suffix', ['.ulg', '.bin', '.tlog'])
def test_a_file_that_is_no_flight_log_is_named(tmp_path, suffix):
    (tmp_path / f'log{suffix}').write_text('1,2,3\n' * 50)
    result = mag(tmp_path / f'log{suffix}')
    assert result.exit_code == 1 and f'log{suffix}' in result.output


@pytest.mark.parametrize('write', [dataflash, telemetry, ulog])
def test_a_log_that_was_cut_short_is_read_up_to_the_cut(tmp_path, write):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:-77])
    assert report(path)['model'] == 'full'


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'pyulog', None)
    assert 'pip install pyulog' in mag(ulog(tmp_path)).output


def test_every_compass_of_a_real_flight_is_reported(data):
    found = report(data / 'motion/arducopter.bin', '--export', 'ardupilot')
    assert [each['device_id'] for each in found['compasses']] == [73225, 131874, 66826]
    offsets = vector(found['export'], 'COMPASS_OFS_{}')
    np.testing.assert_allclose(offsets, [-97, 118, 213], atol=30)
