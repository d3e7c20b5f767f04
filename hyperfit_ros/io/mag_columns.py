"""Which columns of a table hold the magnetometer, the gyro, the time and the current."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from hyperfit_ros.calibration.magnetometer import calibrate_magnetometer
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.io.table import Table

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
_GYRO = re.compile(
    r'gyr|angular[\W_]*(vel|rate)|omega|rotation[\W_]*rate|^\W*_?[gw]_?\W*($|[(\[_])'
)
_DERIVED = re.compile(r'bias|cov|off?s|std|var|err')
# From the surest sign of the time at which a row was measured to the weakest.
_TIME = (r'stamp', r'time', r'^(t|ts|secs?|seconds?|millis|micros|ms|us)(?![a-z])')
_TIME_UNITS = {
    r'(?<![a-z])(time)?(ms|msec|milli\w*)(?![a-z])': 1e-3,
    r'(?<![a-z])(time)?([uμ]s|usec|micro\w*)(?![a-z])': 1e-6,
    r'(?<![a-z])(time)?(ns|nsec|nano\w*)(?![a-z])': 1e-9,
    r'(?<![a-z])(s|secs?|seconds?)(?![a-z])': 1.0,
}
_CURRENT = r'curr|(?<![a-z])(amps?|amperes?|i_?batt?)(?![a-z])|^i\W*[(\[]m?a[)\]]'
_NO_CURRENT = re.compile(r'tot|mah|average|time|mode|state$')
_ASK = 'choose with --columns X Y Z, by name or by number from 1'


def listed(table: Table, columns: Sequence[int]) -> str:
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


def by_name(table: Table) -> list[int]:
    """Return the magnetometer's columns, or nothing if the names do not tell them."""
    vectors = _vectors(table)
    for sign in _MAGNETIC:
        found = [axes for rest, axes in vectors if sign.search(rest) and not _OTHER.search(rest)]
        if len(found) > 1:
            choices = '; '.join(listed(table, axes) for axes in found)
            raise InputError(f'{table.path} has several candidates ({choices}): {_ASK}')
        if found:
            names = [name.casefold() for name in table.names]
            if any(names.count(names[column]) > 1 for column in found[0]):
                raise InputError(f'{table.path} has {listed(table, found[0])} twice: {_ASK}')
            if len(found[0]) == 2 and any(_is_stray_z(table, i) for i in table.numeric_columns):
                break
            return found[0]
    numeric = table.numeric_columns
    named = [table.names[i].casefold() for i in numeric if table.names and table.names[i]]
    if vectors or (named and len(numeric) > 3) or any(map(_CLOCK.search, named)):
        raise InputError(
            f'{table.path}: cannot tell the magnetometer among {listed(table, numeric)}; {_ASK}'
        )
    return []


def _is_stray_z(table: Table, column: int) -> bool:
    """Whether a column may be the third axis of an x and y, under a name that does not match."""
    name = table.names[column].casefold()
    paired = any(column in axes for _, axes in _vectors(table))
    return not paired and bool(re.search(r'z(?![a-z])', name)) and not _OTHER.search(name)


def by_place(table: Table, skipped: Sequence[int] = ()) -> list[int]:
    """Take the first three columns but the `skipped`, unless the numbers speak against it."""
    # A column that is mostly text still counts, so that reading it names the bad cell.
    numeric = np.flatnonzero(~np.isnan(table.values).all(axis=0)).tolist()
    numeric = [column for column in numeric if column not in skipped]
    if len(numeric) < 2:
        raise InputError(f'{table.path} has {len(numeric)} column(s) of numbers; expected x, y, z')
    if len(numeric) == 2 and numeric[0] and not skipped:
        raise InputError(f'{table.path}: column 1 is text, which may hide the x axis; {_ASK}')
    for column in numeric[:3]:
        values = table.values[:, column]
        counter = counts_up(values)
        label = column == numeric[0] and len(numeric) > 3 and np.nanmin(values) == np.nanmax(values)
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
            f'{table.path} has no column names, and columns {listed(table, rival)} could be the '
            f'magnetometer as well as the first three: {_ASK}'
        )
    return numeric[:3]


def gyro_columns(table: Table) -> list[int]:
    """Return the x, y and z of the first gyro, or nothing."""
    found = (
        axes for rest, axes in _vectors(table) if _GYRO.search(rest) and not _DERIVED.search(rest)
    )
    return next((axes for axes in found if len(axes) == 3), [])


def rates(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return a gyro's columns, in rad/s if the header gives their unit."""
    values, heading = table.select(columns), table.heading(columns[0])
    if re.search(r'deg|dps|°', heading):
        return np.radians(values)
    return values / 1000 if 'mrad' in heading else values


def seconds(table: Table) -> np.ndarray | None:
    """Return the time of each row, in seconds, if a column holds it."""
    numeric = table.numeric_columns
    named = {column: table.heading(column) for column in numeric}
    parts = [
        _first(named, pattern) for pattern in (r'stamp\W*_?secs?$', r'stamp\W*_?n(ano)?secs?$')
    ]
    if parts[0] is not None and parts[1] is not None:
        return table.values[:, parts[0]] + 1e-9 * table.values[:, parts[1]]
    found = (_first(named, pattern) for pattern in _TIME)
    column = next((each for each in found if each is not None), None)
    if column is None and not table.names and counts_up(table.values[:, numeric[0]]):
        column = numeric[0]
    if column is None:
        return None
    values = table.values[:, column]
    for pattern, scale in _TIME_UNITS.items():
        if re.search(pattern, named[column]):
            return values * scale
    # Without a unit, take the one in which the rows come at least once a second.
    distinct = np.unique(values[np.isfinite(values)])
    interval = np.median(np.diff(distinct)) if len(distinct) > 1 else 0
    return values * next((scale for scale in (1, 1e-3, 1e-6) if interval * scale < 1.5), 1e-9)


def current_column(table: Table) -> int | None:
    headings = {column: table.heading(column) for column in table.numeric_columns}
    return _first(
        {i: text for i, text in headings.items() if not _NO_CURRENT.search(text)}, _CURRENT
    )


def amperes(table: Table, column: int) -> np.ndarray:
    is_milli = re.search(r'(?<![a-z])ma(?![a-z])', table.heading(column))
    return table.select([column])[:, 0] * (1e-3 if is_milli else 1.0)


def _first(headings: dict[int, str], pattern: str) -> int | None:
    return next((column for column, text in headings.items() if re.search(pattern, text)), None)


def counts_up(values: np.ndarray) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    rises = np.sum(steps > 0)
    return bool(rises >= 10 and np.sum(steps < 0) <= rises / 200)
