"""A first estimate that needs no guess of the mounting, the offset or the gyro's unit.

Within a short window the field is constant in the gyro's fixed frame:

    R(t) (W raw(t) - c - k current(t)) = f

That is linear in W, c and k. So one small quadratic form holds the misfit of every mounting W.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.magnetometer.gyro.model import CROSS, Estimate
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.robust import cauchy_weights
from hyperfit_ros.errors import FitError

# Seconds in which a raw gyro's bias turns the attitude by no more than a few degrees.
WINDOW = 2.0
LEAST_WINDOW_ROWS = 4
# What turns a gyro's values into right-handed rad/s, in order of likelihood.
GYRO_SCALES = (1.0, np.pi / 180, -1.0, -np.pi / 180)
# A gyro that never reads more than this is not in degrees per second.
SLOWEST_DEGREES = 4.0
# A less likely scale must lower the misfit to this share.
CLEARLY_BETTER = 0.7
# A gyro that leaves more than this share of the field's changes unexplained is of no use.
MAX_UNEXPLAINED = 0.6
RIGHT_ANGLE_MOUNTS = Rotation.create_group('O').as_matrix().round() + 0.0
_REWEIGHTINGS, _MOUNT_STEPS = 4, 12


class _Misfit(NamedTuple):
    form: np.ndarray
    """(9, 9), in W row by row, with the best c and k put in."""
    best_terms: np.ndarray
    """(6, 9): those c and k, for a W."""
    unexplained: float
    """The least misfit of any W, as a share of the samples' own variation."""


def first_estimate(recording: Recording) -> Estimate:
    """Return the best rigid mounting with its offset, or raise FitError if the gyro is no help."""
    recording = recording[recording.plausible()]
    middle = np.median(recording.samples, axis=0)
    size = np.abs(recording.samples - middle).mean() or 1.0
    samples = (recording.samples - middle) / size
    typical, spread = recording.current.mean(), recording.current.std() or 1.0
    current = (recording.current - typical) / spread

    best, gain = None, GYRO_SCALES[0]
    peak = np.quantile(np.abs(recording.gyro.rates).max(axis=1), 0.999)
    for scale in (each for each in GYRO_SCALES if abs(each) == 1 or peak > SLOWEST_DEGREES):
        misfit = _misfit(recording, samples, current, scale)
        if best is None or misfit.unexplained < CLEARLY_BETTER * best.unexplained:
            best, gain = misfit, scale
    assert best is not None
    if best.unexplained > MAX_UNEXPLAINED:
        raise FitError(
            'the field does not turn as the gyro says: the sensor hardly turned, or the two are '
            'not fixed to one body or not stamped by one clock; turn through a full circle'
        )
    rotation = _best_rotation(best.form)
    center, motor = (best.best_terms @ rotation.ravel()).reshape(2, 3) @ rotation * size
    motor /= spread
    return Estimate(middle + center - motor * typical, rotation, motor, np.full(3, gain))


def windows(recording: Recording) -> np.ndarray:
    """Return the first row of each window. None spans a gap in the gyro's log."""
    times = recording.times
    length = max(WINDOW, LEAST_WINDOW_ROWS * np.median(np.diff(times)))
    starts = (np.diff(times // length) > 0) | ~recording.gyro.unbroken(times)
    return np.flatnonzero(np.r_[True, starts])


def less_window_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sizes = np.diff(starts, append=len(values))
    means = (np.add.reduceat(values, starts).T / sizes).T
    return values - np.repeat(means, sizes, axis=0)


def _misfit(
    recording: Recording, samples: np.ndarray, current: np.ndarray, scale: float
) -> _Misfit:
    rotations = recording.gyro.attitudes(recording.times, np.full(3, scale), np.zeros(3)).rotations
    by_mounting = (rotations[..., None] * samples[:, None, None]).reshape(-1, 3, 9)
    terms = np.concatenate([by_mounting, -rotations, -rotations * current[:, None, None]], axis=2)
    starts = windows(recording)
    forms = _window_sums(less_window_means(terms, starts), starts)
    variations = _window_sums(less_window_means(samples, starts)[:, None], starts)
    weights = np.ones(len(starts))
    for _ in range(_REWEIGHTINGS):  # Windows with a disturbance in them lose their weight.
        total = np.tensordot(weights, forms, 1)
        variation = np.tensordot(weights, variations, 1)
        # The ridge holds what the motion does not show, such as a level ring's height.
        ridge = 1e-5 * np.trace(total[9:, 9:]) + 1e-12
        best_terms = -np.linalg.solve(total[9:, 9:] + ridge * np.eye(6), total[9:, :9])
        form = total[:9, :9] + total[:9, 9:] @ best_terms
        floor = (1e-4 * np.trace(variation) + 1e-12) * np.eye(9)
        shares, mountings = eigh(form + floor, np.kron(np.eye(3), variation) + floor)
        solution = np.r_[mountings[:, 0], best_terms @ mountings[:, 0]]
        costs = forms @ solution @ solution
        weights = cauchy_weights(costs / (np.median(costs) + 1e-12))
    return _Misfit(form, best_terms, float(shares[0]))


def _window_sums(terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each window's sum of XᵀX, for terms X of shape (n, rows, columns)."""
    pieces = (piece.reshape(-1, terms.shape[2]) for piece in np.split(terms, starts[1:]))
    return np.array([piece.T @ piece for piece in pieces])


def _best_rotation(form: np.ndarray) -> np.ndarray:
    """Descend from each of the 24 right-angle mountings, and keep the best."""
    rotations = RIGHT_ANGLE_MOUNTS
    damping = 1e-6 * np.trace(form) * np.eye(3)
    for _ in range(_MOUNT_STEPS):
        slopes = (CROSS @ rotations[:, None]).reshape(-1, 3, 9)
        pulls = slopes @ form
        curvatures = pulls @ slopes.transpose(0, 2, 1) + damping
        steps = -np.linalg.solve(curvatures, pulls @ rotations.reshape(-1, 9, 1))[..., 0]
        rotations = Rotation.from_rotvec(np.clip(steps, -0.5, 0.5)).as_matrix() @ rotations
    flat = rotations.reshape(-1, 9)
    return rotations[np.argmin(np.sum(flat @ form * flat, axis=1))]
