"""Bring the spheres of one sweep, each seen at its own time, to a common one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hyperfit_ros.registration.matching import Spheres
from hyperfit_ros.registration.rigid import cross_matrices, displacements
from hyperfit_ros.sensors.poses import SensorPose

_TWIST_PRIOR = np.diag(1 / np.array([2.0, 2.0, 2.0, 1.0, 1.0, 1.0]) ** 2)
"""The information in knowing only that robots reach about 2 m/s and 1 rad/s."""
_SHARED = np.array([0.5, 0.35, 0.15])[:, None, None]
"""The correlation between the errors of two spheres on the same rings: in range, sideways and in
height. With these, simulated poses are as well covered in yaw as in the other directions."""


class Sweep:
    """The fits of one cloud's tracks, in the cloud's frame at `stamp`, the mean of their times.

    The spheres stand still, so all their velocities come from one twist of the sensor. That is
    better known than any one velocity, and serves for a sphere that is seen for the first time.
    """

    def __init__(self, tracks: Sequence[Any], sensor_pose: SensorPose, origin: Any) -> None:
        fits, times = [track.fit for track in tracks], np.array([track.stamp for track in tracks])
        self.stamp = float(times[0] + (times - times[0]).sum() / len(times))
        pose = sensor_pose(self.stamp) if callable(sensor_pose) else sensor_pose
        self.T_tracking_cloud = np.eye(4) if pose is None else np.asarray(pose, float)
        rotation, shift = self.T_tracking_cloud[:3, :3], self.T_tracking_cloud[:3, 3]
        centers = (np.array([fit.center for fit in fits]) - shift) @ rotation
        covariances = rotation.T @ np.array([fit.covariance[:3, :3] for fit in fits]) @ rotation
        velocities = np.array([track.velocity for track in tracks]) @ rotation
        spreads = rotation.T @ np.array([track.covariance[3:6, 3:6] for track in tracks]) @ rotation

        motions = displacements(centers)
        weighted = (np.linalg.inv(spreads) @ motions).reshape(-1, 6).T
        twist_covariance = np.linalg.inv(weighted @ motions.reshape(-1, 6) + _TWIST_PRIOR)
        self._twist = twist_covariance @ (weighted @ velocities.ravel())
        waits = (self.stamp - times)[:, None]
        radii = np.array([fit.radius for fit in fits])
        self.spheres = Spheres(self.advanced(centers, waits), covariances, radii)
        lever = (waits[:, None] * motions).reshape(-1, 6)
        self.motion_covariance = lever @ twist_covariance @ lever.T
        """(3n, 3n): what the twist's error adds to the centres'."""
        self.fit_covariance = _joint_covariance(centers - origin, covariances, radii)
        """(3n, 3n): the fits' own errors."""

    def advanced(self, points: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
        """Return where the sensor sees still points so much later, to second order."""
        turn = cross_matrices(self._twist[3:]).T
        steps = seconds * (self._twist[:3] + points @ turn)
        return points + steps + 0.5 * seconds * (steps @ turn)


def _joint_covariance(rays: np.ndarray, covariances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Correlate the errors of spheres at like elevations, as they are after a turn about z."""
    x, y, z = rays.T
    azimuths, level = np.arctan2(y, x), np.hypot(x, y)
    turns = np.zeros((len(rays), 3, 3))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(azimuths)
    turns[:, 1, 0] = np.sin(azimuths)
    turns[:, 0, 1], turns[:, 2, 2] = -turns[:, 1, 0], 1.0
    roots = turns @ np.linalg.cholesky(turns.swapaxes(1, 2) @ covariances @ turns)

    # Each sphere weighs the rings about like a Gaussian of half its angular radius.
    elevations, widths = np.arctan2(z, level), 0.5 * radii / np.hypot(level, z)
    joint = widths**2 + widths[:, None] ** 2
    overlap = np.sqrt(2 * widths * widths[:, None] / joint)
    overlap *= np.exp(-0.5 * (elevations - elevations[:, None]) ** 2 / joint)
    correlations = _SHARED * overlap + (1 - _SHARED) * np.eye(len(rays))
    return np.einsum('ipa,aij,jqa->ipjq', roots, correlations, roots).reshape(rays.size, -1)
