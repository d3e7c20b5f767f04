"""A start for the EM when nothing is known: the best of many quick spheres."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array, factorise, solve
from hyperfit_ros.fitting.surfaces import improve, measure
from hyperfit_ros.jit import kernel, subkernel

_NEAR = 96
"""Points that refine one trial."""

_TRIALS = (3, 24, 600)
"""The fewest trials without and with a sensor position, and the most."""

_ABOUT = 14.0
"""The volume within 1.5 radii of a unit ball's centre."""

_LEVELS = 40
"""Shell thicknesses tried, each sqrt(2) thinner, from 0.7 radii."""


@subkernel
def _algebraic(y: Array, count: int, surface: Array) -> bool:
    """Fit |y|^2 = 2 c.y + k to the first `count` points."""
    d = y.shape[0]
    work, free = np.zeros((d + 3, d + 1)), np.ones(d + 1, np.bool_)
    right, x = work[d + 1], work[d + 2]
    for i in range(count):
        square = 0.0
        for j in range(d):
            x[j] = y[j, i] - y[j, 0]
            square += x[j] * x[j]
        x[d] = 1.0
        for j in range(d + 1):
            right[j] += x[j] * square
            for k in range(j + 1):
                work[j, k] += x[j] * x[k]
    for j in range(d):
        work[j, j] += 1e-9 * right[d]
    if not factorise(work, free, work):
        return False
    solve(work, free, right, x)
    square = x[d]
    for j in range(d):
        surface[j] = y[j, 0] + 0.5 * x[j]
        square += 0.25 * x[j] * x[j]
    surface[d] = math.sqrt(square)
    return square > 0.0


@kernel
def propose(points: Array, origin: Array, smallest: float, largest: float, robust: bool) -> Array:
    """Return a centre, then a radius, the noise and the share of outliers. NaN if all trials fail.

    A trial's score is the likelihood ratio of its best shell against uniform clutter, so no
    threshold is needed. Seen from `origin`, which is empty if unknown, only the near side counts,
    and rays that pass through count against it.
    """
    n, d = points.shape
    y, rays, rows = np.empty((d, n)), np.zeros((d, n)), np.empty((d + 3, n))
    mean, scatter, free = np.zeros(d), np.zeros((d, d)), np.ones(d + 1, np.bool_)
    extent = 1e-300
    for j in range(d):
        for i in range(n):
            mean[j] += points[i, j] / n
        for i in range(n):
            y[j, i] = points[i, j] - mean[j]
            extent += y[j, i] ** 2 / n
    extent = math.sqrt(extent)
    for j in range(d):
        for i in range(n):
            y[j, i] /= extent
        for k in range(j + 1):
            for i in range(n):
                scatter[j, k] += y[j, i] * y[k, i] / n
        scatter[j, j] += 1e-3
    factorise(scatter, free[:d], scatter)
    log_volume = 0.0
    for j in range(d):
        log_volume += math.log(4.0 * scatter[j, j])
    seen = origin.size > 0
    for i in range(n if seen else 0):
        length = 0.0
        for j in range(d):
            length += (origin[j] - points[i, j]) ** 2
        for j in range(d):
            rays[j, i] = (origin[j] - points[i, j]) / math.sqrt(length)
    log_area = math.log(1.0 if seen else 2.0) + 0.5 * d * math.log(math.pi) - math.lgamma(0.5 * d)
    low, high = smallest / extent, min(largest / extent, max(smallest / extent, 100.0))
    top = min(high, max(low, 2.0))
    bottom = max(low, 0.04 * top)

    near, w, order = np.empty((d, _NEAR)), np.empty(_NEAR), np.empty(n, np.int64)
    surface, levels = np.zeros(2 * d + 1), np.empty((2, _LEVELS))
    best, result = -np.inf, np.full(d + 3, np.nan)
    wanted = _TRIALS[2] if robust or seen else 1
    random = np.uint64(1)
    trial = 0
    while trial < wanted:
        trial += 1
        seed = int(trial * 0.6180339887 % 1.0 * n)
        radius = bottom * (top / bottom) ** (trial * 0.4142135624 % 1.0)
        count = 0 * n  # not a literal 0, for which Numba would compile the callees twice
        reach = np.inf if trial == 1 or (trial % 3 == 0 and not seen) else 4.0 * radius**2
        for j in range(d):
            surface[j] = y[j, seed] - radius * rays[j, seed]
        surface[d] = radius
        for i in range(n):
            square = 0.0
            for j in range(d):
                square += (y[j, i] - surface[j]) ** 2
            order[count] = i
            count += square < (0.55 * reach if seen else reach)
        if count < d + 2:
            continue
        for i in range(min(count, _NEAR)):  # a random few of the neighbours
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = i + int(random >> np.uint64(33)) % (count - i)
            for j in range(d):
                near[j, i] = y[j, order[pick]]
            order[pick] = order[i]
        count = min(count, _NEAR)
        if trial == 1 or not seen:
            if not _algebraic(near, count if trial == 1 else d + 1, surface):
                continue
            kept = min(max(surface[d], low), high) / surface[d]
            for j in range(d):  # keep the surface on the points while the radius is bounded
                middle = 0.0
                for i in range(count):
                    middle += near[j, i] / count
                surface[j] = middle + (surface[j] - middle) * kept
            surface[d] *= kept
        for stage in range(0 if trial == 1 else 3):  # Tukey's weights, in a narrowing shell
            measure(near, count, surface, rows)
            width = surface[d] * ((0.5, 0.35, 0.25) if seen else (0.3, 0.15, 0.08))[stage]
            for i in range(count):
                w[i] = max(1.0 - (rows[d + 2, i] / width) ** 2, 0.0) ** 2
            free[d] = low < high and (stage > 0 or not seen)
            improve(rows, w, count, free, surface)
            surface[d] = min(max(surface[d], low, 1e-6), high)

        measure(y, n, surface, rows)
        radius = surface[d]
        if not robust and not seen:  # every point is an inlier, so there is nothing to choose
            misfit = 0.0
            for i in range(n):
                misfit += rows[d + 2, i] ** 2 / n
            for j in range(d):
                result[j] = mean[j] + surface[j] * extent
            result[d], result[d + 1], result[d + 2] = (
                radius * extent,
                math.sqrt(misfit) * extent,
                0.0,
            )
            break
        for level in range(_LEVELS):
            levels[0, level] = levels[1, level] = 0.0
        for i in range(n):
            distance, facing = rows[d + 2, i] / radius, 0.0
            for j in range(d if seen else 0):
                facing += rows[j, i] * rays[j, i]
            level = min(int(-math.log(distance**2 + 1e-30) / math.log(2.0)), _LEVELS) - 1
            crosses = seen and (1.0 + distance) ** 2 * (1.0 - facing * facing) < 0.7
            if level >= 0 and facing > -0.25:
                levels[0, level] += 1.0
            if crosses and (facing < 0.0 or distance < 0.0):  # is clutter in shells thinner than
                levels[1, 0 if facing < 0.0 else min(max(level + 3, 0), _LEVELS - 1)] += 1.0
        # Clutter fills at least the region about a ball that is about as large as the cloud.
        room = (
            max(log_volume, math.log(_ABOUT * (radius if radius < 1.0 else 1.0) ** 3))
            if seen
            else log_volume
        )
        inside = through = 0.0
        for level in range(_LEVELS):
            through += levels[1, level]
        for back in range(_LEVELS):
            level = _LEVELS - 1 - back
            inside += levels[0, level]
            worth = inside - d - 1.0 - 2.0 * through
            through -= levels[1, level]
            if levels[0, level] == 0.0 or inside < d + 2.0:
                continue
            width = radius * 0.5 ** (0.5 * level + 0.5)
            gain = math.log(inside / n / (2.0 * width) / radius ** (d - 1)) + room - log_area
            score = worth * max(gain, 1.0) + min(gain - 1.0, 0.0) * inside
            score += (n - inside) * math.log(1.0 - inside / (n + 1e-9))
            if score > best:
                best = score
                for j in range(d):
                    result[j] = mean[j] + surface[j] * extent
                result[d], result[d + 1] = radius * extent, 0.6 * width * extent
                result[d + 2] = 1.0 - inside / n
                luck = 0.15 * inside / n if seen else 0.7 * (inside / n) ** d + 0.03 * inside / n
                enough = 5.0 / -math.log(1.0 - luck) if robust else 0.0
                wanted = min(
                    max(int(enough), _TRIALS[1] if seen else int(robust) * _TRIALS[0]), _TRIALS[2]
                )
    return result
