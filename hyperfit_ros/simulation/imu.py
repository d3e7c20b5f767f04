"""A vehicle's magnetometer, gyro and current sensor, on an ordinary flight or drive."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.simulation.magnetometer import Magnetometer

Path = Callable[[np.ndarray], np.ndarray]
"""Gives yaw, pitch and roll in radians, (n, 3), at any times."""


def _waves(rng: np.random.Generator, slowest: float, fastest: float) -> Path:
    """Draw a smooth signal within ±1, with frequencies in this band, in hertz."""
    rates, phases = rng.uniform(slowest, fastest, 5), rng.uniform(size=5)
    return lambda times: np.tanh(np.sin(2 * np.pi * (np.outer(times, rates) + phases)).sum(1) / 1.5)


def _path(rng: np.random.Generator, tilt: float, band: tuple[float, float], turning: float) -> Path:
    yaw, pitch, roll = _waves(rng, 0.02, 0.08), _waves(rng, *band), _waves(rng, *band)
    lean = np.radians(tilt)
    return lambda t: np.column_stack([turning * t + 1.5 * yaw(t), lean * pitch(t), lean * roll(t)])


def flight(rng: np.random.Generator, tilt: float = 25.0, turning: float = 0.15) -> Path:
    """Draw a flight within `tilt` degrees of level, which turns by `turning` rad/s on average."""
    return _path(rng, tilt / np.sqrt(2), (0.05, 0.5), turning)


def rover(rng: np.random.Generator, bumps: float = 0.0, turning: float = 0.2) -> Path:
    """Draw a drive with pitch and roll within ±`bumps` degrees."""
    return _path(rng, bumps, (0.2, 1.2), turning)


@dataclass(frozen=True)
class Vehicle:
    """The sensors of a vehicle whose axes are those of its gyro: forward, left and up."""

    magnetometer: Magnetometer = field(default_factory=Magnetometer)
    mount: np.ndarray = field(default_factory=lambda: np.eye(3))
    """From the magnetometer's axes to the vehicle's."""
    delay: float = 0.0
    motor: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """Field per ampere. The current goes with the pitch, and varies by itself too."""
    gyro_bias: np.ndarray = field(default_factory=lambda: np.array([0.01, -0.02, 0.015]))
    gyro_noise: float = 0.005
    dip: float = 60.0

    def record(
        self,
        path: Path,
        seconds: float,
        rng: np.random.Generator,
        rate: float = 50.0,
        gyro_rate: float = 200.0,
    ) -> VehicleLog:
        times, gyro_times = np.arange(0, seconds, 1 / rate), np.arange(0, seconds, 1 / gyro_rate)
        before, after = (Rotation.from_euler('ZYX', path(gyro_times + h)) for h in (-1e-4, 1e-4))
        gyro = (before.inv() * after).as_rotvec() / 2e-4 + self.gyro_bias
        gyro += rng.normal(0, self.gyro_noise, gyro.shape)

        angles = path(times - self.delay)
        north = np.array([np.cos(np.radians(self.dip)), 0, -np.sin(np.radians(self.dip))])
        directions = Rotation.from_euler('ZYX', angles).inv().apply(north) @ self.mount
        current = 15 + 25 * angles[:, 1] + 4 * _waves(rng, 0.02, 0.3)(times)
        samples = self.magnetometer.read(directions, rng) + np.outer(current, self.motor)
        return VehicleLog(self, times, samples, current, gyro_times, gyro, angles, directions)


@dataclass(frozen=True)
class VehicleLog:
    vehicle: Vehicle
    times: np.ndarray
    samples: np.ndarray
    current: np.ndarray
    gyro_times: np.ndarray
    gyro: np.ndarray
    angles: np.ndarray
    """The true yaw, pitch and roll when each sample was measured."""
    directions: np.ndarray
    """The true direction of the field, in the magnetometer's axes."""

    @property
    def aids(self) -> dict[str, np.ndarray]:
        """The keyword arguments that give `calibrate_magnetometer` the gyro."""
        return {'times': self.times, 'gyro': self.gyro, 'gyro_times': self.gyro_times}

    @property
    def noiseless(self) -> np.ndarray:
        sensor = self.vehicle.magnetometer
        earth = sensor.field_strength * self.directions @ np.linalg.inv(sensor.matrix)
        return sensor.offset + earth + np.outer(self.current, self.vehicle.motor)

    def heading_error(self, calibration: Any, mount: np.ndarray | None = None) -> float:
        """Return the RMS error in degrees of atan2(y, x) after levelling, without sensor noise.

        The corrected field is turned into the vehicle's axes by `mount`, or by the true mounting.
        """
        turn = self.vehicle.mount if mount is None else mount
        corrected = calibration.apply(self.noiseless, self.current) @ turn.T
        x, y, _ = Rotation.from_euler('ZYX', self.angles).apply(corrected).T
        return float(np.degrees(np.sqrt(np.mean(np.arctan2(y, x) ** 2))))
