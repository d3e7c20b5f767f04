"""Which columns of a text table hold the coordinates and the rings."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.ring_field import as_rings, ring_field
from hyperfit_ros.io.table import Table, read_table

_METRES = {
    r'm|met(er|re)s?': 1.0,
    r'cm|centimet(er|re)s?': 0.01,
    r'mm|millimet(er|re)s?': 0.001,
    r'[uμ]m|microns?': 1e-6,
    r'km': 1000.0,
    r'ft|feet|foot': 0.3048,
    r'us[ -]?(survey )?(ft|feet|foot)|ftus': 1200 / 3937,
    r'in|inch(es)?': 0.0254,
}
_UNIT = re.compile(r'\s*[(\[]\s*([\w -]*?)\s*[)\]]$|[\s_/](m|cm|mm|ft|in)$')
_POSITION = r'(?:point|pos|position|coord|coordinate|p)s?'
_AXIS_NAMES = (
    (r'x', r'y', r'z'),
    tuple(rf'{_POSITION}[\W_]*{axis}|{axis}[\W_]*{_POSITION}' for axis in 'xyz'),
    tuple(rf'[a-mo-z]_?{axis}|{axis}_?\d' for axis in 'xyz'),  # but nx is a normal
    tuple(rf'points(_m)?(_xyz)?[:_]{axis}' for axis in range(3)),  # ParaView and VeloView
    (r'e|east|easting', r'n|north|northing', r'[zhu]|up|height|elev|elevation'),
)

_log = logging.getLogger(__name__)


def read_point_table(
    path: Path, columns: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray | None]:
    """Read (n, 3) or (n, 2) coordinates, and the rings if the header names a column of them.

    Coordinates are converted to metres where the header gives a unit.
    """
    table = read_table(path)
    chosen = [table.index(column) for column in columns] or _by_name(table) or _by_place(table)
    points = table.select(chosen)
    scales = {_metres(table.heading(column)) for column in chosen}
    if scales - {None, 1.0}:
        headings = ', '.join(table.heading(column) for column in chosen)
        if None in scales:
            raise InputError(f'{path}: only some of its coordinates have a known unit: {headings}')
        _log.warning('the columns %s are converted to metres', headings)
        points *= np.array([_metres(table.heading(column)) for column in chosen])
    ring = ring_field(table.names)
    return points, as_rings(table.values[:, table.names.index(ring)], points) if ring else None


def _metres(heading: str) -> float | None:
    """Return the length of a column's unit, if its heading names one."""
    match = _UNIT.search(heading)
    unit = (match[1] or match[2] or '') if match else ''
    return next((length for name, length in _METRES.items() if re.fullmatch(name, unit)), None)


def _by_name(table: Table) -> list[int]:
    names = [_UNIT.sub('', name.casefold()) for name in table.names]
    for patterns in _AXIS_NAMES:
        found = [[i for i, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
        if all(len(matches) == 1 for matches in found):
            return [matches[0] for matches in found]
    return []


def _by_place(table: Table) -> list[int]:
    """Take the leading columns, unless something suggests that they are not the coordinates."""
    numeric = table.numeric_columns
    if len(numeric) > 3 and _counts_rows(*table.values[:, numeric[:3]].T):
        reason = f'column {numeric[0] + 1} looks like a row number or a time'
    elif len(numeric) > 3 and table.names:
        reason = f'no x, y and z among: {", ".join(filter(None, table.names))}'
    elif len(numeric) < 3 and numeric != list(range(table.values.shape[1])):
        reason = f'only {len(numeric)} of its {table.values.shape[1]} columns hold numbers'
    else:
        if len(numeric) > 3:
            _log.warning('%s has no header; its first three numbers are read as x y z', table.path)
        return numeric[:3]
    raise InputError(f'{table.path}: {reason}; choose the coordinates with --columns X Y Z')


def _counts_rows(values: np.ndarray, *others: np.ndarray) -> bool:
    """Whether a column rises in even steps, holds times since 1970, or numbers the points."""
    steps = np.diff(values)
    even = len(steps) > 3 and steps.min() > 0 and steps.max() <= 3 * np.median(steps)
    # Coordinates are whole numbers on every axis or on none.
    numbered = not np.any(values % 1 > 0) and all(np.any(other % 1 > 0) for other in others)
    return bool(even or np.median(values) > 1e9 or (numbered and np.all(steps != 0)))
