"""A map of spheres as a table: name, x, y, z and optionally radius."""

from __future__ import annotations

import csv
import logging
import re
from os import PathLike
from pathlib import Path

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, replacing
from hyperfit_ros.io.point_table import read_point_table
from hyperfit_ros.io.table_format import (
    HEAD_LINES,
    NOT_DATA,
    TableFormat,
    detect_format,
    filled,
    number,
    split,
)
from hyperfit_ros.io.table_sources import lines_of
from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.registration.landmarks import Landmarks, numbered

_MOST_BYTES = 1 << 20
"""Four kilobytes for each sphere that a map may have."""
_NAME = re.compile(r'((sphere|target|landmark|point)[\W_]*)?(name|id|label|number|no\.?|)', re.I)
_RADIUS = re.compile(r'(radius|r)([\W_].*)?', re.I)
_EXPECTED = 'expected the columns name, x, y, z and optionally radius'

_log = logging.getLogger(__name__)


def read_map(path: str | PathLike) -> Landmarks:
    """Read a map. Unlike a cloud's, a damaged row is an error, since each sphere counts."""
    path = Path(path).expanduser()
    check_readable(path, _MOST_BYTES)
    with lines_of(path) as source:
        lines = list(source)
    try:
        form = detect_format(lines[:HEAD_LINES])
        rows = _rows(lines, form)
        name, radius, others = _columns(form)
    except InputError as error:
        raise InputError(f'{path} is not a usable map: {error}') from None

    for line, cells in rows.items():
        for column in others + ([] if radius is None else [radius]):
            if number(cells[column].replace(form.thousands, '')) is None:
                raise InputError(f'{path}, line {line}: {cells[column][:40]!r} is not a number')
    try:
        centers = _lengths(path, [] if form.names else others)
    except InputError:
        raise InputError(f'{path} is not a usable map: {_EXPECTED}') from None
    for line, center in zip(rows, centers, strict=True):
        if not np.isfinite(center).all():
            raise InputError(f'{path}, line {line}: a coordinate is missing or not finite')
    radii = np.full(len(rows), np.nan) if radius is None else _lengths(path, [radius])[:, 0]
    given = ['' if name is None else cells[name] for cells in rows.values()]
    names = (own or default for own, default in zip(given, numbered(len(rows)), strict=True))
    return Landmarks(tuple(names), centers, radii)


def write_map(path: str | PathLike, landmarks: Landmarks) -> None:
    with replacing(Path(path)) as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(['name', 'x', 'y', 'z', 'radius'])
        for name, center, radius in zip(*landmarks, strict=True):
            writer.writerow([name, *(f'{value:.6f}' for value in (*center, radius))])


def _lengths(path: Path, columns: list[int]) -> np.ndarray:
    """Read columns in metres: these, or else those that the header names as coordinates."""
    return read_point_table(path, [str(column + 1) for column in columns])[0]


def _rows(lines: list[str], form: TableFormat) -> dict[int, list[str]]:
    """Return the cells of each sphere's row, by its line number."""
    start = form.start
    while start and len(filled([*map(number, split(lines[start - 1], form.separator))])) > 1:
        start -= 1  # a damaged first row, which the format took for a title
    rows = {}
    for line, text in enumerate(lines[start:], start + 1):
        cells = [cell.strip() for cell in split(text, form.separator)]
        numbers = filled([number(cell.replace(form.thousands, '')) for cell in cells])
        if NOT_DATA.match(text) or not any(cells):
            continue
        if not numbers:
            _log.warning('line %d of the map has no numbers: %r', line, text.strip()[:60])
            continue
        if line <= form.start or (len(cells) != form.width and numbers[-1] + 1 != form.extent):
            raise InputError(f'line {line} is not like the others: {text.strip()[:60]!r}')
        rows[line] = cells + [''] * (form.width - len(cells))
    if len(rows) > MAX_TARGETS:
        raise InputError(f'it has {len(rows):,} rows; the limit is {MAX_TARGETS}')
    return rows


def _columns(form: TableFormat) -> tuple[int | None, int | None, list[int]]:
    """Return the column of names, that of radii, and the other columns of numbers."""
    name, radius = next(iter(form.text_columns), None), None
    numeric = [column for column in range(form.extent) if column not in form.text_columns]
    if form.names:
        named = (k for k, heading in enumerate(form.names) if heading and _NAME.fullmatch(heading))
        name = next(named, name)
        radius = next((k for k, each in enumerate(form.names) if _RADIUS.fullmatch(each)), None)
    elif len(numeric) == 4 and name == 0:
        radius = numeric[-1]
    elif len(numeric) > 3:
        raise InputError(f'its columns need a header; {_EXPECTED}')
    others = [column for column in numeric if column not in (name, radius)]
    if len(others) < 3:
        raise InputError(f'only {len(others)} columns hold coordinates; {_EXPECTED}')
    return name, radius, others
