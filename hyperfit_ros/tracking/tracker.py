"""Follow any number of targets through the clouds of any number of sensors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.tracking.acquisition import acquire
from hyperfit_ros.tracking.follower import Follower, Leads
from hyperfit_ros.tracking.sighting import GATE_RADII
from hyperfit_ros.tracking.stamps import Arrival, StampLog
from hyperfit_ros.tracking.sweep import ZERO, Scratch, SensorPose, Sweep, as_point
from hyperfit_ros.tracking.target import Target, Track


class Tracker:
    """Finds its targets by their sizes, and then follows them from cloud to cloud.

    `last_cloud` says how the latest cloud stood in time: 'new', 'late', 'duplicate' or 'jump'.
    """

    def __init__(self, targets: Iterable[Target]) -> None:
        self.last_cloud: Arrival = 'new'
        self._followers: list[Follower] = []
        self._stamps = StampLog()
        self._tracks: dict[str, Track] = {}
        self._scratch = Scratch()
        self.set_targets(targets)

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(follower.target for follower in self._followers)

    def update(
        self,
        points: Any,
        stamp: float,
        *,
        times: Any = None,
        sensor_pose: SensorPose = None,
        sensor: str = '',
        origin: Any = ZERO,
    ) -> dict[str, Track]:
        """Take one cloud and return every target's track, by name.

        `points` are (n, 3) or (rows, columns, 3) in the cloud's frame, with the sensor at `origin`.
        `times` are their offsets from `stamp`, in seconds. `sensor_pose` maps the cloud's frame to
        the tracking frame: a 4x4 matrix, or a function of absolute time that returns one.
        `sensor` names the source, for its noise and its duplicates.
        A wrong argument raises ValueError and changes nothing.
        """
        sweep = Sweep(points, stamp, times, sensor_pose, sensor, origin, self._scratch)
        arrival = self._stamps.classify(sweep.stamp, sensor)
        if arrival == 'jump':
            self.reset()
        self.last_cloud = arrival
        if arrival == 'duplicate':
            return {f.target.name: self._repeat(f.target.name) for f in self._followers}

        seen: list[Follower] = []
        if predicted := [follower for follower in self._followers if follower.begin(sweep)]:
            self._follow(predicted, sweep, seen)
        if unsure := [f for f in self._followers if not (f.fit and f.confirmed)]:
            acquire(sweep, unsure, seen)
        self._stamps.add(sweep.stamp, sensor)
        self._tracks = {f.target.name: f.finish(sweep) for f in self._followers}
        return self._tracks.copy()

    @staticmethod
    def _follow(predicted: list[Follower], sweep: Sweep, seen: list[Follower]) -> None:
        """Cut out all predicted targets in one pass, and measure them, the surest first."""
        if len(predicted) > 1:
            predicted.sort(key=lambda follower: follower.error)
        for index, patch in enumerate(sweep.cut([f.gate(sweep) for f in predicted])):
            predicted[index].follow(patch, sweep, seen)

    def _repeat(self, name: str) -> Track:
        track = self._tracks.get(name, Track(name, 'searching', '', {}))
        return track._replace(
            fit=None, reason='skipped a duplicate cloud: its stamp was seen before'
        )

    def set_targets(self, targets: Iterable[Target]) -> None:
        """Replace the targets. A bad list changes nothing.

        A track lives on if its name and size are unchanged and it lies in its new ROI.
        """
        targets = [targets] if isinstance(targets, Target) else list(targets)
        if not 0 < len(targets) <= MAX_TARGETS:
            raise ValueError(f'expected 1 to {MAX_TARGETS} targets, got {len(targets)}')
        names = set()
        for target in targets:
            if not isinstance(target, Target):
                raise ValueError(f'expected a Target, got {target!r}')
            if target.name in names:
                raise ValueError(f'two targets are named {target.name!r}')
            names.add(target.name)
        known = {(f.target.name, f.target.size): f for f in self._followers}
        self._followers = [known.get((t.name, t.size)) or Follower(t) for t in targets]
        for follower, target in zip(self._followers, targets, strict=True):
            follower.target, follower.leads.last_search = target, -math.inf
            if follower.motion and target.roi and follower.motion.newest.mean[:3] not in target.roi:
                follower.drop()
        alive = {follower.target.name for follower in self._followers if follower.motion}
        self._tracks = {name: track for name, track in self._tracks.items() if name in alive}

    def seed(self, point: Any, name: str | None = None) -> str:
        """Start a target again at a point on or near it, in the tracking frame. Return its name.

        Without `name` it is the target already there, or else one that is searched for, or else
        the nearest. The next cloud tries a fit at the point, then takes the nearest like object.
        """
        place = as_point(point, 'the seed').tolist()
        choices = [f for f in self._followers if name in (None, f.target.name)]
        if not choices:
            raise ValueError(f'no target is named {name!r}')
        choices = [
            f for f in choices
            if not f.target.roi or f.target.roi.contains(place, f.target.size.largest)
        ]  # fmt: skip
        if not choices:
            raise ValueError('the seed ({:.2f}, {:.2f}, {:.2f}) is outside the ROI'.format(*place))
        follower = min(choices, key=lambda follower: _claim_on(place, follower))
        follower.drop()
        follower.leads = Leads(place, seeded=True)
        return follower.target.name

    def reset(self) -> None:
        """Forget every track, noise estimate and stamp."""
        self._followers = [Follower(target) for target in self.targets]
        self._stamps, self._tracks = StampLog(), {}


def _claim_on(place: list[float], follower: Follower) -> tuple[int, float]:
    """Order the followers that a user may mean by pointing at a place, likeliest first."""
    if not follower.motion:
        return 1, follower.leads.seeded
    distance = math.dist(place, follower.motion.newest.mean[:3])
    return (0 if distance < GATE_RADII * follower.target.size.largest else 2), distance
