import gzip
import re
from itertools import chain

import numpy as np
import pytest
from openpyxl import Workbook

from hyperfit_ros import FitError, InputError, calibrate_magnetometer
from hyperfit_ros.io import mag_log
from test.calibration.magnetometer.runs import record

FIELD = np.round(record(count=200).log * 1e6, 2)
TIME = np.arange(200) / 50
NOISE = np.round(np.random.default_rng(0).normal(size=(200, 3)), 3)
COLUMNS = {'t': TIME, 'm': FIELD, 'n': NOISE, 'o': NOISE[:, 0], 'f': FIELD[:, :2], '1': TIME * 0}


def read_log(*arguments):
    log = mag_log.read_log(*arguments)
    return log.samples, log.name


def write(folder, header, layout):
    """Write a log with the columns that `layout` names by the keys of COLUMNS."""
    path, values = folder / 'log.csv', np.column_stack([COLUMNS[key] for key in layout])
    np.savetxt(path, values, '%g', ',', header=header, comments='', encoding='utf-8')
    return path


@pytest.mark.parametrize(
    ('header', 'layout'),
    [
        ('x,y,z', 'm'),
        ('Fs,50\nmx,my,mz', 'm'),
        ('time,X (µT),Y (µT),Z (µT),Absolute (µT)', 'tmo'),
        ('ax,ay,az,gx,gy,gz,mx,my,mz', 'nnm'),
        ('x,y,z,MAG_X,MAG_Y,MAG_Z', 'nm'),
        ('time_usec,xacc,yacc,zacc,xmag,ymag,zmag', 'tnm'),
        ('TimeUS,MagX,MagY,MagZ,OfsX,OfsY,OfsZ,MOX,MOY,MOZ', 'tmnn'),
        ('accel_x,accel_y,accel_z,Bx,By,Bz', 'nm'),
        ('timestamp,magnetometer_ga[0],magnetometer_ga[1],magnetometer_ga[2]', 'tm'),
        ('mag_bias_x,mag_bias_y,mag_bias_z,compass x,compass y,compass z', 'nm'),
        (
            '%time,'
            + ','.join(f'field.magnetic_field{n}' for n in ('.x', '.y', '.z'))
            + ''.join(f',field.magnetic_field_covariance{n}' for n in range(9)),
            'tmnnn',
        ),
    ],
)
def test_columns_are_picked_by_their_names(tmp_path, header, layout):
    samples, origin = read_log(write(tmp_path, header, layout))
    np.testing.assert_array_equal(samples, FIELD)
    assert 'first three' not in origin


def test_axes_are_put_in_order(tmp_path):
    np.testing.assert_array_equal(read_log(write(tmp_path, 'mz,my,mx', 'm'))[0], FIELD[:, ::-1])


@pytest.mark.parametrize(('header', 'layout'), [('', 'f'), ('t,mag_x,mag_y', 'tf')])
def test_a_log_may_hold_only_x_and_y(tmp_path, header, layout):
    np.testing.assert_array_equal(read_log(write(tmp_path, header, layout))[0], FIELD[:, :2])


@pytest.mark.parametrize('layout', ['m', 'mt', 'mn'])
def test_without_names_the_first_three_are_taken_and_that_is_said(tmp_path, layout):
    samples, origin = read_log(write(tmp_path, '', layout))
    np.testing.assert_array_equal(samples, FIELD)
    assert 'first three' in origin


@pytest.mark.parametrize(
    ('header', 'layout'),
    [
        ('', 'tm'),
        ('', '1m'),
        ('', 'mnm'),
        ('mag1_x,mag1_y,mag1_z,mag2_x,mag2_y,mag2_z', 'mm'),
        ('x,y,z,x,y,z', 'nm'),
        ('accel_x,accel_y,accel_z', 'm'),
        ('a,b,c,d', 'om'),
        ('mag_x,mag_y,magz', 'm'),
    ],
)
def test_an_ambiguous_log_asks_for_columns(tmp_path, header, layout):
    with pytest.raises(InputError, match='--columns'):
        read_log(write(tmp_path, header, layout))


def test_columns_can_be_given_by_name_or_number(tmp_path):
    path = write(tmp_path, 'a,b,c,d', 'om')
    np.testing.assert_array_equal(read_log(path, ['B', '3', 'd'])[0], FIELD)
    with pytest.raises(InputError, match='not all different'):
        read_log(path, ['b', '2', 'd'])


@pytest.mark.parametrize('header', ['', 'mx,my,mz'])
def test_an_unreadable_axis_is_named_and_not_dropped(tmp_path, header):
    path = write(tmp_path, header, 'm')
    path.write_text(re.sub(r',-([\d.]+)\n', r',(\1)\n', path.read_text().replace(',-', ',', 9)))
    with pytest.raises(InputError, match='is not a number'):
        read_log(path)


def test_semicolons_and_decimal_commas_give_the_same_samples(tmp_path):
    path = write(tmp_path, 'mx,my,mz', 'm')
    path.write_text(path.read_text().replace(',', ';').replace('.', ',').replace('\n', '\r\n\r\n'))
    np.testing.assert_array_equal(read_log(path)[0], FIELD)


@pytest.mark.parametrize('name', ['mag/bazhin.txt', 'mag/qmc5883l_suarez_noisy.csv'])
def test_real_tumbles_give_the_full_model(data, manifest, name):
    found, expected = calibrate_magnetometer(read_log(data / name)[0]), manifest[name]
    assert found.model == 'full' and not found.disturbed
    np.testing.assert_allclose(found.offset, expected['offset'], atol=0.015 * found.field_strength)
    assert found.norm_spread == pytest.approx(expected['norm_spread'], rel=0.1)


def test_a_real_log_of_arcs_and_a_disturbance_gives_no_full_model(data):
    samples, origin = read_log(data / 'mag/xio_disturbed.csv')
    assert 'Magnetometer X' in origin
    try:
        outcome = calibrate_magnetometer(samples).model
    except FitError:
        outcome = 'refused'
    assert outcome in ('refused', 'planar')


def lines(form, *columns):
    return [form.format(*row) for row in np.column_stack(columns).tolist()]


def saved(folder, text, name='log.txt'):
    (folder / name).write_bytes(text if isinstance(text, bytes) else '\n'.join(text).encode())
    return folder / name


@pytest.mark.parametrize(
    ('header', 'time_unit', 'rate_unit', 'current_unit'),
    [
        ('t,mx,my,mz,gx,gy,gz,current', 1, 1, 1),
        ('TimeUS,MagX,MagY,MagZ,GyrX,GyrY,GyrZ,Curr', 1e-6, 1, 1),
        (
            'time,mag_x,mag_y,mag_z,gyro_x (deg/s),gyro_y (deg/s),gyro_z (deg/s),I (mA)',
            1e-3,
            np.pi / 180,
            1e-3,
        ),
        (
            'stamp,Bx,By,Bz,angular_velocity.x,angular_velocity.y,angular_velocity.z,amps',
            1e-9,
            1,
            1,
        ),
    ],
)
def test_time_gyro_and_current_come_in_si_units(
    tmp_path, header, time_unit, rate_unit, current_unit
):
    columns = TIME / time_unit, FIELD, NOISE / rate_unit, (9 + TIME) / current_unit
    log = mag_log.read_log(saved(tmp_path, [header, *lines(','.join(['{}'] * 8), *columns)]))
    np.testing.assert_allclose(log.times, TIME)
    np.testing.assert_allclose(log.gyro.values, NOISE)
    np.testing.assert_allclose(log.amperes, 9 + TIME)


@pytest.mark.parametrize(
    'form',
    [
        '{},{{}},{{}},{{}}',
        '{}: {{}} {{}} {{}}',
        '{{}};{{}};{{}};{}',
        '\x1b[0;32m{}\x1b[0m,{{}},{{}},{{}}',
        '\x1b[0;32mI (1234) {}: {{}} {{}} {{}}\x1b[0m',
    ],
)
@pytest.mark.parametrize('interleaved', [True, False])
def test_the_magnetometers_rows_are_picked_by_their_tag(tmp_path, form, interleaved):
    other, own = lines(form.format('ACC'), NOISE), lines(form.format('Mag'), FIELD)
    mixed = (
        chain.from_iterable(zip(other, other, own, strict=True)) if interleaved else other * 4 + own
    )
    path = saved(tmp_path, mixed)
    np.testing.assert_array_equal(read_log(path)[0], FIELD)
    np.testing.assert_array_equal(read_log(path, (), 'acc')[0][0], NOISE[0])


def test_rows_tagged_as_a_gyro_are_the_gyro(tmp_path):
    rows = lines('GYR,{},{},{},{}', TIME, NOISE) + lines('MAG,{},{},{},{}', TIME, FIELD)
    log = mag_log.read_log(saved(tmp_path, rows))
    np.testing.assert_array_equal(log.samples, FIELD)
    np.testing.assert_array_equal(log.gyro.values, NOISE)


@pytest.mark.parametrize(
    ('header', 'first', 'second'),
    [('I,MagX,MagY,MagZ', '0', '1'), ('', '0', '1'), ('', 'left', 'right'), ('', 'MAG1', 'MAG2')],
)
def test_interleaved_compasses_ask_for_rows(tmp_path, header, first, second):
    both = lines(first + ',{},{},{}', FIELD + 20), lines(second + ',{},{},{}', FIELD)
    path = saved(tmp_path, [header, *chain.from_iterable(zip(*both, strict=True))])
    with pytest.raises(InputError, match='--rows'):
        read_log(path)
    np.testing.assert_array_equal(read_log(path, (), second)[0], FIELD)
    with pytest.raises(InputError, match='--rows'):
        read_log(path, (), '7')


def test_a_prefix_that_hides_an_axis_is_named(tmp_path):
    with pytest.raises(InputError, match='may hide the x axis'):
        read_log(saved(tmp_path, lines('field is {},{},{}', FIELD)))


def test_a_state_in_each_row_is_no_second_compass(tmp_path):
    rows = lines('{},{},{},parked,3', FIELD[:50]) + lines('{},{},{},moving,2', FIELD[50:])
    np.testing.assert_array_equal(
        read_log(saved(tmp_path, ['x,y,z,state,accuracy', *rows]))[0], FIELD
    )


def test_counts_printed_unsigned_are_read_signed(tmp_path, caplog):
    counts = np.round(10 * FIELD)
    np.testing.assert_array_equal(
        read_log(saved(tmp_path, lines('{},{},{}', counts % 2**16)))[0], counts
    )
    assert '16-bit' in caplog.text
    centred = read_log(saved(tmp_path, lines('{},{},{}', counts + 2**15)))[0]
    np.testing.assert_array_equal(centred, counts + 2**15)


def spreadsheet(path):
    book = Workbook()
    for row in [['Compass run'], ['mx', 'my', 'mz'], *FIELD.tolist()]:
        book.active.append(row)
    book.save(path)


ECHO = 'header:\n  frame_id: imu\nmagnetic_field:\n  x: {}\n  y: {}\n  z: {}\n---'
PLAIN = '\n'.join(lines('{},{},{}', FIELD)).encode()


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('monitor.txt', lines('12:00:01.250 -> {},{},{}', FIELD)),
        ('terminal.log', lines('[2024-05-01 12:00:01.250] {} {} {}', FIELD)),
        ('clock.txt', lines('12:00:01.250 {},{},{}', FIELD)),
        ('quoted.csv', lines('"12:00:01.250 -> {}","{}","{}"', FIELD)),
        ('logger.txt', lines('[INFO] [1700000000.25] [compass]: {}, {}, {}', FIELD)),
        ('boot.txt', b'\x80\xe0rl\0l\x9c\x9e|\n' + PLAIN),
        ('powershell.txt', PLAIN.decode().encode('utf-16')),
        ('echo.txt', [*lines(ECHO, FIELD), 'header: [']),
        ('log.jsonl', lines('{{"mag": {{"x": {}, "y": {}, "z": {}}}, "ok": true}}', FIELD)),
        ('log.json', ['[', ','.join(lines('{{"mag": [{}, {}, {}]}}', FIELD)), ']']),
        ('log.csv.gz', gzip.compress(PLAIN)),
        ('log.npy', lambda path: np.save(path, FIELD)),
        ('log.xlsx', spreadsheet),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_other_formats_give_the_same_samples(tmp_path, name, content):
    content(tmp_path / name) if callable(content) else saved(tmp_path, content, name)
    np.testing.assert_array_equal(read_log(tmp_path / name)[0], FIELD)


@pytest.mark.parametrize('name', ['log.gz', 'log.xlsx', 'log.npy'])
def test_a_file_that_is_not_what_its_suffix_says_is_named(tmp_path, name):
    with pytest.raises(InputError, match='cannot read'):
        read_log(saved(tmp_path, PLAIN, name))
