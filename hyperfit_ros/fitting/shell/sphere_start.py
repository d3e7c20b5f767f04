"""Starts for a sphere when nothing is known: the algebraic fit, or the best of many quick ones."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.shape import LEAST_NOISE
from hyperfit_ros.fitting.shell.state import SAMPLE
from hyperfit_ros.fitting.shell.surfaces import distance, fit_algebraic, improve
from hyperfit_ros.jit import Array, Record, kernel, subkernel

_FEWEST_TRIALS, _MOST_TRIALS = 6, 600
_SHELLS = (0.3, 0.15, 0.08)
"""Radii. The widths of Tukey's weights in a trial's steps."""
LEVELS = 40
"""Shell thicknesses tried, each √2 thinner, from 0.7 radii."""


@kernel
def start_algebraic(work: Record, points: Array) -> bool:
    """Start from the algebraic fit to all the points. False if they coincide."""
    if not fit_algebraic(work, points, len(points)):
        return False
    d, misfit = points.shape[1], 0.0
    _bound_radius(work, points, len(points))
    for i in range(len(points)):
        misfit += distance(work.surface, d, points[i]) ** 2
    _start_from_surface(work, math.sqrt(misfit / len(points)), 0.0)
    return True


@kernel
def start_among_outliers(work: Record, points: Array, extent: float, levels: Array) -> bool:
    """Start from the trial sphere whose best shell is likeliest against uniform clutter.

    That needs no threshold. `extent` is the points' RMS distance from their mean, and `levels`
    is room for counts. False if no trial holds enough points.
    """
    n, d = points.shape
    shape, best, trial, wanted = work.estimate.shape, -math.inf, 0, _MOST_TRIALS
    top = min(shape.greatest[0], max(shape.least[0], 2.0 * extent))
    bottom = max(shape.least[0], 0.04 * top)
    while trial < wanted:
        trial += 1
        reach = 2.0 * bottom * (top / bottom) ** (trial * 0.4142135624 % 1.0)
        count = _draw_neighbours(work, points, trial, math.inf if trial % 3 == 0 else reach)
        if count < d + 2 or not fit_algebraic(work, work.sample, d + 1):
            continue
        _bound_radius(work, work.sample, count)
        for shell in _SHELLS:
            improve(work, count, shell * work.surface.radius, False)
            _bound_radius(work, work.sample, count)
        score, width, inside = _best_shell(work, points, levels)
        if score > best:
            best = score
            _start_from_surface(work, 0.6 * width, 1.0 - inside / n)
            luck = 0.7 * (inside / n) ** d + 0.03 * inside / n  # of one trial finding it
            wanted = min(max(int(5.0 / -math.log(1.0 - luck)), _FEWEST_TRIALS), _MOST_TRIALS)
    return best > -math.inf


@subkernel
def _draw_neighbours(work: Record, points: Array, trial: int, reach: float) -> int:
    """Fill the sample, in a scrambled order, with points within reach of one of them."""
    n, d = points.shape
    seed, count = int(trial * 0.6180339887 % 1.0 * n), 0
    random = np.uint64(trial)
    for _ in range(min(2 * n, 8 * SAMPLE)):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        source, square = int((random >> np.uint64(32)) * np.uint64(n) >> np.uint64(32)), 0.0
        for j in range(d):
            work.sample[count, j] = points[source, j]
            square += (points[source, j] - points[seed, j]) ** 2
        work.sample_weights[count] = 1.0
        count += square < reach * reach
        if count == SAMPLE:
            break
    return count


@subkernel
def _bound_radius(work: Record, points: Array, count: int) -> None:
    """Bring the radius within its bounds, and keep the surface on the points."""
    surface, shape = work.surface, work.estimate.shape
    radius = min(max(abs(surface.radius), shape.least[0], 1e-300), shape.greatest[0])
    for j in range(shape.dimension if radius != surface.radius else 0):
        middle = 0.0
        for i in range(count):
            middle += points[i, j] / count
        surface.center[j] = middle + (surface.center[j] - middle) * radius / surface.radius
    surface.radius = radius


@subkernel
def _best_shell(work: Record, points: Array, levels: Array) -> tuple[float, float, float]:
    """Return the log-likelihood ratio of the best shell, its half width and its points."""
    n, d = points.shape
    radius = work.surface.radius
    for level in range(LEVELS):
        levels[level] = 0.0
    for i in range(n):
        off2 = (distance(work.surface, d, points[i]) / radius) ** 2
        if off2 < 0.5:
            levels[min(int(-np.log2(off2 + 1e-30)), LEVELS) - 1] += 1.0
    log_area = math.log(2.0) + 0.5 * d * math.log(math.pi) - math.lgamma(0.5 * d)
    log_area += (d - 1) * math.log(radius)
    best, inside = (-math.inf, 0.0, 0.0), 0.0
    for level in range(LEVELS - 1, -1, -1):
        inside += levels[level]
        if levels[level] > 0.0 and inside >= d + 2.0:
            width = radius * 0.5 ** (0.5 * level + 0.5)
            gain = math.log(inside / n / (2.0 * width)) + work.log_volume - log_area
            score = (inside - d - 1.0) * max(gain, 1.0) + min(gain - 1.0, 0.0) * inside
            score += (n - inside) * math.log(1.0 - inside / (n + 1e-9))
            best = (score, width, inside) if score > best[0] else best
    return best


@subkernel
def _start_from_surface(work: Record, noise: float, outliers: float) -> None:
    estimate, surface = work.estimate, work.surface
    for j in range(estimate.shape.dimension):
        estimate.shape.center[j], estimate.shape.axes[j] = surface.center[j], surface.radius
    estimate.log_noise = math.log(max(noise, LEAST_NOISE * surface.radius))
    estimate.outliers = max(outliers, 0.01) if work.robust else 0.0
