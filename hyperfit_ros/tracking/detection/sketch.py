"""Rough shapes around seeds, in microseconds each: good enough to weigh, and to start the fit.

Lengths are in units of the radius searched for, in the (X, Y, DEPTH) coordinates of `look`.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.jit import kernel, subkernel
from hyperfit_ros.tracking.detection.evidence import Candidates
from hyperfit_ros.tracking.detection.rays import DEPTH, Rays, X, Y, look

# Fewer returns than a detection needs, so that a near miss can be reported.
_FEWEST = 5
# Rays examined around every seed, in the first steps of a fit, and per square radius in the last.
_GLANCE, _ROUGH_SAMPLE, _DENSITY = 64, 48, 125
# How far around a seed to look.
_SPHERE_REACH, _ELLIPSOID_REACH = 1.6, 2.6
# Steps of a sphere, and of each half (growing, then settling) of an ellipsoid.
_STEPS = 7
# A seed is a noisy guess, so points this far from the first sphere still count.
_WIDEST_BAND = 0.6


def sketch(
    rays: Rays, seeds: np.ndarray, radius: float, bounds: tuple[float, float] | None
) -> Candidates:
    """Return rough shapes for the seeds that stand out from their surroundings.

    With `bounds` on the radius they are spheres, otherwise ellipsoids.
    """
    centers = seeds * (1 + radius / np.linalg.norm(seeds, axis=1, keepdims=True))
    shapes, noises = np.empty((len(seeds), 3, 3)), np.empty(len(seeds))
    low, high = bounds or (0.0, 0.0)
    reach = _SPHERE_REACH if bounds else _ELLIPSOID_REACH
    work = (
        np.empty((int(_DENSITY * reach**2), 4)),
        np.empty((3, 3)),
        np.empty((4, 5)),
        np.empty((3, 4)),
    )
    count = _sketch(
        rays, radius, reach, low / radius, high / radius, centers, shapes, noises, *work
    )
    return Candidates(centers[:count], shapes[:count], noises[:count])


@kernel
def _sketch(
    rays: Rays,
    radius: float,
    reach: float,
    low: float,
    high: float,
    centers: np.ndarray,
    shapes: np.ndarray,
    noises: np.ndarray,
    seen: np.ndarray,
    frame: np.ndarray,
    system: np.ndarray,
    body: np.ndarray,
) -> int:
    """Overwrite the first `centers` with those of sketches. `body` is [A | c] in `frame`."""
    kept = 0
    for seed in range(len(centers)):
        count = 0
        for size in (int(_GLANCE * reach / _SPHERE_REACH), len(seen)):
            for i in range(3):
                for j in range(3):
                    frame[i, j] = (i == j) / radius
            count, stride = look(rays, centers[seed], frame, radius, reach, seen[:size])
            count *= _stands_out(seen[:count], reach)
            if stride == 1 or not count:
                break
        near = 0
        for i in range(count):
            x, y, z = seen[i, X], seen[i, Y], seen[i, DEPTH]
            seen[near, X], seen[near, Y], seen[near, DEPTH] = x, y, z
            near += -1.8 < z < reach - 1
        if not near:
            continue
        for i in range(3):
            for j in range(4):
                body[i, j] = i == j
        if high:
            noise = _sphere(seen[:near], low, high, system, body)
        else:
            noise = _ellipsoid(seen[:near], system, body)
        if noise >= 0:
            for i in range(3):
                for j in range(4):
                    value = frame[0, i] * body[0, j] + frame[1, i] * body[1, j]
                    value = (value + frame[2, i] * body[2, j]) * radius * radius
                    if j < 3:
                        shapes[kept, i, j] = value
                    else:
                        centers[kept, i] = centers[seed, i] + value
            noises[kept] = noise
            kept += 1
    return kept


@subkernel
def _stands_out(seen: np.ndarray, reach: float) -> bool:
    """Say whether enough rays end near the seed, and most of those around it do not."""
    inner = near = outer = flush = passing = 0
    for i in range(len(seen)):
        aside, depth = seen[i, X] ** 2 + seen[i, Y] ** 2, seen[i, DEPTH]
        inside, around = aside < 0.8, aside > 0.7 * reach * reach
        inner += inside & (depth > -1.6)
        near += inside & (-1.6 < depth < 0.3)
        outer += around
        flush += around & (-1.7 < depth < -0.4)
        passing += around & (depth > 0.1)
    apart = flush <= 0.6 * outer and passing >= 0.2 * outer
    # Against the sky there are few rays around it.
    return near >= 3 and near >= 0.3 * inner and (apart or outer < 0.45 * near)


@subkernel
def _add(system: np.ndarray, weight: float, row: tuple[float, float, float, float, float]) -> None:
    """Add one equation, four coefficients and a right side, to the normal equations."""
    for i in range(4):
        for j in range(5):
            system[i, j] += weight * row[i] * row[j]


@subkernel
def _restart(system: np.ndarray, damping: float) -> None:
    for i in range(4):
        for j in range(5):
            system[i, j] = damping * (i == j)


@subkernel
def _solve(system: np.ndarray) -> tuple[float, float, float, float]:
    for pivot in range(4):
        for i in range(4):
            if i != pivot:
                factor = system[i, pivot] / system[pivot, pivot]
                for j in range(5):
                    system[i, j] -= factor * system[pivot, j]
    a, b = system[0, 4] / system[0, 0], system[1, 4] / system[1, 1]
    return a, b, system[2, 4] / system[2, 2], system[3, 4] / system[3, 3]


@subkernel
def _sphere(
    seen: np.ndarray, low: float, high: float, system: np.ndarray, body: np.ndarray
) -> float:
    """Fit a sphere with Tukey's weights in a narrowing band; return its noise, or -1."""
    cx = cy = cz = noise = 0.0
    radius, band, count = 1.0, _WIDEST_BAND, len(seen)
    for step in range(_STEPS):
        _restart(system, 0.05)
        total = squares = facing = 0.0
        used = flush = 0
        for i in range(0, count, count // _ROUGH_SAMPLE + 1 if step < _STEPS - 2 else 1):
            x, y, z = seen[i, X] - cx, seen[i, Y] - cy, seen[i, DEPTH] - cz
            length = math.sqrt(x * x + y * y + z * z)
            error = length - radius
            flush += (z < -0.35) & (x * x + y * y > 1.3 * radius * radius)
            if abs(error) < band and z < 0.2 * radius:
                weight = (1 - (error / band) ** 2) ** 2
                _add(system, weight, (x / length, y / length, z / length, 1.0, error))
                total, squares = total + weight, squares + weight * error * error
                facing += weight * (z / length) ** 2
                used += 1
        # A surface that runs on beyond the outline is a wall, a pole or a ring on the floor.
        if used < _FEWEST or (step > 0 and flush > 0.45 * used):
            return -1.0
        # The radius is held at first, and whenever it would leave its bounds.
        stiffness = 1e6 if step < 2 else 0.02 * total
        system[3, 3] += stiffness
        dx, dy, dz, growth = _solve(system)
        bounded = min(max(radius + growth, low), high)
        cx, cy, cz, radius = cx + dx, cy + dy, cz + dz - (radius + growth - bounded), bounded
        # Tukey's weights shrink the scatter by about this factor.
        noise = 1.2 * math.sqrt(squares / facing)
        band = max(0.75 * band, min(3.5 * math.sqrt(squares / total), _WIDEST_BAND))
        if cx * cx + cy * cy > 0.9:
            return -1.0
    body[0, 0] = body[1, 1] = body[2, 2] = radius
    body[0, 3], body[1, 3], body[2, 3] = cx, cy, cz
    return noise / radius


@subkernel
def _ellipsoid(seen: np.ndarray, system: np.ndarray, body: np.ndarray) -> float:
    """Grow an outline from the moments of a patch, and fit its depth; return the noise, or -1.

    With (u, v) in the unit disc, (X, Y) = (cx + xu u, cy + yu u + yv v) and
    DEPTH = cz + zu u + zv v - zw sqrt(1 - u² - v²).
    """
    cx = cy = cz = yu = zu = zv = noise = 0.0
    xu = yv = zw = band = 1.0
    for step in range(2 * _STEPS):
        _restart(system, 0.1)
        n = sx = sy = sxx = sxy = syy = squares = inner = 0.0
        for i in range(0, len(seen), len(seen) // (3 * _ROUGH_SAMPLE) + 1 if step < _STEPS else 1):
            x, y = seen[i, X], seen[i, Y]
            u = (x - cx) / xu
            v = (y - cy - yu * u) / yv
            aside = u * u + v * v
            w = math.sqrt(max(1 - aside, 0.0))
            error = seen[i, DEPTH] - (cz + zu * u + zv * v - zw * w)
            if aside < (1.8 if step < _STEPS else 1.25) and abs(error) < band + 0.4 * zw * (1 - w):
                n, sx, sy = n + 1, sx + x, sy + y
                sxx, sxy, syy = sxx + x * x, sxy + x * y, syy + y * y
                if aside < 0.85:
                    _add(system, 1.0, (1.0, u, v, -w, error))
                    inner, squares = inner + 1, squares + error * error
        if inner < _FEWEST:
            return -1.0
        dz, du, dv, dw = _solve(system)
        cz, zu, zv, zw = cz + dz, zu + du, zv + dv, max(zw + dw, 0.2)
        if step > 1 and zw < 0.25:
            return -1.0
        # The new outline has the moments of the patch. The slope of the depth stays as it is.
        slope_y = zv / yv
        slope_x = (zu - slope_y * yu) / xu
        cz += slope_x * (sx / n - cx) + slope_y * (sy / n - cy)
        cx, cy = sx / n, sy / n
        xu = 2 * math.sqrt(sxx / n - cx * cx)
        yu = 4 * (sxy / n - cx * cy) / xu
        yv = math.sqrt(4 * (syy / n - cy * cy) - yu * yu)
        zu, zv = slope_x * xu + slope_y * yu, slope_y * yv
        noise = math.sqrt(squares / inner)
        band = min(max(0.7 * band, 3 * noise, 0.15), 1.0)
        if not (min(xu, yv) > 0.2 and max(xu, math.hypot(yu, yv)) < 0.85 * _ELLIPSOID_REACH):
            return -1.0
    body[0, 0], body[1, 0], body[1, 1] = xu, yu, yv
    body[2, 0], body[2, 1], body[2, 2] = zu, zv, zw
    body[0, 3], body[1, 3], body[2, 3] = cx, cy, cz
    return noise / zw
