"""Gates: balls that move with their targets during a sweep, and own the points inside them.

Gates are moved into the cloud's frame, so that only the few points inside one are converted.
"""

from __future__ import annotations

import math
from struct import Struct

import numpy as np

from hyperfit_ros.jit import subkernel
from hyperfit_ros.tracking.returns import Clock

# One row of the table that `crop` works on. The caller fills in what is known of the target,
CENTER = 0  # x, y, z in the tracking frame, at the offset WHEN
VELOCITY = 3
ACCELERATION = 6
WHEN = 9
RADIUS = 10  # of the expected surface
REACH = 11  # of the gate
DOUBT = 12  # expected error of CENTER
MAY_JOIN = 13  # whether VELOCITY is good enough to join the two sides of the seam
WINDOW = 14  # first line and number of lines to look in first; no lines means everywhere
# and `crop` moves CENTER and WHEN to the sighting, renews WINDOW, and adds
STOP = 16  # the end of this target's points in the output
PATH = 17  # x, y, z in the cloud's frame at the sweep's start, then their rates
THIRDS = 23  # points in each third of the sweep, then the sums of their times
EXTENT = 29  # a line that was hit, and the least and greatest distance of the others from it
WIDTH = 32

GIVEN = Struct(f'{STOP}d{8 * (WIDTH - STOP)}x')
"""Packs the caller's part of a row, several times faster than NumPy reads a list."""
FOUND = Struct(f'3d{8 * (WHEN - 3)}xd{8 * (WINDOW - WHEN - 1)}x3d{8 * (WIDTH - STOP - 1)}x')
"""Unpacks CENTER, WHEN, WINDOW and STOP."""

OVERRUN = 0.3
"""Share of its span by which a sweep may run on at each end, since the span is only sampled."""
GUARD_LINES = 2
"""A hit this close to a window's edge means that the target may go on beyond it."""


@subkernel
def _center_at(gate: np.ndarray, axis: int, offset: float) -> float:
    dt = offset - gate[WHEN]
    return gate[CENTER + axis] + dt * (gate[VELOCITY + axis] + dt * gate[ACCELERATION + axis] / 2)


@subkernel
def place(gates: np.ndarray, poses: np.ndarray, clock: Clock, bounds: np.ndarray) -> None:
    """Find each gate's path in the cloud's frame, s(t) = T(t)⁻¹ c(t), and a box around it.

    The last row of `bounds` is the box around all of them.
    """
    span = clock[3] - clock[2]
    for axis in range(3):
        lowest, highest = math.inf, -math.inf
        for g in range(len(gates)):
            gate = gates[g]
            start = end = 0.0
            for k in range(3):
                start += poses[0, k, axis] * (_center_at(gate, k, clock[2]) - poses[0, k, 3])
                end += poses[1, k, axis] * (_center_at(gate, k, clock[3]) - poses[1, k, 3])
            gate[PATH + axis] = start
            gate[PATH + 3 + axis] = (end - start) / span if span > 0 else 0.0
            reach = gate[REACH] + OVERRUN * abs(end - start)
            bounds[g, axis], bounds[g, 3 + axis] = min(start, end) - reach, max(start, end) + reach
            lowest, highest = min(lowest, bounds[g, axis]), max(highest, bounds[g, 3 + axis])
        bounds[-1, axis], bounds[-1, 3 + axis] = lowest, highest


@subkernel
def owner(gates: np.ndarray, x: float, y: float, z: float, elapsed: float) -> int:
    """Give a point to the gate whose surface is nearest, so that no two targets share it."""
    owner, least = -1, math.inf
    for g in range(len(gates)):
        dx = x - gates[g, PATH] - elapsed * gates[g, PATH + 3]
        dy = y - gates[g, PATH + 1] - elapsed * gates[g, PATH + 4]
        dz = z - gates[g, PATH + 2] - elapsed * gates[g, PATH + 5]
        squared = dx * dx + dy * dy + dz * dz
        if squared <= gates[g, REACH] * gates[g, REACH]:
            cost = abs(math.sqrt(squared) - gates[g, RADIUS]) + gates[g, DOUBT]
            if cost < least:
                owner, least = g, cost
    return owner


@subkernel
def third(clock: Clock, elapsed: float) -> int:
    span = clock[3] - clock[2]
    return int(3 * elapsed > span) + int(3 * elapsed > 2 * span)


@subkernel
def settle(gate: np.ndarray, clock: Clock, flat: bool) -> int:
    """Move a gate to the time of its sighting and renew its window. Return its number of points.

    Points in the first and last third of the sweep and none between straddle the seam. The
    sighting is then the larger side's, and the other side stays only if it can be joined to it.
    """
    early, middle, late = gate[THIRDS], gate[THIRDS + 1], gate[THIRDS + 2]
    count = early + middle + late
    if count == 0:
        gate[WINDOW + 1] = 0
        return 0
    elapsed = (gate[THIRDS + 3] + gate[THIRDS + 4] + gate[THIRDS + 5]) / count
    if middle == 0:
        side = 0 if early >= late else 2
        elapsed = gate[THIRDS + 3 + side] / gate[THIRDS + side]
        if not gate[MAY_JOIN]:
            count, gate[THIRDS + 2 - side] = gate[THIRDS + side], 0
    for axis in range(3):
        gate[CENTER + axis] = _center_at(gate, axis, clock[2] + elapsed)
    gate[WHEN] = clock[2] + elapsed
    extent = gate[EXTENT + 2] - gate[EXTENT + 1] + 1
    # In a flat cloud the target's next ring can lie as far on as all its others together.
    margin = extent + 2 * GUARD_LINES
    if gate[WINDOW + 1] and not flat:  # the target's pace is known: allow twice its last step
        middle = gate[EXTENT] + gate[EXTENT + 1] + extent / 2
        step = abs(middle - gate[WINDOW] - gate[WINDOW + 1] / 2)
        margin = 2 * GUARD_LINES + int(min(extent / 4 + 2 * step, 3 * extent))
    gate[WINDOW] = gate[EXTENT] + gate[EXTENT + 1] - margin
    gate[WINDOW + 1] = extent + 2 * margin
    return int(count)
