"""What a cloud's per-point time field means.

Drivers send offsets or absolute times, in seconds or nanoseconds, under the same names and types.
Only the values tell which.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.tracking.point_times import PointTimes

TIME_FIELDS = ('t', 'time', 'timestamp', 'time_stamp', 'offset_time', 'time_offset', 'timestamps')

_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
# Seconds. Sweeps last 0.02 to 1 s, and units lie 1000 apart, so only one unit gives such a span.
_LONGEST_SWEEP = 2.0
# Points looked at. Prime, so that they do not all fall in one column of an organised cloud.
_SAMPLES = 13


def read_times(name: str, raw: np.ndarray, stamp: float) -> PointTimes | None:
    """Interpret a time field as offsets from `stamp`; None if it holds no usable times."""
    if raw.itemsize < 4:
        return None
    # Missing returns carry zero or NaN, whatever the convention.
    sample = raw.flat[:: max(1, (raw.size - 1) // _SAMPLES)].tolist()
    sample = [value for value in sample if value and math.isfinite(value)]
    low, high = (min(sample), max(sample)) if len(sample) > 2 else _extremes(raw)
    peak = max(-low, high)
    units = _UNITS if raw.dtype.kind == 'f' else _UNITS[-1:]
    for unit in units:
        first, last = low * unit, high * unit
        # Just after a simulated clock starts, absolute times are as small as offsets.
        named_absolute = name.startswith('timestamp') and abs(first - stamp) < first
        near_stamp = stamp - _LONGEST_SWEEP <= first <= last <= stamp + _LONGEST_SWEEP
        if near_stamp and (named_absolute or stamp > 2 * _LONGEST_SWEEP):
            return PointTimes(raw, unit, stamp / unit)

    # Offsets are small or start near zero. Anything else is on a clock that the header does not
    # use, and such drivers stamp the start of the scan.
    zero = 0.0
    if peak * units[0] > _LONGEST_SWEEP and low > high - low:
        zero, high = _extremes(raw)
        peak = high - zero
    for unit in units:
        if 0 < peak * unit <= _LONGEST_SWEEP:
            return PointTimes(raw, unit, zero)
    return None


def _extremes(raw: np.ndarray) -> tuple[float, float]:
    values = raw[np.isfinite(raw) & (raw != 0)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
