import numpy as np
import pytest

from hyperfit_ros import InputError
from hyperfit_ros.io import table_sources
from hyperfit_ros.io.table import read_table
from hyperfit_ros.limits import MAX_FILE_BYTES

VALUES = np.array([[1.5, -2, 3.25], [4, 5.5, -6], [7.125, 8, 1900.5], [0.5, 1e-5, 2]])


def rows(form, decimal='.'):
    return ''.join(form.format(*(f'{v:g}'.replace('.', decimal) for v in row)) for row in VALUES)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding='utf-8'):
        (tmp_path / 'table.csv').write_bytes(text.encode(encoding))
        return read_table(tmp_path / 'table.csv')

    return read


@pytest.mark.parametrize(
    'text',
    [
        rows('{},{},{}\n'),
        rows('{}, {}, {}\r\n\r\n'),
        rows('{}\t{}\t{}\t\r'),
        rows('  {}   {} {}\n'),
        rows('{};{};{}\n;;\n', ','),
        rows('{} {} {}\n', ','),
        rows('"{}","{}","{}"\n', ','),
        rows('X: {} Y: {} Z: {}\n'),
        rows('[{}, {}, {}]\n'),
        rows('{},{},{}\n').replace('-2', '\N{MINUS SIGN}2'),
        rows('{};{};{}\n', ',').replace('1900', '1.900'),
        rows('{},{},{}\n') + 'Total,1,2\n',
        '4\n' + rows('{} {} {}\n# 1 2 3\n') + 'End of data',
        '\ufeff' + rows('{},{},{}\n').rstrip(),
    ],
)
def test_every_way_of_saving_gives_the_same_numbers(read, text, caplog):
    table = read(text)
    np.testing.assert_array_equal(table.select(table.numeric_columns), VALUES)
    assert table.names == ()
    assert not caplog.text


@pytest.mark.parametrize(
    'text',
    [
        'x,y,z\n' + rows('{},{},{}\n'),
        'Fs,50.00\nInitialization time,60\nX, Y, Z\n' + rows('{},{},{}\n'),
        'Run 7 of 2024;;\n;;\n"x";"y";"z"\nm;m;m\n' + rows('{};{};{}\n', ','),
        'Scan of hall\n//X Y Z\n4\n' + rows('{} {} {}\n'),
        '# x, y, z\n' + rows('{} {} {}\nx y z\n'),
        'time,frame,x,y,z\n' + rows('2024-01-02 10:00:00,"a, b",{},{},{}\n'),
        'x,y,z\n' + rows('{},{},{},7\n'),
        ',x,y,z,note\n' + rows('0,{},{},{}\n').replace('-6', '-6,bumped'),
    ],
)
def test_columns_are_found_by_name(read, text):
    table = read(text)
    np.testing.assert_array_equal(table.select([table.index(name) for name in 'xyz']), VALUES)


def test_a_unit_stays_with_its_name_between_spaces(read):
    assert read('x (uT) y (uT) z [uT]\n' + rows('{} {} {}\n')).names == (
        'x (uT)',
        'y (uT)',
        'z [uT]',
    )


def test_one_clear_thousands_mark_settles_the_rest(read):
    table = read('"1,250.5",3\n"2,000",4.5\n')
    np.testing.assert_array_equal(table.values, [[1250.5, 3], [2000, 4.5]])


def test_two_columns_and_blank_cells_are_kept(read):
    table = read('rate,50\nx,y\n1,2\n3,\n5,6\n')
    np.testing.assert_array_equal(table.select([0, 1]), [[1, 2], [3, np.nan], [5, 6]])


@pytest.mark.parametrize('form', ['{};{};{}', '{} {} {}', '10:00;"{}";;;{};{};'])
def test_no_row_is_lost_between_blocks(read, form):
    values = np.arange(60_000.0).reshape(-1, 3) / 4
    lines = [form.format(*row).replace('.', ',') for row in values]
    lines.insert(12_345, form.format(*'xyz'))
    table = read('\n'.join(lines))
    np.testing.assert_array_equal(table.select(table.numeric_columns), values)


def test_the_broken_last_line_of_a_serial_log_is_left_out_and_reported(read, caplog):
    np.testing.assert_array_equal(read(rows('{},{},{}\n') + '1,2').select([0, 1, 2]), VALUES)
    assert 'line 5: 2 values where other rows have 3' in caplog.text


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'is empty'),
        ('x,y,z\n', 'no rows'),
        (rows('{},{},{}\n') * 2 + rows('{},{},{} m\n'), "line 9: '3.25 m' is not a number"),
        ('x,y,z\n1,5,2,25,-3,5\n', 'both decimals and columns'),
        ('980;1,250;3\n1,020;990;4\n', "'1,020' could be 1.020 or 1020"),
    ],
)
def test_an_unclear_file_names_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text).select([0, 1, 2])


def test_an_unknown_column_lists_the_names(read):
    table = read('a,b,c\n1,2,3\n')
    assert table.index('3') == table.index('C') == 2
    with pytest.raises(InputError, match='1 to 3 or one of: a, b, c'):
        table.index('4')


@pytest.mark.parametrize('encoding', ['utf-16', 'utf-16-le', 'utf-16-be', 'cp1252', 'utf-8-sig'])
def test_any_common_encoding_is_read(read, encoding):
    table = read('x (µT),y (µT),z (µT)\n' + rows('{},{},{}\r\n'), encoding)
    assert table.names[0] == 'x (µT)'
    np.testing.assert_array_equal(table.values, VALUES)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / 'huge.csv').open('wb') as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match='the limit is'):
        read_table(tmp_path / 'huge.csv')


def test_too_many_rows_are_refused_before_any_is_parsed(read, monkeypatch):
    monkeypatch.setattr(table_sources, 'MAX_ROWS', 100)
    with pytest.raises(InputError, match='over the limit of 100 rows'):
        read('no numbers here\n' * 2000)
