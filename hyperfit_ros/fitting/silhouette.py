"""What surrounds the target's rim, sector by sector: gaps, and things that touch it.

The cosine law divides by the silhouette's area, which presses the rim inwards until it meets the
outermost hits. Where the target is hidden no hit presses back, and the fit would slide towards the
visible part. Where a stand or a hand touches it, their points would push it out. So the pressure
acts only where rays reached a clear rim, and touching points get a clutter density of their own.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.state import LOG_LATERAL, LOG_RANGE, OUTLIERS
from hyperfit_ros.jit import subkernel

_SECTORS = 16
_ARC = 2.0 * np.pi / _SECTORS
_COS = np.cos(np.arange(_SECTORS) * _ARC)
_SIN = np.sin(np.arange(_SECTORS) * _ARC)

_GAP = 1.5
"""A rim sector is empty if no hit comes within this many point spacings of it."""

_SKIRT = 0.15
"""How far inside the rim mixed returns lie, in radii."""

_ALL, _RIM, _TOUCHING, _OPEN = range(4)


@subkernel
def _view(
    z: Array, origin: Array, theta: Array, axes: Array, rotation: Array, frame: Array
) -> float:
    """Fill `frame`, and return the sensor's distance where the target is the unit sphere.

    Its rows are the direction to the sensor and two lateral ones in that space, then the covectors
    that measure z - c along them. The first point fixes the lateral ones, so they turn with the data.
    """
    distance = along = width = 0.0
    for j in range(3):
        for k in range(3):
            frame[0, j] += rotation[k, j] * (origin[k] - theta[k]) / axes[j]
            frame[1, j] += rotation[k, j] * (z[0, k] - theta[k]) / axes[j]
        distance += frame[0, j] ** 2
        along += frame[0, j] * frame[1, j]
    for j in range(3):
        frame[1, j] += 1e-12 * (j + 1) - along / distance * frame[0, j]
        width += frame[1, j] ** 2
    distance = math.sqrt(distance)
    for j in range(3):
        frame[0, j] /= distance
        frame[1, j] /= math.sqrt(width)
    for j in range(3):
        k, last = (j + 1) % 3, (j + 2) % 3
        frame[2, j] = frame[0, k] * frame[1, last] - frame[0, last] * frame[1, k]
    for row in range(3):
        for j in range(3):
            for k in range(3):
                frame[3 + row, k] += rotation[k, j] * frame[row, j] / axes[j]
    return distance


@subkernel
def survey(
    z: Array,
    weights: Array,
    inliers: float,
    origin: Array,
    theta: Array,
    axes: Array,
    rotation: Array,
    uniform: float,
    fresh: bool,
    tune: Array,
    clutter: Array,
    tilt: Array,
    rim: Array,
) -> tuple[float, float, float]:
    """Update each point's own `clutter` density, and fill `tilt`, to be added to the score.

    Returns the share of the rim that rays reached, the share of its hits that were clean, and the
    change in log-likelihood that the new densities make.
    """
    n = z.shape[0]
    frame = np.zeros((6, 3))
    distance = _view(z, origin, theta, axes, rotation, frame)
    blur = math.exp(theta[LOG_LATERAL]) / axes[1]
    depth = 2.0 * math.exp(theta[LOG_RANGE]) / axes[1] + 0.15
    lift = min(1.0 / distance, 0.9)  # the rim's height, in perspective
    flat = math.sqrt(1.0 - lift * lift)

    place, counts = np.empty((3, n)), np.zeros((4, _SECTORS + 1))
    for i in range(n):
        x0, x1, x2 = z[i, 0] - theta[0], z[i, 1] - theta[1], z[i, 2] - theta[2]
        a = frame[3, 0] * x0 + frame[3, 1] * x1 + frame[3, 2] * x2
        p = frame[4, 0] * x0 + frame[4, 1] * x1 + frame[4, 2] * x2
        q = frame[5, 0] * x0 + frame[5, 1] * x1 + frame[5, 2] * x2
        slope = min(abs(p), abs(q)) / (max(abs(p), abs(q)) + 1e-300)
        turn = slope * (2.0 + 0.695 * (1.0 - slope))  # the arc tangent to 0.2 degrees, in sectors
        turn = 4.0 - turn if abs(q) > abs(p) else turn
        turn = 8.0 - turn if p < 0.0 else turn
        place[0, i] = 15.999999 - 0.9999999 * turn if q < 0.0 else turn
        place[1, i] = math.sqrt(p * p + q * q) * distance * flat / max(distance - a, 1e-9)
        place[2, i] = a - lift
        if fresh:
            off = abs(math.sqrt(a * a + p * p + q * q) - 1.0)
            weights[i] = off < depth and place[1, i] < 1.0 + tune[6] * blur and a > -depth
            inliers += weights[i]
    spacing = math.sqrt(math.pi / max(inliers, 1.0))
    inner = 1.0 - _GAP * spacing - 2.0 * blur
    band = max(
        tune[8], 1.5 * spacing
    )  # touching points lie in this band, within `depth` of the rim
    skirt = 0.0
    for i in range(n):
        turn, rho, a, w = place[0, i], place[1, i], place[2, i], weights[i]
        if not 0.0 <= turn < _SECTORS:
            continue
        sector = int(turn)
        counts[_ALL, int(turn + 0.5)] += w
        counts[_RIM, int(turn + 0.5)] += w if rho > inner else 0.0
        if 1.0 < rho < 1.0 + band and abs(a) < depth:
            counts[_TOUCHING, sector] += (1.0 - w) * (sector + 1 - turn)
            counts[_TOUCHING, sector + 1] += (1.0 - w) * (turn - sector)
        elif abs(rho - 1.0) < _SKIRT and -depth - 0.7 < a < -depth:
            skirt += 1.0 - w
    for kind in range(3):
        counts[kind, 0] = counts[kind, _SECTORS] = counts[kind, 0] + counts[kind, _SECTORS]

    area = _ARC * band * (1.0 + 0.5 * band)
    full = inliers / math.pi * area  # the rays in one sector of the band
    rim[0] = rim[1] = 0.0
    for k in range(_SECTORS):
        touched = counts[_TOUCHING, k] > 0.2 * full
        rim[0] += (counts[_RIM, k] > 0.5 and not touched) / _SECTORS
        rim[1] += touched / _SECTORS
    usual = np.inf  # what touches most of the rim is the target itself, larger than thought
    for k in range(_SECTORS):
        below = 0
        for other in range(_SECTORS):
            below += counts[_TOUCHING, other] <= counts[_TOUCHING, k]
        if below >= tune[13]:
            usual = min(usual, counts[_TOUCHING, k])
    reached = seen = contact = 0.0
    for k in range(_SECTORS + 1):
        counts[_TOUCHING, k] = max(counts[_TOUCHING, k] - tune[14] * usual - tune[9], 0.0)
        contact += counts[_TOUCHING, k]
    for k in range(_SECTORS):  # one empty sector is only the gap between two rings
        beside = min(counts[_RIM, (k - 1) % _SECTORS], counts[_RIM, k + 1])
        if max(counts[_RIM, k], beside) > 0.5:
            counts[_OPEN, k] = 1.0
            reached += 1.0
            seen += counts[_ALL, k]
    clean = 1.0 / (1.0 + tune[7] * skirt / (seen * 2.0 * _SKIRT + 1.0))

    change, volume = 0.0, axes[0] * axes[1] * axes[2]
    for i in range(n):
        turn, rho, a = place[0, i], place[1, i], place[2, i]
        density = 0.0
        if 1.0 - _SKIRT < rho < 1.0 + band and a < depth and 0.0 <= turn < _SECTORS:
            sector = int(turn)
            touching = counts[_TOUCHING, sector] * (sector + 1 - turn)
            touching += counts[_TOUCHING, sector + 1] * (turn - sector)
            density = tune[4] * touching / (area * 2.0 * depth)
            if a < 0.5 * depth and rho < 1.0 + _SKIRT:
                density += tune[5] * skirt / (2.0 * math.pi * _SKIRT * 0.7)
            density /= n * volume
        if fresh:
            clutter[i] = density
        elif density != clutter[i]:
            before = theta[OUTLIERS] * uniform + clutter[i]
            change += math.log(1.0 + (1.0 - weights[i]) * (density - clutter[i]) / before)
            clutter[i] = density

    for j in range(tilt.size):
        tilt[j] = 0.0
    per_sector = seen / max(reached, 1.0)
    for k in range(_SECTORS):
        touched = tune[10] * counts[_TOUCHING, k] / area * 0.5 * _ARC
        pressure = (
            tune[0] * clean * counts[_OPEN, k] * max(per_sector - touched, tune[12] * per_sector)
        )
        for part in range(2):  # take back the whole silhouette's pressure, then apply this one
            force = -2.0 * pressure if part else 2.0 * inliers / _SECTORS
            for j in range(3):
                side = _COS[k] * frame[1, j] + _SIN[k] * frame[2, j]
                frame[3, j] = flat * side + lift * frame[0, j] if part else side
            for j in range(3):
                push = force * frame[3, j] / axes[j]
                tilt[j] += push
                if tilt.size == 6:
                    tilt[3] += push * frame[3, j]
                else:
                    for other in range(3):
                        tilt[3 + j if j == other else 5 + j + other] += push * frame[3, other]
    sigma = math.exp(theta[LOG_RANGE])
    floor = tune[1] * math.sqrt(spacing * math.sqrt(max(reached / _SECTORS, 0.25)) * sigma)
    ceiling = max(sigma, tune[3] * axes[1]) if contact > 0.01 * inliers else np.inf
    return math.log(min(floor, sigma)), math.log(ceiling), change
