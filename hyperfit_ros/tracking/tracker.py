"""Follow any number of targets through the clouds of any number of sensors."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.sensors.lidar_model import LidarModel, checked_model
from hyperfit_ros.sensors.poses import SensorPose
from hyperfit_ros.sensors.scan import ZERO, Scan, as_point
from hyperfit_ros.tracking.life_cycle import LifeCycle
from hyperfit_ros.tracking.sensor import Sensor
from hyperfit_ros.tracking.stamps import Arrival, StampLog
from hyperfit_ros.tracking.target import Target
from hyperfit_ros.tracking.track import Track
from hyperfit_ros.tracking.tracks import Cloud, Tracks

_POINTED_AT = 1.5
"""Radii from a tracked target's centre within which a seed means that target."""


class Tracker:
    """Finds its targets by their sizes, and then follows them from cloud to cloud.

    `last_cloud` says how the latest cloud stood in time: 'new', 'late', 'duplicate' or 'jump'.
    It learns each sensor's systematic errors as it goes, starting from any model in `lidars`.
    Calls from several threads take turns.
    """

    def __init__(
        self, targets: Iterable[Target], lidars: Mapping[str, LidarModel] | None = None
    ) -> None:
        given = (lidars or {}).items()
        self._sensors = {name: Sensor(name, checked_model(model)) for name, model in given}
        self.last_cloud: Arrival = 'new'
        self._lock = threading.RLock()
        self._tracks = Tracks(_checked(targets))
        self._stamps = StampLog()
        self._latest: dict[str, Track] = {}

    @property
    def targets(self) -> tuple[Target, ...]:
        return self._tracks.targets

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
    ) -> dict[str, Track]:
        """Take one cloud and return every target's track, by name.

        `points` are (n, 3) or (rows, columns, 3) in the cloud's frame, with the sensor at `origin`.
        `times` are their offsets from `stamp`, in seconds, and `rings` their rings. `sensor_pose`
        maps the cloud's frame to the tracking frame: a 4x4 matrix, or a function of absolute time
        that returns one. `sensor` names the source, for its model, its noise and its duplicates.
        A wrong argument raises ValueError and changes nothing, as does a model in `lidars` that
        is another sensor's.
        """
        stamp = float(stamp)
        scan = Scan(points, origin, stamp, times, rings)
        with self._lock:
            arrival = self._stamps.classify(stamp, sensor)
            poses = self._tracks.poses(scan, sensor_pose, sensor)
            source = self._sensors.get(sensor) or self._sensors.setdefault(sensor, Sensor(sensor))
            if source.layout != scan.layout:
                source.survey(scan)
            if arrival == 'jump':
                scan.check_times()
                self.reset()
            if arrival == 'duplicate':
                self.last_cloud = arrival
                return {target.name: self._repeat(target.name) for target in self.targets}

            tracks = self._tracks
            if tracks.update(scan, poses, source):
                latest = LifeCycle(tracks, Cloud(scan, source, sensor_pose, poses)).complete()
            else:
                snapshot, counts, latest = tracks.snapshot(), {'cloud': scan.size}, {}
                for k, name in enumerate(tracks.names):
                    latest[name] = Track(name, 'tracking', '', counts, snapshot, k)
            self._stamps.add(stamp, sensor)
            self.last_cloud, self._latest = arrival, latest
            return latest.copy()

    def lidar(self, sensor: str = '', *, fresh: bool = True) -> LidarModel:
        """Return what has been learned of a sensor so far. With no name, that of the only one.

        Without `fresh` it costs nothing, and is the model in use, which lags by a few scans.
        """
        with self._lock:
            if not sensor and len(self._sensors) == 1:
                (sensor,) = self._sensors
            return self._sensors[sensor].model(fresh) if sensor in self._sensors else LidarModel()

    def _repeat(self, name: str) -> Track:
        track = self._latest.get(name, Track(name, 'searching', '', {}))
        return track.unmeasured('skipped a duplicate cloud: its stamp was seen before')

    def set_targets(self, targets: Iterable[Target]) -> None:
        """Replace the targets. A bad list changes nothing.

        A track lives on if its name and size are unchanged and it lies in its new ROI.
        """
        with self._lock:
            self._tracks = tracks = Tracks(_checked(targets), self._tracks)
            alive = {name for k, name in enumerate(tracks.names) if tracks.is_alive(k)}
            self._latest = {name: track for name, track in self._latest.items() if name in alive}

    def seed(self, point: Any, name: str | None = None) -> str:
        """Start a target again at a point on or near it, in the tracking frame. Return its name.

        Without `name` it is the target already there, or else one that is searched for, or else
        the nearest. The next cloud tries a fit at the point, then takes the nearest like object.
        """
        place = as_point(point, 'the seed')
        with self._lock:
            tracks, targets = self._tracks, self.targets
            choices = [k for k, target in enumerate(targets) if name in (None, target.name)]
            if not choices:
                raise ValueError(f'no target is named {name!r}')
            choices = [k for k in choices if targets[k].admits(place, targets[k].size.largest)]
            if not choices:
                raise ValueError(
                    'the seed ({:.2f}, {:.2f}, {:.2f}) is outside the ROI'.format(*place)
                )

            def unlikeliness(k: int) -> tuple[int, float]:
                if not tracks.is_alive(k):
                    return 1, tracks.leads[k].seeded
                distance = math.dist(place, tracks.newest(k))
                return (0 if distance < _POINTED_AT * targets[k].size.largest else 2), distance

            k = min(choices, key=unlikeliness)
            tracks.drop(k)
            tracks.leads[k].hint, tracks.leads[k].seeded = place, True
            return targets[k].name

    def reset(self) -> None:
        """Forget every track and stamp. What has been learned of the sensors stays."""
        with self._lock:
            self._tracks, self._stamps, self._latest = Tracks(self.targets), StampLog(), {}


def _checked(targets: Iterable[Target]) -> tuple[Target, ...]:
    checked = (targets,) if isinstance(targets, Target) else tuple(targets)
    if not 0 < len(checked) <= MAX_TARGETS:
        raise ValueError(f'expected 1 to {MAX_TARGETS} targets, got {len(checked)}')
    names = set()
    for target in checked:
        if not isinstance(target, Target):
            raise ValueError(f'expected a Target, got {target!r}')
        if target.name in names:
            raise ValueError(f'two targets are named {target.name!r}')
        names.add(target.name)
    return checked
