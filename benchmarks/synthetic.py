"""Random data for the experiments of both papers, with their truth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.stats import special_ortho_group

from benchmarks.peers.estimates import Ellipsoid, Sphere

LESOUPLE_MU = {
    2: np.array([np.cos(np.pi / 4), np.sin(np.pi / 4)]),
    3: np.array([np.cos(np.pi / 3), np.sin(np.pi / 3), 1]) / np.sqrt(2),
}
"""The mean directions of Lesouple's Figs. 5 and 6, by dimension. Their concentration is 2."""

POSTER_SEMI_AXES = (35.0, 65.0, 90.0)

ELLIPSOID_CASES = ((3, 0.2, 0.0), (3, 0.05, 0.6), (3, 0.05, 0.8), (8, 0.05, 0.3))
"""Axis ratio, noise and outlier share, as `ellipsoid_case` takes them."""


class Sample(NamedTuple):
    points: np.ndarray
    truth: Sphere | Ellipsoid
    inlier: np.ndarray


def directions(
    rng: np.random.Generator, count: int, dimension: int, kappa_mu: np.ndarray | None = None
) -> np.ndarray:
    """Unit vectors: uniform, or von Mises-Fisher by rejection, which suits a small κ."""
    kept = np.empty((0, dimension))
    while len(kept) < count:
        u = rng.normal(size=(count, dimension))
        u /= np.linalg.norm(u, axis=1, keepdims=True)
        if kappa_mu is not None:
            u = u[rng.random(count) < np.exp(u @ kappa_mu - np.linalg.norm(kappa_mu))]
        kept = np.vstack([kept, u])
    return kept[:count]


def lesouple_sample(
    rng: np.random.Generator, dimension: int, variance: float, kappa: float = 0.0, count: int = 100
) -> Sample:
    """A hypersphere with centre coordinates in [5, 10] and a radius in [1, 10]."""
    truth = Sphere(rng.uniform(5, 10, dimension), rng.uniform(1, 10), np.sqrt(variance))
    u = directions(rng, count, dimension, kappa * LESOUPLE_MU[dimension] if kappa else None)
    points = truth.center + truth.radius * u + rng.normal(0, truth.sigma, u.shape)
    return Sample(points, truth, np.ones(count, bool))


def ellipsoid_sample(
    rng: np.random.Generator,
    semi_axes: tuple[float, ...],
    count: int,
    noise: float = 0.0,
    relative_noise: float = 0.0,
    outliers: float = 0.0,
) -> Sample:
    """`count` points on a randomly placed ellipsoid, shuffled with outliers.

    `noise` is added to the points, and `relative_noise` to the unit sphere before the affine map.
    `outliers` is their share of all points; they fill a cube of 1.3 times the longest axis.
    """
    dimension, longest = len(semi_axes), max(semi_axes)
    rotation = special_ortho_group.rvs(dimension, random_state=rng)
    truth = Ellipsoid(rng.uniform(-longest, longest, dimension), rotation * semi_axes @ rotation.T)
    u = directions(rng, count, dimension)
    surface = (u + rng.normal(0, relative_noise, u.shape)) @ truth.shape
    surface += rng.normal(0, noise, u.shape)
    total = round(count / (1 - outliers))
    clutter = 1.3 * rng.uniform(-longest, longest, (total - count, dimension))
    order = rng.permutation(total)
    return Sample(truth.center + np.vstack([surface, clutter])[order], truth, order < count)


def ellipsoid_case(
    rng: np.random.Generator, ratio: float, noise: float, outliers: float, count: int = 500
) -> Sample:
    """An ellipsoid with semi-axes (1, √ratio, ratio)."""
    return ellipsoid_sample(rng, (1, np.sqrt(ratio), ratio), count, noise, outliers=outliers)
