"""Planes and poles in a cloud: to look past a floor, and to say what a refused cloud shows."""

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


def dominant_plane(points: Array, thin: float = _THIN) -> Array | None:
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
    return on if noise < thin * width and on.mean() >= _SHARE else None


def whole_surface(points: Array, name: str) -> str:
    """Say so if nearly all the points lie on one plane or one pole. Else return nothing."""
    x = points[:: -(-len(points) // _SAMPLE)]
    x = x - x.mean(axis=0)
    if x.shape[1] == 3 and len(x) > _TRIALS // 4:
        axis = np.linalg.eigh(x.T @ x)[1][:, 2]
        across = x - np.outer(x @ axis, axis)
        terms = np.column_stack([2 * across, np.ones(len(x))])
        *center, constant = np.linalg.lstsq(terms, (across**2).sum(axis=1), rcond=1e-6)[0]
        radius = np.sqrt(constant + np.dot(center, center))
        misfit = np.median(np.abs(np.linalg.norm(across - center, axis=1) - radius))
        if misfit < 2 * _THIN * radius < 2 * _THIN * np.std(x @ axis) and across.std() > misfit:
            return f'the points lie on a pole or cylinder, and determine no {name}'
    plane = dominant_plane(points, 2 * _THIN)
    if plane is not None and plane.mean() > 1 - _SHARE / 2:
        flat = 'a line' if x.shape[1] == 2 else 'a plane or one ring only'
        return f'the points lie on {flat}, or on too small a cap to show the {name}'
    return ''
