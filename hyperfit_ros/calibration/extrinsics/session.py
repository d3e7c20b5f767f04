"""A calibration run: clouds and pictures go in, and only the ball's sightings are kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.extrinsics.recorders.arcs import ArcRecorder
from hyperfit_ros.calibration.extrinsics.recorders.base import Recorder
from hyperfit_ros.calibration.extrinsics.recorders.clouds import CloudReading, LidarRecorder
from hyperfit_ros.calibration.extrinsics.recorders.depth import DepthRecorder
from hyperfit_ros.calibration.extrinsics.result import Extrinsics
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solve import calibrate_extrinsics
from hyperfit_ros.errors import InputError
from hyperfit_ros.sensors.scan import are_returns
from hyperfit_ros.tracking import Target

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

RADIUS_LEEWAY = (0.7, 1.4)
"""A nominal radius only bounds the search: the ball is fitted freely between these multiples."""
_WIDEST_COSINE = 0.35  # of a depth camera's rays, 70 degrees from its axis
_CLOUD_KINDS: dict[str, Callable[[tuple[float, float], bool], Recorder]] = {
    'lidar': LidarRecorder,
    'depth': DepthRecorder,
    'scanner': ArcRecorder,
}


class ExtrinsicsSession:
    """Follows one ball in each sensor's readings. The first of `sensors` is the reference.

    `radius` is the ball's nominal radius, or its least and greatest. With `counted`, stamps are
    frame numbers that all sensors share.
    """

    def __init__(
        self, sensors: Sequence[str], radius: float | Sequence[float], *, counted: bool = False
    ) -> None:
        if len(sensors) < 2 or len(set(sensors)) < len(sensors):
            raise ValueError(f'expected two or more different sensors, got {list(sensors)}')
        given = Target('ball', radius=radius).radius
        self.nominal_radius = given if isinstance(given, float) else None
        bounds = np.multiply(radius, RADIUS_LEEWAY) if self.nominal_radius else np.array(radius)
        self._bounds: tuple[float, float] = tuple(bounds.tolist())
        self._counted = counted
        self.sensors = list(sensors)
        self.recorders: dict[str, Recorder] = {}
        """Of the sensors from which a reading has come."""
        self.absences = dict.fromkeys(sensors, 'no cloud has arrived, and no picture')
        """What to say of a sensor from which none comes."""

    def wants(self, sensor: str, stamp: float) -> bool:
        """Whether a reading would be looked at. One that would not need not be decoded."""
        return sensor not in self.recorders or self.recorders[sensor].wants(stamp)

    def add(
        self,
        sensor: str,
        points: ArrayLike,
        stamp: float,
        *,
        times: ArrayLike | None = None,
        rings: ArrayLike | None = None,
        frame: str = '',
        kind: str = 'lidar',
    ) -> None:
        """Take one cloud, in its sensor's own frame and on its own clock.

        `kind` is 'lidar', 'depth' or 'scanner'. Unless it is given, a cloud in the plane z = 0 is a
        scanner's, and one around the z axis without times or rings is a depth camera's.
        """
        self._check(sensor, stamp)
        cloud = np.asarray(points)
        if kind not in _CLOUD_KINDS:
            raise ValueError(f'expected one of the kinds {", ".join(_CLOUD_KINDS)}, got {kind!r}')
        if cloud.ndim not in (2, 3) or cloud.shape[-1] != 3:
            raise ValueError(f'expected points (n, 3) or (rows, columns, 3), got {cloud.shape}')
        if sensor not in self.recorders:
            returns = cloud[are_returns(cloud)]
            if not len(returns):
                self.absences[sensor] = 'its clouds are empty'
                return
            is_bare = times is None and rings is None
            kind = _kind_of(returns, is_bare) if kind == 'lidar' else kind
            self.recorders[sensor] = _CLOUD_KINDS[kind](self._bounds, self._counted)
        self._recorder(sensor, _CLOUD_KINDS).add(CloudReading(cloud, times, rings), stamp, frame)

    def add_picture(
        self, sensor: str, image: ArrayLike, camera: Camera, stamp: float, *, frame: str = ''
    ) -> None:
        """Take one picture, stamped on its camera's own clock. `frame` is the optical frame."""
        from hyperfit_ros.calibration.extrinsics.recorders import pictures

        self._check(sensor, stamp)
        if sensor not in self.recorders:
            radius = self.nominal_radius or float(np.mean(self._bounds))
            self.recorders[sensor] = pictures.PictureRecorder(radius, self._counted)
        reading = pictures.PictureReading(np.asarray(image), camera)
        self._recorder(sensor, ('camera',)).add(reading, stamp, frame)

    def sightings(self) -> dict[str, Sightings]:
        """Return a copy of what was seen so far, which another thread or process may solve."""
        is_loop = all(recorder.jump for recorder in self.recorders.values())
        return {
            name: self.recorders[name].sightings(is_loop)
            if name in self.recorders
            else _nothing(self.absences[name])
            for name in self.sensors
        }

    def solve(self) -> Extrinsics:
        """Calibrate from what was seen so far, or raise FitError."""
        return calibrate_extrinsics(self.sightings(), self.nominal_radius)

    def _check(self, sensor: str, stamp: float) -> None:
        if sensor not in self.sensors:
            raise ValueError(f'expected one of the sensors {self.sensors}, got {sensor!r}')
        if not math.isfinite(stamp):
            raise ValueError(f'expected a finite stamp, got {stamp}')

    def _recorder(self, sensor: str, kinds: Collection[str]) -> Recorder:
        recorder = self.recorders[sensor]
        if recorder.kind not in kinds:
            raise InputError(f'{sensor} began as a {recorder.kind}, and cannot change its kind')
        return recorder


def _kind_of(returns: np.ndarray, is_bare: bool) -> str:
    """Tell a LIDAR from the other sensors that publish point clouds."""
    if not returns[:, 2].any():
        return 'scanner'
    is_optical = np.all(returns[:, 2] > _WIDEST_COSINE * np.linalg.norm(returns, axis=1))
    return 'depth' if is_bare and is_optical else 'lidar'


def _nothing(reason: str) -> Sightings:
    none = np.empty(0)
    return Sightings(none, none.reshape(0, 3), none, none.reshape(0, 4, 4), last_miss=reason)
