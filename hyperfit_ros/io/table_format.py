"""How a text table is written: its separator, its header and where its numbers start."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from hyperfit_ros.errors import InputError

HEAD_LINES = 600
"""Lines that show the format: room for a long preamble, and still only milliseconds of work."""
NOT_DATA = re.compile(
    r'\s*(#(?![A-Z/0]+[!?,;])|//|%|"?(total|sum|mean|average)\b)'
    r'|.*?\b([A-Z]\w*):\d[" ]*[,;\t].*\b\3:\d\b',
    re.I,
)
"""Comments, summary rows, and headers such as ParaView's "Points:0", "Points:1".

A spreadsheet's error, such as #N/A, is only a bad cell.
"""
# In order of preference when several read equally many numbers. None is any white space.
_SEPARATORS = (';', '\t', '|', ',', None)
_NO_VALUE = {'', 'na', 'n/a', '#n/a', 'null', 'none', '-', '--'}
_DECORATION = re.compile(r'^\[?[A-Za-z_]\w*\]?\s*[:=]|^[\[(](?!.*\)$)|^([^(]*)[\]);]$')
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_NAME = re.compile(r'"[^"]*"|\S+(?:\s*[(\[][^)\]]*[)\]])?')


def split(line: str, separator: str | None) -> list[str]:
    """The cells of one line, without their quotes."""
    if separator is None:
        return line.replace('"', ' ').split()
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def number(cell: str) -> float | None:
    """The value of a cell: NaN if it is blank, and None if it is text."""
    try:
        return float(cell.replace(',', '.'))
    except ValueError:
        cell = unicodedata.normalize('NFKC', cell)
        cell = ' '.join(cell.replace('\N{MINUS SIGN}', '-').split()).strip("'")
    if cell.lower() in _NO_VALUE:
        return math.nan
    cell = _DECORATION.sub(r'\1', cell).strip()  # as in "X: 1.5" or "[1, 2, 3]"
    grouped = _GROUPED.fullmatch(cell)
    if grouped and (grouped[2] or grouped[1] not in ',.' or cell.count(grouped[1]) > 1):
        cell = cell.replace(grouped[1], '')
    try:
        return float(cell.replace(',', '.'))
    except ValueError:
        return None


def filled(values: list[float | None]) -> list[int]:
    """The positions of the cells that hold a number."""
    return [index for index, value in enumerate(values) if value is not None and value == value]


@dataclass(frozen=True)
class TableFormat:
    separator: str | None
    thousands: str
    """The mark between groups of digits, or ''."""
    width: int
    """Cells in a typical row."""
    extent: int
    """Cells up to the last number of a typical row."""
    text_columns: tuple[int, ...]
    """Those that never hold a number, such as dates or frame names."""
    start: int
    """Index of the first line of numbers."""
    names: tuple[str, ...]
    units: tuple[str, ...]


def detect_format(lines: list[str]) -> TableFormat:
    """Work out the format from a table's first lines, or raise InputError."""
    readings = {separator: _typical_rows(lines, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda key: sum(map(_score, readings[key].values())))
    rows = readings[separator]
    if not rows:
        raise InputError('no rows of two or more numbers were found')
    width = len(next(iter(rows.values())))
    extent = Counter(filled(row)[-1] + 1 for row in rows.values()).most_common(1)[0][0]
    texts = Counter(i for row in rows.values() for i, value in enumerate(row) if value is None)
    numeric = [column for column in range(width) if texts[column] < len(rows) / 2]
    clean = (index for index, row in rows.items() if all(row[i] is not None for i in numeric))
    start = next(clean, min(rows))
    while start and start - 1 not in rows and _is_short_row(lines[start - 1], separator, extent):
        start -= 1
    header_line, names = _header(lines[:start], separator, width, extent)
    if names:  # a damaged first row is reported like any other
        start = min(start, *(index for index in rows if index > header_line))
    cells = ([cell.strip() for cell in split(lines[index], separator)] for index in rows)
    columns = list(zip(*cells, strict=True))
    if separator == ',':
        _refuse_split_decimals(columns, names)
    thousands = _thousands_mark(columns, ',.' if separator == ';' else ',')
    text_columns = tuple(column for column in range(width) if texts[column] == len(rows))
    units = _units(lines[header_line + 1 : start], separator, width) if names else ()
    return TableFormat(separator, thousands, width, extent, text_columns, start, names, units)


def _score(row: list[float | None]) -> float:
    """The right separator gives many numbers, and few scraps of text beside them."""
    numbers = len(filled(row))
    return numbers**2 / (numbers + row.count(None))


def _typical_rows(lines: list[str], separator: str | None) -> dict[int, list[float | None]]:
    """The rows of numbers that have the commonest width, by line index."""
    rows = {
        index: [number(cell) for cell in split(line, separator)]
        for index, line in enumerate(lines)
        if (separator or '') in line and not NOT_DATA.match(line)
    }
    rows = {index: row for index, row in rows.items() if len(filled(row)) > 1}
    widths = Counter(len(row) for row in reversed(rows.values())).most_common(1)
    return {index: row for index, row in rows.items() if len(row) == widths[0][0]}


def _is_short_row(line: str, separator: str | None, extent: int) -> bool:
    """Whether a line has all of a row's numbers, and differs only in what follows them."""
    numbers = filled([number(cell) for cell in split(line, separator)])
    return numbers == list(range(extent)) and not NOT_DATA.match(line)


def _header(
    lines: list[str], separator: str | None, width: int, extent: int
) -> tuple[int, tuple[str, ...]]:
    """Pick the line of column names from among titles, metadata and a row of units."""
    best: tuple[int, tuple[str, ...]] = (-1, ())
    best_rank = (False, False, 0)
    for index, line in enumerate(lines):
        line = line.strip(' \n').lstrip('#/% ')
        readings = [split(line, other) for other in (separator, ',') if other]
        for cells in (_NAME.findall(line), re.split(r'\s{2,}|\t', line), *reversed(readings)):
            names = [cell.strip().strip('"\',') for cell in cells]
            while names and not names[-1]:
                names.pop()
            if len(names) > width and separator is None:
                continue
            if len(set(names) - {''}) < 2 or filled([number(n) for n in names if ':' not in n]):
                continue
            names_axes = all(re.search(f'{axis}(?![a-z])', line, re.I) for axis in 'xy')
            rank = (names_axes, extent <= len(names) <= width, len(set(names)))
            if rank >= best_rank and (rank[0] or rank[1]):
                best, best_rank = (index, tuple((names + [''] * width)[:width])), rank
    return best


def _units(lines: list[str], separator: str | None, width: int) -> tuple[str, ...]:
    """Return the cells of a row of units, from the lines between the names and the numbers."""
    for line in lines:
        cells = [cell.strip().strip('()[]') for cell in split(line.strip('\n#% '), separator)]
        if sum(map(bool, cells)) > 1 and len(cells) <= width:
            return tuple(cells + [''] * (width - len(cells)))
    return ()


def _refuse_split_decimals(columns: list[tuple[str, ...]], names: tuple[str, ...]) -> None:
    if len(columns) == 2 * sum(map(bool, names)):
        whole, fraction = ''.join(map(''.join, columns[::2])), ''.join(map(''.join, columns[1::2]))
        if fraction.isdigit() and whole.replace('-', '').isdigit():
            raise InputError(
                f'its rows have {len(columns)} values under half as many names, as if commas '
                'marked both decimals and columns; save the file with decimal points'
            )


def _thousands_mark(columns: list[tuple[str, ...]], marks: str) -> str:
    """The mark that groups thousands, or ''. Raises InputError if "1,234" could be either."""
    for mark in marks:
        marked = [cell for column in columns for cell in column if mark in cell and number(cell)]
        matches = [match for cell in marked if (match := _GROUPED.fullmatch(cell))]
        if not marked or sum(match[1] == mark for match in matches) < len(marked):
            continue
        if any(match[2] or match[0].count(mark) > 1 for match in matches):
            return mark
        for column in columns:
            grouped = [cell for cell in column if mark in cell and number(cell)]
            if grouped and any(cell.lstrip('-').isdigit() for cell in column):
                raise InputError(
                    f'{grouped[0]!r} could be {grouped[0].replace(mark, ".")} or '
                    f'{grouped[0].replace(mark, "")}; save the file without thousands separators'
                )
    return ''
