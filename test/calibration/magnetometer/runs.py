"""Seeded runs for the magnetometer tests."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.simulation.imu import Vehicle, flight
from hyperfit_ros.simulation.magnetometer import Magnetometer, spoil, tumble

FIELD = 50e-6


def record(motion=tumble, count=1500, seed=0, axis_ratio=1.25, noise=0.01, **faults):
    """A random sensor, its true `directions`, the `moving` samples, and the spoilt `log`."""
    rng = np.random.default_rng(seed)
    sensor = Magnetometer.random(rng, axis_ratio, noise)
    directions = motion(count, rng)
    moving = sensor.read(directions, rng)
    log, clean = spoil(moving, sensor, rng, **faults)
    return SimpleNamespace(
        sensor=sensor, directions=directions, moving=moving, log=log, clean=clean
    )


def error(run, calibration):
    return run.sensor.direction_error(calibration.offset, calibration.matrix)


def cap(degrees):
    return np.cos(np.radians(degrees)), 1


def band(degrees):
    return -np.sin(np.radians(degrees)), np.sin(np.radians(degrees))


MOTOR = np.array([0.3e-6, -0.2e-6, 0.5e-6])


def turned(yaw=0, pitch=0, roll=0):
    return Rotation.from_euler('ZYX', [yaw, pitch, roll], degrees=True).as_matrix()


def travel(path=flight, seconds=60, seed=0, rate=50, sensor=None, **vehicle):
    """The log of a vehicle with a random magnetometer."""
    rng = np.random.default_rng(seed)
    sensor = sensor or Magnetometer.random(rng, noise=0.006)
    return Vehicle(sensor, **vehicle).record(path(rng), seconds, rng, rate)
