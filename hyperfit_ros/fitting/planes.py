"""Finds a floor or wall that holds much of a cloud, so that a fit can look past it."""

from __future__ import annotations

import numpy as np
from numpy import ndarray as Array

_TRIALS, _SAMPLE = 100, 400

_SHARE = 0.3
"""The least share of the points that the plane holds."""

_THIN = 0.08
"""Its greatest noise, as a share of its own narrowest width."""

_REACH = 3.5
"""Deviations of that noise within which a point belongs to it."""


def dominant_plane(points: Array) -> Array | None:
    """Mark the points on the plane with the least quantile of distances, if it is thin."""
    n, d = points.shape
    x = points - points.mean(axis=0)
    sample = x[:: -(-n // _SAMPLE)]
    corners = sample[np.random.default_rng(0).integers(len(sample), size=(_TRIALS, d))]
    normals = np.linalg.svd(corners[:, 1:] - corners[:, :1])[2][:, -1]
    offsets = (normals * corners[:, 0]).sum(axis=1)
    quantiles = np.quantile(np.abs(sample @ normals.T - offsets), _SHARE, axis=0)
    best = quantiles.argmin()
    on = np.abs(x @ normals[best] - offsets[best]) <= _REACH * quantiles[best]
    for _ in range(5):
        if on.sum() <= d:
            return None
        mean = x[on].mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(x[on].T))
        noise, width = np.sqrt(np.abs(variances[:2]))
        on = np.abs((x - mean) @ axes[:, 0]) <= _REACH * noise + 1e-9 * width
    return on if noise < _THIN * width and on.mean() >= _SHARE else None
