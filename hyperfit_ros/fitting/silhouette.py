"""The cosine law, normalised over only the part of the silhouette that rays could reach.

Dividing by the silhouette's area presses its rim inwards until it meets the outermost hits. Where
the target is hidden no hit presses back, and the fit would slide towards the visible part.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.state import LOG_LATERAL
from hyperfit_ros.jit import subkernel

_SECTORS = 16
_COS = np.cos((np.arange(_SECTORS) + 0.5) * 2.0 * np.pi / _SECTORS)
_SIN = np.sin((np.arange(_SECTORS) + 0.5) * 2.0 * np.pi / _SECTORS)

_GAP = 1.5
"""A rim sector is empty if no hit comes within this many point spacings of it."""


@subkernel
def relieve(
    z: Array,
    weights: Array,
    inliers: float,
    origin: Array,
    theta: Array,
    axes: Array,
    rotation: Array,
    pressure: float,
    tilt: Array,
) -> float:
    """Fill `tilt`, to be added to the score, and return the share of the rim that was reached.

    It takes back the whole silhouette's pressure, and applies `pressure` times the density of
    hits along the reached rim, in perspective.
    """
    frame = np.zeros((6, 3))  # towards the sensor and two lateral axes: mapped, then as covectors
    distance = along = 0.0
    for j in range(3):
        for k in range(3):
            frame[0, j] += rotation[k, j] * (origin[k] - theta[k]) / axes[j]
            frame[1, j] += rotation[k, j] * (z[0, k] - theta[k]) / axes[j]
        distance += frame[0, j] ** 2
        along += frame[0, j] * frame[1, j]
    width = 0.0
    for j in range(3):
        frame[1, j] += 1e-9 * (j + 1) - along / distance * frame[0, j]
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

    gap = _GAP * math.sqrt(math.pi / inliers) + 2.0 * math.exp(theta[LOG_LATERAL]) / axes[0]
    inner = max(1.0 - gap, 0.0) ** 2
    hits = np.zeros((2, _SECTORS))  # all of a sector's, and those near its rim
    for i in range(z.shape[0]):
        x0, x1, x2 = z[i, 0] - theta[0], z[i, 1] - theta[1], z[i, 2] - theta[2]
        depth = distance - (frame[3, 0] * x0 + frame[3, 1] * x1 + frame[3, 2] * x2)
        p = frame[4, 0] * x0 + frame[4, 1] * x1 + frame[4, 2] * x2
        q = frame[5, 0] * x0 + frame[5, 1] * x1 + frame[5, 2] * x2
        steep = abs(q) > abs(p)
        halfway = min(abs(p), abs(q)) > math.tan(math.pi / 8) * max(abs(p), abs(q))
        sector = 3 - int(halfway) if steep else int(halfway)
        sector = 7 - sector if p < 0.0 else sector
        sector = 15 - sector if q < 0.0 and i > 0 else sector
        hits[0, sector] += weights[i]
        if (p * p + q * q) * (distance * distance - 1.0) > inner * depth * depth:
            hits[1, sector] += weights[i]

    reached = seen = 0.0
    is_open = np.empty(_SECTORS, np.bool_)
    for k in range(_SECTORS):  # one empty sector is only the gap between two rings
        beside = min(hits[1, (k - 1) % _SECTORS], hits[1, (k + 1) % _SECTORS])
        is_open[k] = max(hits[1, k], beside) > 0.5
        if is_open[k]:
            reached += 1.0
            seen += hits[0, k]
    for j in range(tilt.size):
        tilt[j] = 0.0
    whole = 2.0 * inliers / _SECTORS
    for sector in range(_SECTORS):
        for part in range(2 if is_open[sector] else 1):
            force = -pressure * 2.0 * seen / reached if part else whole
            lift = min(1.0 / distance, 0.9) if part else 0.0
            flat = math.sqrt(1.0 - lift * lift)
            for j in range(3):
                side = _COS[sector] * frame[1, j] + _SIN[sector] * frame[2, j]
                frame[3, j] = flat * side + lift * frame[0, j]
            for j in range(3):
                push = force * frame[3, j] / axes[j]
                tilt[j] += push
                if tilt.size == 6:
                    tilt[3] += push * frame[3, j]
                else:
                    for k in range(3):
                        tilt[3 + j if j == k else 5 + j + k] += push * frame[3, k]
    return reached / _SECTORS
