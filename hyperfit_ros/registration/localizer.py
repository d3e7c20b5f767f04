"""A sensor's pose in a map of spheres, from cloud to cloud."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import chdtri

from hyperfit_ros.errors import FitError
from hyperfit_ros.registration import matching
from hyperfit_ros.registration.landmarks import usable_map
from hyperfit_ros.registration.lookout import Lookout
from hyperfit_ros.registration.matching import Match, Spheres
from hyperfit_ros.registration.rigid import (
    Pose,
    RigidFit,
    coordinates,
    fit_rigid,
    fit_without_outliers,
    inflation,
    transformed,
)
from hyperfit_ros.registration.sweep import Sweep
from hyperfit_ros.sensors.poses import SensorPose
from hyperfit_ros.sensors.scan import ZERO

_MEMORY = 0.35
"""Seconds for which the last pose tells which sphere is which: enough for two lost clouds."""
_REACH = 1.0
"""Radii from its predicted place within which a sphere can be no other landmark."""
_KNOWN_MOTION = 0.1
"""Radii. The sensor's motion counts as known once it leaves no centre less certain than this."""
_STILL = 0.01
"""The share of a still sensor's first clouds that are taken for a moving one's."""
_FADING, _PRIOR_REDUNDANCY = 0.9, 60.0
"""The variance factor pools about ten clouds' residuals. Those partly recur, so the fits' own
covariances keep the weight of ten clouds with four spheres."""


@dataclass(frozen=True)
class Location:
    """What one cloud says of the sensor's place."""

    stamp: float
    """When the sensor had this pose: the mean of the times at which it saw the spheres."""
    pose: Pose | None = None
    """Of the cloud's frame in the map."""
    reason: str = ''
    """Why there is no pose, and what is undetermined."""
    residuals: dict[str, np.ndarray] = field(default_factory=dict)
    """For each landmark that the pose rests on, its measured centre less the map's."""
    spheres: int = 0
    """How many were in view, whether they are in the map or not."""


class Localizer:
    """Locates a sensor by the mapped spheres that it sees. It needs no first pose.

    `landmarks` are Landmarks, a map file, a dict from names to centres, or (n, 3) centres.
    `radius` serves for those that have none. Calls from several threads take turns.
    """

    def __init__(self, landmarks: Any, radius: float | None = None) -> None:
        self.landmarks = names, centers, radii = usable_map(landmarks, radius)
        self._map = Spheres(centers, np.zeros((len(names), 3, 3)), radii)
        self._lookout = Lookout(radii)
        self._last: tuple[float, np.ndarray] | None = None
        """The latest stamp with a pose, and T_map_tracking then."""
        self._chi_square = self._redundancy = 0.0
        self._lock = threading.Lock()

    def update(
        self,
        points: Any,
        stamp: float,
        *,
        times: Any = None,
        rings: Any = None,
        sensor_pose: SensorPose = None,
        sensor: str = '',
        origin: Any = ZERO,
    ) -> Location:
        """Take one cloud, as `Tracker.update` does, and return the pose of its frame in the map.

        `sensor_pose` may give odometry, or each sensor's place on the robot if there are several.
        """
        with self._lock:
            tracker = self._lookout.tracker
            tracks = tracker.update(
                points,
                stamp,
                times=times,
                rings=rings,
                sensor_pose=sensor_pose,
                sensor=sensor,
                origin=origin,
            )
            if tracker.last_cloud == 'duplicate':
                return Location(stamp, reason='skipped a duplicate cloud')
            if tracker.last_cloud == 'jump':
                self._last = None
            seen = [track for track in tracks.values() if track.fit]
            try:
                if len(seen) < 3:
                    raise FitError(matching.undetermined(np.empty((len(seen), 3))))
                location = self._locate(Sweep(seen, sensor_pose, origin))
            except FitError as error:
                location = Location(stamp, reason=str(error), spheres=len(seen))
            self._lookout.plan(stamp, tracks, len(location.residuals))
            return location

    def reset(self) -> None:
        """Forget the pose and the tracks. What has been learned of the sensor stays."""
        with self._lock:
            self._last = None
            self._lookout.reset()

    def _locate(self, sweep: Sweep) -> Location:
        names = self.landmarks.names
        fit, match = self._follow(sweep) or self._fit(
            sweep, matching.match_spheres(sweep.spheres, self._map, names)
        )
        self._last = sweep.stamp, fit.pose.matrix @ np.linalg.inv(sweep.T_tracking_cloud)
        residuals = {names[k]: each for k, each in zip(match.known, fit.residuals, strict=True)}
        pose = Pose(fit.pose.matrix, self._variance_factor(fit) * fit.pose.covariance)
        return Location(sweep.stamp, pose, '', residuals, len(sweep.spheres.radii))

    def _variance_factor(self, fit: RigidFit) -> float:
        """Scale the covariance to the recent residuals, which show the map's errors as well."""
        self._chi_square = _FADING * self._chi_square + fit.chi_square
        self._redundancy = _FADING * self._redundancy + fit.redundancy
        usual = (self._chi_square + _PRIOR_REDUNDANCY) / (self._redundancy + _PRIOR_REDUNDANCY)
        return usual * inflation(fit.chi_square / usual, fit.redundancy)

    def _follow(self, sweep: Sweep) -> tuple[RigidFit, Match] | None:
        """Fit the landmarks that the last pose suggests, if the spheres bear that out."""
        if self._last is None or abs(sweep.stamp - self._last[0]) > _MEMORY:
            return None
        (stamp, T_map_tracking), seen = self._last, sweep.spheres
        earlier = sweep.advanced(seen.centers, stamp - sweep.stamp)
        mapped = seen._replace(
            centers=transformed(T_map_tracking @ sweep.T_tracking_cloud, earlier)
        )
        match = matching.match_nearest(mapped, self._map, _REACH * seen.radii.min())
        if not matching.fixes_pose(self._map.take(match.known)):
            return None
        fit, match = self._fit(sweep, match)
        agrees = (fit.residuals**2).sum(axis=1) < matching.tolerances(seen)[match.seen] ** 2
        return (fit, match) if agrees.all() else None

    def _fit(self, sweep: Sweep, match: Match) -> tuple[RigidFit, Match]:
        """Return the pose, and the match without any sphere that has been moved."""
        rows = coordinates(match.seen)
        block, radius = (rows[:, None], rows), sweep.spheres.radii.min()
        own, motion = sweep.fit_covariance[block], sweep.motion_covariance[block]
        centers, mapped = sweep.spheres.centers[match.seen], self._map.centers[match.known]
        if motion.diagonal().max() < (_KNOWN_MOTION * radius) ** 2:
            fit, kept = fit_without_outliers(centers, mapped, own + motion, radius)
            return fit, Match(match.seen[kept], match.known[kept])
        fit = fit_rigid(centers, mapped, own, considered=motion)
        if fit.chi_square > chdtri(fit.redundancy, _STILL):
            raise FitError("the sensor's motion during the sweep is not known yet")
        return fit, match
