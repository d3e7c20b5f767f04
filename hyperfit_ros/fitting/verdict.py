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

_THICK = 0.7
"""The greatest noise, in least semi-axes, at which there is still a surface."""


_FLAT = (4.0, 3.5)
"""An ellipsoid thinner than this many deviations of the noise, and this many times as long, has
merely wrapped a noisy sheet."""

_SPAN = 0.25
"""The least extent of the inliers along each estimated semi-axis, as a share of it."""

_BLURRED = 0.15
"""The noise, in least semi-axes, from which a shell must be told from a filled body."""

_LUCK = 6.0
"""The most evidence per parameter that a search through clutter finds by chance."""

_CLEAR, _SURROUNDED = 0.25, 0.85
"""Shares of the rim: this much clear confirms a given size, and this much touched denies a rim."""


class Refusal(FitError):
    """A refused solution. `explained` marks the points of whatever was found in its place."""

    explained: Array | None = None


def fewest_points(model: Model, d: int) -> int:
    """Return how many points it takes to fit the model and to measure its noise."""
    return d + 3 if model.size.is_sphere else d * (d + 3) // 2 + 3


def _name(model: Model, d: int) -> str:
    return (('ellipse', 'ellipsoid'), ('circle', 'sphere'))[model.size.is_sphere][d > 2]


def judge(model: Model, solution: Solution, points: Array, compare: bool = True) -> None:
    """Raise a Refusal unless the solution stands. `compare` adds the slower test against rivals."""
    size, d = model.size, points.shape[1]
    name = _name(model, d)
    length, _, inliers, evidence, strain, factor, _, clear, touched = solution.report[
        : em.TOUCHED + 1
    ].tolist()
    needed = fewest_points(model, d)
    if not inliers > needed - 0.9:
        found = f'only {np.nan_to_num(inliers):.0f} of {len(points)} lie on one {name}'
        raise Refusal(f'too few points: {found}, and it takes {needed}')
    axes = solution.axes.tolist()
    if compare:
        compare_rivals(model, solution, points)
    if not length >= 0:
        raise Refusal(f'the points do not determine the {name}: they cover too small a cap of it')
    if model.robust:
        if solution.sigma > _THICK * axes[0] or (compare and _filled(solution, points)):
            raise Refusal(
                f'the points form no {name} surface: their scatter of {solution.sigma:.3g} '
                f'fills the fitted size of {axes[0]:.3g}'
            )
        if evidence < needed * min(math.log(1 + len(points) - inliers), _LUCK):
            raise Refusal(f'no {name} stands out from the clutter among {len(points)} points')

        if compare and touched > _SURROUNDED and solution.sigma > 0.05 * axes[0]:
            raise Refusal(
                f'the surface goes on past the rim of any {name} of that size: '
                'it is a plane, a corner or something larger'
            )

    what = 'radius' if size.is_sphere else 'a semi-axis'
    if size.known:
        if (
            compare
            and strain > _WRONG_SIZE[0]
            and abs(factor - 1) > _WRONG_SIZE[1]
            and clear < _CLEAR
        ):
            way = 'larger' if factor > 1 else 'smaller'
            raise Refusal(f'{what} out of bounds: the points show a much {way} one than {size}')
        return
    low, high = axes[0] <= size.smallest * (1 + 1e-9), axes[-1] >= size.largest * (1 - 1e-9)
    if strain > _OUT_OF_BOUNDS and (low or high):
        wanted = axes[-1 if high else 0] * max(factor, 0.0)
        raise Refusal(f'{what} out of bounds: the points show about {wanted:.3g}, not {size}')
    if axes[0] < _FLAT[0] * solution.sigma and axes[-1] > _FLAT[1] * axes[0]:
        raise Refusal(
            f'the points do not determine the {name}: they form one sheet, '
            'such as a plane, a small cap or the side of a cylinder'
        )
    if compare and not size.is_sphere:
        spans = (
            np.ptp(
                points[solution.weights >= 0.5 * solution.weights.max()] @ solution.rotation, axis=0
            )
            / solution.axes
        )
        if spans.min() < _SPAN:
            raise Refusal(
                f'the points do not determine the {name}: they cover too small a cap or band'
            )
    covariance = solution.report[em.REPORT + d + d * d :]
    stride = math.isqrt(len(covariance)) + 1
    for j, axis in enumerate(axes[: 1 if size.is_sphere else d]):
        deviation = math.sqrt(covariance[(d + j) * stride])
        if deviation > _LOOSE[size.is_sphere] * axis and (model.robust or not size.is_sphere):
            raise Refusal(
                f'the points do not determine the {name}: they cover too small a cap or band of '
                f'it, and leave {what} at {axis:.3g} +- {deviation:.2g}'
            )


def _filled(solution: Solution, points: Array) -> bool:
    """Whether a filled box, a filled ball or a Gaussian blob is as likely as the shell."""
    if solution.sigma < _BLURRED * solution.axes[0] or solution.report[em.CLEAR]:
        return False
    x = points[solution.weights > 0]
    n, d = x.shape
    box = np.log(np.ptp(x, axis=0) * (n + 1) / (n - 1)).sum()
    x = x - x.mean(axis=0)
    scatter = x.T @ x / n
    spread = 0.5 * np.linalg.slogdet(scatter)[1]
    farthest = (x @ np.linalg.pinv(scatter) * x).sum(axis=1).max()
    ball = spread + d / 2 * math.log(math.pi * farthest) - math.lgamma(d / 2 + 1)
    blob = spread + d / 2 * math.log(2 * math.pi * math.e) + d * (d + 1) / 4 / n
    return bool(solution.report[em.LIKELIHOOD] < -n * min(box, ball, blob))


def compare_rivals(model: Model, solution: Solution, points: Array) -> None:
    """Raise a Refusal if one ring, a plane or a cylinder explains the inliers as well."""
    name = _name(model, points.shape[1])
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
