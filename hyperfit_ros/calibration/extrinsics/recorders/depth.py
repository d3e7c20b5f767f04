"""The ball in a depth camera's clouds.

Each cloud is fitted by itself. A tracker would learn a LIDAR's beam from them, which a depth
camera lacks, and the centres would drift as it did.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.recorders.base import Detection, Recorder
from hyperfit_ros.calibration.extrinsics.recorders.clouds import CloudReading, crop, view_of
from hyperfit_ros.tracking.detection import find_spheres

_PIXELS = 100_000  # a depth image is thinned to these; neighbours share their errors


class DepthRecorder(Recorder[CloudReading]):
    least_interval = 0.085

    def __init__(self, bounds: tuple[float, float], counted: bool) -> None:
        super().__init__('depth', float(np.mean(bounds)), counted)
        self._bounds = bounds
        self._last: Detection | None = None

    def _follow(self, reading: CloudReading, stamp: float) -> Detection | None:
        last, self._last = self._last, None
        if last is None or self._counted:  # counted frames are all searched anyway
            return None
        near = crop(CloudReading(_thinned(reading.points), None, None), last.center, last.radius)
        self._last = next(iter(self._find(near.points, stamp)), None)
        return self._last

    def _search(self, reading: CloudReading, stamp: float) -> list[Detection]:
        found = self._find(_thinned(reading.points), stamp)
        self.reason = 'the depth image shows no ball of this size'
        if found and self._view is None:
            self._view = view_of(reading, self.kind)
        return found

    def _switch_to(self, detection: Detection) -> None:
        self._last = detection

    def _find(self, points: np.ndarray, stamp: float) -> list[Detection]:
        fits = find_spheres(points, self._bounds)
        return [Detection(stamp, f.center, f.radius, f.covariance, f.sigma_range) for f in fits]


def _thinned(points: np.ndarray) -> np.ndarray:
    if points.ndim == 2:
        return points
    step = int(np.ceil(np.sqrt(points[..., 0].size / _PIXELS)))
    return points[::step, ::step]
