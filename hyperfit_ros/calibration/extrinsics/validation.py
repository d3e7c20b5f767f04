"""Checks of an adjustment against stretches of the path that were left out of it."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.adjustment import OFFSET, WIDTH, Adjustment

_FOLDS = 10  # of a half-minute run, each is long against the time for which errors persist


def cross_validate(fit: Adjustment) -> tuple[np.ndarray, np.ndarray]:
    """Return each sensor's 7x7 covariance and its RMS held-out residual.

    The fit is repeated without each tenth of the run in turn. A sighting's residual is its
    distance, under the calibration that never saw it, from the path that the other sensors give.
    Errors that persist from scan to scan make the repeats differ by more than the model expects,
    and the covariance grows by that ratio.
    """
    count = len(fit.values)
    order = np.argsort(fit.times())
    progress = np.cumsum(fit.novelty[order])
    folds = np.empty(len(order), int)
    folds[order] = (_FOLDS * progress / progress[-1]).astype(int).clip(None, _FOLDS - 1)
    rest, full = fit.step(fit.weights)
    repeats = [fit.step(fit.weights * (folds != fold)) for fold in range(_FOLDS)]
    steps = np.array([step - rest for step, _ in repeats])
    moves = (fit.sensitivity() @ steps[folds, fit.sensor][..., None])[..., 0]
    held_out = fit.positions() + moves

    covariances, residuals = np.zeros((count, OFFSET + 1, OFFSET + 1)), np.zeros(count)
    for sensor in range(1, count):
        own = fit.sensor == sensor
        witnessed = fit.follow(fit.weights * ~own, held_out)[0]
        checked = own & fit.inliers & _between(fit.times(), ~own & fit.inliers, fit.spacing)
        misses = (held_out - witnessed)[checked if checked.any() else own]
        residuals[sensor] = np.sqrt(np.mean(np.sum(misses**2, axis=1)))

        block = slice(WIDTH * sensor, WIDTH * sensor + OFFSET + 1)
        # Leaving data out moves an estimate by as much as it loosens it. Each fold is weighed so
        # that one which alone pins something down does not decide the ratio.
        found = expected = 0.0
        for step, (_, loosened) in zip(steps[:, sensor, : OFFSET + 1], repeats, strict=True):
            scaling = np.linalg.pinv(loosened[block, block], hermitian=True)
            found += step @ scaling @ step
            expected += np.sum(scaling * (loosened - full)[block, block])
        covariances[sensor] = full[block, block] * max(1.0, found / expected)
    return covariances, residuals


def _between(times: np.ndarray, witnesses: np.ndarray, spacing: float) -> np.ndarray:
    """Mark the times that have a witness's sighting shortly before and shortly after."""
    known = np.concatenate([[-np.inf], np.sort(times[witnesses]), [np.inf]])
    after = np.searchsorted(known, times)
    return known[after] - known[after - 1] < 2.5 * max(spacing, np.median(np.diff(known)))
