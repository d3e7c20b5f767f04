"""The ball's path as a uniform cubic B-spline, in pieces wherever nobody saw it."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from hyperfit_ros.calibration.extrinsics.matching import GATE

_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_MAX_GAP = 6  # knots without a sighting; nothing is gained by bridging more


class BallPath:
    """Knots for a set of sightings. Each keeps its piece while its time is adjusted."""

    def __init__(self, times: np.ndarray, positions: np.ndarray, spacing: float) -> None:
        order = np.argsort(times)
        gaps = np.diff(times[order])
        steps = np.linalg.norm(np.diff(positions[order], axis=0), axis=1)
        brisk = np.percentile(steps / np.maximum(gaps, spacing / 2), 90)
        breaks = (gaps > _MAX_GAP * spacing) | (steps > 2 * GATE + 2 * brisk * (gaps + spacing))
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

    def basis(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sighting's four knots, and their shares in its position and velocity."""
        place = (times - self._start) / self.spacing
        interval = np.clip(np.floor(place), 0, self._last).astype(int)
        powers = (place - interval)[:, None] ** np.arange(4)
        slopes = (powers[:, :3] * np.arange(1, 4)) @ _BASIS[1:] / self.spacing
        return (self._first + interval)[:, None] + np.arange(4), powers @ _BASIS, slopes

    def differences(self, order: int) -> sparse.csr_matrix:
        """Return the matrix that takes differences of flattened knots, within each piece."""
        matrix = sparse.identity(self.size, format='csr')
        for _ in range(order):
            matrix = matrix[1:] - matrix[:-1]
        within = self._piece_of_knot[order:] == self._piece_of_knot[:-order]
        return sparse.kron(matrix[np.flatnonzero(within)], sparse.identity(3), format='csr')
