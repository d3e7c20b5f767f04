"""A calibration run: clouds go in, and only the ball's sightings are kept."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.extrinsics.result import Extrinsics
from hyperfit_ros.calibration.extrinsics.sightings import REST_TOLERANCE, Sightings
from hyperfit_ros.calibration.extrinsics.solve import calibrate_extrinsics
from hyperfit_ros.limits import MAX_SIGHTINGS
from hyperfit_ros.tracking import Target, Tracker
from hyperfit_ros.tracking.detection import find_spheres

RADIUS_LEEWAY = (0.7, 1.4)
"""A nominal radius only bounds the search: the ball is fitted freely between these multiples."""
_LOOK_PERIOD = 1.0  # s of stillness between looks for another ball that moves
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


class ExtrinsicsSession:
    """Tracks one ball in each sensor's clouds. The first of `sensors` is the reference.

    `radius` is the ball's nominal radius, or its least and greatest.
    """

    def __init__(self, sensors: Sequence[str], radius: float | Sequence[float]) -> None:
        if len(sensors) < 2 or len(set(sensors)) < len(sensors):
            raise ValueError(f'expected two or more different sensors, got {list(sensors)}')
        given = Target('ball', radius=radius).radius
        self.nominal_radius = given if isinstance(given, float) else None
        bounds = np.multiply(radius, RADIUS_LEEWAY) if self.nominal_radius else np.array(radius)
        self.watches = {name: Watch(*bounds.tolist()) for name in sensors}

    def add(
        self,
        sensor: str,
        points: ArrayLike,
        stamp: float,
        *,
        times: ArrayLike | None = None,
        frame: str = '',
    ) -> None:
        """Take one cloud, in its sensor's own frame and on its own clock."""
        if sensor not in self.watches:
            raise ValueError(f'expected one of the sensors {list(self.watches)}, got {sensor!r}')
        self.watches[sensor].add(np.asarray(points), stamp, times, frame)

    def sightings(self) -> dict[str, Sightings]:
        """Return a copy of what was seen so far, which another thread may solve."""
        return {name: watch.sightings() for name, watch in self.watches.items()}

    def solve(self) -> Extrinsics:
        """Calibrate from what was seen so far, or raise FitError."""
        return calibrate_extrinsics(self.sightings(), self.nominal_radius)


class _Take:
    """The sightings between two backward jumps of a clock."""

    def __init__(self) -> None:
        self.records: deque[bytes] = deque(maxlen=MAX_SIGHTINGS)
        self.span = (np.inf, -np.inf)


class Watch:
    """One sensor's view of the ball."""

    def __init__(self, smallest: float, largest: float) -> None:
        self._bounds = (smallest, largest)
        self._tracker = Tracker([Target('ball', radius=self._bounds)])
        self._take = self._longest = _Take()
        self._rest, self._rest_since = np.full(3, np.inf), 0.0
        self._lost_since = self._searched = np.nan
        self._bystanders: list[np.ndarray] | None = None
        self.frame = ''
        self.clouds = 0
        self.jumps = 0
        self.tracking = False
        self.reason = 'no cloud has arrived'
        """Why the ball was last missed."""

    def __len__(self) -> int:
        return len(self._longest.records)

    def add(self, points: np.ndarray, stamp: float, times: ArrayLike | None, frame: str) -> None:
        self.clouds, self.frame = self.clouds + 1, frame
        if stamp - self._lost_since > _LOOK_PERIOD and 0 < stamp - self._searched < _SEARCH_PERIOD:
            return
        track = self._tracker.update(points, stamp, times=times)['ball']
        self.tracking, self._searched = track.state != 'searching', stamp
        self._lost_since = np.nan if track.fit else np.fmin(self._lost_since, stamp)
        if self._tracker.last_cloud == 'jump':
            self._take, self.jumps = _Take(), self.jumps + 1
            self._rest = np.full(3, np.inf)
        take = self._take
        take.span = (min(take.span[0], stamp), max(take.span[1], stamp))
        fit = track.fit
        if fit is None:
            self.reason = track.reason
            return
        phase = _phase(points, fit.center) if times is None else np.nan
        record = (track.stamp, fit.center, fit.semi_axes[0], fit.covariance, fit.sigma_range, phase)
        take.records.append(np.array(record, _RECORD).tobytes())
        self._longest = max(take, self._longest, key=lambda each: len(each.records))
        self._prefer_a_moving_ball(points, stamp, fit.center)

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
            last_miss=self.reason,
            clock_jumps=self.jumps,
        )

    def _prefer_a_moving_ball(self, points: np.ndarray, stamp: float, center: np.ndarray) -> None:
        """While the tracked thing rests, look for a ball that has moved: this may be a lamp."""
        if np.linalg.norm(center - self._rest) > 3 * REST_TOLERANCE:
            self._rest, self._rest_since, self._bystanders = center, stamp, None
        if stamp - self._rest_since < _LOOK_PERIOD:
            return
        found = [fit.center for fit in find_spheres(points, self._bounds)]
        before, self._bystanders, self._rest_since = self._bystanders, found, stamp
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
    for block in np.array_split(lines, 256):
        returns = block[np.isfinite(block).all(axis=-1) & block.any(axis=-1)]
        if len(returns):
            break
    start = np.arctan2(returns[0, 1], returns[0, 0])
    return float((np.arctan2(center[1], center[0]) - start) / (2 * np.pi) % 1)
