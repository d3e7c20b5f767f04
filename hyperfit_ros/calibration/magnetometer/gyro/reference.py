"""The gyro as a reference for headings, against which any calibration can be judged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hyperfit_ros.calibration.magnetometer.gyro.attitude import Gyro
from hyperfit_ros.calibration.magnetometer.gyro.drift import Drift
from hyperfit_ros.calibration.magnetometer.gyro.model import Estimate

# Seconds for which a gyro with a known bias holds a heading to about a degree, even in flight.
HOLD_TIME = 5.0


@dataclass(frozen=True)
class HeadingReference:
    gyro: Gyro
    estimate: Estimate
    turning_axis: np.ndarray
    has_all_headings: bool
    """Whether the run went through a full circle about that axis."""

    def residuals(
        self, times: np.ndarray, fields: np.ndarray, up: np.ndarray | None = None
    ) -> np.ndarray:
        """Return by how many degrees each field's heading differs from the gyro's.

        `fields` are in the gyro's axes, and `times` are their stamps. `up` is the axis that is
        vertical on average: by default, the one about which the sensor turned most.
        """
        estimate = self.estimate
        times = np.maximum.accumulate(times) - estimate.delay
        rotations = self.gyro.attitudes(times, estimate.gain, estimate.bias).rotations
        intervals = np.where(self.gyro.unbroken(times), np.diff(times), np.inf)
        drift = Drift.unknown(intervals, 2, np.ones(len(times)))
        vertical = drift.trend(rotations @ (self.turning_axis if up is None else up), HOLD_TIME)
        vertical /= np.linalg.norm(vertical, axis=1, keepdims=True)
        east = np.cross(np.einsum('nij,nj->ni', rotations, fields), vertical)
        east /= np.linalg.norm(east, axis=1, keepdims=True) + 1e-300
        usual = drift.trend(east, HOLD_TIME)
        sines = np.sum(np.cross(usual, east) * vertical, axis=1)
        return np.degrees(np.arctan2(sines, np.sum(usual * east, axis=1)))
