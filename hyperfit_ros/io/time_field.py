"""What a cloud's per-point time field means.

Drivers send offsets or absolute times, in seconds or nanoseconds, under the same names and types.
Only the values tell which.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hyperfit_ros.sensors.point_times import PointTimes

TIME_FIELDS = ('t', 'time', 'timestamp', 'time_stamp', 'offset_time', 'time_offset', 'timestamps')

_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
# Seconds. Sweeps last 0.02 to 1 s, and units lie 1000 apart, so only one unit gives such a span.
_LONGEST_SWEEP = 2.0
# Points looked at when three do not suffice. Prime, so that they fall in different columns.
_SAMPLES = 61


def seconds(stamp: Any) -> float:
    """Return a ROS time in seconds."""
    return stamp.sec + 1e-9 * stamp.nanosec


def read_times(name: str, raw: np.ndarray, stamp: float) -> PointTimes | None:
    """Interpret a time field as offsets from `stamp`; None if it holds no usable times."""
    # Missing returns carry zero or NaN, whatever the convention.
    last = raw.size - 1
    a, b, c = raw.item(last * 2 // 7), raw.item(last * 2 // 3), raw.item(last)
    if a and b and c and math.isfinite(a + b + c):
        low, _, high = sorted((a, b, c))
    else:
        low, high = _extremes(raw.flat[:: 1 + last // _SAMPLES]) or _extremes(raw) or (0, 0)
    peak = -low if -low > high else high

    units = _UNITS if isinstance(a, float) else _UNITS[-1:]
    if peak * units[0] <= _LONGEST_SWEEP < stamp / 2:  # what most drivers send
        return PointTimes(raw, units[0], 0.0) if peak else None
    for unit in units:
        if stamp - _LONGEST_SWEEP <= low * unit <= high * unit <= stamp + _LONGEST_SWEEP:
            # Just after a simulated clock starts, absolute times are as small as offsets.
            nearer = abs(low * unit - stamp) < low * unit
            if stamp / 2 > _LONGEST_SWEEP or (nearer and name.startswith('timestamp')):
                return PointTimes(raw, unit, stamp / unit)

    # Offsets are small or start near zero. Anything else is on a clock that the header does not
    # use, and such drivers stamp the start of the scan.
    zero = 0.0
    if peak * units[0] > _LONGEST_SWEEP and low > high - low:
        low, high = _extremes(raw) or (low, high)
        zero = low if low > high - low else 0.0
        peak = high - zero
    for unit in units:
        if 0 < peak * unit <= _LONGEST_SWEEP:
            return PointTimes(raw, unit, zero)
    return None


def _extremes(raw: np.ndarray) -> tuple[float, float] | None:
    values = raw[np.isfinite(raw) & (raw != 0)]
    return (float(values.min()), float(values.max())) if values.size else None
