"""Each ring's offsets as random effects: a ring sees the target in a slightly different place.

A ring's offset u has three entries, along azimuth, elevation and range, and the prior N(0, V). It
acts like a move of the centre, so its equations are the centre's, summed over that ring alone: the
information H, the information B that it shares with the fit's parameters θ, and the gradient g.
A Schur complement takes the rings out of Newton's equations, so a step costs little more:

    A = H + V⁻¹,  K = A⁻¹ B,  k = A⁻¹ (g + H u)
    information -= Bᵀ K,  gradient -= Bᵀ (k - u),  and after the step  u = k - K Δθ
"""

from __future__ import annotations

import math

from hyperfit_ros.algebra import (
    added,
    cross,
    dot,
    invert_three,
    read,
    scaled,
    turned,
    turned_back,
    write,
)
from hyperfit_ros.fitting.beam.state import EDGE, ERROR, LIKELIHOOD
from hyperfit_ros.jit import Array, Record, subkernel, vectorised
from hyperfit_ros.sensors.lidar import NO_RING

FEW_STRANGERS = 2.5
"""With more of the target's rays in no known ring, the rings have to be found again."""
_ON_TARGET = 0.02
"""A ring takes part if one of its rays has this chance of meeting the target."""


@subkernel
def choose_rings(offsets: Record, lidar: Record, patch: Record, rays: Array) -> None:
    """Give the rings that cross the target their offsets, starting from zero."""
    first, last, offsets.strangers = lidar.rings, -1, 0.0
    for i in range(patch.count if lidar.rings else 0):
        offsets.strangers += rays[i].share * rays[i].weight * (rays[i].ring == NO_RING)
        if rays[i].ring != NO_RING and rays[i].aimed > _ON_TARGET:
            first, last = min(first, rays[i].ring), max(last, rays[i].ring)
    offsets.first, offsets.count, offsets.spent = first, max(last - first + 1, 0), 0.0
    offsets.only_rings = lidar.learned and offsets.count > 0 and offsets.strangers < FEW_STRANGERS
    for g in range(offsets.count):
        write(offsets.values[g], (0.0, 0.0, 0.0))
    east = cross(turned_back(patch.frame, read(lidar.axis)), (0.0, 0.0, 1.0))
    level = math.sqrt(dot(east, east))
    east = scaled(east, 1.0 / level) if level > 1e-6 else (1.0, 0.0, 0.0)
    write(offsets.basis[:, 0], east)
    write(offsets.basis[:, 1], cross((0.0, 0.0, 1.0), east))
    write(offsets.basis[:, 2], (0.0, 0.0, 1.0))
    write(offsets.units, (patch.distance * max(level, 1e-6), patch.distance, 1.0 / patch.scale))


@subkernel
def begin_pass(offsets: Record, shape: Record, n: int) -> None:
    """Map the centre that each ring sees by A⁻¹, and clear its sums. The last is for other rays."""
    for g in range(offsets.count + 1):
        center = read(shape.center)
        if g < offsets.count:
            center = added(center, turned(offsets.basis, read(offsets.values[g])), -1.0)
            for j in range(n + 1):
                write(offsets.sums[g, j], (0.0, 0.0, 0.0))
        x, y, z = turned_back(shape.rotation, center)
        write(offsets.centers[g], (x / shape.axes[0], y / shape.axes[1], z / shape.axes[2]))


@subkernel
def slot_of(offsets: Record, ring: int) -> int:
    slot = ring - offsets.first
    return slot if 0 <= slot < offsets.count else offsets.count


@vectorised
def sum_by_ring(offsets: Record, block: Record, n: int) -> None:
    """Add a block's rays to their rings' B, whose first rows are H, and g, which is row n."""
    rows = block.rows
    for i in range(block.size if offsets.count else 0):
        if block.slot[i] < offsets.count:
            sums = offsets.sums[block.slot[i]]
            error = scaled(read(rows[ERROR, :, i]), block.error_information[i])
            edge = scaled(read(rows[EDGE, :, i]), block.edge_information[i])
            for j in range(n):
                total = added(read(sums[j]), error, rows[ERROR, j, i])
                write(sums[j], added(total, edge, rows[EDGE, j, i]))
            write(sums[n], added(read(sums[n]), read(rows[LIKELIHOOD, :, i]), 1.0))


@vectorised
def eliminate_rings(offsets: Record, shape: Record, equations: Record) -> float:
    """Take the rings out of the equations, and return the log prior of their offsets."""
    n, turn, value = equations.count, offsets.turn, 0.0
    for a in range(3):
        write(turn[a], scaled(turned_back(shape.rotation, read(offsets.basis[:, a])), -1.0))
    for j in range(n):  # what the rays alone say with no offsets, for a tracker to learn from
        offsets.unreduced[n, j] = equations.gradient[j]
        for k in range(j + 1):
            offsets.unreduced[j, k] = equations.information[j, k]
    for g in range(offsets.count):
        sums, solved, own = offsets.sums[g], offsets.solved[g], offsets.own[g]
        u, inverse = read(offsets.values[g]), offsets.inverses[g]
        for j in range(n + 1):
            write(sums[j], turned(turn, read(sums[j])))
        for a in range(3):
            write(own[a], turned(turn, read(sums[:, a])))
            write(inverse[a], read(own[a]))
            inverse[a, a] += 1.0 / offsets.variances[g, a]
            value -= 0.5 * offsets.values[g, a] ** 2 / offsets.variances[g, a]
        write(sums[n], added(read(sums[n]), turned(own, u), 1.0))
        invert_three(inverse)
        for j in range(n + 1):
            write(solved[j], turned(inverse, read(sums[j])))
        for j in range(n):
            shares = read(sums[j])
            offsets.unreduced[n, j] += dot(shares, u)
            equations.gradient[j] -= dot(shares, added(read(solved[n]), u, -1.0))
            for k in range(j + 1):
                equations.information[j, k] -= dot(shares, read(solved[k]))
    return value


@subkernel
def plan_offsets(offsets: Record, equations: Record) -> float:
    """Find the offsets that go with the step. Return how far one moves, in squared deviations."""
    n, length = equations.count, 0.0
    for g in range(offsets.count):
        goal = read(offsets.solved[g, n])
        change = added(goal, read(offsets.values[g]), -1.0)
        length += dot(change, turned(offsets.own[g], change))
        for j in range(n):
            goal = added(goal, read(offsets.solved[g, j]), -equations.step[j])
        write(offsets.previous[g], read(offsets.values[g]))
        write(offsets.goals[g], goal)
    return length / (3 * max(offsets.count, 1))


@subkernel
def move_offsets(offsets: Record, share: float) -> None:
    for g in range(offsets.count):
        previous = scaled(read(offsets.previous[g]), 1.0 - share)
        write(offsets.values[g], added(previous, read(offsets.goals[g]), share))
