"""Which points of a cloud are real returns, when they were measured, and how many lie where."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.jit import kernel, subkernel
from hyperfit_ros.tracking.strided import (
    ADDRESS,
    COLUMNS,
    ROWS,
    Layout,
    point_at,
    value_at,
)

Clock = tuple[float, float, float, float]
"""The scale and zero of the per-point times, then the sweep's first and last offset."""

AT_ORIGIN = 1e-5
"""Metres from the sensor within which a point is a missing return, rounded to float32."""
SPAN_SAMPLES, SPAN_TRIES = 17, 8
"""Places read to find the sweep's span, and points tried at each. Gates extrapolate a little."""
SPARSE_SAMPLES = 20_000
"""Points read instead in a cloud that is mostly missing returns."""


@subkernel
def is_return(x: float, y: float, z: float, origin: np.ndarray) -> bool:
    """Tell a measured point from the NaNs, infinities and zeros that drivers send for none."""
    from_sensor = abs(x - origin[0]) + abs(y - origin[1]) + abs(z - origin[2])
    return AT_ORIGIN < from_sensor < math.inf and (x != 0 or y != 0 or z != 0)


@subkernel
def time_at(times: Layout, clock: Clock, row: int, column: int) -> float:
    """Return a point's offset from the stamp; 0 if it has none."""
    if times[ADDRESS] == 0:
        return 0.0
    offset = (value_at(times, row, column) - clock[1]) * clock[0]
    return offset if abs(offset) < math.inf else 0.0


@kernel
def sweep_span(cloud: Layout, times: Layout, clock: Clock, origin: np.ndarray) -> Clock:
    """Fill in the clock's first and last offset from a sample of the returns."""
    rows, columns = cloud[ROWS], cloud[COLUMNS]
    size, first, last, found = rows * columns, math.inf, -math.inf, 0
    # Rows may be rings or firings, so the samples walk a diagonal, and retry across the rings.
    for sample in range(SPAN_SAMPLES if size else 0):
        for attempt in range(SPAN_TRIES):
            row = sample * (rows - 1) // (SPAN_SAMPLES - 1)
            column = sample * (columns - 1) // (SPAN_SAMPLES - 1)
            if attempt and 1 < rows <= columns:
                row = (row + attempt * rows // SPAN_TRIES) % rows
            elif attempt:
                column = (column + (2 * attempt if sample == 0 else -2 * attempt)) % columns
            x, y, z = point_at(cloud, row, column)
            if is_return(x, y, z, origin):
                offset = time_at(times, clock, row, column)
                first, last, found = min(first, offset), max(last, offset), found + 1
                break
    for index in range(0, size if found < SPAN_SAMPLES - 3 else 0, size // SPARSE_SAMPLES | 1):
        x, y, z = point_at(cloud, index // columns, index % columns)
        if is_return(x, y, z, origin):
            offset = time_at(times, clock, index // columns, index % columns)
            first, last = min(first, offset), max(last, offset)
    if first > last:
        first = last = 0.0
    return clock[0], clock[1], first, last


@kernel
def count_returns(
    cloud: Layout, origin: np.ndarray, pose: np.ndarray, box: np.ndarray, margin: float
) -> tuple[int, int, int]:
    """Count all returns, those that `pose` maps into a (2, 3) box, and those near it."""
    returns = inside = near = 0
    for row in range(cloud[ROWS]):
        for column in range(cloud[COLUMNS]):
            x, y, z = point_at(cloud, row, column)
            if is_return(x, y, z, origin):
                outside = -math.inf
                for k in range(3):
                    mapped = pose[k, 0] * x + pose[k, 1] * y + pose[k, 2] * z + pose[k, 3]
                    outside = max(outside, box[0, k] - mapped, mapped - box[1, k])
                returns += 1
                inside += outside <= 0
                near += outside <= margin
    return returns, inside, near


@kernel
def count_rays(
    cloud: Layout, times: Layout, clock: Clock, origin: np.ndarray, center: np.ndarray, when: float,
    width: float, depth: float,
) -> tuple[int, int, int]:  # fmt: skip
    """Count the rays within `width` of `center` that end before, within and beyond `depth` of it.

    Only rays cast around the offset `when` count: across the seam the target was somewhere else.
    """
    ax, ay, az = center[0] - origin[0], center[1] - origin[1], center[2] - origin[2]
    distance = math.sqrt(ax * ax + ay * ay + az * az)
    ax, ay, az = ax / distance, ay / distance, az / distance
    cos_squared = 1 - (width / distance) ** 2
    before = within = beyond = 0
    for row in range(cloud[ROWS]):
        for column in range(cloud[COLUMNS]):
            x, y, z = point_at(cloud, row, column)
            dx, dy, dz = x - origin[0], y - origin[1], z - origin[2]
            along = ax * dx + ay * dy + az * dz
            if along * abs(along) > cos_squared * (dx * dx + dy * dy + dz * dz):
                apart = abs(time_at(times, clock, row, column) - when)
                if apart <= (clock[3] - clock[2]) / 4 + 1e-3 and is_return(x, y, z, origin):
                    before += along < distance - depth
                    within += abs(along - distance) <= depth
                    beyond += along > distance + depth
    return before, within, beyond
