"""The steps of a gyro-aided calibration."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer import robust
from hyperfit_ros.calibration.magnetometer.disturbances import GLITCH_SCORE
from hyperfit_ros.calibration.magnetometer.gyro import start
from hyperfit_ros.calibration.magnetometer.gyro.attitude import Gyro
from hyperfit_ros.calibration.magnetometer.gyro.cleaning import solve_undisturbed
from hyperfit_ros.calibration.magnetometer.gyro.conclusions import conclude
from hyperfit_ros.calibration.magnetometer.gyro.mounting import at_right_angles
from hyperfit_ros.calibration.magnetometer.gyro.observability import Motion
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.readings import GyroLog, Readings
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration, row_account
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES
from hyperfit_ros.errors import FitError


def calibrate_aided(
    readings: Readings, rates: GyroLog, field_strength: float | None
) -> MagnetometerCalibration:
    """Return the calibration that the samples and the gyro support, or raise FitError."""
    readings.require_enough()
    recording = _recording(readings, rates)
    numbers = readings.numbers[recording.first]
    solution, disturbed = solve_undisturbed(recording, numbers)
    if solution.only_axis is None:
        solution = at_right_angles(solution)
    used = ~disturbed
    used[used] = solution.strength_drift.weights > robust.cauchy_weights(np.array(GLITCH_SCORE**2))
    account = row_account(readings, recording.first, recording.sizes, disturbed, used)
    return conclude(solution, Motion.of(solution), recording[used], field_strength, account)


def _recording(readings: Readings, rates: GyroLog) -> Recording:
    times = readings.times
    if not np.ptp(readings.samples[:, 2]):
        raise FitError('a gyro helps only a magnetometer with three axes')
    if len(rates.times) < 2:
        raise FitError('the gyro has fewer than two readings with different stamps')
    if not np.isfinite(times).all() or np.any(np.maximum.accumulate(times) - times > start.WINDOW):
        raise FitError("the samples' stamps are missing or jump back")
    current = readings.current * readings.current_varies
    gyro = Gyro.from_samples(*rates)
    recording = Recording.of(np.maximum.accumulate(times), readings.samples, current, gyro)
    if np.count_nonzero(gyro.unbroken(recording.times)) < MIN_SAMPLES:
        raise FitError(
            f'too few samples, {times[0]:.1f} to {times[-1]:.1f} s, fall within the time of the '
            f'gyro, {rates.times[0]:.1f} to {rates.times[-1]:.1f} s'
        )
    return recording
