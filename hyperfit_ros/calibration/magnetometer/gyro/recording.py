"""A magnetometer's samples beside a gyro's log, reduced to what the fit needs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hyperfit_ros.calibration.magnetometer.gyro.attitude import Gyro

# Seconds over which samples are averaged. Vehicles and hands move far more slowly, and a fast
# sensor's noise is not white within them.
AVERAGING_TIME = 0.04
# With more averages than this, a real sensor's faults outweigh its noise many times over.
MAX_AVERAGES = 6000
# Share of the averages kept that are spread evenly in time. The rest go where the sensor turns.
EVEN_SHARE = 0.3


@dataclass(frozen=True)
class Recording:
    """Short averages of the samples, in time order."""

    times: np.ndarray
    samples: np.ndarray
    current: np.ndarray
    """Zeros if none was logged."""
    current_rate: np.ndarray
    first: np.ndarray
    """Index of the first sample in each average."""
    sizes: np.ndarray
    gyro: Gyro

    @classmethod
    def of(
        cls, times: np.ndarray, samples: np.ndarray, current: np.ndarray, gyro: Gyro
    ) -> Recording:
        first = np.flatnonzero(np.diff(np.floor(times / AVERAGING_TIME + 0.25), prepend=-np.inf))
        sizes = np.diff(first, append=len(times))
        means = np.add.reduceat(np.column_stack([times, current, samples]), first) / sizes[:, None]
        times, current, samples = means[:, 0], means[:, 1], means[:, 2:]
        rate = np.gradient(current, times) if len(times) > 1 else np.zeros(1)
        whole = cls(times, samples, current, rate, first, sizes, gyro)
        if len(times) <= MAX_AVERAGES:
            return whole
        travel = gyro.travel(times)
        travel = (travel - travel[0]) / (np.ptp(travel) or 1)
        progress = np.linspace(0, EVEN_SHARE, len(times)) + (1 - EVEN_SHARE) * travel
        return whole[np.flatnonzero(np.diff(np.floor(progress * MAX_AVERAGES), prepend=-1))]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: np.ndarray | slice) -> Recording:
        columns = {name: value[rows] for name, value in vars(self).items() if name != 'gyro'}
        return replace(self, **columns)

    def plausible(self) -> np.ndarray:
        """Mark the averages that are not far from both of their neighbours."""
        steps = np.linalg.norm(np.diff(self.samples, axis=0), axis=1)
        nearest = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
        return nearest <= 5 * np.quantile(nearest, 0.9)
