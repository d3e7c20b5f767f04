"""Integrate a gyro into attitudes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

# Seconds over which a faster gyro is averaged. The turning axis hardly moves within them.
STEP = 0.01
# A pause of so many usual intervals is a gap, across which the attitude is unknown.
GAP_INTERVALS = 10


class Attitudes(NamedTuple):
    """The gyro's state at some times, in a fixed frame: that of its first sample."""

    rotations: np.ndarray
    """(n, 3, 3), from the gyro's axes to the fixed frame."""
    rates: np.ndarray
    """(n, 3) in rad/s, in the gyro's axes."""
    by_bias: np.ndarray
    """(n, 3, 3): the turn of the attitude, in the fixed frame, per unit of each axis's bias."""
    by_gain: np.ndarray
    """The same per unit of each axis's gain."""


@dataclass(frozen=True)
class Gyro:
    """A gyro's log as mean rates between successive times."""

    times: np.ndarray
    rates: np.ndarray
    """One row fewer than `times`."""
    gaps: np.ndarray
    """Whether each interval holds a gap. Its rate is then a guess."""

    @classmethod
    def from_samples(cls, times: np.ndarray, rates: np.ndarray) -> Gyro:
        """Take at least two finite samples at rising times."""
        intervals = np.diff(times)
        # Some drivers stamp a burst of samples at once, so the median may be next to nothing.
        usual = np.quantile(intervals, 0.9)
        gaps = intervals > GAP_INTERVALS * max(usual, STEP)
        turns = (rates[1:] + rates[:-1]) / 2 * intervals[:, None]
        starts = np.arange(0, len(intervals), max(round(STEP / usual), 1))
        times = np.append(times[starts], times[-1])
        means = np.add.reduceat(turns, starts) / np.diff(times)[:, None]
        return cls(times, means, np.logical_or.reduceat(gaps, starts))

    def attitudes(self, times: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> Attitudes:
        """Integrate `gain * (rate - bias)`, and read the result at `times`."""
        intervals = np.diff(self.times)[:, None]
        unbiased = self.rates - bias
        rates = gain * unbiased
        steps = Rotation.from_rotvec(rates * intervals).as_matrix()
        path = _running_product(np.concatenate([np.eye(3)[None], steps]))
        index = self._interval(times)
        since = (np.clip(times, *self.times[[0, -1]]) - self.times[index])[:, None]
        rotations = path[index] @ Rotation.from_rotvec(rates[index] * since).as_matrix()

        def integral(change: np.ndarray) -> np.ndarray:
            pieces = path[:-1] * change[:, None]
            sums = np.cumsum(pieces * intervals[:, None], axis=0)
            return sums[index] - pieces[index] * (intervals[index] - since)[:, None]

        by_bias = integral(np.broadcast_to(-gain, rates.shape))
        return Attitudes(rotations, rates[index], by_bias, integral(unbiased))

    def unbroken(self, times: np.ndarray) -> np.ndarray:
        """Tell for each pair of successive times whether the gyro ran all the way between them."""
        index = self._interval(times)
        gaps_before = np.r_[0, np.cumsum(self.gaps)]
        inside = (times >= self.times[0]) & (times <= self.times[-1])
        return (gaps_before[index[1:] + 1] == gaps_before[index[:-1]]) & inside[1:] & inside[:-1]

    def travel(self, times: np.ndarray) -> np.ndarray:
        """Return the angle turned up to each time, in the gyro's unit."""
        angles = np.linalg.norm(self.rates, axis=1) * np.diff(self.times) * ~self.gaps
        return np.interp(times, self.times, np.r_[0, np.cumsum(angles)])

    def _interval(self, times: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.times, times, 'right') - 1, 0, len(self.rates) - 1)


def _running_product(matrices: np.ndarray) -> np.ndarray:
    """Return the products of the first 1, 2, 3... matrices, by pairs, in linear time."""
    if len(matrices) < 2:
        return matrices
    products = matrices.copy()
    products[1::2] = _running_product(matrices[:-1:2] @ matrices[1::2])
    products[2::2] = products[1:-1:2] @ matrices[2::2]
    return products
