"""Whether the points support a solution, and if not, why."""

from __future__ import annotations

import math

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import em, rivals
from hyperfit_ros.fitting.model import Model, Solution

_OUT_OF_BOUNDS = 2.5
"""Deviations by which the size may lie outside its bounds and still be put on the nearest one."""

_WRONG_SIZE = (5.0, 0.2)
"""A given size is wrong if the points differ from it by these deviations and by this share."""

_LOOSE = {True: 0.5, False: 0.2}
"""The greatest deviation of a sphere's (True) or an ellipsoid's (False) size, as a share of it."""

_THICK = {True: 0.7, False: 0.7}
"""The greatest noise, in least semi-axes, at which there is still a surface."""


class Refusal(FitError):
    """A refused solution. `explained` marks the points of whatever was found in its place."""

    explained: Array | None = None


def fewest_points(model: Model, d: int) -> int:
    """Return how many points it takes to fit the model and to measure its noise."""
    return d + 3 if model.size.is_sphere else d * (d + 3) // 2 + 3


def judge(model: Model, solution: Solution, points: Array, compare: bool = True) -> None:
    """Raise a Refusal unless the solution stands. `compare` adds the slower test against rivals."""
    size, d = model.size, points.shape[1]
    name = (
        ('sphere' if d > 2 else 'circle') if size.is_sphere else 'ellipsoid' if d > 2 else 'ellipse'
    )
    length, _, inliers, evidence, strain, factor = solution.report[: em.SIDEDNESS].tolist()
    needed = fewest_points(model, d)
    if not inliers > needed - 0.9:
        found = f'only {np.nan_to_num(inliers):.0f} of {len(points)} lie on one {name}'
        raise Refusal(f'too few points: {found}, and it takes {needed}')
    axes = solution.axes.tolist()
    if compare:
        _compare(model, solution, points, name)
    if not length >= 0:
        raise Refusal(f'the points do not determine the {name}: they cover too small a cap of it')
    if model.robust:
        if solution.sigma > _THICK[size.is_sphere] * axes[0] and (d > 0):
            raise Refusal(
                f'the points form no {name} surface: their scatter of {solution.sigma:.3g} '
                f'is about as large as the fitted size of {axes[0]:.3g}'
            )
        if evidence < needed * min(math.log(1 + len(points) - inliers), 3.0):
            raise Refusal(f'no {name} stands out from the clutter among {len(points)} points')

    what = 'radius' if size.is_sphere else 'a semi-axis'
    if size.known:
        if strain > _WRONG_SIZE[0] and abs(factor - 1) > _WRONG_SIZE[1]:
            way = 'larger' if factor > 1 else 'smaller'
            raise Refusal(f'{what} out of bounds: the points show a much {way} one than {size}')
        return
    low, high = axes[0] <= size.smallest * (1 + 1e-9), axes[-1] >= size.largest * (1 - 1e-9)
    if strain > _OUT_OF_BOUNDS and (low or high):
        wanted = axes[-1 if high else 0] * max(factor, 0.0)
        raise Refusal(f'{what} out of bounds: the points show about {wanted:.3g}, not {size}')
    covariance = solution.report[em.REPORT + d + d * d :]
    stride = math.isqrt(len(covariance)) + 1
    for j, axis in enumerate(axes[: 1 if size.is_sphere else d]):
        deviation = math.sqrt(covariance[(d + j) * stride])
        if deviation > _LOOSE[size.is_sphere] * axis and (model.robust or not size.is_sphere):
            raise Refusal(
                f'the points do not determine the {name}: they cover too small a cap or band of '
                f'it, and leave {what} at {axis:.3g} +- {deviation:.2g}'
            )


def _compare(model: Model, solution: Solution, points: Array, name: str) -> None:
    explained = np.zeros(len(points), bool)
    _, weights, _, center, axes, rotation = solution
    rival = rivals.best_rival(points, weights, center, axes, rotation, model.origin, explained)
    if rival == rivals.NONE:
        return
    flat = 'a line' if len(center) == 2 else 'a plane'
    if not model.origin.size and len(center) == 3:
        flat += ', or in one ring only'
    refusal = Refusal(
        {
            rivals.RING: f'one ring only crosses the {name}, which leaves its height open: '
            'move it closer or use a larger one',
            rivals.PLANE: f'the points lie on {flat}, or on too small a cap to show the {name}',
            rivals.CYLINDER: f'the points lie on a pole or cylinder, and determine no {name}',
        }[rival]
    )
    refusal.explained = explained
    raise refusal
