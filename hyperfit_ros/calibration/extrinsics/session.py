"""A calibration run: clouds go in, and only the ball's sightings are kept."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.extrinsics.recorder import Recorder
from hyperfit_ros.calibration.extrinsics.result import Extrinsics
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solve import calibrate_extrinsics
from hyperfit_ros.tracking import Target

RADIUS_LEEWAY = (0.7, 1.4)
"""A nominal radius only bounds the search: the ball is fitted freely between these multiples."""


class ExtrinsicsSession:
    """Tracks one ball in each sensor's clouds. The first of `sensors` is the reference.

    `radius` is the ball's nominal radius, or its least and greatest.
    """

    def __init__(self, sensors: Sequence[str], radius: float | Sequence[float]) -> None:
        if len(sensors) < 2 or len(set(sensors)) < len(sensors):
            raise ValueError(f'expected two or more different sensors, got {list(sensors)}')
        given = Target('ball', radius=radius).radius
        self.nominal_radius = given if isinstance(given, float) else None
        bounds = np.multiply(radius, RADIUS_LEEWAY) if self.nominal_radius else np.array(radius)
        smallest, largest = bounds.tolist()
        self.recorders = {name: Recorder(smallest, largest) for name in sensors}

    def add(
        self,
        sensor: str,
        points: ArrayLike,
        stamp: float,
        *,
        times: ArrayLike | None = None,
        rings: ArrayLike | None = None,
        frame: str = '',
    ) -> None:
        """Take one cloud, in its sensor's own frame and on its own clock."""
        if sensor not in self.recorders:
            raise ValueError(f'expected one of the sensors {list(self.recorders)}, got {sensor!r}')
        self.recorders[sensor].add(np.asarray(points), stamp, times, rings, frame)

    def sightings(self) -> dict[str, Sightings]:
        """Return a copy of what was seen so far, which another thread may solve."""
        return {name: recorder.sightings() for name, recorder in self.recorders.items()}

    def solve(self) -> Extrinsics:
        """Calibrate from what was seen so far, or raise FitError."""
        return calibrate_extrinsics(self.sightings(), self.nominal_radius)
