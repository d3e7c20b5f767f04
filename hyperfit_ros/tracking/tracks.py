"""A tracker's tables, and the calls that hand them to the kernels."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting import EllipsoidFit, Fit
from hyperfit_ros.jit import Array, new
from hyperfit_ros.sensors.crop import HIT
from hyperfit_ros.sensors.patch import MOST_LOST, RAY
from hyperfit_ros.sensors.poses import SensorPose, sample_poses
from hyperfit_ros.sensors.scan import SCAN, Scan
from hyperfit_ros.tracking.history import predict
from hyperfit_ros.tracking.motion import REPORT, STEP
from hyperfit_ros.tracking.sensor import Sensor
from hyperfit_ros.tracking.table import HISTORY, MEASURED, RESULT, TRACK, UPDATE, VIEW
from hyperfit_ros.tracking.target import Target
from hyperfit_ros.tracking.track import Snapshot
from hyperfit_ros.tracking.update import ABSURD_TIMES, SETTLED, USUAL_SCORE, update

_DETECTION_ERROR = 0.03
"""Radii by which a detection may be off when it is measured again."""


class Cloud(NamedTuple):
    """The arguments of one update."""

    scan: Scan
    sensor: Sensor
    sensor_pose: SensorPose
    poses: Array


@dataclass
class Leads:
    """What guides a search for a target."""

    hint: Array | None = None
    """Where to look for preference: its last known place, or one that the user gave."""
    seeded: bool = False
    """Whether the user gave `hint`, and no cloud has been tried there yet."""
    bystanders: list[Array] = field(default_factory=list)
    """Like objects that are known not to be it."""
    vanished_at: float = math.nan
    """Its `last_seen` when it left in plain view, faster than its motion explains."""
    last_search: float = -math.inf


class Tracks:
    """One row of each table for each target. Rows of `earlier` whose target is unchanged stay."""

    def __init__(self, targets: tuple[Target, ...], earlier: Tracks | None = None) -> None:
        self.targets, self.names = targets, [target.name for target in targets]
        self.table, self.histories = (
            np.zeros(len(targets), TRACK),
            np.zeros((len(targets), HISTORY), STEP),
        )
        self.views: dict[str, Array] = defaultdict(partial(np.zeros, len(targets), VIEW))
        self.leads = [Leads() for _ in targets]
        self.results = np.zeros(len(targets), RESULT)
        self._result_bytes, scans = self.results.view(np.uint8).data, np.zeros(1, SCAN)
        self._scan, self._scan_bytes = scans[0], scans.view(np.uint8).data
        self._work, self._capacity = new(UPDATE), -1
        before = {(t.name, t.size): k for k, t in enumerate(earlier.targets if earlier else ())}
        for k, target in enumerate(targets):
            if earlier and (old := before.get((target.name, target.size))) is not None:
                self.table[k], self.histories[k] = earlier.table[old], earlier.histories[old]
                self.leads[k] = replace(earlier.leads[old], last_search=-math.inf)
                for sensor, views in earlier.views.items():
                    self.views[sensor][k] = views[old]
            target.size.enter(self.table[k]['shape'], 3)
            roi = target.roi
            self.table[k]['roi'] = (roi.lower, roi.upper) if roi else [[-math.inf], [math.inf]]
            if self.is_alive(k) and not target.admits(self.newest(k)):
                self.drop(k)

    def is_alive(self, k: int) -> bool:
        return bool(self.table[k]['steps'])

    def is_settled(self, k: int) -> bool:
        return bool(self.table[k]['measurements'] >= SETTLED)

    def newest(self, k: int) -> Array:
        """Return a live track's centre at its newest measurement."""
        track = self.table[k]
        return self.histories[k, track['slots'][track['steps'] - 1]]['means'][REPORT, :3].copy()

    def predict(self, k: int, time: float) -> tuple[Array, float]:
        """Return a live track's state at a time, and the RMS error of its centre."""
        predict(self.table[k], self.histories[k], time, self._work)
        return self._work['step']['means'][REPORT].copy(), float(self._work['step']['center_error'])

    def drop(self, k: int) -> None:
        self.leads[k] = Leads(self.newest(k) if self.is_alive(k) else self.leads[k].hint)
        self.table[k]['steps'] = 0
        for views in self.views.values():
            views[k] = new(VIEW)

    def poses(self, scan: Scan, sensor_pose: SensorPose, sensor: str) -> Array:
        """Ask for the sensor's pose at the sweep's ends, and where each target was seen in it."""
        if not callable(sensor_pose):
            return sample_poses(sensor_pose, 0.0, ())
        first, last = scan.check_times()
        views = self.views.get(sensor)
        phases = [] if views is None else views['phase'][views['sees']].tolist()
        offsets = sorted({first, last, *(phase for phase in phases if first < phase < last)})
        return sample_poses(sensor_pose, scan.record['stamp'], offsets)

    def update(self, scan: Scan, poses: Array, sensor: Sensor, only: int = -1) -> int:
        """Update all tracks, or measure one again. Return how many have no fit."""
        if scan.size > self._capacity:  # only what is used of these becomes resident
            self._capacity = capacity = scan.size + scan.size // 4
            self._hits, self._rays = np.empty(capacity, HIT), np.empty(capacity + MOST_LOST, RAY)
            self._points = np.empty((2 * capacity + 1, 4))
            self._point_bytes = self._points.data.cast('B')
        if only < 0:
            scan.enter(self._scan, self._scan_bytes)
        tables = self.table, self.histories, self.views[sensor.name], self.results
        known = sensor.record, sensor.known.unknown, sensor.samples
        missed, self._point_count, due = update(
            self._scan,
            poses,
            *tables,
            *known,
            self._work,
            self._hits,
            self._rays,
            self._points,
            only,
        )
        if missed == ABSURD_TIMES:
            scan.check_times()
        if due:
            sensor.learn(scan)
        return missed

    def snapshot(self) -> Snapshot:
        """Copy the results, and the table of points that they refer to."""
        return bytes(self._result_bytes), bytes(self._point_bytes[: 32 * self._point_count])

    def has_fit(self, k: int) -> bool:
        return bool(self.results[k]['code'] == MEASURED)

    def adopt(self, k: int, fit: Fit, time: float, continues: bool, cloud: Cloud) -> None:
        """Measure a detection as any track is measured, as a track's start or its next step."""
        cloud.sensor.survey(cloud.scan)
        track, velocity = self.table[k], np.zeros(3)
        if continues:
            velocity = self.predict(k, time)[0][3:6]
            if not self.is_settled(k) and time > track['last_seen']:
                velocity = (fit.center - self.newest(k)) / (time - track['last_seen'])
            if isinstance(fit, EllipsoidFit):
                fit = fit.aligned(track['shape']['rotation'])
        else:
            bystanders = self.leads[k].bystanders
            self.drop(k)
            self.leads[k].bystanders, track['confidence'] = bystanders, USUAL_SCORE
        error = _DETECTION_ERROR * fit.semi_axes[0]
        track['prediction'] = (time, fit.center, velocity, (0, 0, 0), error, math.inf)
        track['shape']['axes'], track['shape']['rotation'] = fit.semi_axes, fit.rotation
        track['detected'] = True
        poses, offset = cloud.poses, time - cloud.scan.record['stamp']
        if len(poses) > 1 and poses['offset'][0] < offset < poses['offset'][-1]:
            exact = sample_poses(cloud.sensor_pose, cloud.scan.record['stamp'], [offset])
            poses = np.insert(poses, np.searchsorted(poses['offset'], offset), exact)
        self.update(cloud.scan, poses, cloud.sensor, k)
