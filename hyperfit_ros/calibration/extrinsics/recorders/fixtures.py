"""Tell the ball from round things that never move, such as lamps, clocks and pillars."""

from __future__ import annotations

import numpy as np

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
        reach = np.maximum(self._tolerance, _RANGE_ERROR * np.linalg.norm(places, axis=1))
        both, elsewhere = np.zeros((2, len(places)))
        for found in self._searches:
            here = np.sum((places[:, None] - found) ** 2, axis=2) < reach[:, None] ** 2
            elsewhere += ~here.all(axis=1)
            both += ~here.all(axis=1) & here.any(axis=1)
        return both > _SHARE * elsewhere
