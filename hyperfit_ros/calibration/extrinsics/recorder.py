"""Follow the calibration ball in one sensor's clouds, and record each sighting."""

from __future__ import annotations

from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.extrinsics.sightings import REST_TOLERANCE, SHORTEST_REST, Sightings
from hyperfit_ros.fitting import Fit
from hyperfit_ros.limits import MAX_SIGHTINGS
from hyperfit_ros.tracking import Target, Tracker
from hyperfit_ros.tracking.detection import find_spheres

_PATIENCE = 1.0  # s for which a ball may be missing, or still, before that is acted on
_SEARCH_PERIOD = 0.45  # s between searches for a ball long out of view; one costs twenty fits

_RECORD = np.dtype(
    [
        ('times', float),
        ('centers', float, 3),
        ('radii', float),
        ('covariances', float, (4, 4)),
        ('range_noise', float),
        ('phases', float),
    ]
)


class _Take:
    """The sightings between two backward jumps of a clock."""

    def __init__(self) -> None:
        self.records: deque[bytes] = deque(maxlen=MAX_SIGHTINGS)
        self.span = (np.inf, -np.inf)


class Recorder:
    """One sensor's sightings of a ball whose radius lies between two bounds."""

    def __init__(self, smallest: float, largest: float) -> None:
        self._bounds = (smallest, largest)
        self._tracker = Tracker([Target('ball', radius=self._bounds)])
        self._take = self._longest = _Take()
        self._rest: np.ndarray | None = None
        self._rest_since = self._looked = self._lost_since = self._searched = np.nan
        self._bystanders: list[np.ndarray] | None = None
        self._jumps = 0
        self.frame = ''
        self.clouds = 0
        self.tracking = False
        self.reason = 'no cloud has arrived'
        """Why the ball was last missed."""

    def __len__(self) -> int:
        return len(self._longest.records)

    def add(
        self,
        points: np.ndarray,
        stamp: float,
        times: ArrayLike | None,
        rings: ArrayLike | None,
        frame: str,
    ) -> None:
        self.clouds, self.frame = self.clouds + 1, frame
        if stamp - self._lost_since > _PATIENCE and 0 < stamp - self._searched < _SEARCH_PERIOD:
            return
        track = self._tracker.update(points, stamp, times=times, rings=rings)['ball']
        if self._tracker.last_cloud == 'jump':
            self._take, self._rest, self._jumps = _Take(), None, self._jumps + 1
        self._take.span = (min(self._take.span[0], stamp), max(self._take.span[1], stamp))
        self.tracking, self._searched = track.state != 'searching', stamp
        if track.fit and track.stamp is not None:
            self._lost_since = np.nan
            phase = _phase(points, track.fit.center) if times is None else np.nan
            self._record(track.fit, track.stamp, phase)
            self._prefer_a_moving_ball(points, rings, stamp, track.fit.center)
            return
        self.reason = track.reason
        if self._tracker.last_cloud != 'duplicate':
            self._lost_since = np.fmin(self._lost_since, stamp)
            if self._rest is not None and stamp - self._rest_since > SHORTEST_REST:
                self._tracker.seed(self._rest)  # taken to its next spot, so do not wait for it
            self._rest = None

    def sightings(self) -> Sightings:
        """Return the longest stretch over which the clock never jumped back."""
        records = np.frombuffer(b''.join(self._longest.records), _RECORD)
        records = records[np.unique(records['times'], return_index=True)[1]]
        columns: dict = {name: records[name] for name in _RECORD.names or ()}
        if np.isnan(columns['phases']).any():
            del columns['phases']
        return Sightings(
            **columns,
            span=self._longest.span,
            frame=self.frame,
            last_miss='' if self.tracking else self.reason,
            clock_jumps=self._jumps,
        )

    def _record(self, fit: Fit, time: float, phase: float) -> None:
        center, radius, covariance = fit.center, fit.semi_axes[0], fit.covariance
        record = np.array((time, center, radius, covariance, fit.sigma_range, phase), _RECORD)
        self._take.records.append(record.tobytes())
        self._longest = max(self._take, self._longest, key=lambda take: len(take.records))

    def _prefer_a_moving_ball(
        self, points: np.ndarray, rings: ArrayLike | None, stamp: float, center: np.ndarray
    ) -> None:
        """While the tracked thing rests, look for a ball that has moved: this may be a lamp."""
        if self._rest is None or np.linalg.norm(center - self._rest) > 3 * REST_TOLERANCE:
            self._rest, self._bystanders = center, None
            self._rest_since = self._looked = stamp
        if stamp - self._looked < _PATIENCE:
            return
        found = [fit.center for fit in find_spheres(points, self._bounds, rings=rings)]
        before, self._bystanders, self._looked = self._bystanders, found, stamp
        if before is None:
            return
        for place in found:
            if np.linalg.norm(np.array([center, *before]) - place, axis=1).min() > self._bounds[0]:
                self._tracker.seed(place)
                return


def _phase(points: np.ndarray, center: np.ndarray) -> float:
    """Return the turn about z, from 0 to 1, from where the sweep starts to the ball."""
    lines = points[:, None] if points.ndim == 2 else points
    if lines.shape[1] > lines.shape[0]:  # the longer side of an organised cloud is the sweep
        lines = lines.swapaxes(0, 1)
    step = 1 + len(lines) // 256
    for first in range(0, len(lines), step):
        block = lines[first : first + step]
        returns = block[np.isfinite(block).all(axis=-1) & block.any(axis=-1)]
        if len(returns):
            break
    start = np.arctan2(returns[0, 1], returns[0, 0])
    return float((np.arctan2(center[1], center[0]) - start) / (2 * np.pi) % 1)
