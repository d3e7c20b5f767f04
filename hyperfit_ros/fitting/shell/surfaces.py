"""Quick least-squares spheres and cylinders on a workspace's sample, as starts and as rivals."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import factorise, solve
from hyperfit_ros.jit import Array, Record, subkernel, vectorised


@subkernel
def distance(surface: Record, d: int, point: Array) -> float:
    """Return how far a point lies outside the surface."""
    square = height = 0.0
    for j in range(d):
        square += (point[j] - surface.center[j]) ** 2
        height += (point[j] - surface.center[j]) * surface.axis[j]
    return math.sqrt(max(square - height * height, 0.0)) - surface.radius


@vectorised
def fit_algebraic(work: Record, points: Array, count: int) -> bool:
    """Fit a sphere to the first `count` points: |y|² = 2 c·y + k, with y from their mean."""
    normal, right, mean, d = work.equations.factor, work.equations.step, work.mean, points.shape[1]
    spread = 0.0
    for j in range(d):
        total = 0.0
        for i in range(count):
            total += points[i, j] - points[0, j]
        mean[j], right[j] = points[0, j] + total / count, 0.0
    for j in range(d):
        for k in range(j + 1):
            second = third = mirrored = 0.0
            for i in range(count):
                a, b = points[i, j] - mean[j], points[i, k] - mean[k]
                second, third, mirrored = second + a * b, third + a * b * b, mirrored + a * a * b
            normal[j, k] = second
            right[j] += third
            right[k] += mirrored if k < j else 0.0
        spread += normal[j, j]
    for j in range(d):  # so that flat points give a large sphere, and not none
        normal[j, j] += 1e-9 * spread
    if not factorise(normal, d):
        return False
    solve(normal, d, right)
    square = spread / count
    for j in range(d):
        work.surface.center[j], work.surface.axis[j] = mean[j] + 0.5 * right[j], 0.0
        square += 0.25 * right[j] ** 2
    work.surface.radius = math.sqrt(square)
    return True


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
    equations.count = 2 * d + 1 if cylinder else d + 1
    for j in range(equations.count):
        equations.step[j] = 0.0
        for k in range(j + 1):
            equations.factor[j, k] = 1e-5 * count if j == k else 0.0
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
        for j in range(equations.count):
            equations.step[j] += weight * row[j] * off
            for k in range(j + 1):
                equations.factor[j, k] += weight * row[j] * row[k]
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
