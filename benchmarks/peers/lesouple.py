"""Lesouple et al. (2021), "Hypersphere Fitting from Noisy Data Using an EM Algorithm", as printed.

The numbers in comments are the paper's equations.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import ive

from benchmarks.peers.estimates import Sphere


def iterates(z: np.ndarray, mu: np.ndarray | None = None, kappa: float = 0.0) -> Iterator[Sphere]:
    """Yield the paper's start, then the estimate after each EM step."""
    n, d = z.shape
    prior = np.zeros(d) if mu is None else kappa * np.asarray(mu)
    c = z.mean(axis=0)
    r = np.linalg.norm(z - c, axis=1).mean()
    variance = np.sum((z - c) ** 2) / (n * d) - r**2 / d
    while True:
        yield Sphere(c, r, np.sqrt(variance))
        delta = r * (z - c) + variance * prior  # (7)
        length = np.linalg.norm(delta, axis=1, keepdims=True)
        kappas = length / variance
        alpha = ive(d / 2, kappas) / ive(d / 2 - 1, kappas) * delta / length  # (15), (17)
        f = np.concatenate([[np.sum(alpha * z)], z.sum(axis=0)])  # (17)
        h = n * np.eye(d + 1)  # (18)
        h[0, 1:] = h[1:, 0] = alpha.sum(axis=0)
        theta = np.linalg.solve(h, f)  # (16)
        r, c = theta[0], theta[1:]
        variance = (np.sum(z**2) - f @ theta) / (n * d)  # (16), (19)


def fit_sphere(
    z: np.ndarray, mu: np.ndarray | None = None, kappa: float = 0.0, steps: int = 40
) -> Sphere:
    """The estimate after a fixed number of steps; the paper takes 40."""
    return next(islice(iterates(z, mu, kappa), steps, None))
