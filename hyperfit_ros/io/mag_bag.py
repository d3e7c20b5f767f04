"""A magnetometer from a bag, with the sensors that help to calibrate it."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import attrgetter
from os.path import commonprefix
from pathlib import Path

import numpy as np

from hyperfit_ros.calibration.magnetometer.compass import CompassLog, Series
from hyperfit_ros.calibration.magnetometer.earth import Place
from hyperfit_ros.errors import InputError
from hyperfit_ros.io.bags import Bag
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.limits import MAX_MAGNETOMETER_SAMPLES

MAGNETIC_FIELD = 'sensor_msgs/msg/MagneticField'
IMU, BATTERY, FIX = (f'sensor_msgs/msg/{name}' for name in ('Imu', 'BatteryState', 'NavSatFix'))
Source = tuple[str, ...]
"""A topic, and the names of the fields that lead to a message within its own."""
_VALUES = {
    MAGNETIC_FIELD: attrgetter(*(f'magnetic_field.{axis}' for axis in 'xyz')),
    IMU: attrgetter(*(f'angular_velocity.{axis}' for axis in 'xyz')),
    FIX: attrgetter('latitude', 'longitude', 'status.status'),
}
# Drivers nest the field once or twice. The bound also stops a definition that holds itself.
_DEEPEST = 4


def read_bag(path: Path, topic: str | None = None, with_gyro: bool = True) -> CompassLog:
    """Return a topic's samples, with the gyro, the current and the place if the bag has them.

    A message that holds several MagneticFields offers each as `topic.field`.
    """
    with Bag(path) as bag:
        field = _sources(bag, MAGNETIC_FIELD)
        chosen = {MAGNETIC_FIELD: field[bag.choose(topic, field, 'MagneticField')]}
        for kind in (IMU, BATTERY, FIX) if with_gyro else (BATTERY, FIX):
            if sources := list(_sources(bag, kind).values()):
                chosen[kind] = max(sources, key=partial(_kinship, chosen[MAGNETIC_FIELD]))
        rows = _read_rows(bag, chosen)
    names = {kind: '.'.join(source) for kind, source in chosen.items()}
    times, samples = rows[MAGNETIC_FIELD][:, 0], rows[MAGNETIC_FIELD][:, 1:]
    log = CompassLog(names[MAGNETIC_FIELD], samples, times, unit='tesla')
    gyro, battery = (rows.get(kind, np.zeros((0, 4))) for kind in (IMU, BATTERY))
    if len(gyro):
        log = replace(log, gyro=Series(names[IMU], gyro[:, 0], gyro[:, 1:]))
    if np.isfinite(battery[:, 1]).any():
        # Some drivers stamp nothing. Their messages then take the stamp of the field before them.
        stamps = battery[:, 0] if np.ptp(battery[:, 0]) else times[battery[:, 2].astype(int) - 1]
        log = replace(log, current=Series(names[BATTERY], stamps, battery[:, 1]))
    fixes = [row for row in rows.get(FIX, ()) if row[3] >= 0 and np.isfinite(row).all()]
    return replace(log, place=Place(*fixes[0][[1, 2, 0]])) if fixes else log


def _sources(bag: Bag, wanted: str) -> dict[str, Source]:
    sources = {}
    for name, kind in bag.topics.items():
        places = list(_places(bag, kind, wanted))
        for place in places:
            sources['.'.join((name, *place)) if len(places) > 1 else name] = (name, *place)
    return sources


def _kinship(field: Source, other: Source) -> tuple[int, bool]:
    """Prefer the magnetometer's own namespace, and then the unfiltered topic."""
    return len(commonprefix([field[0].split('/'), other[0].split('/')])), 'raw' in other[0]


def _read_rows(bag: Bag, chosen: dict[str, Source]) -> dict[str, np.ndarray]:
    """Return, for each type, rows of a stamp and three values."""
    values = {kind: array('d') for kind in chosen}
    for topic, message in bag.messages({source[0] for source in chosen.values()}):
        for kind, (name, *place) in chosen.items():
            if name != topic:
                continue
            inner = reduce(getattr, place, message)
            stamp = inner.header.stamp
            if not (stamp.sec or stamp.nanosec):  # A driver may stamp only its outer message.
                stamp = getattr(message, 'header', inner.header).stamp
            values[kind].append(seconds(stamp))
            if kind == BATTERY:
                values[kind].extend((inner.current, max(len(values[MAGNETIC_FIELD]) // 4, 1), 0))
            else:
                values[kind].extend(_VALUES[kind](inner))
            if len(values[kind]) > 4 * MAX_MAGNETOMETER_SAMPLES:
                raise InputError(
                    f'{name} is over the limit of {MAX_MAGNETOMETER_SAMPLES:,} samples'
                )
    if not values[MAGNETIC_FIELD]:
        raise InputError(f'no message on {chosen[MAGNETIC_FIELD][0]} in {bag.path} can be read')
    return {kind: np.array(each).reshape(-1, 4) for kind, each in values.items()}


def _places(
    bag: Bag, kind: str, wanted: str, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """Yield the field names that lead to each `wanted` type in a message type."""
    if kind == wanted:
        yield above
    elif len(above) < _DEEPEST:
        for name, inner in bag.fields(kind).items():
            yield from _places(bag, inner, wanted, (*above, name))
