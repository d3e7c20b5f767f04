"""What is known about one target after a cloud."""

from __future__ import annotations

from typing import Literal

import numpy as np

from hyperfit_ros.fitting.results import Fit, fit_of
from hyperfit_ros.jit import Array, Record
from hyperfit_ros.tracking.motion import ACCELERATION, SIZE, VELOCITY
from hyperfit_ros.tracking.table import RESULT

Snapshot = tuple[bytes, bytes]
"""The bytes of one update's results, and of its table of points."""
State = Literal['searching', 'tracking', 'coasting']


class Track:
    """One target after one cloud, in the tracking frame. While searching, estimates are None.

    It is a read-only view of the update's result, and works out each value when asked for it.
    """

    __slots__ = ('_counts', '_fit', '_index', '_snapshot', 'name', 'reason', 'state')

    def __init__(
        self,
        name: str,
        state: State,
        reason: str,
        counts: dict[str, int],
        snapshot: Snapshot | None = None,
        index: int = 0,
    ) -> None:
        self.name, self.state = name, state
        self.reason = reason
        """Why this cloud gave no `fit`; empty if it gave one."""
        self._counts, self._snapshot, self._index = counts, snapshot, index
        self._fit: Fit | None = None

    @property
    def _result(self) -> Record:
        return self._snapshot and np.ndarray(
            (), RESULT, self._snapshot[0], self._index * RESULT.itemsize
        )

    @property
    def fit(self) -> Fit | None:
        """This cloud's own measurement, which owes nothing to the filter."""
        if self._fit is None and self._snapshot and not self.reason:
            result = self._result[()]
            rows = np.ndarray(
                (result['points'], 4), float, self._snapshot[1], 32 * result['first_point']
            )
            self._fit = fit_of(result['measurement']['outcome'], rows[:, :3], rows[:, 3])
        return self._fit

    @property
    def counts(self) -> dict[str, int]:
        """Points left after each stage that this cloud went through, in order."""
        fit = self.fit
        return self._counts | (
            {'near': len(fit.points), 'inliers': round(fit.inliers)} if fit else {}
        )

    @property
    def stamp(self) -> float | None:
        """When the target was seen. While coasting, when it should have been."""
        return None if self._result is None else float(self._result['time'])

    @property
    def last_seen(self) -> float | None:
        """The stamp of the newest measurement from any sensor."""
        return None if self._result is None else float(self._result['last_seen'])

    @property
    def center(self) -> Array | None:
        return None if self._result is None else self._result['mean'][:VELOCITY].copy()

    @property
    def velocity(self) -> Array | None:
        return None if self._result is None else self._result['mean'][VELOCITY:ACCELERATION].copy()

    @property
    def semi_axes(self) -> Array | None:
        """Ascending; a sphere's radius three times."""
        return None if self._result is None else self._result['mean'][SIZE:].copy()

    @property
    def radius(self) -> float | None:
        """None for an ellipsoid."""
        is_sphere = self._result is not None and self._result['is_sphere']
        return float(self._result['mean'][SIZE]) if is_sphere else None

    @property
    def rotation(self) -> Array | None:
        """The axes of the latest measurement, as columns."""
        return None if self._result is None else self._result['rotation'].copy()

    @property
    def covariance(self) -> Array | None:
        """Of centre, velocity and size: 7 x 7 for a sphere, 9 x 9 for an ellipsoid."""
        if self._result is None:
            return None
        states = [
            *range(ACCELERATION),
            *range(SIZE, SIZE + (1 if self._result['is_sphere'] else 3)),
        ]
        return self._result['covariance'][np.ix_(states, states)]

    def unmeasured(self, reason: str) -> Track:
        """Return the same estimate for a cloud that was not used."""
        return Track(self.name, self.state, reason, self._counts, self._snapshot, self._index)

    def __repr__(self) -> str:
        shown = f'center={self.center}' if self._result is not None else ''
        return f'Track({self.name!r}, {self.state!r}, {shown or repr(self.reason)})'
