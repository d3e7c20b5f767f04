"""The fit with no guess, which sets aside what it refuses and tries again."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import report as r
from hyperfit_ros.fitting.model import NO_ORIGIN, Guess, Model
from hyperfit_ros.fitting.planes import dominant_plane
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.sphere_start import propose
from hyperfit_ros.fitting.starts import attempt, sample_of, within
from hyperfit_ros.fitting.verdict import CONVINCING, OutOfBounds, Refusal, compare_rivals, judge

_ROUNDS = 6
"""Floors, walls and poles that may be set aside before giving up."""

_MOST = 0.7
"""The share of some points that a fit must hold to speak for them."""

_WRONG_RADIUS = 0.25
"""The log of the factor by which a given radius may be off. Real balls measure up to 0.13 off."""

_LEFT = 0.02
"""The share of the points below which what is left is only the noise of what was set aside."""


def solve_cold(model: Model, points: Array, origin: Array) -> Fit:
    """Find and fit the shape. The result does not depend on the points' order, place or scale."""
    n = len(points)
    x = points - np.ones(n) @ points / n
    squares = np.einsum('ij,ij->i', x, x)
    left = order = squares.argsort()
    if not 0 < squares[order[-1]] < math.inf:
        raise FitError('too few points: they all coincide, or are too large to square')
    first: FitError | None = None
    whole = False  # whether the first refusal already speaks of the points as a whole
    for _ in range(_ROUNDS):
        rest, fit = points.take(left, axis=0), None
        try:
            fit = attempt(model, rest, origin)
            judge(model, fit, origin)
            _check_radius(model, fit, origin)
            if len(rest) < n:
                _check_apart(fit, points)
            return fit.over(points, left)
        except Refusal as refusal:
            if first is None and fit is not None:
                whole = isinstance(refusal, OutOfBounds) and (
                    fit.inliers > _MOST * n or refusal.explained is not None
                )
            first = first or refusal
            if not model.robust:  # every point is an inlier, so none may be set aside
                break
            taken = dominant_plane(rest)
            if taken is None:
                taken = np.zeros(len(rest), bool) if fit is None else fit.weights > 0.5
                if refusal.explained is not None:
                    taken |= refusal.explained
            left = left[~taken]
            if not taken.any() or len(left) < max(2 * model.fewest_points, _LEFT * n):
                break
    cause = None if whole else _as_a_whole(model, sample_of(points.take(order, axis=0)), origin)
    raise FitError(cause or str(first))


def _check_radius(model: Model, fit: Fit, origin: Array) -> None:
    """If a given radius is in doubt, fit the same points without it, and refuse a wrong one."""
    size, head = model.size, fit.summary
    if not (size.is_sphere and size.known and (head[r.STRAIN] > 3 or head[r.TOUCHED] > 0.4)):
        return
    near = within(fit.points, Guess.of(fit), 3)
    loose = replace(model, size=Size(True, size.smallest / 3, size.largest * 3))
    try:
        free = attempt(loose, fit.points[near], origin)
        judge(loose, free, origin)
    except Refusal:
        return
    radius = free.summary[r.THINNEST]
    same_points = free.weights @ fit.weights[near] > _MOST * fit.inliers
    limit = max(_WRONG_RADIUS, 4 * free.summary[r.LOOSENESS])
    if same_points and abs(math.log(radius / size.largest)) > limit:
        refusal = OutOfBounds(f'radius out of bounds: the points show {radius:.3g}, not {size}')
        refusal.explained = free.over(fit.points, near).weights > 0.5
        raise refusal


def _check_apart(fit: Fit, points: Array) -> None:
    """Refuse a shape made of the noisy fringe of something that was set aside."""
    guess = Guess.of(fit)
    if (
        within(points, guess, 1).sum() - within(fit.points, guess, 1).sum() > fit.inliers
        or fit.evidence < CONVINCING
    ):
        raise Refusal('only the fringe of another surface is left')


def _as_a_whole(model: Model, sample: Array, origin: Array) -> str | None:
    """Say so if the points, taken all together, are one ring, a plane or a pole."""
    d = model.d
    found = propose(sample, NO_ORIGIN, 0.0, 3 * math.sqrt(sample.var(axis=0).sum()), False)
    if not found[d] > 0:
        return None
    points, weights = sample.view(), np.ones(len(sample))
    points.flags.writeable = weights.flags.writeable = False  # as a fit's are, for one compilation
    try:
        compare_rivals(model, points, weights, (found[:d], np.full(d, found[d]), np.eye(d)), origin)
    except Refusal as refusal:
        return str(refusal)
    return None
