"""Residuals on data left out of an adjustment, and a covariance that allows for what they show."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.adjustment import OFFSET, WIDTH, Adjustment

_FOLDS = 10  # a tenth of a half-minute run is longer than the time for which errors persist
# A piece of path with less than this share of the run is left out whole. It is under a third,
# because a run of three resting places determines nothing without one of them.
_SHORT_PIECE = 0.3
_CHANCE_DEVIATIONS = 2.0  # by which a correlation must exceed that of noise to count
_PATCHES = 3  # an error that depends on the place has about this many independent values in view
_CONSTANT_SHARE = 0.1  # of one fit's deviation: the pull of a pole or a hand, the same every time
_RADIUS_LEVER = 0.8  # whatever bends a fitted radius moves the centre about as far along each axis


def cross_validate(fit: Adjustment, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sensor's 7x7 covariance and RMS held-out residual, given its (radius, sigma).

    The fit is repeated without each tenth of the run in turn. A sighting's residual is its
    distance, under the calibration that never saw it, from the path that the other sensors give.
    """
    folds = _folds(fit)
    rest, full = fit.step(fit.weights)
    repeats = [fit.step(fit.weights * (folds != fold)) for fold in range(_FOLDS)]
    steps = np.array([step - rest for step, _ in repeats])
    loosened = np.array([covariance for _, covariance in repeats])
    held_out = fit.positions() + (fit.sensitivity() @ steps[folds, fit.sensor][..., None])[..., 0]

    count, trials = len(fit.values), [held_out, *fit.noises()]
    covariances, residuals = np.zeros((count, OFFSET + 1, OFFSET + 1)), np.zeros(count)
    for sensor in range(1, count):
        own = fit.sensor == sensor
        misses = np.array([at - fit.fit_path(fit.weights * ~own, at)[0] for at in trials])
        checked = own & fit.inliers & _bracketed(fit, ~own & fit.inliers)
        checked = checked if checked.sum() > 2 else own
        residuals[sensor] = np.sqrt(np.mean(np.sum(misses[0, checked] ** 2, axis=1)))

        at = slice(WIDTH * sensor, WIDTH * sensor + OFFSET + 1)
        factor = _scatter_ratio(steps[:, sensor, : OFFSET + 1], loosened[:, at, at], full[at, at])
        whitened = (fit.whiteners() @ misses[..., None])[:, checked, :, 0]
        factor += _persistent_share(whitened) * fit.independence[checked].sum() / _PATCHES
        covariances[sensor] = factor * full[at, at]
        covariances[sensor, :3, :3] += _constant_error(fit, sensor, radii)
    return covariances, residuals


def _folds(fit: Adjustment) -> np.ndarray:
    """Cut the run into equal stretches, but keep a short piece such as a resting spot whole."""
    order, pieces = np.argsort(fit.times()), fit.path.pieces
    shares = fit.independence / fit.independence.sum()
    progress = np.empty(len(order))
    progress[order] = np.cumsum(shares[order])
    middles = np.bincount(pieces, progress) / np.bincount(pieces)
    short = np.bincount(pieces, shares) < _SHORT_PIECE
    progress = np.where(short[pieces], middles[pieces], progress)
    return (_FOLDS * progress).astype(int).clip(None, _FOLDS - 1)


def _bracketed(fit: Adjustment, others: np.ndarray) -> np.ndarray:
    """Mark the sightings with one of `others` shortly before and after, on their piece of path."""
    times = fit.times() + 1e3 * fit.path.pieces
    known = np.concatenate([[-np.inf], np.sort(times[others]), [np.inf]])
    after = np.searchsorted(known, times)
    return known[after] - known[after - 1] < 2.5 * max(fit.path.spacing, np.median(np.diff(known)))


def _scatter_ratio(steps: np.ndarray, loosened: np.ndarray, full: np.ndarray) -> float:
    """Return how much more the repeats differ than the model expects, and at least 1.

    Leaving data out should move an estimate by as much as it loosens it. Each repeat is measured
    against its own covariance, so that a fold which alone pins something does not decide.
    """
    scalings = np.linalg.pinv(loosened, hermitian=True)
    found = np.einsum('fi,fij,fj->', steps, scalings, steps)
    return max(1.0, found / np.sum(scalings * (loosened - full)))


def _persistent_share(whitened: np.ndarray) -> float:
    """Return the share of the variance that carries over to the next sightings.

    Such errors, as from rings that are slightly off, come back whenever the ball does.
    `whitened` is (k, n, 3): the real misses, then those of independent noise. These carry over a
    little too, through the smooth path from which they are measured.
    """
    carried = sum(np.mean(whitened[:, lag:] * whitened[:, :-lag], axis=(1, 2)) for lag in (1, 2))
    shares = carried / (2 * np.mean(whitened**2, axis=(1, 2)))
    chance = shares[1:].mean() + _CHANCE_DEVIATIONS / np.sqrt(2 * whitened[0].size)
    return max(0.0, shares[0] - chance)


def _constant_error(fit: Adjustment, sensor: int, radii: np.ndarray) -> np.ndarray:
    """Return the covariance of a shift of all centres, which no residual can show."""
    whiteners = [fit.whiteners()[fit.sensor == each] for each in (0, sensor)]
    typical = sum(np.linalg.inv(np.mean(w.transpose(0, 2, 1) @ w, axis=0)) for w in whiteners)
    (first, first_sigma), (second, second_sigma) = radii[[0, sensor]]
    radius_mismatch = max(0.0, (first - second) ** 2 - 4 * (first_sigma**2 + second_sigma**2))
    return _CONSTANT_SHARE**2 * typical + _RADIUS_LEVER**2 * radius_mismatch * np.eye(3)
