"""The filter on one target's centre, velocity and size. It takes each measurement once."""

from __future__ import annotations

import copy

import numpy as np

from hyperfit_ros.fitting import Fit, Size
from hyperfit_ros.tracking.motion_models import MODELS, advance
from hyperfit_ros.tracking.stamps import LATE_LIMIT

FIRST_SPEED = 2.0
"""Standard deviation of each component of a new target's velocity, in m/s."""
FIRST_PUSH = 0.25
"""Seconds of a model's jerk that a new target's acceleration may have built up."""
_MEMORY = 1.5 * LATE_LIMIT
_NO_VALUES = np.frombuffer(b'')  # read-only like a fit's arrays, so that one kernel serves both
_NO_COVARIANCE = _NO_VALUES.reshape(0, 0)

Measurement = tuple[float, np.ndarray, np.ndarray]
"""A time; the centre, then the size if it was estimated; a covariance that begins with theirs."""


def measurement_of(fit: Fit, time: float, size: Size) -> Measurement:
    if size.semi_axes:
        return time, fit.center, fit.covariance
    values = np.concatenate((fit.center, fit.semi_axes[: 1 if size.is_sphere else 3]))
    values.setflags(write=False)
    return time, values, fit.covariance


class Estimate:
    """The belief at one time, after predicting `bank` by `dt` and taking in any measurement.

    `mean` is centre, velocity, size and acceleration. The errors are RMS lengths.
    """

    __slots__ = ('bank', 'center_error', 'log_likelihood', 'mean', 'time', 'velocity_error')

    def __init__(
        self, bank: np.ndarray, dt: float, time: float, values: np.ndarray, covariance: np.ndarray
    ) -> None:
        self.time, self.bank = time, np.empty(bank.shape)
        summary = advance(bank, dt, values, covariance, self.bank)
        self.center_error, self.velocity_error, self.log_likelihood = summary
        self.mean: list[float] = self.bank[-1, -1, :-1].tolist()

    @property
    def covariance(self) -> np.ndarray:
        """Of centre, velocity and size."""
        return self.bank[-1, :-4, :-4]


class Motion:
    """A filter that keeps its last steps, so that a late measurement goes in at its own time."""

    def __init__(self, first: Measurement, size: Size) -> None:
        self._size = size
        self._steps: list[tuple[Measurement, Estimate]] = []
        self.correct(first)

    @property
    def newest(self) -> Estimate:
        return self._steps[-1][1]

    def predict(self, time: float) -> Estimate:
        earlier = (estimate for _, estimate in reversed(self._steps) if estimate.time <= time)
        last = next(earlier, self._steps[0][1])
        return Estimate(last.bank, time - last.time, time, _NO_VALUES, _NO_COVARIANCE)

    def correct(self, measurement: Measurement) -> Estimate:
        """Take in a measurement, and return the estimate at its time."""
        steps, time, later = self._steps, measurement[0], []
        while steps and steps[-1][1].time > time:
            later.append(steps.pop()[0])
        if steps:
            last = steps[-1][1]
            estimate = Estimate(last.bank, time - last.time, *measurement)
        else:
            estimate = Estimate(self._ignorance(measurement[1].tolist()), 0.0, *measurement)
        steps.append((measurement, estimate))
        if len(steps) > 2 and steps[1][1].time < time - _MEMORY:
            del steps[0]
        while later:
            self.correct(later.pop())
        return estimate

    def supposing(self, measurement: Measurement) -> Estimate:
        """Return what `correct` would, and leave the filter as it is."""
        trial = copy.copy(self)
        trial._steps = list(self._steps)
        return trial.correct(measurement)

    def retract(self, time: float) -> None:
        """Take back the newest measurement if it was made at `time` and is not the only one."""
        if len(self._steps) > 1 and self.newest.time == time:
            del self._steps[-1]

    def _ignorance(self, values: list[float]) -> np.ndarray:
        """Return a prior so wide that the first measurement decides centre and size alone."""
        known = self._size.semi_axes
        size = known[: 1 if self._size.is_sphere else 3] if known else values[3:]
        wide = (10 * size[-1]) ** 2
        variances = [wide] * 3 + [FIRST_SPEED**2] * 3 + [0 if known else wide] * len(size)
        bank = np.zeros((len(MODELS) + 1, 10 + len(size), 10 + len(size)))
        for belief, (*_, jerk) in zip(bank, MODELS, strict=False):
            np.fill_diagonal(belief, [*variances, *[jerk * FIRST_PUSH] * 3, 1 / len(MODELS)])
            belief[-1, :3], belief[-1, 6:-4] = values[:3], size
        return bank
