"""Small scenes that keep the tracker's tests quick."""

import numpy as np

from benchmarks.tracking_scenes import Scene, fitted
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Target, Tracker

RADIUS = 0.15
PLACE = (3.0, 0.2, 0.1)
SECTOR = sim.Lidar(rings=64, columns=256, vertical_fov=(-11.25, 11.25), horizontal_fov=(-45, 45))
"""The rays of a 128 x 1024 sensor that point forwards."""
BAND = sim.Lidar(rings=32, vertical_fov=(-5.5, 5.5))
"""Those that are nearly level, all round."""


def tracker_of(*names, radius=RADIUS, roi=None):
    return Tracker([Target(name, radius=radius, roi=roi) for name in names or ['ball']])


def scene_of(path, lidar=SECTOR, **options):
    return Scene(path if isinstance(path, dict) else {'ball': path}, lidar=lidar, **options)


def cap(seed=0, center=PLACE, count=200, noise=0.005):
    """Returns from a ball alone, as a sensor at the origin gets them."""
    rng = np.random.default_rng(seed)
    toward = -np.array(center) / np.linalg.norm(center)
    side = np.cross(toward, (0, 0, 1))
    side /= np.linalg.norm(side)
    angle, out = rng.uniform(0, 2 * np.pi, (count, 1)), np.sqrt(rng.random((count, 1)))
    across = out * (np.cos(angle) * side + np.sin(angle) * np.cross(toward, side))
    points = center + RADIUS * (across + np.sqrt(1 - out**2) * toward)
    return points + noise * rng.normal(size=(count, 1)) * toward


def worst_error(steps):
    return max(np.linalg.norm(step.fit_error) for step in fitted(steps))
