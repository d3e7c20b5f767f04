"""The motor term without a gyro: the field per unit of current that puts samples on one surface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hyperfit_ros.calibration.magnetometer import robust, uncertainty
from hyperfit_ros.calibration.magnetometer.choice import choose, require_precision
from hyperfit_ros.calibration.magnetometer.iron_change import IronChanged
from hyperfit_ros.calibration.magnetometer.models import SupportedModel
from hyperfit_ros.calibration.magnetometer.readings import Readings
from hyperfit_ros.calibration.magnetometer.surface import design
from hyperfit_ros.calibration.magnetometer.thinning import evenly
from hyperfit_ros.errors import FitError

_START_SAMPLES, _MAX_STEPS = 3000, 8


def choose_with_motor(readings: Readings) -> tuple[SupportedModel, np.ndarray]:
    """Return the best model of the samples at their mean current, and the motor term.

    The model's covariance has further rows: the shift of δ per standard deviation of the current.
    """
    spread = readings.current.std()
    load = (readings.current - readings.current.mean()) / spread
    found, refusals = [], []
    for start in _starts(evenly(readings.samples, _START_SAMPLES), evenly(load, _START_SAMPLES)):
        try:
            found.append(_refine(readings, load, start))
        except IronChanged:
            raise
        except FitError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    best, motor = min(found, key=lambda each: each[0].error_deg)
    return best, motor / spread


def _starts(samples: np.ndarray, load: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a first motor term that suits a tumble, then one that suits a ring."""
    centred = samples - np.median(samples, axis=0)
    size = np.quantile(np.linalg.norm(centred, axis=1), 0.8) or 1.0
    near = np.linalg.norm(centred, axis=1) < 4 * size
    points, load = centred[near] / size, load[near]
    # |x - b - m I|² = r² is linear in the coefficients of I x, and of 1, I, I² and a quadric in x.
    powers = np.vander(load, 3)
    terms = np.column_stack([2 * points * load[:, None], powers, np.delete(design(points), 3, 1)])
    prior = np.r_[np.full(3, uncertainty.TYPICAL_MOTOR), np.full(6, 10.0), np.full(5, 0.1)]
    yield size * robust.regress(terms, np.sum(points**2, axis=1), prior)[:3]
    yield size * np.array([robust.regress(powers[:, 1:], axis, 10.0)[0] for axis in points.T])


def _refine(
    readings: Readings, load: np.ndarray, motor: np.ndarray
) -> tuple[SupportedModel, np.ndarray]:
    """Alternate between the surface and a Gauss-Newton step of the motor term."""
    for _ in range(_MAX_STEPS):
        samples = readings.samples - np.outer(load, motor)
        best = choose(samples, readings.numbers)
        surface, rows = best.surface, best.rows[best.used]
        residuals, slopes = surface.linearise(samples[rows])
        k = len(surface.axes)
        terms = np.hstack([slopes[:, : surface.parameters], slopes[:, :k] * load[rows, None]])
        shift = robust.regress(terms, -residuals, uncertainty.TYPICAL_MOTOR)[-k:]
        step = shift @ surface.shape @ surface.axes
        if k == 2:  # A ring's height shows the rest.
            heights = (samples[best.rows] - surface.center) @ surface.normal / surface.radius
            rise = robust.regress(np.vander(load[best.rows], 2), heights, 10.0)[0]
            step += rise * surface.radius * surface.normal
        if np.linalg.norm(step) < surface.radius * surface.noise / np.sqrt(len(rows)):
            break
        motor = motor + step
    covariance = uncertainty.parameter_covariance(samples[rows], surface, load[rows])
    return require_precision(replace(best, covariance=covariance), samples), motor
