"""Zhao et al. (2021), "Robust Ellipsoid-specific Fitting via Expectation Maximization".

The poster's mixture over M points of the unit sphere, in 2-D or 3-D. Two corrections: the grid is
a Fibonacci one, since the printed one covers a hemisphere, and the printed h is taken as h².
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.peers.estimates import Ellipsoid, symmetric_power

_NEIGHBOURS = 11
_OUTLIER_SCORE = 2.0
_LEAST_OUTLIER_SHARE = 0.01


def grid(count: int, dimension: int = 3) -> np.ndarray:
    """Evenly spread unit vectors."""
    index = np.arange(count) + 0.5
    if dimension == 2:
        angle = 2 * np.pi * index / count
        return np.column_stack([np.cos(angle), np.sin(angle)])
    height, angle = 1 - 2 * index / count, np.pi * (1 + np.sqrt(5)) * index
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


def rdos(points: np.ndarray) -> np.ndarray:
    """Each point's relative-density-based outlier score, over its nearest neighbours."""
    distances, neighbours = cKDTree(points).query(points, _NEIGHBOURS + 1)
    h2 = np.mean(distances[:, 1:] ** 2, axis=1)
    kernels = np.exp(-(distances**2) / (2 * h2[:, None]))
    density = kernels.mean(axis=1) / (2 * np.pi * h2) ** (points.shape[1] / 2)
    return density[neighbours[:, 1:]].mean(axis=1) / density


def em_step(x: np.ndarray, y: np.ndarray, volume: float, theta: np.ndarray) -> np.ndarray:
    """One step on theta = (A row by row, t, σ², w), for data x and grid y."""
    (n, d), m = x.shape, len(y)
    a, t, variance, w = theta[: d * d].reshape(d, d), theta[d * d : -2], theta[-2], theta[-1]
    surface = y @ a.T + t
    p = x @ (surface.T / variance)
    p -= np.sum(x**2, axis=1)[:, None] / (2 * variance)
    p -= np.sum(surface**2, axis=1) / (2 * variance)
    # The floor keeps clear of subnormal numbers, which are slow.
    np.exp(np.maximum(p, -300, out=p), out=p)
    clutter = (2 * np.pi * variance) ** (d / 2) * w / (1 - w) * m / volume
    p /= p.sum(axis=1, keepdims=True) + clutter

    by_point, by_node = p.sum(axis=1), p.sum(axis=0)
    inliers = by_point.sum()
    mean_x, mean_y = by_point @ x / inliers, by_node @ y / inliers
    x, y = x - mean_x, y - mean_y
    cross = x.T @ (p @ y)
    a = cross @ np.linalg.inv(y.T * by_node @ y)
    variance = (by_point @ np.sum(x**2, axis=1) - np.sum(cross * a)) / (inliers * d)
    rest = [max(variance, 1e-12), max(1 - inliers / n, 1e-12)]
    return np.concatenate([a.ravel(), mean_x - a @ mean_y, rest])


def fit_ellipsoid(
    points: np.ndarray,
    nodes: int = 400,
    accelerate: bool = True,
    tolerance: float = 1e-8,
    max_steps: int = 1000,
) -> Ellipsoid:
    """Run EM until the squared change of the vector-epsilon sequence is below `tolerance`."""
    d, mean = points.shape[1], points.mean(axis=0)
    scale = np.sqrt(np.mean(np.sum((points - mean) ** 2, axis=1)))
    x, y = (points - mean) / scale, grid(nodes, d)
    volume = np.prod(np.ptp(x, axis=0))
    inlier = rdos(x) <= _OUTLIER_SCORE
    t = x[inlier].mean(axis=0)
    variance = (np.mean(np.sum((x - t) ** 2, axis=1)) + 1) / d
    w = max(1 - inlier.mean(), _LEAST_OUTLIER_SHARE)

    history = [np.concatenate([np.eye(d).ravel(), t, [variance, w]])]
    estimate = history[0]
    while len(history) <= max_steps:
        history.append(em_step(x, y, volume, history[-1]))
        before = estimate
        estimate = _epsilon(*history[-3:]) if accelerate and len(history) > 2 else history[-1]
        if np.sum((estimate - before) ** 2) < tolerance:
            break
    a = estimate[: d * d].reshape(d, d)
    center = mean + scale * estimate[d * d : -2]
    return Ellipsoid(center, scale * symmetric_power(a @ a.T, 0.5), len(history) - 1)


def _epsilon(before: np.ndarray, now: np.ndarray, after: np.ndarray) -> np.ndarray:
    def inverse(vector: np.ndarray) -> np.ndarray:
        return vector / (vector @ vector)

    return now + inverse(inverse(before - now) + inverse(after - now))
