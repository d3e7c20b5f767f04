"""Cut the rays near a moving place out of a scan's own bytes, reading as few of them as it can.

A scan's points are folded into rows of `period`. The rays near one place then lie in a small block
of rows and columns, which changes little from scan to scan: its window. A window that does not
hold them all moves after them, and if it has lost them the whole scan is read.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.algebra import Vector, added, dot, read, scaled
from hyperfit_ros.jit import Array, Record, record, subkernel, vectorised
from hyperfit_ros.sensors.memory import vector_at
from hyperfit_ros.sensors.patch import add_ray, open_patch
from hyperfit_ros.sensors.scan import ray_at, time_at

SPAN = record(first=int, count=int)
"""Consecutive rows or columns, which wrap round."""
WINDOW = record(period=int, size=int, hits=int, rows=SPAN, columns=SPAN)
"""A period of zero is no window. `size` is that of the scan for which it was made, and
`hits` the rays that it last found."""
HIT = record(ray=(float, 3), offset=float, index=int)
"""A ray near the place, with its time and its flat index in the scan."""
GATE = record(
    center=(float, 3),  # relative to the sensor, at the time `offset` from the scan's stamp
    velocity=(float, 3),
    offset=float,
    radius=float,
    reach=float,
    may_join=bool,  # whether `velocity` is good enough to join the two sides of the sweep's seam
)

_GUARD, _MARGIN = 2, 0.25
"""A hit this close to a window's edge means that there may be more beyond it. A window is wider
than its hits by twice that, and by this share of their extent."""
_TRIES = 2
"""Reads in which a window may follow its hits, as it must when the sensor turns."""
_KEPT = 0.8
"""With less than this share of its last hits, a window may have missed some of a driver's staggered
rings altogether."""
_LINE = 16
"""The period for an unorganised cloud that has no better one."""
_RING_COUNTS = (16, 32, 40, 48, 64, 80, 96, 128)
"""An unorganised cloud is often an organised one with this many rows, written as one."""
_OVERRUN = 0.3
"""Share of its span by which a sweep may run on at each end, since the span is only sampled."""


@subkernel
def crop(
    scan: Record, gate: Record, window: Record, hits: Array, patch: Record, rays: Array
) -> None:
    """Fill the patch, move the gate to the time at which its rays were cast, and renew the window.

    A ray cast at t is shifted by -velocity (t - that time), which undoes the target's smear.
    """
    size = scan.rows * scan.columns
    usable = window.period > 0 and size > 0
    usable &= (
        window.period == scan.columns
        if scan.rows > 1
        else window.size == size or window.period == _LINE
    )
    count, held = 0, False
    for _ in range(_TRIES if usable else 0):
        count = _read(scan, gate, window, hits)
        held = count > 0 and _renew(scan, window, hits, count)
        if held or not count:
            break
    if not held or count < _KEPT * window.hits:
        window.period = max(scan.columns, 1)
        _open(window, size)
        count = _read(scan, gate, window, hits)
        _fold(scan, window, hits, count)
    window.hits = count
    split, late = _settle_time(scan, gate, hits, count)
    open_patch(patch, read(gate.center), gate.radius, gate.reach)
    for h in range(count):
        hit = hits[h]
        if gate.may_join or (hit.offset > split) == late:
            shift = scaled(read(gate.velocity), gate.offset - hit.offset)
            add_ray(patch, rays, read(hit.ray), shift, hit.index)


@subkernel
def _open(window: Record, size: int) -> None:
    window.rows.first, window.rows.count = 0, (size + window.period - 1) // window.period
    window.columns.first, window.columns.count, window.size = 0, window.period, size


@vectorised
def _read(scan: Record, gate: Record, window: Record, hits: Array) -> int:
    """Note the window's rays that pass within reach of the gate's centre at their own time."""
    size, period, count = scan.rows * scan.columns, window.period, 0
    center, velocity, origin = read(gate.center), read(gate.velocity), read(scan.origin)
    elapsed = max(gate.offset - scan.first, scan.last - gate.offset) + _OVERRUN * (
        scan.last - scan.first
    )
    swept = gate.reach + elapsed * math.sqrt(dot(velocity, velocity))
    rows = (size + period - 1) // period
    for k in range(min(window.rows.count, rows)):
        start = (window.rows.first + k) % rows * period
        row, base = (start // scan.columns, start) if scan.rows > 1 else (0, 0)
        for part in range(2):  # the columns up to the row's end, and those that wrap round
            first = 0 if part else window.columns.first
            end = min(
                window.columns.first + window.columns.count - part * period, period, size - start
            )
            for index in range(start + first, start + end):
                if _passes(
                    added(vector_at(scan.points, row, index - base), origin, -1.0), center, swept
                ):
                    ray, offset = ray_at(scan, row, index - base), time_at(scan, row, index - base)
                    if _passes(ray, added(center, velocity, offset - gate.offset), gate.reach):
                        hit = hits[count]
                        hit.ray[0], hit.ray[1], hit.ray[2] = ray
                        hit.offset, hit.index, count = offset, index, count + 1
    return count


@subkernel
def _passes(ray: Vector, place: Vector, reach: float) -> bool:
    along, length2 = dot(ray, place), dot(ray, ray)
    return along * abs(along) > (dot(place, place) - reach * reach) * length2 and length2 < 1e30


@subkernel
def _enclose(span: Record, hits: Array, count: int, unit: int, total: int, margin: float) -> bool:
    """Move a span to the hits' places `index // unit % total`. Tell whether it held them well.

    If not, they may be any part of the target's, so it reaches its whole former length beyond them.
    """
    low = high = 0
    reference = hits[0].index // unit % total
    for h in range(count):
        away = np.int32(hits[h].index) // np.int32(unit) % np.int32(total) - reference
        away += total * ((2 * away < -total) - (2 * away > total))
        low, high = min(low, away), max(high, away)
    start = (reference + low - _GUARD - span.first) % total
    held = span.count >= total or start + high - low + 2 * _GUARD < span.count
    more = 2 * _GUARD + int(margin * (high - low + 1)) if held else span.count
    span.first, span.count = (reference + low - more) % total, min(high - low + 1 + 2 * more, total)
    return held


@subkernel
def _renew(scan: Record, window: Record, hits: Array, count: int) -> bool:
    """Move the window to the hits. Tell whether it held them well before."""
    period = window.period
    rows = (scan.rows * scan.columns + period - 1) // period
    if scan.rows == 1 and period == _LINE:  # the next ring can lie as far on as all the others
        return _enclose(window.rows, hits, count, period, rows, 1.0)
    held = _enclose(window.rows, hits, count, period, rows, _MARGIN)
    return _enclose(window.columns, hits, count, 1, period, _MARGIN) and held


@subkernel
def _fold(scan: Record, window: Record, hits: Array, count: int) -> None:
    """Choose the period that gives the smallest window."""
    size, best, least = scan.rows * scan.columns, 0, math.inf
    for trial in range(len(_RING_COUNTS) + 2 if count else 0):
        if trial == len(_RING_COUNTS) + 1:
            window.period = best
        elif trial == 0:
            window.period = scan.columns if scan.rows > 1 else _LINE
        elif scan.rows == 1 and size % _RING_COUNTS[trial - 1] == 0:
            window.period = size // _RING_COUNTS[trial - 1]
        else:
            continue
        _open(window, size)
        _renew(scan, window, hits, count)
        area = window.rows.count * window.columns.count
        if area < least and (trial == 0 or 4 * window.columns.count < window.period):
            best, least = window.period, area
    window.period = best


@subkernel
def _settle_time(scan: Record, gate: Record, hits: Array, count: int) -> tuple[float, bool]:
    """Move the gate to the mean time of the rays that end near it.

    Rays in the first and the last third of the sweep, and none between, straddle its seam. The time
    is then the larger side's. Returns the offset that parts the sides, and whether it is the later.
    """
    third, distance = (
        (scan.last - scan.first) / 3.0,
        math.sqrt(dot(read(gate.center), read(gate.center))),
    )
    early = late = middle = early_sum = late_sum = total = 0.0
    for h in range(count if third > 0.0 else 0):
        ray, offset = read(hits[h].ray), hits[h].offset
        weight = 1.0 if abs(math.sqrt(dot(ray, ray)) - distance) < gate.reach else 1e-3
        total += weight * offset
        if offset < scan.first + third:
            early, early_sum = early + weight, early_sum + weight * offset
        elif offset > scan.last - third:
            late, late_sum = late + weight, late_sum + weight * offset
        else:
            middle += weight
    split, is_late, offset = -math.inf, True, gate.offset
    if middle > 0.0:
        offset = total / (early + middle + late)
    elif early + late > 0.0:
        split, is_late = scan.first + 1.5 * third, late > early
        offset = late_sum / late if is_late else early_sum / early
    for j in range(3):
        gate.center[j] += (offset - gate.offset) * gate.velocity[j]
    gate.offset = offset
    return split, is_late
