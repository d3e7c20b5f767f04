"""Turn a gyro-aided solution into a calibration that holds only what the motion showed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage, uncertainty
from hyperfit_ros.calibration.magnetometer.choice import GOOD_ERROR_DEG, MAX_ERROR_DEG
from hyperfit_ros.calibration.magnetometer.gyro import model
from hyperfit_ros.calibration.magnetometer.gyro.observability import (
    Motion,
    direction_error,
    heading_error,
    is_estimated,
)
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.gyro.reference import HeadingReference
from hyperfit_ros.calibration.magnetometer.gyro.solver import Solution, gyro_scale
from hyperfit_ros.calibration.magnetometer.models import MAX_NOISE
from hyperfit_ros.calibration.magnetometer.result import (
    HEADING_PER_DIRECTION,
    MagnetometerCalibration,
    planar_warnings,
)
from hyperfit_ros.calibration.magnetometer.surface import Surface
from hyperfit_ros.errors import FitError

# A delay is reported if it is known to within this many seconds.
DELAY_ERROR = 0.02
# Degrees through which a level vehicle must turn. Noise alone can pass for a shorter arc.
LEAST_ARC = 75
# If the strength wanders by this share, more than on a walk indoors, more motion is no cure.
CHANGING_FIELD = 0.06


def conclude(
    solution: Solution,
    motion: Motion,
    used: Recording,
    field_strength: float | None,
    account: dict[str, Any],
) -> MagnetometerCalibration:
    """Return a solution's calibration, with its `row_account`, or refuse it for its errors."""
    estimate, planar = solution.estimate, motion.is_planar
    advice, error = motion.advice(estimate.rotation), heading_error(solution, motion)
    if planar and np.linalg.svd(solution.rotations.mean(axis=0))[1][1] > np.sinc(LEAST_ARC / 360):
        raise FitError(f'too little motion: less than {LEAST_ARC}° about one axis; {advice}')
    if not error <= HEADING_PER_DIRECTION * MAX_ERROR_DEG:
        raise FitError(_why_imprecise(solution, error, advice))
    axis = motion.axis @ estimate.rotation
    axis = axis * np.sign(axis[np.abs(axis).argmax()]) if planar else None
    surface = _surface(solution, axis)
    directions, lengths = surface.locate(used.samples - np.outer(used.current, estimate.motor))
    if lengths.std() > MAX_NOISE[surface.model]:
        raise FitError(
            f'the strength of the field still varies by {lengths.std():.0%} after the fit'
        )
    calibration = MagnetometerCalibration(
        model=surface.model,
        offset=estimate.offset,
        matrix=(estimate.matrix + estimate.matrix.T) / 2,
        field_strength=solution.strength,
        covariance=_covariance(solution, surface),
        unobserved_axis=axis,
        direction_error_deg=error if planar else direction_error(solution),
        heading_error_deg=error,
        norm_spread=float(lengths.std()),
        coverage=float(coverage.visited(directions).mean()),
        advice=advice,
        reference=HeadingReference(used.gyro, estimate, motion.axis, motion.has_all_headings),
        surface=surface,
        **account,
    )
    calibration = _with_extras(calibration, solution)
    if planar:
        return calibration.noting(*planar_warnings(field_strength))
    if field_strength is not None:
        calibration = calibration.scaled_to(field_strength)
    if error > HEADING_PER_DIRECTION * GOOD_ERROR_DEG:
        return calibration.noting(f'the calibration is rough: {advice}')
    return calibration


def _why_imprecise(solution: Solution, error: float, advice: str) -> str:
    off = f'headings would be off by about {min(error, 90):.0f}°'
    peak = np.abs(solution.recording.current).max()
    motors = np.linalg.norm(solution.estimate.motor) * peak / solution.strength
    if motors > uncertainty.TYPICAL_MOTOR:
        return (
            f"the motors add up to {motors:.0%} of the Earth's field, and the current explains "
            f'too little of that: {off}; move the compass away from the power wires'
        )
    if (wander := solution.smooth_misfit**0.5) > CHANGING_FIELD:
        return (
            f'the field changed during the run, by {wander:.0%}, and {off}: the iron changed, or '
            'motors or steel were near'
        )
    return f'too little motion for this noise: {off}; {advice}'


def _surface(solution: Solution, axis: np.ndarray | None) -> Surface:
    """Return the ellipsoid of the raw samples at no current, or their ring about an axis."""
    offset = solution.estimate.offset
    shape = solution.strength * np.linalg.inv(solution.estimate.matrix)
    if axis is None:
        return Surface('full', offset, np.eye(3), shape, 0.0, None)
    plane = np.linalg.svd(axis[None])[2][1:]
    axes, sizes, _ = np.linalg.svd(shape @ plane.T, full_matrices=False)
    return Surface('planar', offset, axes.T, np.diag(sizes), 0.0, None)


def _covariance(solution: Solution, surface: Surface) -> np.ndarray:
    """Return the covariance of the offset and the matrix's upper triangle."""
    jacobian = np.zeros((9, model.UNKNOWNS))
    jacobian[:3, model.OFFSET] = np.eye(3)
    rows, columns = np.triu_indices(3)
    jacobian[3:, model.SOFT_IRON] = solution.estimate.matrix_slopes[:, rows, columns].T
    return uncertainty.allowing_for_axis(jacobian @ solution.covariance @ jacobian.T, surface)


def _with_extras(
    calibration: MagnetometerCalibration, solution: Solution
) -> MagnetometerCalibration:
    """Add the mounting, the delay, the bias and the motor term, or say that they were not seen."""
    estimate = solution.estimate
    scale, errors = gyro_scale(estimate), np.sqrt(solution.covariance.diagonal())
    extras: dict[str, Any] = {}
    unseen, remarks = [], []
    if calibration.model == 'planar':
        unseen.append('the mounting rotation')
    else:
        extras['rotation'] = np.sign(scale) * estimate.rotation + 0.0
        if not is_estimated(solution, model.SOFT_IRON).all():
            unseen.append('part of the soft iron')
    if errors[model.DELAY] < DELAY_ERROR:
        extras['delay'] = float(estimate.delay)
    else:
        unseen.append('the delay')
    if is_estimated(solution, model.BIAS).all():
        extras['gyro_bias'] = estimate.bias * abs(scale)
    else:
        unseen.append("the gyro's bias")
    if (current := solution.recording.current).any():
        peak = float(current[np.abs(current).argmax()])
        extras |= {
            'motor': estimate.motor,
            'motor_error': errors[model.MOTOR],
            'peak_current': peak,
        }
    if unseen:
        remarks.append(f'not estimated, since the motion does not show it: {", ".join(unseen)}')
    if abs(scale) != 1:
        remarks.append("the gyro's values are in degrees per second, and were converted")
    if scale < 0:
        remarks.append("the gyro's axes are a mirror image of the magnetometer's")
    return replace(calibration, **extras).noting(*remarks)
