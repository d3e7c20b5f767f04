"""Decide how many spheres a localizer's tracker looks for, and when.

A tracker searches every cloud while a target is missing, which costs twenty times as much as
tracking. Most of a large map is always missing, so targets are added only for a search.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.tracking import Target, Track, Tracker

_SEARCH_PERIOD = 1.0
"""Seconds between searches for further landmarks, while the pose is known."""
_PATIENCE = 0.25
"""Seconds for which a missing sphere is still looked for: over a seam, or a post that goes by."""
_SPARE = 4
"""Targets beyond a map's own, so that balls which are not in it cannot crowd landmarks out."""
_ONE_SIZE = 0.03
"""Radii within this share of each other are one size, measured with errors."""


class Lookout:
    def __init__(self, radii: np.ndarray) -> None:
        self._landmarks = len(radii)
        ordered = np.sort(radii)
        sizes = np.split(ordered, 1 + np.flatnonzero(np.diff(np.log(ordered)) > _ONE_SIZE))
        spare = min(_SPARE, (MAX_TARGETS - len(radii)) // len(sizes))
        wanted = [float(np.median(size)) for size in sizes for _ in range(len(size) + spare)]
        self._targets = tuple(Target(str(k), radius=radius) for k, radius in enumerate(wanted))
        self._searched_at = -math.inf
        self.tracker = Tracker(self._targets)

    def plan(self, stamp: float, tracks: Mapping[str, Track], located_by: int) -> None:
        """Set the targets for the next cloud, after one whose pose rests on so many landmarks."""
        if len(tracks) == len(self._targets):
            self._searched_at = stamp
        is_due = abs(stamp - self._searched_at) >= _SEARCH_PERIOD
        if not located_by or (is_due and located_by < self._landmarks):
            targets = self._targets
        else:
            targets = tuple(t for t in self.tracker.targets if _is_recent(tracks[t.name], stamp))
        if len(targets) != len(tracks):
            self.tracker.set_targets(targets)

    def reset(self) -> None:
        self.tracker.set_targets(self._targets)
        self.tracker.reset()


def _is_recent(track: Track, stamp: float) -> bool:
    return not track.reason or (track.last_seen is not None and track.last_seen > stamp - _PATIENCE)
