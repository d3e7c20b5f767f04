"""Whether the points support a fit, and if not, why."""

from __future__ import annotations

import math

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import report as r
from hyperfit_ros.fitting import rivals
from hyperfit_ros.fitting.model import Model
from hyperfit_ros.fitting.results import Fit

_UNSETTLED = 50.0
"""A last step with a greater squared length, in deviations, shows that the fit ran away."""

_OUT_OF_BOUNDS = 2.5
"""Deviations by which the size may lie outside its bounds and still be put on the nearest one."""

_WRONG_SIZE = (5.0, 0.2, 0.25)
"""A given size is wrong if the points differ from it by these deviations and by this share, and
less than this share of the rim confirms it. Some sensors flatten a ball but keep its outline."""

_LOOSE_RADIUS, _LOOSE_SEEN, _LOOSE_AXIS = 0.5, 0.2, 0.12
"""The greatest deviation, as a share, of a radius, and of a semi-axis with and without an outline
to hold it. Beyond that the covariance no longer describes the error."""

_SPAN = 0.25
"""The least extent of the inliers along each estimated semi-axis, as a share of it."""

_BLURRED, _THICK = 0.22, 0.7
"""The noise, in least semi-axes, from which a shell must be told from a filled body, and from
which there is no shell."""

_HOLLOW = 8.0
"""The log-likelihood by which a shell must beat a filled body."""

_SHEET = (6.0, 2.5)
"""An ellipsoid whose least semi-axis is k < 6 deviations of the noise has merely wrapped a noisy
sheet if it is over 2.5 k times as long, or 2.5 times with the points on one face."""

_LUCK = 6.0
"""The most evidence per parameter that a search through clutter finds by chance."""

CONVINCING = 60.0
"""The evidence that outweighs a doubt."""

_ROUND_OUTLINE, _SURROUNDED = 0.65, (0.85, 0.45)
"""Shares of the rim: a pole leaves less than the first clear, and a wall touches the second. With
unconvincing evidence, the third is too much."""


class Refusal(FitError):
    """A refused fit. `explained` marks the points of whatever was found in its place."""

    explained: Array | None = None


class OutOfBounds(Refusal):
    """The points show the shape, but not at the size that was given."""


def judge(model: Model, fit: Fit, origin: Array, thorough: bool = True) -> None:
    """Raise a Refusal unless the fit stands. `thorough` adds the tests that visit the points."""
    head, name, needed = fit.summary, model.name, model.fewest_points
    inliers, sigma, thinnest = head[r.INLIERS], head[r.SIGMA_RANGE], head[r.THINNEST]
    if not inliers > needed - 0.9:
        found = f'only {np.nan_to_num(inliers):.0f} of {len(fit.points)} lie on one {name}'
        if not model.size.is_sphere and len(fit.points) > 10 * needed:  # the fit ran away
            raise Refusal(f'the points do not determine the {name}: a small cap, or no such shape')
        raise Refusal(f'too few points: {found}, and it takes {needed}')
    if thorough:
        shape = fit.center, fit.semi_axes, fit.rotation
        compare_rivals(model, fit.points, fit.weights, shape, origin, head[r.CLEAR])
    if not head[r.LENGTH] < _UNSETTLED:
        raise Refusal(f'the points do not determine the {name}: they cover too small a cap of it')
    if model.robust:
        if sigma > _THICK * thinnest or (thorough and not origin.size and _filled(fit)):
            raise Refusal(
                f'the points form no {name} surface: their scatter of {sigma:.3g} '
                f'fills the fitted size of {thinnest:.3g}'
            )
        if head[r.EVIDENCE] < needed * _LUCK:
            count = len(fit.points)
            if head[r.EVIDENCE] < needed * math.log(1 + max(count - inliers, 0)):
                raise Refusal(f'no {name} stands out from the clutter among {count} points')
        if inliers < 2 * needed and len(fit.points) > 2.5 * inliers:
            raise Refusal(
                f'too few points: only {inliers:.0f} of {len(fit.points)} lie on one {name}'
            )
        weak = head[r.EVIDENCE] < CONVINCING
        if thorough and head[r.TOUCHED] > _SURROUNDED[weak] and sigma > 0.05 * thinnest:
            raise Refusal(
                f'the surface goes on past the rim of any {name} of that size: '
                'it is a plane, a corner or something larger'
            )
    if not model.size.known:
        _judge_estimated_size(model, fit, thorough)
    elif thorough:
        change = head[r.FREE_SIZE] - 1
        differs = head[r.STRAIN] > _WRONG_SIZE[0] and abs(change) > _WRONG_SIZE[1]
        if differs and head[r.CLEAR] < _WRONG_SIZE[2]:
            way = 'larger' if change > 0 else 'smaller'
            raise OutOfBounds(
                f'{_size_name(model)} out of bounds: '
                f'the points show a much {way} one than {model.size}'
            )


def _size_name(model: Model) -> str:
    return 'radius' if model.size.is_sphere else 'semi-axis'


def _judge_estimated_size(model: Model, fit: Fit, thorough: bool) -> None:
    size, head = model.size, fit.summary
    thinnest, longest = head[r.THINNEST], head[r.LONGEST]
    low, high = thinnest <= size.smallest * (1 + 1e-9), longest >= size.largest * (1 - 1e-9)
    if (low or high) and head[r.STRAIN] > _OUT_OF_BOUNDS:
        way = 'larger' if high and head[r.FREE_SIZE] > 1 else 'smaller'
        raise OutOfBounds(
            f'{_size_name(model)} out of bounds: the points show a {way} one than {size}'
        )
    undetermined = f'the points do not determine the {model.name}: they'
    if size.is_sphere:
        loose = model.robust and head[r.LOOSENESS] > _LOOSE_RADIUS
    else:
        thickness = thinnest / head[r.SIGMA_RANGE]
        one_face = head[r.KAPPA] > 1 and not head[r.CLEAR]
        if (
            thickness < _SHEET[0]
            and longest > _SHEET[1] * (1 if one_face else thickness) * thinnest
        ):
            sheets = 'a plane, a small cap or the side of a cylinder'
            raise Refusal(f'{undetermined} form one sheet, such as {sheets}')
        loose = head[r.LOOSENESS] > (_LOOSE_SEEN if head[r.CLEAR] else _LOOSE_AXIS)
        if thorough and not loose:
            on = fit.points[fit.weights >= 0.5 * fit.weights.max()]
            loose = (np.ptp(fit.rotation.T @ on.T, axis=1) < _SPAN * fit.semi_axes).any()
    if loose:
        raise Refusal(f'{undetermined} cover only a small cap, a band or a cylinder')


def _filled(fit: Fit) -> bool:
    """Whether a filled box, a filled ball or a Gaussian blob is as likely as the shell."""
    if fit.sigma_range < _BLURRED * fit.summary[r.THINNEST]:
        return False
    x = np.ascontiguousarray(fit.points[fit.weights > 0].T)
    d, n = x.shape
    box = np.log(np.ptp(x, axis=1) * (n + 1) / (n - 1)).sum()
    x -= x.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(x @ x.T / n)
    spread, farthest = 0.5 * np.log(values).sum(), (1 / values @ (vectors.T @ x) ** 2).max()
    ball = spread + d / 2 * math.log(math.pi * farthest) - math.lgamma(d / 2 + 1)
    blob = spread + d / 2 * math.log(2 * math.pi * math.e)
    return bool(fit.summary[r.LIKELIHOOD] < _HOLLOW - n * min(box, ball, blob))


def compare_rivals(
    model: Model,
    points: Array,
    weights: Array,
    shape: tuple[Array, Array, Array],
    origin: Array,
    clear: float = 0.0,
) -> None:
    """Raise a Refusal if one ring, a plane or a cylinder explains the inliers as well as `shape`.

    `shape` is a centre, semi-axes and a rotation, and `clear` the share of its rim that is clear.
    """
    explained = np.zeros(len(points), bool)
    center, axes, rotation = shape
    frame = np.concatenate((center, axes, rotation.ravel(), origin))
    rival = rivals.best_rival(points, weights, frame, explained)
    if rival == rivals.NONE or (rival == rivals.LONG_CYLINDER and clear > _ROUND_OUTLINE):
        return
    if rival == rivals.RING:
        cause = f'one ring only crosses the {model.name}, which leaves its height open'
        refusal = Refusal(f'{cause}: move it closer or use a larger one')
    elif rival == rivals.PLANE:
        flat = (
            'a line' if model.d == 2 else 'a plane' if origin.size else 'a plane or one ring only'
        )
        refusal = Refusal(
            f'the points lie on {flat}, or on too small a cap to show the {model.name}'
        )
    else:
        refusal = Refusal(f'the points lie on a pole or cylinder, and determine no {model.name}')
    refusal.explained = explained
    raise refusal
