"""The filter on one target's centre, velocity and size. It takes each measurement once."""

from __future__ import annotations

import copy
import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.tracking.motion_models import MODELS, advance
from hyperfit_ros.tracking.stamps import LATE_LIMIT

FIRST_SPEED = 2.0
"""Standard deviation of each component of a new target's velocity, in m/s."""
_MEMORY = 1.5 * LATE_LIMIT
_NO_VALUES, _NO_COVARIANCE = np.empty(0), np.empty((0, 0))


class Measurement(NamedTuple):
    time: float
    values: np.ndarray
    """The centre, then the size if it was estimated."""
    covariance: np.ndarray
    """Of `values`; further rows and columns are ignored."""


class Estimate:
    """The filter's belief at one time. `mean` is centre, velocity, size, acceleration."""

    __slots__ = ('_model', 'bank', 'mean', 'time')

    def __init__(self, time: float, bank: np.ndarray, model: int) -> None:
        self.time, self.bank, self._model = time, bank, model
        self.mean: list[float] = bank[-1, -1, :-1].tolist()

    def then(
        self, time: float, values: np.ndarray = _NO_VALUES, covariance: np.ndarray = _NO_COVARIANCE
    ) -> Estimate:
        """Predict for another time, and take in the measurement if there is one."""
        bank = np.empty(self.bank.shape)
        return Estimate(time, bank, advance(self.bank, time - self.time, values, covariance, bank))

    @property
    def covariance(self) -> np.ndarray:
        """Of centre, velocity and size."""
        return self.bank[-1, :-4, :-4]

    @property
    def center_error(self) -> float:
        """The centre's RMS error."""
        entry = self.bank.item
        return math.sqrt(abs(entry(-1, 0, 0) + entry(-1, 1, 1) + entry(-1, 2, 2)))

    @property
    def velocity_error(self) -> float:
        """The velocity's RMS error, if the target goes on moving as it most probably has."""
        entry, model = self.bank.item, self._model
        if entry(model, -1, -1) < 0.5:
            model = -1
        return math.sqrt(abs(entry(model, 3, 3) + entry(model, 4, 4) + entry(model, 5, 5)))

    @property
    def log_likelihood(self) -> float:
        """Of the measurement that led here, up to a constant."""
        return self.bank.item(-1, -1, -1)


class Motion:
    """A filter that keeps its last steps, so that a late measurement goes in at its own time."""

    def __init__(self, first: Measurement, size: list[float]) -> None:
        """Start from one measurement. `size` is its radius or semi-axes, measured or known."""
        self._size = size
        self._measurements: list[Measurement] = []
        self._estimates: list[Estimate] = []
        self.correct(first)

    @property
    def newest(self) -> Estimate:
        return self._estimates[-1]

    def predict(self, time: float) -> Estimate:
        return self._estimates[max(self._count_until(time) - 1, 0)].then(time)

    def correct(self, measurement: Measurement) -> Estimate:
        """Take in a measurement, and return the estimate at its time."""
        measurements, estimates = self._measurements, self._estimates
        index = self._count_until(measurement.time)
        measurements.insert(index, measurement)
        del estimates[index:]
        estimate = estimates[-1] if estimates else self._ignorance(measurement)
        for step in measurements[index:]:
            estimate = estimate.then(*step)
            estimates.append(estimate)
        result = estimates[index]
        if len(estimates) > 2 and estimates[1].time < estimate.time - _MEMORY:
            del measurements[0], estimates[0]
        return result

    def retract(self, time: float) -> None:
        """Take back the newest measurement if it was made at `time` and is not the only one."""
        if len(self._estimates) > 1 and self.newest.time == time:
            del self._measurements[-1], self._estimates[-1]

    def supposing(self, measurement: Measurement) -> Estimate:
        """Return what `correct` would, and leave the filter as it is."""
        trial = copy.copy(self)
        trial._measurements, trial._estimates = list(self._measurements), list(self._estimates)
        return trial.correct(measurement)

    def _count_until(self, time: float) -> int:
        count = len(self._estimates)
        while count and self._estimates[count - 1].time > time:
            count -= 1
        return count

    def _ignorance(self, measurement: Measurement) -> Estimate:
        """Return a prior so wide that the first measurement decides centre and size alone."""
        size, wide = self._size, 100 * max(self._size) ** 2
        size_variance = [wide * (len(measurement.values) > 3)] * len(size)
        bank = np.zeros((len(MODELS) + 1, 10 + len(size), 10 + len(size)))
        for belief, (*_, jerk) in zip(bank, MODELS, strict=False):
            variances = [wide] * 3 + [FIRST_SPEED**2] * 3 + size_variance + [jerk / 4] * 3
            np.fill_diagonal(belief, [*variances, 1 / len(MODELS)])
            belief[-1, :3], belief[-1, 6:-4] = measurement.values[:3], size
        return Estimate(measurement.time, bank, 0)
