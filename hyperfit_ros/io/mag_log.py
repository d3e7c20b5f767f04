"""Magnetometer samples from a text log, with the columns picked by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hyperfit_ros.calibration.magnetometer import calibrate_magnetometer
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.io.table import Table, read_table

# What is left of a name without its axis, from the surest sign of a magnetometer to the weakest.
_MAGNETIC = (
    re.compile(r'mag(?!nitude)|compass|tesla|gauss|(?<![a-z])[uμnm]t(?![a-z])'),
    re.compile(r'(?<![a-z])(raw)?[mbh](raw)?(?![a-z])'),
    re.compile(r''),
)
_OTHER = re.compile(
    r'acc|gyr|grav|(?<![a-z])(vel|pos|rot|ang|rate|var|off?s|std|err)|orient|quat|euler|bias|cov'
    r'|m/s|deg|(?<![a-z])rad(?![a-z])|^\W*_?[agwqvp]_?\W*($|[(\[])'
)
_CLOCK = re.compile(r'time|stamp|index|seq|^t$')
_ASK = 'choose with --columns X Y Z, by name or by number from 1'


def read_log(path: Path, columns: Sequence[str] = ()) -> tuple[np.ndarray, str]:
    """Return a log's samples, (n, 3) or (n, 2), and a sentence on which columns they are."""
    table = read_table(path)
    remark = ''
    if columns:
        chosen = [table.index(column) for column in columns]
        if len(set(chosen)) < len(chosen):
            raise InputError(f'the columns {", ".join(columns)} are not all different')
    elif not (chosen := _by_name(table)):
        chosen = _by_place(table)
        first = 'the first three' if len(chosen) == 3 else 'the only two'
        remark = f' ({first}, since no names tell x, y and z; --columns picks others)'
    return table.select(chosen), f'columns {_listed(table, chosen)}{remark}'


def _listed(table: Table, columns: Sequence[int]) -> str:
    return ', '.join((table.names and table.names[i]) or str(i + 1) for i in columns)


def _vectors(table: Table) -> list[tuple[str, list[int]]]:
    """Find the columns whose names differ only in an axis. Return the rest of each name too."""
    names = {name.casefold(): column for column, name in enumerate(table.names)}
    found = []
    for name, column in names.items():
        for match in re.finditer('[x01]', name):
            before, after = name[: match.start()], name[match.end() :]
            axes = {'x': 'yz', '0': '123', '1': '2340'}[match.group()]
            others = [names.get(before + axis + after) for axis in axes]
            present = [other for other in others if other is not None]
            if match.group() == 'x':
                is_vector = others[0] is not None
            else:  # Numbered axes are exactly three, and the name must suggest a magnetometer.
                is_vector = present == others[:2] and bool(_MAGNETIC[0].search(name))
            if is_vector:
                found.append((f'{before} {after}', [column, *present]))
    return found


def _by_name(table: Table) -> list[int]:
    vectors = _vectors(table)
    for sign in _MAGNETIC:
        found = [axes for rest, axes in vectors if sign.search(rest) and not _OTHER.search(rest)]
        if len(found) > 1:
            choices = '; '.join(_listed(table, axes) for axes in found)
            raise InputError(f'{table.path} has several candidates ({choices}): {_ASK}')
        if found:
            names = [name.casefold() for name in table.names]
            if any(names.count(names[column]) > 1 for column in found[0]):
                raise InputError(f'{table.path} has {_listed(table, found[0])} twice: {_ASK}')
            if len(found[0]) == 2 and any(_is_stray_z(table, i) for i in table.numeric_columns):
                break
            return found[0]
    numeric = table.numeric_columns
    named = [table.names[i].casefold() for i in numeric if table.names and table.names[i]]
    if vectors or (named and len(numeric) > 3) or any(map(_CLOCK.search, named)):
        raise InputError(
            f'{table.path}: cannot tell the magnetometer among {_listed(table, numeric)}; {_ASK}'
        )
    return []


def _is_stray_z(table: Table, column: int) -> bool:
    """Whether a column may be the third axis of an x and y, under a name that does not match."""
    name = table.names[column].casefold()
    paired = any(column in axes for _, axes in _vectors(table))
    return not paired and bool(re.search(r'z(?![a-z])', name)) and not _OTHER.search(name)


def _by_place(table: Table) -> list[int]:
    """Take the first three columns, unless the numbers themselves speak against it."""
    # A column that is mostly text still counts, so that reading it names the bad cell.
    numeric = np.flatnonzero(~np.isnan(table.values).all(axis=0)).tolist()
    if len(numeric) < 2:
        raise InputError(f'{table.path} has {len(numeric)} column(s) of numbers; expected x, y, z')
    for column in numeric[:3]:
        values = table.values[:, column]
        steps = np.diff(values[np.isfinite(values)])
        rises, falls = np.sum(steps > 0), np.sum(steps < 0)
        counter = rises >= 10 and falls <= rises / 200
        label = column == numeric[0] and len(numeric) > 3 and rises + falls == 0
        if counter or label:
            kind = 'only rises, like a time' if counter else 'never changes'
            raise InputError(f'{table.path}: column {column + 1} {kind}; {_ASK}')
    # A tumbled accelerometer traces a sphere as well.
    for start in range(3, min(len(numeric) - 2, 12)):
        rival = numeric[start : start + 3]
        try:
            calibrate_magnetometer(table.values[:, rival])
        except FitError:
            continue
        raise InputError(
            f'{table.path} has no column names, and columns {_listed(table, rival)} could be the '
            f'magnetometer as well as the first three: {_ASK}'
        )
    return numeric[:3]
