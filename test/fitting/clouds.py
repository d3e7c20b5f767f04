"""Small inputs that the fitting tests share."""

import numpy as np

from benchmarks.synthetic import directions
from hyperfit_ros import simulation as sim

ORIGIN = (0, 0, 0)


def shell(rng, count=200, semi_axes=(1, 1, 1), noise=0.02):
    u = directions(rng, count, len(semi_axes))
    return u * semi_axes + rng.normal(0, noise, u.shape)


def zone(rng, low, high, semi_axes, noise, count=1000):
    """Points between two heights of the unit sphere, stretched."""
    z, angle = rng.uniform(low, high, count), rng.uniform(0, 2 * np.pi, count)
    u = np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
    return u * semi_axes + rng.normal(0, noise, u.shape)


def scanned(rng, scene, center, half=0.4, lidar=sim.OS1_128):
    """The returns in a box about `center`."""
    points = lidar.scan(scene, rng, window=lidar.window(center, 2 * half)).returns()
    return points[(np.abs(points - center) < half).all(axis=1)].astype(float)


def covered(error, covariance):
    """Whether a centre's 95% region holds the truth."""
    return error @ np.linalg.solve(covariance[:3, :3], error) < 7.815


def rms(errors):
    return np.sqrt(np.mean(np.sum(np.square(errors), axis=-1)))
