"""A sphere through so few points, such as surveyed ones, that none can be set aside or tested."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting.results import Fit, fit_of
from hyperfit_ros.fitting.shell.model import Model
from hyperfit_ros.jit import Array

_ASSUMED_NOISE = 0.001
"""Radii. The error bars take the points to be this good, or as bad as they show themselves
to be."""
_LOOSEST = 0.5
"""The greatest deviation of the centre, in radii, that a covariance describes."""


def fit_few(model: Model, points: Array) -> Fit:
    """Fit d + 1 or d + 2 points by least squares, or raise FitError."""
    (n, d), size = points.shape, model.size
    needed = d + 1 if size.is_sphere else model.fewest_points
    if n < needed:
        found = f'too few points: {n}' if n else 'no points that are finite'
        raise FitError(f'{found}, and it takes at least {needed} points')
    mean = points.mean(axis=0)
    x = points - mean
    if np.linalg.matrix_rank(x, 1e-6 * np.abs(x).max()) < d:
        raise FitError(f'too few points: {n} that lie flat determine no {model.name}')
    squares = (x**2).sum(axis=1)
    center = np.linalg.lstsq(2 * x, squares - squares.mean(), rcond=None)[0]
    radius = measured = np.linalg.norm(x - center, axis=1).mean()
    if (
        not size.smallest * (1 - 0.1 * size.known)
        <= radius
        <= size.largest * (1 + 0.1 * size.known)
    ):
        raise FitError(size.out_of_bounds([radius]))
    free = d if size.known else d + 1
    values = np.append(center, size.smallest if size.known else radius)
    for _ in range(10):  # Gauss-Newton steps on the distances
        lengths = np.linalg.norm(x - values[:d], axis=1)
        rows = np.column_stack([(x - values[:d]) / lengths[:, None], np.ones(n)])[:, :free]
        values[:free] += np.linalg.lstsq(rows, lengths - values[d], rcond=None)[0]
    radius = values[d]
    noise = max(_ASSUMED_NOISE * radius, np.linalg.norm(lengths - radius) / max(n - free, 1) ** 0.5)
    covariance = noise**2 * np.linalg.pinv(rows.T @ rows, rcond=0)
    if not covariance.diagonal().max() < (_LOOSEST * radius) ** 2:
        raise FitError(f'too few points: these {n} do not determine the {model.name}')

    work = model.workspace()
    outcome = work['outcome']
    outcome['shape'] = work['estimate']['shape']
    outcome['shape']['center'][:d], outcome['shape']['axes'] = mean + values[:d], radius
    outcome['covariance'][:free, :free] = covariance
    outcome['measured_axes'] = measured if size.known else radius
    outcome['sigma_range'] = outcome['sigma_lateral'] = noise
    note = (
        f'{n} points are too few to check this fit; '
        f'its error bars assume that they are good to {noise:.2g}'
    )
    return fit_of(outcome, points, np.ones(n), (note,))
