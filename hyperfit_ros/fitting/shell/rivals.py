"""Whether a plane or a cylinder explains the points near a shell as well as the shell does.

Each surface earns -min(d² / 2σ², MISS) for each point at distance d from it, so one that goes on
through the shell's outliers gains by that. A lead is the shell's earnings less the rival's.
"""

from __future__ import annotations

import math

from hyperfit_ros.algebra import diagonalise
from hyperfit_ros.fitting.shell.state import SAMPLE
from hyperfit_ros.fitting.shell.surfaces import distance, improve
from hyperfit_ros.jit import Array, Record, subkernel

_MISS = 3.0
_HEAD_START = 0.12
"""What the shell gains for each inlier merely because they were chosen to suit it."""
_ROUND = 4.0
"""A bulge of this many noise variances along both main directions rules out any cylinder."""
_BLURRED, _PLUMP = 0.2, 0.2
"""From this noise, in radii, and this ratio of least to greatest variance, a cloud is neither
flat nor long, and has no curvature to compare."""


@subkernel
def compare_rivals(work: Record, points: Array, weights: Array) -> None:
    """Fill in the leads. The work is done where the shape is the unit sphere, in which an elliptic
    cylinder is round."""
    d, surface, principal = work.estimate.shape.dimension, work.surface, work.principal
    count = _draw_sample(work, points, weights)
    inliers = _find_principal_axes(work, count)
    own = 1e-24
    for j in range(d):
        surface.center[j] = surface.axis[j] = 0.0
    surface.radius = 1.0
    for i in range(count):
        own += work.sample_weights[i] * distance(surface, d, work.sample[i]) ** 2
    variance = own / max(inliers - d - 1.0, 1.0)
    earned = _earnings(work, count, variance) - _HEAD_START * inliers
    work.plane_lead, work.cylinder_lead = earned, math.inf
    slope2 = 0.0  # A⁻¹ magnifies a distance from the plane, and the noise with it
    for j in range(d):
        slope2 += (principal[j, 0] / work.estimate.shape.axes[j]) ** 2
    across = max(variance, slope2 * math.exp(2.0 * work.estimate.log_noise))
    for i in range(count):
        height = 0.0
        for j in range(d):
            height += (work.sample[i, j] - work.mean[j]) * principal[j, 0]
        work.plane_lead += min(0.5 * height * height / across, _MISS)
    if variance > _BLURRED**2 and work.scatter[0, 0] > _PLUMP * work.scatter[d - 1, d - 1]:
        work.plane_lead = math.inf
    elif d == 3 and not _bulge(work, count) > _ROUND * variance * inliers:
        for trial in range(4):  # three axes that lie in the surface, then a short tube's
            cos, sin = math.cos(trial * math.pi / 3), math.sin(trial * math.pi / 3)
            for j in range(3):
                along = cos * principal[j, 2] + sin * principal[j, 1]
                surface.center[j], surface.axis[j] = 0.0, along if trial < 3 else principal[j, 0]
            surface.radius, previous = 1.0, math.inf
            for _ in range(8):
                misfit = improve(work, count, math.inf, True)
                if misfit > 0.9 * previous:
                    break
                previous = misfit
            work.cylinder_lead = min(work.cylinder_lead, earned - _earnings(work, count, variance))


@subkernel
def _earnings(work: Record, count: int, variance: float) -> float:
    total = 0.0
    for i in range(count):
        off = distance(work.surface, work.estimate.shape.dimension, work.sample[i])
        total -= min(0.5 * off * off / variance, _MISS)
    return total


@subkernel
def _draw_sample(work: Record, points: Array, weights: Array) -> int:
    """Map evenly spread points by A⁻¹. A rival that needs more to be told apart is as good."""
    shape, count = work.estimate.shape, min(len(points), SAMPLE)
    for i in range(count):
        source = i * len(points) // count
        work.sample_weights[i] = weights[source]
        for j in range(shape.dimension):
            along = 0.0
            for k in range(shape.dimension):
                along += shape.rotation[k, j] * (points[source, k] - shape.center[k])
            work.sample[i, j] = along / shape.axes[j]
    return count


@subkernel
def _find_principal_axes(work: Record, count: int) -> float:
    """Fill in the inliers' mean, and their diagonal scatter with its axes. Return their number."""
    d, y, w, total = work.estimate.shape.dimension, work.sample, work.sample_weights, 1e-300
    for i in range(count):
        total += w[i]
    for j in range(d):
        entry = 0.0
        for i in range(count):
            entry += w[i] * y[i, j]
        work.mean[j] = entry / total
        for k in range(j + 1):
            entry = 0.0
            for i in range(count):
                entry += w[i] * (y[i, j] - work.mean[j]) * (y[i, k] - work.mean[k])
            work.scatter[j, k] = work.scatter[k, j] = entry / total
            work.principal[j, k] = work.principal[k, j] = 1.0 if j == k else 0.0
    diagonalise(work.scatter, d, work.principal)
    return total


@subkernel
def _bulge(work: Record, count: int) -> float:
    """Return the squared sag that the unit sphere has along the flatter of two main directions."""
    least = math.inf
    for axis in range(1, 3):
        total = 0.0
        for i in range(count):
            along = 0.0
            for j in range(3):
                along += (work.sample[i, j] - work.mean[j]) * work.principal[j, axis]
            total += 0.25 * work.sample_weights[i] * (along * along - work.scatter[axis, axis]) ** 2
        least = min(least, total)
    return least
