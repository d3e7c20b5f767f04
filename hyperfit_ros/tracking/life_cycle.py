"""The rest of an update in which some target gave no fit: search for it, drop it, and say why."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from hyperfit_ros.fitting import Size
from hyperfit_ros.fitting.beam.reasons import flaw
from hyperfit_ros.fitting.beam.search import Found, Searcher, needed_score
from hyperfit_ros.jit import Array
from hyperfit_ros.sensors.poses import homogeneous, sample_poses
from hyperfit_ros.sensors.scan import count_returns
from hyperfit_ros.tracking import table
from hyperfit_ros.tracking.association import Detection, associate, is_tracked
from hyperfit_ros.tracking.detection.scans import detect
from hyperfit_ros.tracking.track import Snapshot, State, Track
from hyperfit_ros.tracking.tracks import Cloud, Tracks

_FIRST_SEARCHES = 4
"""Sizes searched for in one cloud, if none has failed yet. Those that have share one search."""
_ROI_MARGIN = 2.0
"""Radii around an ROI that are searched too, to tell the user of a target just outside it."""
_SEED_REACH, _SEED_SCORE = 2.2, 1.0
"""Radii about a seed that are searched, and the score that the user's word leaves to be earned."""
_HANDOVER_TIME = 0.5
"""Seconds for which another sensor's measurement keeps a track 'tracking'."""


class LifeCycle:
    def __init__(self, tracks: Tracks, cloud: Cloud) -> None:
        self._tracks, self._cloud = tracks, cloud
        self._missed = [k for k in range(len(tracks.names)) if not tracks.has_fit(k)]
        self._reasons = {k: self._why_missed(k) for k in self._missed}
        self._counts = {k: {'cloud': cloud.scan.size} for k in range(len(tracks.names))}
        self._near: dict[int, int] = {}
        self._returns: dict[object, tuple[int, int, int]] = {}

    def complete(self) -> dict[str, Track]:
        """Search, a few sizes at a time so as not to starve the tracked targets, and report."""
        tracks, by_size = self._tracks, defaultdict(list)
        for k in self._missed:
            result, track = tracks.results[k], tracks.table[k]
            if result['code'] == table.IDLE and tracks.is_alive(k):  # after too long a gap
                tracks.drop(k)
            if result['vanished']:
                tracks.leads[k].vanished_at = track['last_seen']
            if not self._is_seen_by_another(k) and self._has_points(k):
                if tracks.leads[k].seeded:
                    self._try_seed(k)
                if not tracks.has_fit(k):
                    by_size[tracks.targets[k].size].append(k)
        waited = {size: min(map(self._last_search, group)) for size, group in by_size.items()}
        # Known sizes go first, so that a range does not take a ball that is named exactly.
        for place, size in enumerate(
            sorted(by_size, key=lambda size: (waited[size], not size.known))
        ):
            reason = 'waiting for its turn to be searched for'
            if place == 0 or (place < _FIRST_SEARCHES and waited[size] == -math.inf):
                reason = self._search(size, by_size[size])
            for k in by_size[size]:
                self._reasons[k] = self._reasons[k] or reason
        snapshot = tracks.snapshot()
        return {name: self._report(k, snapshot) for k, name in enumerate(tracks.names)}

    def _last_search(self, k: int) -> float:
        """Return when the target was last searched for in vain."""
        time = self._tracks.leads[k].last_search
        return (
            -math.inf
            if self._tracks.is_alive(k) and time < self._tracks.table[k]['last_seen']
            else time
        )

    @cached_property
    def _searcher(self) -> Searcher:
        scan, sensor = self._cloud.scan, self._cloud.sensor
        if len(self._missed) == len(self._tracks.names):  # no fit vouches for the model
            sensor.confirm(scan)
        return Searcher(scan, sensor.known)

    def _is_seen_by_another(self, k: int) -> bool:
        since = self._cloud.scan.record['stamp'] - _HANDOVER_TIME
        others = (
            views[k]
            for name, views in self._tracks.views.items()
            if name != self._cloud.sensor.name
        )
        return any(view['sees'] and view['last_seen'] > since for view in others)

    def _has_points(self, k: int) -> bool:
        """Note the points at the stages before the search, and say if none is left."""
        target, scan, poses = self._tracks.targets[k], self._cloud.scan, self._cloud.poses
        box, margin = self._tracks.table[k]['roi'], _ROI_MARGIN * target.size.largest
        key = target.roi and (target.roi, margin)
        if key not in self._returns:
            self._returns[key] = count_returns(scan.record, poses[len(poses) // 2], box, margin)
        returns, inside, self._near[k] = self._returns[key]
        self._counts[k] |= {'returns': returns} | ({'roi': inside} if target.roi else {})
        if not returns:
            cause = (
                f'all {scan.size} are NaN, infinite or zero' if scan.size else 'the cloud is empty'
            )
            self._reasons[k] = f'no points: {cause}'
        elif not inside and not self._tracks.is_alive(k):
            self._reasons[k] = f'the ROI is empty: no points of {returns} lie in it'
        return self._near[k] > 0

    def _roughly_mapped(self, centers: Array) -> tuple[Array, Array]:
        """Map places of unknown time to the tracking frame. Return them and their worst errors."""
        ends = self._cloud.poses[[0, -1]]
        first, last = (centers @ pose['rotation'].T + pose['translation'] for pose in ends)
        return (first + last) / 2, np.linalg.norm(last - first, axis=-1) / 2

    def _try_seed(self, k: int) -> None:
        leads, size = self._tracks.leads[k], self._tracks.targets[k].size

        def keep(local: Array) -> Array:
            centers, errors = self._roughly_mapped(local)
            return (
                np.linalg.norm(centers - leads.hint, axis=1) < _SEED_REACH * size.largest + errors
            )

        leads.seeded = False
        found = self._searcher.search(size, _SEED_SCORE, keep)
        associate([self._locate(one) for one in found], [k], self._tracks, self._cloud)

    def _search(self, size: Size, group: list[int]) -> str:
        """Search for a group's targets, and return the reason to give for those still missing."""
        tracks = self._tracks

        def keep(local: Array) -> Array:
            centers, errors = self._roughly_mapped(local)
            margin = _ROI_MARGIN * size.largest + errors[:, None]
            wanted = np.any([tracks.targets[k].admits(centers, margin) for k in group], axis=0)
            return wanted & ~is_tracked(tracks, centers)

        needed = needed_score(max(self._near[k] for k in group))
        found, reason = detect(self._searcher, size, needed, keep)
        detections = [self._locate(one) for one in found]
        associate(detections, group, tracks, self._cloud)
        for k in group:
            tracks.leads[k].last_search = self._cloud.scan.record['stamp']
            outside = [
                d.fit.center for d in detections if not tracks.targets[k].admits(d.fit.center)
            ]
            if outside and not tracks.is_alive(k):
                self._reasons[k] = _outside_roi(outside[0])
        return reason or 'every like object is tracked already'

    def _locate(self, found: Found) -> Detection:
        scan, pose = self._cloud.scan, self._cloud.sensor_pose
        offsets = np.sort(scan.times_of(found.sources[found.fit.weights > 0.5]))
        offset = offsets[len(offsets) // 2]  # on the seam, the larger side's
        stamp = scan.record['stamp']
        then = sample_poses(pose, stamp, [offset])[0]
        matrix = homogeneous(then['rotation'], then['translation'])
        return Detection(found.fit.moved(matrix), stamp + offset)

    def _why_missed(self, k: int) -> str:
        result = self._tracks.results[k]
        code, measurement = result['code'], result['measurement']
        if code == table.IDLE:
            return ''
        before, rays = result['before'], result['before'] + result['within'] + result['beyond']
        if 2 * before > rays:
            return f'hidden: {before} of {rays} rays end in front of it'
        if code == table.OUTSIDE:
            return _outside_roi(measurement['outcome']['shape']['center'])
        if code == table.TAKEN:
            return f'the points there belong to {self._tracks.names[result["rival"]]}'
        if code == table.DOUBTFUL:
            return 'what is there has not looked enough like the target of late'
        if code == table.UNLIKE:
            return f'what is there {flaw(measurement)}'
        return 'no points where the target was expected'

    def _report(self, k: int, snapshot: Snapshot) -> Track:
        tracks, name, counts = self._tracks, self._tracks.names[k], self._counts[k]
        result, reason = tracks.results[k], self._reasons.get(k, '')
        if not result['alive']:
            if tracks.is_alive(k):
                inside = tracks.targets[k].admits(result['mean'][:3])
                reason = reason if inside else 'the target has left the ROI'
                tracks.drop(k)
            return Track(name, 'searching', reason, counts)
        if tracks.has_fit(k):
            return Track(name, 'tracking', '', counts, snapshot, k)
        state: State = 'tracking' if self._is_seen_by_another(k) else 'coasting'
        return Track(name, state, reason or 'not seen in this cloud', counts, snapshot, k)


def _outside_roi(center: Array) -> str:
    return 'a target lies outside the ROI, at ({:.2f}, {:.2f}, {:.2f})'.format(*center)
