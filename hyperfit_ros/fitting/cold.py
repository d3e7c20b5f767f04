"""The fit with no guess: propose a start, run the EM near it, and look past what is refused."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import ellipsoid_start, em, state
from hyperfit_ros.fitting.model import (
    NEAR,
    NO_ORIGIN,
    TAIL,
    Guess,
    Model,
    Solution,
    near_volume,
    solve,
)
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.sphere_start import propose
from hyperfit_ros.fitting.verdict import Refusal, compare_rivals, fewest_points, judge
from hyperfit_ros.fitting.warm import orient

_SAMPLE = 3000
"""Points from which a start is made."""

_ROUNDS = 6
"""Floors, walls and poles that may be set aside before giving up."""

_PICKING = 25.0
"""The log-likelihood that a shape which calls nearly all points outliers gains by luck."""

_SHRINK = 0.15
"""The most by which a start in a scan is made smaller, as a share of its radius."""

_CLEAN = (0.1, 0.15)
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


def _proposal(model: Model, sample: Array, robust: bool) -> Guess:
    size, d = model.size, sample.shape[1]
    found = propose(sample, model.origin, size.smallest, size.largest, robust)
    radius, sigma, outliers = found[d:].tolist()
    if math.isnan(radius):
        raise Refusal('too few points lie on any shape of that size')
    return Guess(found[:d], radius, sigma, outliers)


def _start_in_scan(model: Model, sample: Array) -> Guess:
    """Start a little inside the target: from there the rim grows to it, but not into its stand."""
    center, radius, sigma, outliers, _ = _proposal(model, sample, model.robust)
    if not model.size.is_sphere:
        return Guess(center, radius, max(sigma, 0.15 * radius), 0.2)
    shrink = min(_SHRINK * radius, sigma, radius - model.size.smallest)
    center = center + shrink * (model.origin - center) / math.dist(model.origin, center)
    return Guess(center, radius - shrink, sigma, min(outliers, 0.3), 0.5 * sigma)


def _starts(model: Model, sample: Array) -> Iterator[Solution]:
    """Run the EM over the whole sample from one start after another."""
    size = model.size
    if size.is_sphere:
        guess = _proposal(model, sample, False)
        yield solve(model, sample, guess, near_volume(guess, sample.shape[1]))
        if model.robust:
            yield solve(model, sample, _proposal(model, sample, True), _volume(sample))
        return
    loose = Size(False, 0.5 * size.smallest, 2 * size.largest)
    rough, volume = model._replace(size=loose, tolerance=0.1, max_steps=100), _volume(sample)
    for guess in ellipsoid_start.guesses(sample, model.robust):
        yield solve(rough, sample, guess, volume)


def _merit(solution: Solution) -> float:
    """Return the log-likelihood, less what picking inliers from the points may gain by luck."""
    if solution.evidence == -math.inf:
        return -math.inf
    return solution.report[em.LIKELIHOOD] - _PICKING * solution.theta[state.OUTLIERS]


def _clean(solution: Solution) -> bool:
    thin = solution.sigma < _CLEAN[1] * solution.axes[0]
    return thin and solution.theta[state.OUTLIERS] < _CLEAN[0] and solution.evidence > -math.inf


def _volume(sample: Array) -> float:
    """Return the volume of the box that has the sample's covariance."""
    x = sample - np.ones(len(sample)) @ sample / len(sample)
    scatter = 12 * x.T @ x / len(x)
    return math.sqrt(np.linalg.det(scatter + 1e-3 * scatter.trace() * np.eye(len(scatter)))) or 1.0


def _solve_round(model: Model, points: Array) -> Solution:
    sample = np.ascontiguousarray(points[:: math.ceil(len(points) / _SAMPLE)])
    if model.origin.size:
        return solve_near(model, points, _start_in_scan(model, sample))
    best = None
    for solution in _starts(model, sample):
        if best is None or _merit(solution) > _merit(best) + 1:
            best = solution
        if _clean(best):
            break
    assert best is not None
    finished = (
        model.size.is_sphere and len(sample) == len(points) and (_clean(best) or not model.robust)
    )
    if finished or not np.isfinite(best.theta).all():
        return best._replace(weights=np.resize(best.weights, len(points)))
    guess = best.as_guess()
    return solve_near(model, points, guess._replace(outliers=min(guess.outliers, 0.5)))


def _check_apart(solution: Solution, points: Array, rest: Array) -> None:
    """Refuse a shape made of the noisy fringe of something that was set aside."""
    guess = solution.as_guess()
    aside = np.count_nonzero(_radii(points, guess, 1) < 1) - np.count_nonzero(
        _radii(rest, guess, 1) < 1
    )
    if aside > solution.weights.sum():
        raise Refusal('only the fringe of another surface is left')


def _as_a_whole(model: Model, points: Array) -> str | None:
    """Say so if the points, taken all together, are one ring, a plane or a pole."""
    sample = np.ascontiguousarray(points[:: math.ceil(len(points) / _SAMPLE)])
    d = sample.shape[1]
    extent = math.sqrt(sample.var(axis=0).sum())
    found = propose(sample, NO_ORIGIN, 0.0, 3 * extent, False)
    if not found[d] > 0:
        return 'too few points: they all coincide'
    everything = np.ones(len(sample))
    sphere = Solution(found, everything, found, found[:d], np.full(d, found[d]), np.eye(d))
    try:
        compare_rivals(model, sphere, sample)
    except Refusal as refusal:
        return str(refusal)
    return None


def solve_cold(model: Model, points: Array) -> Solution:
    """Find and fit the shape. The result does not depend on the points' order, place or scale."""
    n, d = points.shape
    x = points - np.ones(n) @ points / n
    left = order = np.argsort(np.einsum('ij,ij->i', x, x))
    first: FitError | None = None
    for _ in range(_ROUNDS if model.robust else 1):
        rest = points.take(left, axis=0)
        taken = np.ones(len(rest), bool)
        try:
            solution = _solve_round(model, rest)
            taken = solution.weights > 0.5
            judge(model, solution, rest)
            if len(rest) < n:
                _check_apart(solution, points, rest)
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
    raise FitError(_as_a_whole(model, points.take(order, axis=0)) or str(first))
