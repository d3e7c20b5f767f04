"""The fit with no guess, which sets aside what it refuses and tries again."""

from __future__ import annotations

import math

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting.model import NO_ORIGIN, Guess, Model
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.sphere_start import propose
from hyperfit_ros.fitting.starts import attempt, sample_of, within
from hyperfit_ros.fitting.verdict import CONVINCING, Refusal, compare_rivals, judge

_ROUNDS = 6
"""Floors, walls and poles that may be set aside before giving up."""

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
    for _ in range(_ROUNDS if model.robust else 1):
        rest, fit = points.take(left, axis=0), None
        try:
            fit = attempt(model, rest, origin)
            judge(model, fit, origin)
            if len(rest) < n:
                _check_apart(fit, points)
            return fit.over(points, left)
        except Refusal as refusal:
            first = first or refusal
            if fit is None:
                break
            taken = fit.weights > 0.5
            if refusal.explained is not None:
                taken |= refusal.explained
            left = left[~taken]
            if not taken.any() or len(left) < max(2 * model.fewest_points, _LEFT * n):
                break
    raise FitError(_as_a_whole(model, sample_of(points.take(order, axis=0)), origin) or str(first))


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
