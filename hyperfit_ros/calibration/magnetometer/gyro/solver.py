"""Robust Gauss-Newton steps for the gyro-aided fit, with priors for what the motion hides."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from hyperfit_ros.calibration.magnetometer.gyro import model
from hyperfit_ros.calibration.magnetometer.gyro.drift import Drift
from hyperfit_ros.calibration.magnetometer.gyro.model import Estimate
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.uncertainty import (
    ABSORBED_MISFIT,
    TYPICAL_MOTOR,
    TYPICAL_SOFT_IRON,
    smooth_variance,
)

# Standard deviations before any data. A MEMS gyro's data sheet allows about these.
TYPICAL_BIAS, TYPICAL_GAIN_ERROR = 0.05, 0.01
TYPICAL_DELAY = 0.1
# The offset lies within a few field strengths of the samples, and the mounting is free.
OFFSET_RANGE, MOUNT_RANGE = 3.0, 1.0
# Seconds over which the direction is smoothed for the derivatives. It is longer than a stride or a
# swing, so that they share nothing with the field's changes along the way.
TREND_TIME = 4.0
# Seconds below which a change of the strength, or of the direction, is noise and not drift. Single
# motors and vibration leave errors that soon pass; as drift they would hide the slow evidence.
STRENGTH_TIME, DIRECTION_TIME = 1.25, 0.4
# Errors that last longer than the noise model knows show in the scatter between so many blocks.
BLOCKS = 16
# The fit has converged when no step is more than this share of its deviation.
CONVERGED = 0.2
MAX_STEPS = 25
# A step is shortened to move the offset by at most this share of the field, or turn by this angle.
LONGEST_STEP = 0.5


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    recording: Recording
    strength: float
    strength_drift: Drift
    direction_drift: Drift
    rotations: np.ndarray
    prior: np.ndarray
    """Each unknown's deviation before the data."""
    covariance: np.ndarray
    smooth_misfit: float
    """The variance of the strength that is smooth in time, as a share of its square."""
    only_axis: np.ndarray | None = None
    """The gyro's axis, if it turned about one alone. The offset along it was then held."""


def solve(
    estimate: Estimate,
    recording: Recording,
    earlier: Solution | None = None,
    held: np.ndarray | None = None,
    max_steps: int = MAX_STEPS,
) -> Solution:
    """Refine an estimate. An `earlier` solution on the same rows lends its noise model.

    Each row of `held` is a combination of the unknowns that is not to change.
    """
    if earlier:
        strength_drift, direction_drift = earlier.strength_drift, earlier.direction_drift
    else:
        intervals, weights = np.diff(recording.times), recording.plausible().astype(float)
        unbroken = recording.gyro.unbroken(recording.times - estimate.delay)
        strength_drift = Drift.unknown(intervals, 1, weights)
        direction_drift = Drift.unknown(np.where(unbroken, intervals, np.inf), 2, weights)
    soft_iron = earlier.prior[model.SOFT_IRON][0] if earlier else TYPICAL_SOFT_IRON
    for count in range(max_steps):
        attitudes, fields = estimate.attitudes(recording), estimate.fields(recording)
        lengths = np.linalg.norm(fields, axis=1, keepdims=True) + 1e-300
        strength = float(np.median(lengths))
        logs = np.log(lengths / strength)
        directions = np.einsum('nij,nj->ni', attitudes.rotations, fields / lengths)
        strength_drift = strength_drift.learn(logs, STRENGTH_TIME)
        direction_drift = direction_drift.learn(directions, DIRECTION_TIME)

        smooth = direction_drift.trend(directions, TREND_TIME)
        smooth /= np.linalg.norm(smooth, axis=1, keepdims=True)
        along, across = model.slopes(estimate, recording, attitudes, smooth, strength)
        residuals = np.hstack([strength_drift.whiten(logs), direction_drift.whiten(directions)])
        slopes = np.hstack([strength_drift.whiten(along), direction_drift.whiten(across)])

        excess, prior = _prior(estimate, recording, strength, soft_iron)
        step, covariance = _step(residuals, slopes, excess, prior, held)
        estimate = estimate.moved(step / max(_length(step, strength) / LONGEST_STEP, 1))
        soft_iron = _soft_iron_size(estimate, covariance)
        if count and np.all(step**2 <= CONVERGED**2 * covariance.diagonal() + (1e-9 * prior) ** 2):
            break
    misfit = smooth_variance(logs[recording.plausible(), 0])
    covariance[model.OFFSET, model.OFFSET] += ABSORBED_MISFIT * misfit * strength**2 * np.eye(3)
    drifts = strength_drift, direction_drift
    return Solution(
        estimate, recording, strength, *drifts, attitudes.rotations, prior, covariance, misfit
    )


def gyro_scale(estimate: Estimate) -> float:
    """Return the factor of the gyro's unit and handedness, from which `gain` strays a little."""
    mean = estimate.gain.mean()
    return float(np.sign(mean) * (1.0 if abs(mean) > 0.1 else np.pi / 180))


def _prior(
    estimate: Estimate, recording: Recording, strength: float, soft_iron: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each unknown is from its expected value, and its prior deviation."""
    scale, peak = gyro_scale(estimate), np.abs(recording.current).max() or 1.0
    middle = np.median(recording.samples, axis=0)
    excess, deviations = np.zeros((2, model.UNKNOWNS))
    for place, distance, deviation in (
        (model.OFFSET, estimate.offset - middle, OFFSET_RANGE * strength),
        (model.SOFT_IRON, estimate.soft_iron, soft_iron),
        (model.MOUNT, 0.0, MOUNT_RANGE),
        (
            model.MOTOR,
            estimate.motor,
            max(TYPICAL_MOTOR * strength / peak, *np.abs(estimate.motor)),
        ),
        (model.BIAS, estimate.bias, TYPICAL_BIAS / abs(scale)),
        (model.GAIN, estimate.gain - scale, TYPICAL_GAIN_ERROR * abs(scale)),
        (model.DELAY, estimate.delay, TYPICAL_DELAY),
        (model.CURRENT_DELAY, estimate.current_delay, TYPICAL_DELAY),
    ):
        excess[place], deviations[place] = distance, deviation
    return excess, deviations


def _step(
    residuals: np.ndarray,
    slopes: np.ndarray,
    excess: np.ndarray,
    prior: np.ndarray,
    held: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss-Newton step and its covariance."""
    # Work in directions that are free to change, each as long as its prior deviation.
    free = np.eye(len(prior)) if held is None else null_space(held * prior)
    basis, pull, eye = prior[:, None] * free, excess / prior @ free, np.eye(free.shape[1])
    pieces = zip(np.array_split(slopes, BLOCKS), np.array_split(residuals, BLOCKS), strict=True)
    rows = [(piece.reshape(-1, len(prior)), values.ravel()) for piece, values in pieces]
    informations = basis.T @ np.array([piece.T @ piece for piece, _ in rows]) @ basis
    scores = np.array([values @ piece for piece, values in rows]) @ basis
    information, score = informations.sum(axis=0), scores.sum(axis=0)

    # The jackknife: how far does the estimate move when each block is left out?
    leftover = scores - informations @ np.linalg.solve(information + eye, score + pull)
    moves = np.linalg.solve(information - informations + eye, leftover[..., None])[..., 0]
    # Where that scatter exceeds the model's, the data count for less against the priors.
    strengths, axes = np.linalg.eigh(information)
    strengths = np.maximum(strengths, 0)
    dispersion = max(np.sum(moves * leftover) / max(np.sum(strengths / (strengths + 1)), 1), 1)
    deviations = (strengths / dispersion + 1) ** -0.5
    root = axes * deviations
    step = -root @ (root.T @ (score / dispersion + pull))
    # The covariance is the larger of the model's and the jackknife's in every direction.
    scatter = moves @ axes / deviations
    ratios, turn = np.linalg.eigh(scatter.T @ scatter)
    root = basis @ root @ turn * np.sqrt(np.maximum(ratios, 1))
    return basis @ step, root @ root.T


def _length(step: np.ndarray, strength: float) -> float:
    angles = step[model.SOFT_IRON.start : model.MOUNT.stop]
    return float(max(np.linalg.norm(step[model.OFFSET]) / strength, np.linalg.norm(angles)))


def _soft_iron_size(estimate: Estimate, covariance: np.ndarray) -> float:
    """Expect the hidden soft-iron terms to be as large as the visible ones (empirical Bayes)."""
    squares = estimate.soft_iron**2 + covariance.diagonal()[model.SOFT_IRON]
    return max(float(np.sqrt(squares.mean())), TYPICAL_SOFT_IRON)
