"""Starts for an ellipsoid when nothing is known and there is no sensor position."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.fitting.shell.model import Guess

_NEIGHBOURS = 11
_MAX_RDOS = 2.0
"""Zhao et al.'s neighbourhood, and their limit for an inlier."""

_FEW = 200
"""Points that suffice for the broad start, which needs only their mean and covariance."""

_WILD = 5.0
"""A point this many times farther from the middle than three in four takes no part in a start."""


def rdos(points: Array) -> tuple[Array, Array]:
    """Return each point's relative-density outlier score, and the density itself.

    The score is the neighbours' mean kernel density over the point's own.
    """
    from scipy.spatial import cKDTree

    distances, neighbours = cKDTree(points).query(points, min(_NEIGHBOURS + 1, len(points)))
    squares = distances**2
    widths = squares[:, 1:].mean(axis=1)
    widths += 1e-6 * widths.mean() + 1e-300  # repeated points have no width of their own
    kernels = np.exp(-0.5 * squares / widths[:, None]).mean(axis=1)
    density = kernels * (widths / widths.mean()) ** (-points.shape[1] / 2)
    return density[neighbours[:, 1:]].mean(axis=1) / density, density


def _root(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    values = np.abs(values)
    return (vectors * np.maximum(values, 1e-6 * values.max() + 1e-300) ** power) @ vectors.T


def _quadric(points: Array) -> tuple[Array, Array, float]:
    """Return the centre, A and RMS distance of the algebraic quadric, made an ellipsoid."""
    d = points.shape[1]
    mean = points.mean(axis=0)
    unit = np.sqrt(((points - mean) ** 2).sum(axis=1).mean())
    y = (points - mean) / unit
    j, k = np.triu_indices(d)
    squares = (y**2).sum(axis=1)
    traceless = (y[:, j] * y[:, k] - (j == k) * squares[:, None] / d)[:, :-1]
    design = np.column_stack([traceless, y, np.ones(len(y))])
    terms = np.linalg.lstsq(design, -squares, rcond=None)[0]
    form = np.zeros((d, d))
    form[j[:-1], k[:-1]] = terms[: len(j) - 1] / 2
    form += form.T
    form += (1 - np.trace(form) / d) * np.eye(d)
    inverse = _root(form, -0.5)
    center = -0.5 * inverse @ inverse @ terms[-d - 1 : -1]
    lengths = np.linalg.norm((y - center) @ _root(form, 0.5), axis=1)
    shape = inverse * lengths.mean() * unit
    return mean + center * unit, shape, float(lengths.std() * np.linalg.eigvalsh(inverse)[0] * unit)


def _tame(points: Array, robust: bool) -> tuple[Array, Array]:
    """Return the points that are neither wild nor outliers by RDOS, and the denser half of them."""
    if not robust:
        return points, points[:0]
    n = len(points)
    squares = ((points - np.partition(points, n // 2, axis=0)[n // 2]) ** 2).sum(axis=1)
    scores, density = rdos(points)
    tame = (scores <= _MAX_RDOS) & (squares <= _WILD**2 * np.sort(squares)[3 * n // 4])
    return points[tame], points[tame & (density >= np.sort(density)[n // 2])]


def guesses(points: Array, robust: bool) -> Iterator[Guess]:
    """Yield the poster's broad start, then algebraic ones, which suit a partly covered shape."""
    n, d = points.shape
    few = points[:: math.ceil(n / _FEW)]
    kept = _tame(few, robust)[0]
    mean = kept.mean(axis=0)
    shape = _root((kept - mean).T @ (kept - mean) * d / len(kept), 0.5)
    yield Guess(mean, shape, 0.25 * np.linalg.eigvalsh(shape)[0], 1 - len(kept) / len(few))
    for subset in _tame(points, robust):
        if len(subset) > d * (d + 3) / 2 and (subset != subset[0]).any():
            yield Guess(*_quadric(subset), 1 - len(subset) / n)
