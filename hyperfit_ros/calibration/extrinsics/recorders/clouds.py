"""The ball in a LIDAR's clouds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.field_of_view import FieldOfView
from hyperfit_ros.calibration.extrinsics.recorders.base import Detection, Recorder
from hyperfit_ros.fitting import Fit
from hyperfit_ros.sensors.scan import are_returns
from hyperfit_ros.tracking import Target, Tracker
from hyperfit_ros.tracking.detection import find_spheres

_EARLY = 30  # detections, made before much was learned of a LIDAR, which are fitted again
_CROP = 2.0  # radii around the ray to the centre that a crop keeps
_VIEW_RAYS = 20_000


class CloudReading(NamedTuple):
    points: np.ndarray
    times: Any
    rings: Any


class LidarRecorder(Recorder[CloudReading]):
    """Tracks a ball whose radius lies between two bounds, and so measures it too."""

    def __init__(self, bounds: tuple[float, float], counted: bool) -> None:
        super().__init__('lidar', float(np.mean(bounds)), counted)
        self._bounds = bounds
        self._tracker = Tracker([Target('ball', radius=bounds)])
        self._early: dict[tuple[float, bytes], CloudReading] = {}

    def _follow(self, reading: CloudReading, stamp: float) -> Detection | None:
        points, times, rings = reading
        track = self._tracker.update(points, stamp, times=times, rings=rings)['ball']
        if track.fit and track.stamp is not None:
            return self._detection(reading, track.fit, track.stamp)
        self.reason = track.reason
        return None

    def _search(self, reading: CloudReading, stamp: float) -> list[Detection]:
        fits = find_spheres(
            reading.points, self._bounds, rings=reading.rings, lidar=self._tracker.lidar()
        )
        return [self._detection(reading, fit, stamp + _delay(reading, fit)) for fit in fits]

    def _switch_to(self, detection: Detection) -> None:
        self._tracker.seed(detection.center)

    def _detection(self, reading: CloudReading, fit: Fit, time: float) -> Detection:
        self._view = self._view or view_of(reading, self.kind)
        may_sweep = reading.times is None and not self._counted
        phase = _phase(reading.points, fit.center) if may_sweep else np.nan
        if len(self._early) < _EARLY:
            self._early[time, fit.center.tobytes()] = crop(reading, fit.center, fit.semi_axes[0])
        radius = fit.semi_axes[0]
        return Detection(time, fit.center, radius, fit.covariance, fit.sigma_range, phase)

    def _revise(self, records: np.ndarray) -> None:
        lidar = self._tracker.lidar()
        for record in records[:_EARLY]:
            early = self._early.get((record['times'], record['centers'].tobytes()))
            if early is None:
                continue
            for fit in find_spheres(early.points, self._bounds, rings=early.rings, lidar=lidar):
                if np.linalg.norm(fit.center - record['centers']) < fit.radius:
                    record['centers'], record['radii'] = fit.center, fit.radius
                    record['covariances'] = fit.covariance


def view_of(reading: CloudReading, kind: str) -> FieldOfView:
    rays = reading.points.reshape(-1, 3)
    return FieldOfView.of(rays[np.random.default_rng(0).integers(len(rays), size=_VIEW_RAYS)], kind)


def crop(reading: CloudReading, center: np.ndarray, radius: float) -> CloudReading:
    """Return a copy of the points in the direction of a ball, with what lies behind it."""
    points, distance = reading.points.reshape(-1, 3), np.linalg.norm(center)
    cosine = np.cos(np.arctan(_CROP * radius / distance))
    with np.errstate(invalid='ignore'):
        lengths = np.sqrt(np.einsum('ni,ni->n', points, points))
        near = points @ (center / distance).astype(points.dtype) > cosine * lengths
    if reading.rings is None:
        return CloudReading(points[near], None, None)
    rings = np.broadcast_to(reading.rings, reading.points.shape[:-1]).ravel()
    return CloudReading(points[near], None, rings[near])


def _delay(reading: CloudReading, fit: Fit) -> float:
    """Return the mean time of the points on a ball, from the cloud's stamp."""
    if reading.times is None:
        return 0.0
    points, reach = reading.points.reshape(-1, 3), 1.2 * fit.semi_axes[0]
    near = np.flatnonzero(abs(points[:, 0] - fit.center[0]) < reach)
    near = near[np.linalg.norm(points[near] - fit.center, axis=1) < reach]
    times = np.broadcast_to(reading.times, reading.points.shape[:-1])
    return float(np.mean(times[np.unravel_index(near, times.shape)]))


def _phase(points: np.ndarray, center: np.ndarray) -> float:
    """Return the turn about z, from 0 to 1, from where the sweep starts to the ball."""
    lines = points[:, None] if points.ndim == 2 else points
    if lines.shape[1] > lines.shape[0]:  # the longer side of an organised cloud is the sweep
        lines = lines.swapaxes(0, 1)
    step = 1 + len(lines) // 256
    for first in range(0, len(lines), step):
        block = lines[first : first + step]
        returns = block[are_returns(block)]
        if len(returns):
            break
    start = np.arctan2(returns[0, 1], returns[0, 0])
    return float((np.arctan2(center[1], center[0]) - start) / (2 * np.pi) % 1)
