"""Where a fit may start in a scan: coarse spheres at the fronts of things that stand out."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.algebra import Vector, added, dot, factorise, read, scaled, solve, turned, write
from hyperfit_ros.jit import Array, Record, kernel, record, subkernel
from hyperfit_ros.sensors.ray_index import RayIndex, gather

CANDIDATE = record(
    center=(float, 3),  # relative to the sensor
    radius=float,
    promise=float,  # 1 for a perfect sphere in the open, and 0 or less for anything else
    normal=(float, (4, 4)),  # the normal equations of the coarse fit
    right=(float, 4),
)

# Lengths are in radii.
_FRONT = 0.45
"""A target's front is nearer to the sensor than all else within this distance."""
_PROBE, _BULGE = 1.4, 0.3
"""This far to either side of the front, rays end on average this much farther away, or more."""
_COARSE_RAYS, _COARSE_REACH = 50, 1.5
_SHELLS = (0.9, 0.7, 0.6, 0.5, 0.4)
"""The thickness within which points take part in each step of the coarse fit."""
_ASTRAY, _FEW = 0.8, 8.0
"""A range error that speaks neither for nor against a sphere, and the rays that count as few."""


@subkernel
def _front_at(index: RayIndex, row: int, column: int, radius: float) -> float:
    """Return the range of a front: a local minimum on something that bulges every way. Else 0."""
    grid, cells = index.grid, index.cells
    here = cells[row * grid.columns + column].range
    level = math.sqrt(max(1.0 - (grid.lowest_sine + (row + 0.5) / grid.rows_per_sine) ** 2, 0.01))
    angle = min(radius / here, 1.0)
    rows = min(angle * grid.rows_per_sine * level, grid.rows / _FRONT)  # in one radius
    columns = min(angle * grid.columns_per_radian / level, grid.columns / _FRONT)
    high, wide = int(_FRONT * rows + 0.5), int(_FRONT * columns + 0.5)
    reach, total, count = 0, 0.0, 0.0
    while reach < max(high, wide, 1):  # most cells fail in a small window, so the time stays linear
        reach, total, count = 4 * reach + 1, 0.0, 0.0
        for up in range(-min(reach, high), min(reach, high) + 1):
            for across in range(-min(reach, wide), min(reach, wide) + 1):
                depth = (_range_at(index, row + up, column + across) - here) / radius
                if -1.0 < depth < 0.0:
                    return 0.0
                if abs(depth) < 1.0:
                    total, count = total + depth, count + 1.0
    for rise, run in ((0.0, 1.0), (1.0, 0.0), (0.7, 0.7), (0.7, -0.7)):
        steps = round(rise * (_PROBE * rows + 0.8)), round(run * (_PROBE * columns + 0.8))
        first = (_range_at(index, row + steps[0], column + steps[1]) - here) / radius
        second = (_range_at(index, row - steps[0], column - steps[1]) - here) / radius
        if 0.5 * (first + second) - total / count < _BULGE and min(first, second) > -2.0:
            return 0.0
    return here + radius * total / count


@subkernel
def _range_at(index: RayIndex, row: int, column: int) -> float:
    """Return a cell's range; infinity if it is empty or off the grid."""
    grid = index.grid
    if not (0 <= row < grid.rows and 0 <= column < grid.columns):
        return math.inf
    cell = index.cells[row * grid.columns + column]
    return np.float64(cell.range) if cell.count else math.inf


@subkernel
def _fit_coarsely(patch: Record, rays: Array, play: float, out: Record) -> float:
    """Fit a sphere to the near side by Gauss-Newton steps with Tukey's weights.

    Returns how far it has moved sideways.
    """
    center, radius = (0.0, 0.0, patch.distance), 1.0
    for step, shell in enumerate(_SHELLS):
        for j in range(4):
            out.right[j] = 0.0
            for k in range(4):
                out.normal[j, k] = 1.0 * (j == k)  # damping, worth one point
        out.normal[3, 3] += 1e9 * (step == 0)
        for i in range(patch.returns):
            ray = rays[i]
            offset = added(scaled((ray.x, ray.y, ray.z), ray.range), center, -1.0)
            length = math.sqrt(dot(offset, offset))
            weight = 1.0 - ((length - radius) / shell) ** 2
            if weight > 0.0 and offset[2] < 0.3:
                row = scaled(offset, 1.0 / length) + (1.0,)
                for j in range(4):
                    out.right[j] += weight * weight * row[j] * (length - radius)
                    for k in range(j + 1):
                        out.normal[j, k] += weight * weight * row[j] * row[k]
        if factorise(out.normal, 4):
            solve(out.normal, 4, out.right)
            center = added(center, read(out.right), 1.0)
            radius = min(max(radius + out.right[3], 1.0 / play), play)

    write(out.center, scaled(turned(patch.frame, center), patch.scale))
    out.radius, out.promise = radius * patch.scale, _promise(patch, rays, center, radius)
    return math.hypot(center[0], center[1])


@subkernel
def _promise(patch: Record, rays: Array, center: Vector, radius: float) -> float:
    """Rays that end on the surface speak for a sphere. Those that pass through it, or end beside
    it before its rim, speak against it."""
    votes, voters, spread = -1.0, 1e-9, 1e-9
    for i in range(patch.returns):
        ray = rays[i]
        closest = dot((ray.x, ray.y, ray.z), center)
        aside = (dot(center, center) - closest * closest) / radius**2
        depth = (ray.range - closest) / radius
        if aside < 1.0 and depth > -2.0:
            error = depth + math.sqrt(1.0 - aside)
            votes += max(1.0 - (error / _ASTRAY) ** 2, -1.0 if aside < 0.7 else 0.0)
            voters, spread = voters + 1.0, spread + aside
        elif aside > 1.2 and -1.3 < depth < 0.2:
            votes -= 1.0 if depth < -0.3 else 0.5
    return votes / (voters + _FEW / patch.thinning) * min(spread / voters / 0.45, 1.0)


@kernel
def propose(
    index: RayIndex, radius: float, play: float, patch: Record, rays: Array, candidates: Array
) -> int:
    """Fill `candidates` with spheres within a factor `play` of a radius. Return how many."""
    grid, count = index.grid, 0
    for row in range(grid.rows):
        for column in range(grid.columns):
            cell = index.cells[row * grid.columns + column]
            distance = _front_at(index, row, column, radius) if cell.count else 0.0
            if distance > 0.0 and count < len(candidates):
                front, out = index.returns[cell.middle], candidates[count]
                heading = np.float64(front.x), np.float64(front.y), np.float64(front.z)
                write(out.center, scaled(heading, distance + 0.9 * radius))
                for _ in range(2):  # again if the start was far off, as noise can make it
                    gather(
                        index,
                        read(out.center),
                        radius,
                        _COARSE_REACH * radius,
                        _COARSE_RAYS,
                        patch,
                        rays,
                    )
                    if _fit_coarsely(patch, rays, play, out) < 0.5 * _FRONT or out.promise < 0.0:
                        break
                count += out.promise > 0.0
    return count
