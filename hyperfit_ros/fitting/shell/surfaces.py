"""Quick least-squares spheres and cylinders on a workspace's sample, as starts and as rivals."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import factorise, solve
from hyperfit_ros.jit import Array, Record, subkernel


@subkernel
def distance(surface: Record, d: int, point: Array) -> float:
    """Return how far a point lies outside the surface."""
    square = height = 0.0
    for j in range(d):
        square += (point[j] - surface.center[j]) ** 2
        height += (point[j] - surface.center[j]) * surface.axis[j]
    return math.sqrt(max(square - height * height, 0.0)) - surface.radius


@subkernel
def _add_row(equations: Record, row: Array, value: float, weight: float) -> None:
    for j in range(equations.count):
        equations.step[j] += weight * row[j] * value
        for k in range(j + 1):
            equations.factor[j, k] += weight * row[j] * row[k]


@subkernel
def _open(equations: Record, count: int, damping: float) -> None:
    equations.count = count
    for j in range(count):
        equations.step[j] = 0.0
        for k in range(j + 1):
            equations.factor[j, k] = damping if j == k else 0.0


@subkernel
def fit_algebraic(work: Record, points: Array, count: int) -> bool:
    """Fit a sphere to the first `count` points: |y|² = 2 c·y + k, about the first of them."""
    equations, row, surface, d = (
        work.equations,
        work.derivatives,
        work.surface,
        work.estimate.shape.dimension,
    )
    _open(equations, d + 1, 0.0)
    for i in range(count):
        square, row[d] = 0.0, 1.0
        for j in range(d):
            row[j] = points[i, j] - points[0, j]
            square += row[j] * row[j]
        _add_row(equations, row, square, 1.0)
    for j in range(d):  # so that flat points give a large sphere, and not none
        equations.factor[j, j] += 1e-9 * equations.step[d]
    if not factorise(equations.factor, d + 1):
        return False
    solve(equations.factor, d + 1, equations.step)
    square = equations.step[d]
    for j in range(d):
        surface.center[j], surface.axis[j] = points[0, j] + 0.5 * equations.step[j], 0.0
        square += 0.25 * equations.step[j] ** 2
    surface.radius = math.sqrt(square)
    return square > 0.0


@subkernel
def improve(work: Record, count: int, width: float, cylinder: bool) -> float:
    """Take a damped Gauss-Newton step with Tukey's weights of this width.

    Returns the weighted sum of the squared distances before it.
    """
    equations, row, surface, d = (
        work.equations,
        work.derivatives,
        work.surface,
        work.estimate.shape.dimension,
    )
    _open(equations, 2 * d + 1 if cylinder else d + 1, 1e-5 * count)
    misfit = 0.0
    for i in range(count):
        point, height = work.sample[i], 0.0
        off = distance(surface, d, point)
        weight = work.sample_weights[i] * max(1.0 - (off / width) ** 2, 0.0) ** 2
        for j in range(d):
            height += (point[j] - surface.center[j]) * surface.axis[j]
        for j in range(d):
            across = point[j] - surface.center[j] - height * surface.axis[j]
            row[j] = across / (off + surface.radius + 1e-300)
            row[d + 1 + j] = row[j] * height
        row[d] = 1.0
        _add_row(equations, row, off, weight)
        misfit += weight * off * off
    if factorise(equations.factor, equations.count):
        solve(equations.factor, equations.count, equations.step)
        surface.radius, length2 = surface.radius + equations.step[d], 1e-300
        for j in range(d):
            surface.center[j] += equations.step[j]
            surface.axis[j] += equations.step[d + 1 + j] if cylinder else 0.0
            length2 += surface.axis[j] ** 2
        for j in range(d):
            surface.axis[j] /= math.sqrt(length2)
    return misfit
