"""How a text table is written: its separator, its header and where its numbers start."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass

from hyperfit_ros.errors import InputError

COMMENT_MARKS = ('#', '//', '%')
# In order of preference when several read equally many numbers. None is any white space.
_SEPARATORS = (';', '\t', '|', ',', None)
_NO_VALUE = {'', 'na', 'n/a', '#n/a', 'null', 'none', '-', '--'}
_DECORATION = re.compile(r'^[A-Za-z_]\w*\s*[:=]|^[\[(](?!.*\)$)|^([^(]*)[\]);]$')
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
    width: int
    """Cells in a typical row."""
    extent: int
    """Cells up to the last number of a typical row."""
    start: int
    """Index of the first line of numbers."""
    names: tuple[str, ...]


def detect_format(lines: list[str]) -> TableFormat:
    """Work out the format from a table's first lines, or raise InputError."""
    readings = {separator: _typical_rows(lines, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda key: sum(len(filled(r)) for r in readings[key].values()))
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
    names = _header(lines[:start], separator, width, extent)
    cells = {index: [cell.strip() for cell in split(lines[index], separator)] for index in rows}
    _refuse_ambiguous_numbers(cells, separator, sum(map(bool, names)))
    return TableFormat(separator, width, extent, start, names)


def _typical_rows(lines: list[str], separator: str | None) -> dict[int, list[float | None]]:
    """The rows of numbers that have the commonest width, by line index."""
    rows = {
        index: [number(cell) for cell in split(line, separator)]
        for index, line in enumerate(lines)
        if (separator or '') in line and not line.lstrip().startswith(COMMENT_MARKS)
    }
    rows = {index: row for index, row in rows.items() if len(filled(row)) > 1}
    widths = Counter(len(row) for row in reversed(rows.values())).most_common(1)
    return {index: row for index, row in rows.items() if len(row) == widths[0][0]}


def _is_short_row(line: str, separator: str | None, extent: int) -> bool:
    """Whether a line has all of a row's numbers, and differs only in what follows them."""
    return filled([number(cell) for cell in split(line, separator)]) == list(range(extent))


def _header(lines: list[str], separator: str | None, width: int, extent: int) -> tuple[str, ...]:
    """Pick the column names from among titles, metadata and a row of units."""
    best: list[str] = []
    best_rank = (False, False, 0)
    for line in lines:
        line = line.strip(' \n').lstrip('#/% ')
        readings = [split(line, other) for other in (separator, ',') if other]
        for cells in (_NAME.findall(line), re.split(r'\s{2,}|\t', line), *reversed(readings)):
            names = [cell.strip().strip('"\',') for cell in cells]
            while names and not names[-1]:
                names.pop()
            if len(names) > width and separator is None:
                continue
            if len(set(names) - {''}) < 2 or filled([number(name) for name in names]):
                continue
            names_axes = all(re.search(f'{axis}(?![a-z])', line, re.I) for axis in 'xy')
            rank = (names_axes, extent <= len(names) <= width, len(set(names)))
            if rank >= best_rank and (rank[0] or rank[1]):
                best, best_rank = names, rank
    return tuple((best + [''] * width)[:width]) if best else ()


def _refuse_ambiguous_numbers(
    rows: dict[int, list[str]], separator: str | None, named: int
) -> None:
    columns = list(zip(*rows.values(), strict=True))
    if separator == ',' and len(columns) == 2 * named:
        whole, fraction = ''.join(map(''.join, columns[::2])), ''.join(map(''.join, columns[1::2]))
        if fraction.isdigit() and whole.replace('-', '').isdigit():
            raise InputError(
                f'line {min(rows) + 1} has {2 * named} values under {named} names, as if commas '
                'marked both decimals and columns; save the file with decimal points'
            )
    # Where only some whole numbers carry ",234", the mark may be grouping thousands.
    cells = [(index, cell) for index, row in rows.items() for cell in row]
    for mark in ',.' if separator == ';' else ',':
        marked = [(index, cell) for index, cell in cells if mark in cell and number(cell)]
        grouped = re.compile(rf'[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}')
        if not marked or not all(grouped.fullmatch(cell) for _, cell in marked):
            continue
        index, cell = marked[0]
        if any(cell in column and any(mark not in other for other in column) for column in columns):
            raise InputError(
                f'line {index + 1}: {cell!r} could be {cell.replace(mark, ".")} or '
                f'{cell.replace(mark, "")}; save the file without thousands separators'
            )
