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

_UNIT = re.compile(r'\s*[(\[]\s*(\w*)\s*[)\]]$|[\s_/](m|cm|mm)$')
_METRES = {'mm': 0.001, 'cm': 0.01}
_POSITION = r'(?:point|pos|position|coord|coordinate|p)s?'
_AXIS_NAMES = (
    (r'x', r'y', r'z'),
    tuple(rf'{_POSITION}[\W_]*{axis}|{axis}[\W_]*{_POSITION}' for axis in 'xyz'),
    tuple(rf'[a-mo-z]_?{axis}|{axis}_?\d' for axis in 'xyz'),  # but nx is a normal
    (r'points[:_]0', r'points[:_]1', r'points[:_]2'),  # ParaView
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
    for axis, column in enumerate(chosen if table.names else ()):
        unit = _UNIT.search(table.names[column].lower())
        if unit and (scale := _METRES.get(unit[1] or unit[2])):
            _log.warning('column %r is converted to metres', table.names[column])
            points[:, axis] *= scale
    ring = ring_field(table.names)
    return points, as_rings(table.values[:, table.names.index(ring)], points) if ring else None


def _by_name(table: Table) -> list[int]:
    names = [_UNIT.sub('', name.lower()) for name in table.names]
    for patterns in _AXIS_NAMES:
        found = [[i for i, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
        if all(len(matches) == 1 for matches in found):
            return [matches[0] for matches in found]
    return []


def _by_place(table: Table) -> list[int]:
    """Take the leading columns, unless something suggests that they are not the coordinates."""
    numeric = table.numeric_columns
    if len(numeric) > 3 and _counts_rows(table.values[:, numeric[0]]):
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


def _counts_rows(values: np.ndarray) -> bool:
    """Whether a column rises in even steps, or holds times since 1970."""
    steps = np.diff(values)
    even = len(steps) > 3 and steps.min() > 0 and steps.max() <= 3 * np.median(steps)
    return bool(even or np.median(values) > 1e9)
