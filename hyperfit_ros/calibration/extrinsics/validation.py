"""Residuals on data left out of an adjustment, and a covariance that allows for what they show."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.adjustment import (
    Adjustment,
    Linearization,
    Reduced,
)
from hyperfit_ros.calibration.extrinsics.factors import ArcFactor
from hyperfit_ros.calibration.extrinsics.noise import same_group
from hyperfit_ros.calibration.extrinsics.parameters import OFFSET

_FOLDS = 10  # for residuals, which should come from nearly the whole calibration
_LONG_FOLDS = 3  # for error bars, since a sensor's distortions persist for seconds
# A piece of path with less than this share of the run is left out whole. It is under a third,
# because a run of three resting places determines nothing without one of them.
_SHORT_PIECE = 0.3
_CHANCE_DEVIATIONS = 2.0  # by which a correlation must exceed that of noise to count
_PATCHES = 3  # an error that depends on the place has about this many independent values in view
# On a path through few patches, the pose takes up most of such an error, and the residuals show
# little of it. With this many, they show half.
_PATCH_SIZE, _ABSORBED_PATCHES = 0.5, 14  # m; a count
_FEW_RESIDUALS = 8.0  # degrees of freedom at which a variance is so unsure that it counts double


class Misses(NamedTuple):
    """One sensor's held-out errors against a path that it had no part in."""

    rows: np.ndarray
    """(m,) The adjustment's rows at which that path is known."""
    distances: np.ndarray
    pixels: np.ndarray | None
    errors: np.ndarray
    """(m, 3) As its factor gives them."""


class Validation(NamedTuple):
    covariance: np.ndarray
    """(sensors, WIDTH, sensors, WIDTH), of all parameters."""
    against_all: list[Misses]
    """For each sensor, against the path of all others."""
    against_one: dict[tuple[int, int], Misses]
    """For (sensor, other), against that one's path."""
    reduced: Reduced


class _Repeats(NamedTuple):
    """How the parameters change without each fold, and their covariances then."""

    steps: np.ndarray
    covariances: np.ndarray


def persistence(fit: Adjustment) -> np.ndarray:
    """Return (sensors, 3): how much more the mean of each error varies than if it were white.

    Errors that carry over to the next sightings, as from rings that are slightly off, come back
    whenever the ball does. Noise carries over a little too, through the smooth path from which it
    is measured, so the probes are measured in the same way.
    """
    linear = fit.linearize()
    trials = np.concatenate([linear.errors[..., None], noise_draws(fit, linear)], axis=2)
    factors = np.ones((len(fit.factors), 3))
    for sensor, factor in enumerate(fit.factors):
        rows = _checkable(fit, sensor, _locates(fit) & (fit.sensor != sensor))
        if len(rows) < 2 * _PATCHES:
            continue
        whitened = (linear.whiteners @ fit.follow(linear, fit.sensor != sensor, trials)[0])[rows]
        grouped = same_group(factor)
        carried = sum(np.mean(whitened[lag:] * whitened[:-lag], axis=0) for lag in (1, 2)) / 2
        shares = (grouped @ carried) / (grouped @ np.mean(whitened**2, axis=0))
        chance = _CHANCE_DEVIATIONS / np.sqrt(2 * len(rows) * grouped.sum(axis=1))
        excess = np.maximum(0.0, shares[:, 0] - shares[:, 1:].mean(axis=1) - chance)
        factors[sensor] += excess * fit.independence[rows].sum() / _PATCHES
    return factors


def noise_draws(fit: Adjustment, linear: Linearization) -> np.ndarray:
    """Return (n, 3, k): a few draws of the sightings' errors, as the model has them."""
    return np.linalg.solve(linear.whiteners, fit.probes)


def cross_validate(fit: Adjustment, persistent: np.ndarray) -> Validation:
    """Repeat the fit without each tenth of the run in turn.

    A sighting's residual is its distance, under the calibration that never saw it, from the path
    that other sensors give.
    """
    linear, folds = fit.linearize(), _folds(fit, _FOLDS)
    reduced, _ = fit.reduce(linear)
    repeats = _repeats(fit, reduced, folds)
    steps = repeats.steps[folds, fit.sensor, :, None]
    errors = linear.errors[..., None] - linear.by_parameter @ steps

    def misses(sensor: int, others: np.ndarray, found: np.ndarray) -> Misses:
        rows, own = _checkable(fit, sensor, others), found[fit.rows[sensor], :, 0]
        factor, local = fit.factors[sensor], rows - fit.rows[sensor].start
        pixels = factor.pixels(own)
        pixels = None if pixels is None else pixels[local]
        return Misses(rows, factor.distances(own)[local], pixels, own[local])

    sensors, locates = range(len(fit.factors)), _locates(fit)
    against_all = []
    against_one: dict[tuple[int, int], Misses] = {}
    for sensor in sensors:
        own = fit.sensor == sensor
        against_all.append(misses(sensor, locates & ~own, fit.follow(linear, ~own, errors)[0]))
        if locates[own].any():
            found = fit.follow(linear, own, errors)[0]
            against_one |= {(k, sensor): misses(k, own, found) for k in sensors if k != sensor}

    trials = [repeats, _repeats(fit, reduced, _folds(fit, _LONG_FOLDS))]
    covariance = _covariance(fit, reduced, persistent, trials)
    return Validation(covariance, against_all, against_one, reduced)


def _repeats(fit: Adjustment, reduced: Reduced, folds: np.ndarray) -> _Repeats:
    rest, _ = reduced.solve()
    repeats = [reduced.solve(folds != fold) for fold in range(folds.max() + 1)]
    steps = np.array([fit.expand(step[:, 0] - rest[:, 0]) for step, _ in repeats])
    return _Repeats(steps, np.array([_expanded(fit, covariance) for _, covariance in repeats]))


def _covariance(
    fit: Adjustment, reduced: Reduced, persistent: np.ndarray, trials: list[_Repeats]
) -> np.ndarray:
    """Widen the covariance of white noise by errors that persist, and by how repeats scatter."""
    _, white = reduced.solve()
    patches = len(np.unique(np.floor(fit.positions[fit.noise.inliers] / _PATCH_SIZE), axis=0))
    persistent = 1 + (persistent - 1) * (1 + (_ABSORBED_PATCHES / patches) ** 2)
    inflated = (reduced.jacobian * persistent[fit.sensor, :, None] ** 0.5).reshape(-1, len(white))
    spread = inflated.T @ inflated + np.diag(
        fit.priors.weights[fit.free] * reduced.prior + reduced.damping
    )
    covariance, white = _expanded(fit, white @ spread @ white), _expanded(fit, white)
    for sensor in range(1, len(fit.factors)):
        at = np.s_[..., sensor, : OFFSET + 1, sensor, : OFFSET + 1]
        ratio = max(
            _scatter_ratio(steps[:, sensor, : OFFSET + 1], loosened[at], white[at])
            for steps, loosened in trials
        )
        covariance[at] += (ratio - 1) * white[at]
    freedom = np.sum(reduced.errors[..., 1:] ** 2) / fit.probes.shape[2] - 6 * (len(fit.rows) - 1)
    return covariance * (1 + _FEW_RESIDUALS / max(freedom, 1.0))


def _expanded(fit: Adjustment, covariance: np.ndarray) -> np.ndarray:
    return fit.expand(np.moveaxis(fit.expand(covariance), -1, 0))


def _locates(fit: Adjustment) -> np.ndarray:
    """Mark the sightings that fix the ball in all three axes."""
    return np.array([not isinstance(factor, ArcFactor) for factor in fit.factors])[fit.sensor]


def _checkable(fit: Adjustment, sensor: int, others: np.ndarray) -> np.ndarray:
    """Return a sensor's rows at which the `others` give the path."""
    inliers = fit.noise.inliers
    known = fit.path.bracketed(fit.times(), others & inliers)
    return np.flatnonzero((fit.sensor == sensor) & inliers & known)


def _folds(fit: Adjustment, count: int) -> np.ndarray:
    """Cut the run into equal stretches, but keep a short piece such as a resting spot whole."""
    order, pieces = np.argsort(fit.times()), fit.path.pieces
    shares = fit.independence / fit.independence.sum()
    progress = np.empty(len(order))
    progress[order] = np.cumsum(shares[order])
    middles = np.bincount(pieces, progress) / np.bincount(pieces)
    short = np.bincount(pieces, shares) < _SHORT_PIECE
    progress = np.where(short[pieces], middles[pieces], progress)
    return (count * progress).astype(int).clip(None, count - 1)


def _scatter_ratio(steps: np.ndarray, loosened: np.ndarray, full: np.ndarray) -> float:
    """Return how much more the repeats differ than the model expects, and at least 1.

    Leaving data out should move an estimate by as much as it loosens it. Each repeat is measured
    against its own covariance, so that a fold which alone pins something does not decide.
    """
    scalings = np.linalg.pinv(loosened, hermitian=True)
    found = np.einsum('fi,fij,fj->', steps, scalings, steps)
    return max(1.0, found / np.sum(scalings * (loosened - full)))
