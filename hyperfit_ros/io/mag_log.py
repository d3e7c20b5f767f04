"""A magnetometer from a table, which may hold other sensors in its other columns or rows."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperfit_ros.calibration.magnetometer.compass import CompassLog, Series
from hyperfit_ros.errors import InputError
from hyperfit_ros.io import mag_columns
from hyperfit_ros.io.table import Table, read_table
from hyperfit_ros.io.table_tags import RowTags, row_tags

_MAGNETOMETER = re.compile(r'mag|compass|^m\d?$')
_GYRO = re.compile(r'gyr|^g$')
_OTHER_SENSOR = re.compile(r'acc|gyr|imu|baro|gps|^[ag]$')
_INSTANCE = re.compile(r'(i|inst|instance|id|(sensor|device|compass|mag)([\W_]?(id|no|index))?)$')
_MAX_INSTANCES = 8
# Rows of different sensors take turns at least this often. A state, such as "parked", does not.
_INTERLEAVED = 0.02
# Between two sensors the field jumps by so many times its usual step.
_JUMP = 3.0

_log = logging.getLogger(__name__)


def read_log(path: Path, columns: Sequence[str] = (), rows: str | None = None) -> CompassLog:
    """Return a table's samples, (n, 3) or (n, 2), with its times, gyro and current if it has any.

    `rows` is the tag or the instance number of the rows to take.
    """
    tags = row_tags(path)
    tag = _choose_tag(path, tags, rows)
    table = read_table(path, tag)
    labels = _label_columns(table)
    chosen, name = _choose_columns(table, columns, labels, is_tagged=tag is not None)
    if tag is not None:
        name += f' of the rows tagged {tag}'
        rows = None if rows and rows.casefold() == tag.casefold() else rows
    samples = _signed(table.select(chosen))
    kept = _choose_instance(table, samples, [each for each in labels if each not in chosen], rows)

    times = mag_columns.seconds(table)
    log = CompassLog(name, samples[kept], None if times is None else times[kept])
    if (column := mag_columns.current_column(table)) is not None and column not in chosen:
        amperes = mag_columns.amperes(table, column)[kept]
        log = replace(log, current=Series(f'column {table.names[column]}', None, amperes))
    return replace(log, gyro=_gyro(table, tags, chosen, times))


def _choose_tag(path: Path, tags: RowTags, wanted: str | None) -> str | None:
    """Return the tag of the magnetometer's rows, or None if all rows are its own."""
    names = {name.casefold(): name for name in tags.counts}
    if wanted is not None and wanted.casefold() in names:
        return names[wanted.casefold()]
    magnetic = [name for key, name in names.items() if _MAGNETOMETER.search(key)]
    if len(names) > 1 and len(magnetic) == 1:
        return magnetic[0]
    is_foreign = any(map(_OTHER_SENSOR.search, names))
    if len(names) > 1 and (magnetic or is_foreign or tags.switching > _INTERLEAVED):
        choices = ' or '.join(f'--rows {name}' for name in magnetic or tags.counts)
        raise InputError(f'{path} holds rows of several sensors: choose with {choices}')
    return None


def _choose_columns(
    table: Table, columns: Sequence[str], labels: list[int], is_tagged: bool
) -> tuple[list[int], str]:
    remark = ''
    if columns:
        chosen = [table.index(column) for column in columns]
        if len(set(chosen)) < len(chosen):
            raise InputError(f'the columns {", ".join(columns)} are not all different')
    elif not (chosen := mag_columns.by_name(table)):
        skipped = labels if len(table.numeric_columns) - len(labels) >= 3 else []
        chosen = _after_the_time(table) if is_tagged else []
        chosen = chosen or mag_columns.by_place(table, skipped)
        first = 'the first three' if len(chosen) == 3 else 'the only two'
        remark = f' ({first}, since no names tell x, y and z; --columns picks others)'
    return chosen, f'columns {mag_columns.listed(table, chosen)}{remark}'


def _after_the_time(table: Table) -> list[int]:
    """Return the vector of one sensor's rows, if they hold only a time and three values."""
    first, *rest = table.numeric_columns or [0]
    return rest if len(rest) == 3 and mag_columns.counts_up(table.values[:, first]) else []


def _signed(samples: np.ndarray) -> np.ndarray:
    """Undo the printing of signed 16-bit counts as unsigned ones."""
    values = samples[np.isfinite(samples)]
    is_small, is_wrapped = (
        (values >= 0) & (values < 2**14),
        (values >= 3 * 2**14) & (values < 2**16),
    )
    if not is_wrapped.any() or not np.all(is_small | is_wrapped) or np.any(values % 1):
        return samples
    _log.warning('values near 65,535 are read as negative 16-bit counts')
    return np.where(samples >= 2**15, samples - 2**16, samples)


def _label_columns(table: Table) -> list[int]:
    """Return the columns that hold a few different whole numbers."""
    columns = ((column, table.values[:, column]) for column in table.numeric_columns)
    whole = ((column, values) for column, values in columns if not np.any(values % 1 > 0))
    return [
        column
        for column, values in whole
        if 1 < len(np.unique(values[np.isfinite(values)])) <= min(_MAX_INSTANCES, len(values) / 5)
    ]


def _choose_instance(
    table: Table, samples: np.ndarray, labels: list[int], wanted: str | None
) -> np.ndarray | slice:
    """Return the rows of one compass, where a column numbers several."""
    named = [i for i in table.numeric_columns if _INSTANCE.match(table.heading(i))]
    steps = np.nan_to_num(np.linalg.norm(np.diff(samples, axis=0), axis=1))
    telling = [i for i in labels if i in named or _separates(table.values[:, i], steps)]
    if wanted is None and not telling:
        return slice(None)
    if not (candidates := telling or named):
        raise InputError(f'{table.path} has no rows tagged {wanted}, and no column of instances')
    values = table.values[:, candidates[0]]
    choices = {f'{value:.0f}': value for value in np.unique(values[np.isfinite(values)])}
    if wanted not in choices:
        raise InputError(
            f'{table.path} holds the compasses {", ".join(list(choices)[:_MAX_INSTANCES])}, by '
            f'column {mag_columns.listed(table, candidates[:1])}: choose one with --rows VALUE'
        )
    return values == choices[wanted]


def _separates(labels: np.ndarray, steps: np.ndarray) -> bool:
    """Whether a column switches all the time, and the field jumps when it does."""
    switches = np.abs(np.diff(labels)) > 0
    if switches.mean() < _INTERLEAVED:
        return False
    # Where the rows alternate, the usual step is between those of one label.
    return bool(
        switches.mean() > 0.9 or np.median(steps[switches]) > _JUMP * np.median(steps[~switches])
    )


def _gyro(
    table: Table, tags: RowTags, chosen: list[int], times: np.ndarray | None
) -> Series | None:
    columns = mag_columns.gyro_columns(table)
    tag = next((name for name in tags.counts if _GYRO.search(name.casefold())), None)
    if times is None:
        if columns or tag:
            _log.warning('the gyro is not used, since no column holds the time as a number')
        return None
    name = f'columns {mag_columns.listed(table, columns)}'
    if tag is not None and len(tags.counts) > 1:
        table, name = read_table(table.path, tag), f'the rows tagged {tag}'
        times = mag_columns.seconds(table)
        columns = columns or (chosen if table.names else _after_the_time(table))
    if len(columns) != 3 or times is None:
        return None
    return Series(name, times, mag_columns.rates(table, columns))
