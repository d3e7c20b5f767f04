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
    if peak == 0:
        return None

    units = _UNITS if raw.dtype.kind == 'f' else _UNITS[-1:]
    is_offset = peak * units[0] <= _LONGEST_SWEEP
    # Just after a simulated clock starts, absolute times are as small as offsets.
    may_be_absolute = name.startswith('timestamp') and abs(low * units[0] - stamp) < low * units[0]
    if is_offset and not may_be_absolute:
        return PointTimes(raw, units[0], 0.0)
    for unit in units:
        if max(abs(low * unit - stamp), abs(high * unit - stamp)) <= _LONGEST_SWEEP:
            return PointTimes(raw, unit, stamp / unit)

    # Offsets in another unit start near zero. Anything else is a clock that the header does not
    # use, and such drivers stamp the start of the scan.
    low, high = _extremes(raw)
    zero = 0.0 if low <= high - low else low
    for unit in units:
        if 0 < max(zero - low, high - zero) * unit <= _LONGEST_SWEEP:
            return PointTimes(raw, unit, zero)
    return None


def _extremes(raw: np.ndarray) -> tuple[float, float]:
    values = raw[np.isfinite(raw) & (raw != 0)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
