"""The fit with no guess: propose a start, run the EM near it, and look past what is refused."""

from __future__ import annotations

import math

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import ellipsoid_start, em, state
from hyperfit_ros.fitting.model import NEAR, TAIL, Guess, Model, Solution, near_volume, solve
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.sphere_start import propose
from hyperfit_ros.fitting.verdict import Refusal, fewest_points, judge
from hyperfit_ros.fitting.warm import orient

_SAMPLE = 3000
"""Points from which a start is made."""

_ROUNDS = 6
"""Floors, walls and poles that may be set aside before giving up."""

_CLEAN = (0.1, 0.1)
"""With fewer outliers and less noise (in least semi-axes) than this, no other start is tried."""


def _radii(points: Array, guess: Guess, times: float) -> Array:
    """Return the points' squared distances, where 1 is `times` the shape plus the noise's tail."""
    x = points - guess.center
    if isinstance(guess.shape, float):
        return np.einsum('ij,ij->i', x, x) / (times * guess.shape + TAIL * guess.sigma) ** 2
    x = x @ np.linalg.inv(times * guess.shape + TAIL * guess.sigma * np.eye(x.shape[1]))
    return np.einsum('ij,ij->i', x, x)


def solve_near(model: Model, points: Array, guess: Guess) -> Solution:
    """Run the EM on the points near a guess, and follow it if it walks out of them."""
    d = points.shape[1]
    for _ in range(4):
        near = _radii(points, guess, NEAR) < 1
        everything = not model.robust or near.all()
        if not everything and np.count_nonzero(near) < fewest_points(model, d):
            raise Refusal('too few points lie near any shape of that size')
        inside = points if everything else points[near]
        run = orient if _lacks_orientation(model, guess) else solve
        solution = run(model, inside, guess, near_volume(guess, d))
        if everything:
            return solution
        weights = np.zeros(len(points))
        weights[near] = solution.weights
        solution, guess = solution._replace(weights=weights), solution.as_guess()
        if solution.evidence == -math.inf or near[_radii(points, guess, 1.1) < 1].all():
            break
    return solution


def _lacks_orientation(model: Model, guess: Guess) -> bool:
    return model.size.known and not model.size.is_sphere and isinstance(guess.shape, float)


def _sphere_guess(model: Model, sample: Array) -> Guess:
    size, d = model.size, sample.shape[1]
    found = propose(sample, model.origin, size.smallest, size.largest, model.robust)
    radius, sigma, outliers = found[d:].tolist()
    if math.isnan(radius):
        raise Refusal('too few points lie on any shape of that size')
    if not size.is_sphere:
        return Guess(found[:d], radius, max(sigma, 0.15 * radius), 0.2)
    center = found[:d]
    if model.prior == state.COSINE:  # from inside, the rim grows to the ball but not into its stand
        from hyperfit_ros.fitting.model import TUNE
        towards = (model.origin - center) / np.linalg.norm(model.origin - center)
        shrink = radius - max(radius - min((1-TUNE[15]) * radius, sigma), size.smallest)
        center, radius = center + shrink * towards, radius - shrink
        return Guess(center, radius, max(sigma,shrink), min(outliers, 0.3), 0.5 * sigma)
    return Guess(center, radius, sigma, min(outliers, 0.3))


def _ellipsoid_guess(model: Model, sample: Array) -> Guess:
    """Run each start over the whole sample, and return where the best one ends."""
    size, best = model.size, None
    loose = Size(False, 0.5 * size.smallest, 2 * size.largest)
    rough = model._replace(size=loose, tolerance=0.1, max_steps=100)
    volume = None
    for guess in ellipsoid_start.guesses(sample, model.robust):
        volume = volume or near_volume(guess, sample.shape[1]) / 2
        trial = solve(rough, sample, guess, volume)
        if best is None or trial.evidence > best.evidence + 1:
            best = trial
        if (
            best.report[em.LENGTH] < rough.tolerance
            and best.theta[state.OUTLIERS] < _CLEAN[0]
            and best.sigma < _CLEAN[1] * best.axes[0]
        ):
            break
    assert best is not None
    return best.as_guess() if np.isfinite(best.theta).all() else guess


def solve_cold(model: Model, points: Array) -> Solution:
    """Find and fit the shape. The result does not depend on the points' order, place or scale."""
    n, d = points.shape
    x = points - np.ones(n) @ points / n
    left = np.argsort(np.einsum('ij,ij->i', x, x))
    first: FitError | None = None
    for _ in range(_ROUNDS if model.robust else 1):
        rest = points.take(left, axis=0)
        sample = np.ascontiguousarray(rest[:: math.ceil(len(rest) / _SAMPLE)])
        taken = np.ones(len(rest), bool)
        try:
            from_sphere = model.size.is_sphere or model.origin.size
            guess = (_sphere_guess if from_sphere else _ellipsoid_guess)(model, sample)
            solution = solve_near(model, rest, guess)
            taken = solution.weights > 0.5
            judge(model, solution, rest)
        except Refusal as refusal:
            first = first or refusal
            if refusal.explained is not None:
                taken |= refusal.explained
            left = left[~taken]
            if not taken.any() or len(left) < max(2 * fewest_points(model, d), 0.02 * n):
                break
        else:
            weights = np.zeros(n)
            weights[left] = solution.weights
            return solution._replace(weights=weights)
    raise FitError(str(first))
