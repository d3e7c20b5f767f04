"""Where the ball was: a cubic B-spline for a ball on the move, or one point for each still pose."""

from __future__ import annotations

import numpy as np
from scipy import sparse

_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_MAX_GAP = 6  # knots without a sighting; nothing is gained by bridging more
_SPEED_PRIOR = 30.0  # m/s; only keeps a piece of path with one or two sightings solvable


class Spline:
    """Uniform knots, in pieces wherever nobody saw the ball or it leapt by more than `gates`.

    Each sighting keeps its piece while its time is adjusted.
    """

    def __init__(
        self, times: np.ndarray, positions: np.ndarray, gates: np.ndarray, spacing: float
    ) -> None:
        order = np.argsort(times)
        gaps = np.diff(times[order])
        steps = np.linalg.norm(np.diff(positions[order], axis=0), axis=1)
        brisk = np.percentile(steps / np.maximum(gaps, spacing / 2), 90)
        leaps = steps > gates[order][1:] + gates[order][:-1] + 2 * brisk * (gaps + spacing)
        breaks = (gaps > _MAX_GAP * spacing) | leaps
        starts = times[order][np.append(True, breaks)]
        ends = times[order][np.append(breaks, True)]
        intervals = ((ends - starts) // spacing).astype(int) + 1
        pieces = np.empty(len(times), int)
        pieces[order] = np.append(0, np.cumsum(breaks))

        self.spacing, self.pieces = spacing, pieces
        self._start, self._last = starts[pieces], intervals[pieces] - 1
        self._first = np.append(0, np.cumsum(intervals + 3))[pieces]
        self._piece_of_knot = np.repeat(np.arange(len(starts)), intervals + 3)
        self.size = len(self._piece_of_knot)
        self.bends = self._differences(4)
        """Takes flattened knots to what a smooth path keeps small."""
        speeds = self._differences(1) / (spacing * _SPEED_PRIOR)
        self.pin = speeds.T @ speeds

    def basis(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sighting's four knots, and their shares in its position and velocity."""
        place = (times - self._start) / self.spacing
        interval = np.clip(np.floor(place), 0, self._last).astype(int)
        powers = (place - interval)[:, None] ** np.arange(4)
        slopes = (powers[:, :3] * np.arange(1, 4)) @ _BASIS[1:] / self.spacing
        return (self._first + interval)[:, None] + np.arange(4), powers @ _BASIS, slopes

    def bracketed(self, times: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Mark the sightings with one of `others` shortly before and after, on their piece."""
        times = times + 1e3 * self.pieces
        known = np.concatenate([[-np.inf], np.sort(times[others]), [np.inf]])
        after = np.searchsorted(known, times)
        usual = np.median(np.diff(known)) if len(known) > 5 else 0.0
        return known[after] - known[after - 1] < 2.5 * max(self.spacing, usual)

    def _differences(self, order: int) -> sparse.csr_matrix:
        matrix = sparse.identity(self.size, format='csr')
        for _ in range(order):
            matrix = matrix[1:] - matrix[:-1]
        within = self._piece_of_knot[order:] == self._piece_of_knot[:-order]
        return sparse.kron(matrix[np.flatnonzero(within)], sparse.identity(3), format='csr')


class StillPoses:
    """One knot for each place at which the ball stood. It has the attributes of a `Spline`.

    A pose ends when the ball leaps by more than `gates`, or one of its sensors sees it at another
    spot. `spots` is (n, 2): each sighting's sensor, and that sensor's own label of the spot.
    """

    def __init__(
        self, times: np.ndarray, positions: np.ndarray, gates: np.ndarray, spots: np.ndarray
    ) -> None:
        order = np.argsort(times)
        self.pieces = np.zeros(len(times), int)
        self.size, first = 1, order[0]
        members: dict[int, int] = {}
        for row in order:
            sensor, spot = spots[row]
            leapt = np.linalg.norm(positions[row] - positions[first]) > gates[row] + gates[first]
            if leapt or members.get(sensor, spot) != spot:
                self.size, first, members = self.size + 1, row, {}
            self.pieces[row], members[sensor] = self.size - 1, spot
        self.bends = sparse.csr_matrix((0, 3 * self.size))
        self.pin = sparse.csr_matrix((3 * self.size, 3 * self.size))

    def basis(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.pieces[:, None], np.ones((len(times), 1)), np.zeros((len(times), 1))

    def bracketed(self, times: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.isin(self.pieces, self.pieces[others])


BallPath = Spline | StillPoses
