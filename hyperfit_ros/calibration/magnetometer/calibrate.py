"""From a log to the richest calibration that it supports."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer import units
from hyperfit_ros.calibration.magnetometer.choice import GOOD_ERROR_DEG
from hyperfit_ros.calibration.magnetometer.iron_change import IronChanged
from hyperfit_ros.calibration.magnetometer.readings import GyroLog, Readings, gyro_log
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.unaided import calibrate_unaided
from hyperfit_ros.errors import FitError


def calibrate_magnetometer(
    samples: ArrayLike,
    *,
    field_strength: float | None = None,
    times: ArrayLike | None = None,
    gyro: ArrayLike | None = None,
    gyro_times: ArrayLike | None = None,
    current: ArrayLike | None = None,
    init: MagnetometerCalibration | None = None,
) -> MagnetometerCalibration:
    """Calibrate a magnetometer from raw samples in time order, (n, 3) or (n, 2), in any unit.

    Args:
        field_strength: Scales the result to the local field. Without it, det `matrix` is 1.
        times: The samples' stamps in seconds, which a gyro needs.
        gyro: (m, 3) rates in rad/s, at `gyro_times` or else at `times`. With them ordinary motion
            is enough, and the mounting rotation, the delay and the gyro's bias are estimated too.
        current: The motors' current at each sample, for the motor term.
        init: An earlier result of the same run, to start from.

    Raises:
        FitError: The samples determine no calibration. The message says how to turn the sensor.
    """
    if field_strength is not None and not 0 < field_strength < np.inf:
        raise ValueError(f'expected a positive field_strength, got {field_strength}')
    rates = gyro_log(gyro, times, gyro_times)
    readings = Readings.of(samples, None if rates is None else times, current)
    calibration = _with_latest_iron(readings, rates, field_strength, init)
    if (
        field_strength is not None
        and calibration.model != 'planar'
        and np.any(readings.samples % 1)
    ):
        units.check_field_strength(field_strength, calibration.raw_strength)
    if current is not None and calibration.motor is None:
        return calibration.noting(
            'no motor term: the current hardly varied while the sensor turned'
        )
    return calibration


def _with_latest_iron(
    readings: Readings,
    rates: GyroLog | None,
    field_strength: float | None,
    init: MagnetometerCalibration | None,
) -> MagnetometerCalibration:
    """Calibrate from the whole log or, if the iron changed, from what follows the change."""
    try:
        return _best_method(readings, rates, field_strength, init)
    except IronChanged as change:
        try:
            latest = _best_method(readings.since(change.row), rates, field_strength, None)
        except FitError as refusal:
            raise FitError(f'{change}, and what follows gives no calibration: {refusal}') from None
        return latest.noting(f'{change}; this calibration is from the rows after that')


def _best_method(
    readings: Readings,
    rates: GyroLog | None,
    field_strength: float | None,
    init: MagnetometerCalibration | None,
) -> MagnetometerCalibration:
    """Use the gyro if there is one, unless the samples do better alone."""
    if rates is None:
        return calibrate_unaided(readings, field_strength, init)
    from hyperfit_ros.calibration.magnetometer.gyro.aided import calibrate_aided

    try:
        aided = calibrate_aided(readings, rates, field_strength)
    except IronChanged:
        raise
    except FitError as refusal:
        try:
            unaided = calibrate_unaided(readings, field_strength, init)
        except IronChanged:
            raise
        except FitError:
            raise refusal from None
        return unaided.noting(f'the gyro was not used: {refusal}')
    if aided.heading_error_deg > GOOD_ERROR_DEG:
        with suppress(FitError):
            unaided = calibrate_unaided(readings, field_strength, init)
            if unaided.model == 'full' and unaided.heading_error_deg < aided.heading_error_deg / 2:
                return unaided.noting('the gyro was not used: the samples do better without it')
    return aided
