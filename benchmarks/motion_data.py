"""The public recordings with motion-capture truth, and the heading error against it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration, calibrate_magnetometer

WALKS = ('backpocket', 'runninghand', 'swinging', 'texting')
MAGNET_SPAN = (45, 95)
"""Seconds of the BROAD trial in which the magnet is attached and the sensor moves."""


class Trial(NamedTuple):
    times: np.ndarray
    mag: np.ndarray
    gyro_times: np.ndarray
    gyro: np.ndarray
    attitude: np.ndarray

    def calibrate(self, seconds: float = np.inf, gyro: bool = True) -> MagnetometerCalibration:
        rows = self.times < self.times[0] + seconds
        aids = {'times': self.times[rows], 'gyro': self.gyro, 'gyro_times': self.gyro_times}
        return calibrate_magnetometer(self.mag[rows], **aids if gyro else {})

    def heading_error(self, fields: np.ndarray, delay: float = 0.0) -> float:
        """Return the RMS heading error in degrees, about its mean, of fields in the gyro's axes."""
        known = np.isfinite(self.attitude).all(axis=1)
        shifted = [np.interp(self.times[known] + delay, self.times, axis) for axis in fields.T]
        x, y, _ = Rotation.from_quat(self.attitude[known]).apply(np.transpose(shifted)).T
        headings = np.exp(1j * np.arctan2(y, x))
        return float(np.degrees(np.sqrt(np.mean(np.angle(headings / headings.mean()) ** 2))))

    def error_of(self, calibration: MagnetometerCalibration, delay: float = 0.0) -> float:
        mount = np.eye(3) if calibration.rotation is None else calibration.rotation
        return self.heading_error(calibration.apply(self.mag) @ mount.T, delay)


def walk(data: Path, name: str) -> Trial:
    with np.load(data / f'motion/walk_{name}.npz') as arrays:
        return Trial(*(arrays[field] for field in Trial._fields))


def broad(data: Path, span: tuple[float, float] = MAGNET_SPAN) -> Trial:
    arrays = loadmat(data / 'motion/broad_magnet_2cm.mat')
    times = np.arange(len(arrays['imu_mag'])) / arrays['sampling_rate'].item()
    rows = (span[0] <= times) & (times < span[1])
    attitude = np.roll(arrays['opt_quat'], -1, axis=1)
    return Trial(times[rows], arrays['imu_mag'][rows], times, arrays['imu_gyr'], attitude[rows])
