"""Tables of numbers, as people and their programs save them."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, reading_as
from hyperfit_ros.io.table_format import (
    HEAD_LINES,
    NOT_DATA,
    TableFormat,
    detect_format,
    filled,
    number,
    split,
)
from hyperfit_ros.io.table_sources import MAX_ROWS, is_array, lines_of
from hyperfit_ros.io.table_tags import tag_of

# Small, so that one odd line sends only its neighbours through the cell-by-cell reader.
_BLOCK_LINES = 2000
# A serial log starts and ends mid-line and garbles a few more. Beyond that the format is wrong.
_DAMAGED_ROWS, _DAMAGED_SHARE = 2, 0.01
_WHOLE_ROW = -1


@dataclass
class _Damage:
    line: int
    what: str
    count: int = 0


@dataclass(frozen=True)
class Table:
    path: Path
    names: tuple[str, ...]
    """One per column, '' for an unnamed one; empty if the file has no header."""
    values: np.ndarray
    """(rows, columns), NaN where a cell is blank or text. Take columns with `select`."""
    _damage: dict[int, _Damage] = field(repr=False)
    units: tuple[str, ...] = ()
    """One per column, if a row of units follows the names."""

    @property
    def numeric_columns(self) -> list[int]:
        """The indices of the columns that hold more numbers than text."""
        counts = np.count_nonzero(~np.isnan(self.values), axis=0)
        texts = {column: damage.count for column, damage in self._damage.items()}
        return [column for column, count in enumerate(counts) if count > texts.get(column, 0)]

    def heading(self, column: int) -> str:
        """A column's name in lower case, with the unit from a row of units in brackets."""
        name = self.names[column] if self.names else ''
        return (
            f'{name} ({self.units[column]})' if self.units and self.units[column] else name
        ).casefold()

    def index(self, column: str) -> int:
        """The index of a column that a user gave by name, in any case, or by number from 1."""
        for fold in (str, str.casefold):
            found = [i for i, name in enumerate(self.names) if fold(name) == fold(column.strip())]
            if len(found) == 1:
                return found[0]
        width = self.values.shape[1]
        if column.isdecimal() and 1 <= int(column) <= width:
            return int(column) - 1
        names = f' or one of: {", ".join(filter(None, self.names))}' if self.names else ''
        raise InputError(
            f'{self.path} has no single column {column!r}; give a number from 1 to {width}{names}'
        )

    def select(self, columns: Sequence[int]) -> np.ndarray:
        """These columns, NaN where blank. A few damaged rows are logged; many raise InputError."""
        damage = [self._damage[key] for key in (_WHOLE_ROW, *columns) if key in self._damage]
        if damage:
            worst = max(damage, key=lambda item: item.count)
            message = f'{self.path}, line {worst.line}: {worst.what}'
            is_text = np.isnan(self.values[:, list(columns)]).all(axis=0).any()
            if is_text or worst.count > max(_DAMAGED_ROWS, _DAMAGED_SHARE * len(self.values)):
                raise InputError(f'{message} (and {worst.count - 1:,} more like it)')
            logging.getLogger(__name__).warning('%s; left out %d such row(s)', message, worst.count)
        return self.values[:, list(columns)]


def read_table(path: str | Path, tag: str | None = None) -> Table:
    """Read a table without the rows that have another tag than `tag`, or raise InputError.

    Cells may be separated by commas, semicolons, tabs, bars or spaces, with decimal points or
    decimal commas. Titles, comments, blank rows and repeated headers are passed over.
    """
    path = Path(path)
    if is_array(path):
        return _read_array(path)
    damage: dict[int, _Damage] = {}
    with lines_of(path) as source:
        if tag:  # The others become blank, so that messages keep the file's line numbers.
            source = (line if tag_of(line) in (tag, None) else '\n' for line in source)
        lines, filled_lines = [], 0
        for line in source:
            lines.append(line)
            if (filled_lines := filled_lines + (line != '\n')) == HEAD_LINES:
                break
        try:
            form = detect_format(lines)
        except InputError as error:
            raise InputError(f'{path}: {error}') from None
        blocks = [_read_cells(lines[form.start :], form, form.start + 1, damage)]
        done = len(lines)
        while lines := list(islice(source, _BLOCK_LINES)):
            block = _read_plain(lines, form)
            blocks.append(_read_cells(lines, form, done + 1, damage) if block is None else block)
            done += len(lines)
    return Table(path, form.names, np.concatenate(blocks), damage, form.units)


def _read_array(path: Path) -> Table:
    check_readable(path)
    with reading_as(path, 'NPY'):
        array: np.ndarray = np.lib.format.open_memmap(path, mode='r')
        if array.ndim == 2 and len(array) <= 3 < array.shape[1]:  # one row per axis
            array = array.T
        if len(array) > MAX_ROWS:
            raise InputError(f'it has {len(array):,} rows; the limit is {MAX_ROWS:,}')
        names = array.dtype.names or ()
        values = np.column_stack([array[name] for name in names]) if names else array
        if (
            values.ndim != 2
            or values.dtype.kind not in 'fiu'
            or len(names) not in (0, values.shape[1])
        ):
            raise InputError(f'expected rows of numbers, got {array.dtype} of shape {array.shape}')
        return Table(path, names, np.array(values, dtype=float), {})


def _read_plain(lines: list[str], form: TableFormat) -> np.ndarray | None:
    """Let NumPy read a block of full, regular rows. Returns None for any other block."""
    separator, blank = form.separator, ' \t\n' + (form.separator or '')
    lines = [line for line in lines if line.strip(blank)]
    text = ''.join(lines).replace('"', '')
    cells = text.count(separator) + len(lines) if separator else len(text.split())
    if not lines or cells != form.width * len(lines):
        return None
    if form.text_columns and any(map(NOT_DATA.match, lines)):
        return None
    if separator != ',':
        text = text.replace(form.thousands, '').replace(',', '.')
    if separator:  # blank cells; a run of them takes two passes
        text = text.replace(f'{separator}\n', f'{separator}nan\n')
        for _ in range(2):
            text = text.replace(2 * separator, f'{separator}nan{separator}')
    numeric = [column for column in range(form.width) if column not in form.text_columns]
    block = np.full((len(lines), form.width), np.nan)
    try:
        block[:, numeric] = np.loadtxt(
            text.rstrip('\n').split('\n'),
            comments=None,
            delimiter=separator,
            usecols=numeric,
            ndmin=2,
        )
    except (ValueError, IndexError):
        return None
    return block


def _read_cells(
    lines: list[str], form: TableFormat, first_line: int, damage: dict[int, _Damage]
) -> np.ndarray:
    """Read a block with text, gaps or quotes in it, and note what is not a number in `damage`."""
    rows = []
    for line_number, line in enumerate(lines, first_line):
        cells = split(line, form.separator)
        values = [number(cell.replace(form.thousands, '')) for cell in cells]
        numbers = filled(values)
        if not numbers or NOT_DATA.match(line):
            continue
        if len(cells) != form.width and numbers[-1] + 1 != form.extent:
            what = f'{len(cells)} values where other rows have {form.width}'
            damage.setdefault(_WHOLE_ROW, _Damage(line_number, what)).count += 1
            continue
        for column, value in enumerate(values):
            if value is None:
                if column not in damage:
                    what = f'{cells[column].strip()[:40]!r} is not a number'
                    damage[column] = _Damage(line_number, what)
                damage[column].count += 1
        rows.append((values + [math.nan] * (form.width - len(values)))[: form.width])
    return np.array(rows, dtype=float).reshape(-1, form.width)
