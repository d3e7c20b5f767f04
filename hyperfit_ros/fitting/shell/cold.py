"""The shell fit with no guess: try one start after another, and look past floors and walls."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting.planes import dominant_plane, whole_surface
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.shell import ellipsoid_start
from hyperfit_ros.fitting.shell.model import Guess, Model, Run
from hyperfit_ros.fitting.shell.score import score
from hyperfit_ros.fitting.shell.sphere_start import LEVELS, start_algebraic, start_among_outliers
from hyperfit_ros.fitting.shell.state import NEAR
from hyperfit_ros.jit import Array

_SAMPLE = 3000
"""Points from which a start is made."""
_ROUNDS, _LEFT = 6, 0.02
"""Surfaces that may be set aside, and the share of the points below which only their noise
is left."""
_FEW = 0.05
"""A share of outliers that is too small to have misled a start."""
_ALL_ROUND, _THIN, _THIN_ELLIPSOID, _VERY_THIN = 0.5, 0.1, 0.2, 0.03
"""A shell covered all round (κ) and this thin (noise over least semi-axis) is no accident. A
one-sided one may have averaged a ball and its mount, unless it is very thin."""
_CONVINCING = 60.0
"""The evidence from which another start is not likely to do better."""
_PICKING = 25.0
"""The log-likelihood that a shape which calls nearly all points outliers gains by luck."""
_SWOLLEN = 0.55
"""The noise, in least semi-axes, at which a shell has swallowed the clutter about it."""


def fit_cold(model: Model, points: Array) -> Fit:
    """Find and fit the shape. The result does not depend on the points' order, place or scale."""
    if model.size.is_sphere and len(points) <= _SAMPLE:
        run = _from_algebraic(model, points)
        if (_is_sure(model, run) or not model.robust) and (value := score(model, run)[0]) > 0:
            return run.accepted(value, points)
    squares = np.square(points - points.mean(axis=0)).sum(axis=1)
    left = order = squares.argsort()  # an order that owes nothing to the given one
    if not 0 < squares[order[-1]] < math.inf:
        raise FitError('too few points: they all coincide, or are too large to square')
    causes: list[str] = []
    while len(causes) < _ROUNDS and len(left) >= max(model.fewest_points, _LEFT * len(points)):
        rest = points[left]
        run = _attempt(model, rest)
        value, cause = score(model, run)
        fit = run.accepted(value, rest)
        if value > 0 and not (causes and _is_fringe(run, points, rest)):
            return fit.over(points, left)
        causes.append(cause)
        plane = dominant_plane(rest)
        taken = fit.weights > 0.5 if plane is None else plane
        if not (model.robust and taken.any()):
            break
        left = left[~taken]
    raise FitError(whole_surface(points[order], model.name) or causes[0])


def fit_from(model: Model, points: Array, guess: Guess) -> Fit:
    """Fit from a good guess, or raise FitError."""
    run = _run_near(model, points, guess)
    value, cause = score(model, run)
    if not value > 0:
        raise FitError(cause)
    return run.accepted(value, points)


def _from_algebraic(model: Model, points: Array) -> Run:
    work = model.workspace()
    if not start_algebraic(work, points):
        raise FitError('too few points: they all coincide, or are too large to square')
    return model.run(work, points)


def _attempt(model: Model, points: Array) -> Run:
    """Return the run from the most promising start."""
    sample, best = np.ascontiguousarray(points[:: math.ceil(len(points) / _SAMPLE)]), None
    for run in _rough_runs(model, sample):
        if best is None or _merit(run) > _merit(best) + 1:
            best = run
        if _is_sure(model, best):
            break
    assert best is not None
    guess = Guess.of(best.fit)
    if not (np.isfinite(guess.shape).all() and math.isfinite(guess.sigma + guess.center.sum())):
        return best
    run = _run_near(model, points, guess._replace(outliers=min(guess.outliers, 0.5)))
    if run.noise > max(_SWOLLEN, 2 * best.noise):
        return model.run(model.workspace(guess), points, _volume(sample, 12))
    return run


def _rough_runs(model: Model, sample: Array) -> Iterator[Run]:
    """Run the EM over the whole sample from one start after another."""
    if not model.size.is_sphere:
        rough = replace(model, size=model.size.widened(2), tolerance=0.3, most_passes=100)
        for guess in ellipsoid_start.guesses(sample, model.robust):
            yield rough.run(rough.workspace(guess), sample, _volume(sample, 12), final=False)
        return
    yield _from_algebraic(model, sample)
    work, volume = model.workspace(), _volume(sample, 2 * math.pi * math.e)
    work['log_volume'], extent = math.log(volume), math.sqrt(sample.var(axis=0).sum())
    if model.robust and start_among_outliers(work, sample, extent, np.empty(LEVELS)):
        yield model.run(work, sample, volume, final=False)


def _run_near(model: Model, points: Array, guess: Guess) -> Run:
    """Run the EM on the points near a guess, and follow it if it walks out of them."""
    for _ in range(4):
        near = guess.within(points, NEAR)
        if not model.robust or near.all() or near.sum() < model.fewest_points:
            return _run_oriented(model, points, guess)
        run = _run_oriented(model, points[near], guess)._replace(chosen=near)
        guess = Guess.of(run.fit)
        if run.evidence == -math.inf or near[guess.within(points, 1.1)].all():
            break
    return run


def _run_oriented(model: Model, points: Array, guess: Guess) -> Run:
    """Run the EM. Given semi-axes that fit badly are tried along the guess's axes in each order."""
    run = model.run(model.workspace(guess), points)
    size = model.size
    if size.known and size.smallest < size.largest and not run.outcome['size_is_wrong'] < 0.5:
        rotation = np.linalg.eigh(guess.shape)[1]
        for axes in permutations(size.bounds(model.d)[0]):
            start = guess._replace(shape=(rotation * axes) @ rotation.T)
            run = max(run, model.run(model.workspace(start), points), key=_merit)
    return run


def _merit(run: Run) -> float:
    return run.likelihood - _PICKING * run.outliers


def _is_sure(model: Model, run: Run) -> bool:
    """Whether no other start could do better."""
    if not run.evidence > _CONVINCING:
        return False
    if math.hypot(*run.outcome['prior'].tolist()) < _ALL_ROUND:
        return run.noise < (_THIN if model.size.is_sphere else _THIN_ELLIPSOID)
    return run.outliers < _FEW and run.noise < _VERY_THIN


def _is_fringe(run: Run, points: Array, rest: Array) -> bool:
    """Whether a shape is made of the noisy fringe of something that was set aside."""
    guess = Guess.of(run.fit)
    set_aside = guess.within(points, 1).sum() - guess.within(rest, 1).sum()
    return bool(set_aside > run.inliers or run.evidence < _CONVINCING)


def _volume(sample: Array, squared_width: float) -> float:
    """Return the volume that the sample fills: 12 takes it for a box, 2 π e for a Gaussian."""
    scatter = squared_width * np.cov(sample.T, bias=True)
    return math.sqrt(np.linalg.det(scatter + 1e-3 * scatter.trace() * np.eye(len(scatter)))) or 1.0
