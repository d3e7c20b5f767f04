"""Whether a plane, a cylinder or a single scan ring explains a fit's inliers as well as it does."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array, diagonalise
from hyperfit_ros.fitting.surfaces import improve, measure
from hyperfit_ros.jit import kernel, subkernel

NONE, RING, PLANE, CYLINDER, LONG_CYLINDER = range(5)
"""Rivals. A long cylinder fits the inliers no better, but goes on through other points
at one end."""

_SAMPLE = 256
"""Inliers that take part. A rival that needs more to be told apart is as good as the fit."""

_RING_WIDTH = 0.06
"""The least spread of bearings across the rings, in radii. A whole silhouette has 0.5."""

_FEW, _SECOND_RING = 64, 3.5
"""Among so few inliers, a second ring counts only if it has this many."""

_PLANE_LEAD = (12.0, 0.25, 1.5)
"""The lead in chi-square that the fit needs over a plane: in all, per point for a sphere, and per
point for an ellipsoid, whose two faces can split a plane's noise between them."""

_CYLINDER_LEAD = (8.0, 0.15)
"""A lead in chi-square, in all and per point, that settles fit against cylinder either way. In
between, the cylinder wins if the other points on it have `_CONTINUES` of the inliers' width."""
_CONTINUES = 0.4

_ROUND = 4.0
"""A bulge of this many noise variances along both main directions rules out any cylinder."""

_BLURRED, _PLUMP = 0.2, 0.2
"""From this noise, in radii, and this ratio of least to greatest variance, a cloud is neither
flat nor long, and has no curvature to compare."""


@subkernel
def _principal(y: Array, w: Array, count: int, mean: Array, values: Array, vectors: Array) -> None:
    """Fill the points' weighted mean, and their scatter's ascending eigenvalues and vectors."""
    d = mean.size
    scatter = np.empty(d * d)
    total = 0.0
    for i in range(count):
        total += w[i]
    for j in range(d):
        first = 0.0
        for i in range(count):
            first += w[i] * y[j, i]
        mean[j] = first / total
        for k in range(j + 1):
            entry = 0.0
            for i in range(count):
                entry += w[i] * (y[j, i] - mean[j]) * (y[k, i] - mean[k])
            scatter[j * d + k] = scatter[k * d + j] = entry / total
            vectors[j, k] = vectors[k, j] = 1.0 if j == k else 0.0
    diagonalise(scatter, values, vectors)


@subkernel
def _one_line(y: Array, w: Array, count: int, total: float) -> bool:
    """Whether all the points but a few, which may be a stand's, lie on one line."""
    most = 0.0
    for first in range(count):
        second = (first + count // 2) % count
        a0, a1, a2 = (
            y[0, second] - y[0, first],
            y[1, second] - y[1, first],
            y[2, second] - y[2, first],
        )
        inverse, on = 1.0 / (a0 * a0 + a1 * a1 + a2 * a2 + 1e-300), 0.0
        for i in range(count):
            x0, x1, x2 = y[0, i] - y[0, first], y[1, i] - y[1, first], y[2, i] - y[2, first]
            square = x0 * x0 + x1 * x1 + x2 * x2 - (x0 * a0 + x1 * a1 + x2 * a2) ** 2 * inverse
            on += w[i] if square < _RING_WIDTH**2 else 0.0
        most = max(most, on)
    return total - most < min(_SECOND_RING, 0.35 * total)


@kernel
def best_rival(
    points: Array,
    weights: Array,
    frame: Array,
    explained: Array,
) -> int:
    """Name the rival that the fit fails to beat, and mark the points that it `explained`.

    Works where the fit is the unit sphere, in which an elliptic cylinder is round. `frame` holds
    the centre, the semi-axes, the rotation and, if it is known, the sensor's position.
    """
    n, d = points.shape
    axes, origin = frame[d : 2 * d], frame[d * (d + 2) :]
    mapped = np.zeros((d, n))
    sensor, mean, values, vectors = np.zeros(d), np.empty(d), np.empty(d), np.empty((d, d))
    for j in range(d):
        for k in range(d):
            turn, centre = frame[(2 + k) * d + j] / axes[j], frame[k]
            sensor[j] += turn * (origin[k] - centre) if origin.size else 0.0
            for i in range(n if turn else 0):
                mapped[j, i] += turn * (points[i, k] - centre)
    inliers = 0
    for i in range(n):
        inliers += weights[i] > 0.1
    y, w, scaled = np.empty((d, _SAMPLE)), np.empty(_SAMPLE), np.empty(_SAMPLE)
    rows = np.empty((d + 3, max(n, _SAMPLE)))
    count = 0 * n  # not a literal 0, for which Numba would compile the callees twice
    credit, total = 0, 0.0
    for i in range(n):
        credit += _SAMPLE if weights[i] > 0.1 else 0
        if credit >= max(inliers, _SAMPLE):
            credit -= max(inliers, _SAMPLE)
            for j in range(d):
                y[j, count] = mapped[j, i]
            w[count] = weights[i]
            total += weights[i]
            count += 1

    if origin.size:
        distance = math.sqrt(sensor[0] ** 2 + sensor[1] ** 2 + sensor[2] ** 2)
        for i in range(count):  # slide each point along its ray to the plane through the centre
            depth = distance**2 - (y[0, i] * sensor[0] + y[1, i] * sensor[1] + y[2, i] * sensor[2])
            for j in range(d):
                rows[j, i] = sensor[j] + (y[j, i] - sensor[j]) * distance**2 / depth
        _principal(rows, w, count, mean, values, vectors)
        if values[1] < _RING_WIDTH**2 or (count < _FEW and _one_line(rows, w, count, total)):
            return RING
    _principal(y, w, count, mean, values, vectors)
    bulge = np.inf
    for axis in range(1, d):
        fourth = 0.0
        for i in range(count):
            along = 0.0
            for j in range(d):
                along += (y[j, i] - mean[j]) * vectors[j, axis]
            fourth += w[i] * along**4
        bulge = min(bulge, 0.25 * (fourth / total - values[axis] ** 2))
    flat = 0.0
    for j in range(d):
        flat += (vectors[j, 0] * axes[0] / axes[j]) ** 2
    plane = values[0] * total / flat

    surface, winner = np.zeros(2 * d + 1), np.zeros(2 * d + 1)
    free = np.ones(2 * d + 1, np.bool_)
    own = variance = 0.0
    cylinder, curved = np.inf, False
    for trial in range(5 if d == 3 else 1):  # the shape itself, then cylinders along four axes
        angle = (trial - 1) * math.pi / 4
        for j in range(d):
            along = math.cos(angle) * vectors[j, d - 1] + math.sin(angle) * vectors[j, d - 2]
            surface[j], surface[d + 1 + j] = 0.0, along if trial else 0.0
            if trial == 4:  # a short tube, seen from all round
                surface[d + 1 + j] = vectors[j, 0]
        surface[d] = 1.0
        misfit = previous = np.inf
        for _ in range(8 if trial else 3):
            measure(y, count, surface, rows)
            misfit = 0.0
            for i in range(count):  # in units of the least semi-axis
                stretch = 1e-300
                for j in range(d):
                    stretch += (rows[j, i] * axes[0] / axes[j]) ** 2
                scaled[i] = w[i] / stretch
                misfit += scaled[i] * rows[d + 2, i] ** 2
            if trial and misfit < cylinder:
                cylinder = misfit
                for j in range(2 * d + 1):
                    winner[j] = surface[j]
            if misfit > 0.9 * previous or (not trial and bulge * total > _ROUND * misfit):
                break
            previous = misfit
            improve(rows, scaled, count, free if trial else free[: d + 1], surface)
        if not trial:
            own = min(misfit, previous)
            variance = own / max(total - d - 1.0, 1.0) + 1e-24
            each = _PLANE_LEAD[1] if axes[0] > 0.7 * axes[d - 1] else _PLANE_LEAD[2]
            curved = plane - own > max(_PLANE_LEAD[0], each * total) * variance
            blurred = variance > _BLURRED**2 and values[0] > _PLUMP * values[d - 1]
            if (curved and bulge > _ROUND * variance) or (blurred and not origin.size):
                return NONE

    if not curved and plane - cylinder < max(_PLANE_LEAD[0] * variance, _PLANE_LEAD[1] * plane):
        reach = 3.0 * math.sqrt(max(values[0], variance * flat))
        for i in range(n):
            height = 0.0
            for j in range(d):
                height += (mapped[j, i] - mean[j]) * vectors[j, 0]
            explained[i] = abs(height) < reach
        return PLANE
    lead = max(_CYLINDER_LEAD[0], _CYLINDER_LEAD[1] * total) * variance
    if curved and cylinder - own > lead:
        return NONE
    measure(mapped, n, winner, rows)
    reach = 3.0 * math.sqrt(cylinder / total)
    within = above = below = (
        0.0  # second moments across the axis, which a thin stand barely adds to
    )
    for i in range(n):
        across = 0.0
        for j in range(d):
            k, last = (j + 1) % 3, (j + 2) % 3
            side = winner[4 + k] * mean[last] - winner[4 + last] * mean[k]
            across += side * (mapped[j, i] - mean[j])
        explained[i] = abs(rows[d + 2, i]) < reach
        within += weights[i] * across**2
        if explained[i] and rows[d + 1, i] ** 2 > 0.5:
            moment = (1.0 - weights[i]) * across**2
            above, below = (
                (above + moment, below) if rows[d + 1, i] > 0.0 else (above, below + moment)
            )
    if axes[0] < 0.5 * axes[d - 1] and cylinder - own < _CYLINDER_LEAD[0] * variance:
        return CYLINDER  # a long ellipsoid can imitate one
    if not curved or own - cylinder > lead * (1.5 if origin.size else 1.0):
        return CYLINDER
    if min(above, below) > 0.5 * _CONTINUES * within:
        return CYLINDER
    return LONG_CYLINDER if above + below > _CONTINUES * within else NONE
