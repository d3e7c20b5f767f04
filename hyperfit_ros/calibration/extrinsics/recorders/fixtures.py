"""Tell the ball from round things that never move, such as lamps, clocks and pillars."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

_PERIOD = 0.95  # s between the searches that are kept, so that they sample the run evenly
_MOST_SEARCHES = 64
_SHARE = 0.6  # of the searches; a fixture is missed in some, and the ball rests for fewer
_RANGE_ERROR = 0.03  # share of its distance by which a small, far outline seems to move


class Fixtures:
    """A sample of whole-view searches, spread over the run."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._searches: list[np.ndarray] = []
        self._period, self._last = _PERIOD, -np.inf

    def __len__(self) -> int:
        return len(self._searches)

    def add(self, stamp: float, places: np.ndarray) -> None:
        """Take everything that one search found, (n, 3)."""
        if len(places) and abs(stamp - self._last) >= self._period:
            self._last = stamp
            self._searches.append(places)
        if len(self._searches) > _MOST_SEARCHES:
            self._searches, self._period = self._searches[::2], 2 * self._period

    def holds(self, places: np.ndarray) -> np.ndarray:
        """Tell which (n, 3) places are occupied most of the time that the ball may be elsewhere."""
        if not self._searches:
            return np.zeros(len(places), bool)
        reach = np.maximum(self._tolerance, _RANGE_ERROR * np.linalg.norm(places, axis=1))
        sizes = np.array([len(found) for found in self._searches])
        here = cdist(places, np.concatenate(self._searches)) < reach[:, None]
        counts = np.add.reduceat(here, sizes.cumsum() - sizes, axis=1, dtype=int)
        elsewhere = counts < sizes  # for each place and search
        return (elsewhere & (counts > 0)).sum(axis=1) > _SHARE * elsewhere.sum(axis=1)
