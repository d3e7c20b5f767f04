"""Calibration without a gyro: the ellipsoid or the ring on which the samples lie."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage, uncertainty
from hyperfit_ros.calibration.magnetometer.choice import GOOD_ERROR_DEG, choose
from hyperfit_ros.calibration.magnetometer.models import SupportedModel, advice
from hyperfit_ros.calibration.magnetometer.motor import choose_with_motor
from hyperfit_ros.calibration.magnetometer.readings import Readings
from hyperfit_ros.calibration.magnetometer.result import (
    HEADING_PER_DIRECTION,
    MagnetometerCalibration,
    planar_warnings,
    row_account,
)

# A ring whose height spreads by more than this share of its radius is worth a remark.
NOTABLE_WANDER = 0.05


def calibrate_unaided(
    readings: Readings, field_strength: float | None, init: MagnetometerCalibration | None
) -> MagnetometerCalibration:
    """Return the best calibration that the samples alone support, or raise FitError."""
    readings.require_enough()
    current, samples, motor = readings.current, readings.samples, None
    if readings.current_varies:
        best, motor = choose_with_motor(readings)
        samples = samples - np.outer(current - current.mean(), motor)
    else:
        best = choose(samples, readings.numbers, init)
    surface, used = best.surface, samples[best.rows[best.used]]
    directions, lengths = surface.locate(used)
    planar = surface.model == 'planar'
    gain = None if planar or field_strength is None else field_strength / surface.radius
    matrix = surface.axes.T @ np.linalg.inv(surface.shape / surface.radius) @ surface.axes
    heading_error = HEADING_PER_DIRECTION * best.error_deg
    if planar:
        matrix += np.outer(surface.normal, surface.normal)
        rocking = uncertainty.smooth_variance(surface.linearise(used)[0])
        heading_error = uncertainty.level_heading_error(best.error_deg, rocking, matrix)
    elif surface.model == 'offset':
        matrix = np.eye(3)

    offset, covariance, motor_error = surface.center, best.covariance, None
    if motor is not None:
        offset = offset - motor * current.mean()
        motor_error = uncertainty.motor_error(covariance, surface) / current.std()
        covariance = uncertainty.at_load(covariance, surface, -current.mean() / current.std())
    account = row_account(readings, best.rows, np.ones_like(best.rows), best.disturbed, best.used)
    calibration = MagnetometerCalibration(
        model=surface.model,
        offset=offset,
        matrix=(matrix + matrix.T) / 2 * (gain or 1.0),
        field_strength=float(field_strength if gain and field_strength else surface.radius),
        covariance=uncertainty.calibration_covariance(covariance, surface, gain),
        unobserved_axis=surface.normal if planar else None,
        direction_error_deg=best.error_deg,
        heading_error_deg=float(heading_error),
        norm_spread=float(lengths.std()),
        coverage=float(coverage.visited(directions).mean()),
        motor=motor,
        motor_error=motor_error,
        peak_current=None if motor is None else readings.peak_current,
        surface=surface,
        **account,
    )
    return calibration.noting(*_warnings(best, used, directions, field_strength))


def _warnings(
    best: SupportedModel, used: np.ndarray, directions: np.ndarray, field_strength: float | None
) -> list[str]:
    surface, warnings = best.surface, []
    if surface.model == 'planar':
        warnings += planar_warnings(field_strength)
        wander = np.std(used @ surface.normal) / surface.radius
        if wander > max(NOTABLE_WANDER, 3 * surface.noise):
            warnings.append(
                f'the field changed along the turning axis, by {wander:.0%}, which level '
                'headings do not show'
            )
    if surface.model == 'offset':
        warnings.append(f'too little coverage for soft iron: {advice(directions)}')
    elif best.error_deg > GOOD_ERROR_DEG:
        warnings.append(f'the calibration is rough: {advice(directions)}')
    return warnings
