"""The circles in which a 2-D scanner's plane may cut the ball.

One scan cannot tell the ball from a leg or a pillar, so every arc of a fitting size is kept. The
other sensors decide among them.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.field_of_view import FieldOfView
from hyperfit_ros.calibration.extrinsics.recorders.base import Detection, Recorder
from hyperfit_ros.calibration.extrinsics.recorders.clouds import CloudReading
from hyperfit_ros.sensors.scan import are_returns

_GAP = 0.6  # ball radii between neighbouring points that end an arc
_SMALLEST_CUT = 0.4  # ball radii; nearer a pole, the rays only graze the ball
_FEWEST_POINTS = 5
_CORE = 0.87  # of the half-width; beyond it, returns are mixed or lost
_OUTLINE_ERROR = 0.06  # ball radii by which wide beams and a pole move the ends of an arc
_LEAST_NOISE = 0.001  # m
_ROUNDS = 6


class ArcRecorder(Recorder[CloudReading]):
    least_interval = 0.045

    def __init__(self, bounds: tuple[float, float], counted: bool) -> None:
        super().__init__('scanner', float(np.mean(bounds)), counted)
        self._largest = bounds[1]
        self._smallest = _SMALLEST_CUT * bounds[0]

    def wants(self, stamp: float) -> bool:
        """The ball leaves the plane all the time, so there is no pause when it is lost."""
        return not 0 <= stamp - self._stamp <= (0 if self._counted else self.least_interval)

    def _follow(self, reading: CloudReading, stamp: float) -> None:
        return None

    def _switch_to(self, detection: Detection) -> None:
        pass

    def _search(self, reading: CloudReading, stamp: float) -> list[Detection]:
        rays = np.asarray(reading.points, float).reshape(-1, 3)
        delays = np.zeros(len(rays)) if reading.times is None else np.ravel(reading.times)
        valid = np.flatnonzero(are_returns(rays))
        self.reason = "the scan has no arc of the ball's size"
        if len(valid) < _FEWEST_POINTS:
            return []
        self._view = self._view or FieldOfView.of(rays, self.kind)
        points = rays[valid, 0] + 1j * rays[valid, 1]
        found = []
        for segment in self._segments(points):
            times = delays[valid[segment]]
            # Across the seam of a full turn, an arc's two ends are a whole scan apart in time.
            is_torn = np.ptp(times) > np.ptp(delays) / 2
            if not is_torn and (arc := self._fit(points[segment], stamp + times.mean())):
                found.append(arc)
        return found

    def _segments(self, points: np.ndarray) -> list[np.ndarray]:
        """Return the indices of each run of neighbouring points that is no wider than the ball."""
        order = np.argsort(np.angle(points))
        gaps = abs(points[order] - points[np.roll(order, 1)])
        order, gaps = np.roll(order, -gaps.argmax()), np.roll(gaps, -gaps.argmax())
        starts = np.union1d(0, np.flatnonzero(gaps > _GAP * self.radius))
        ends = np.append(starts[1:], len(order))
        widths = abs(points[order[starts]] - points[order[ends - 1]])
        fitting = (ends - starts > _FEWEST_POINTS) & (widths < 2 * self._largest)
        return [order[start:end] for start, end in zip(starts[fitting], ends[fitting], strict=True)]

    def _fit(self, points: np.ndarray, time: float) -> Detection | None:
        """Fit a circle to the ranges of points x + iy, starting from the arc's two ends."""
        facing = np.exp(1j * (np.angle(points[0]) + np.angle(points[-1] / points[0]) / 2))
        angles, ranges = np.angle(points / facing), abs(points)
        sine = np.sin(angles[-1] * len(points) / (len(points) - 1))
        core = abs(np.sin(angles)) < _CORE * sine
        if core.sum() < _FEWEST_POINTS:
            return None
        distance = np.median(ranges[core]) / (1 - 0.9 * sine)
        outline = np.array([distance, 0.0, distance * sine])
        if not self._smallest < outline[2] < self._largest:
            return None
        noise = max(_LEAST_NOISE, np.median(abs(np.diff(ranges[core], 2))) / (0.675 * 6**0.5))
        circle, covariance, scatter = _fit_ranges(
            angles[core], ranges[core], outline, _OUTLINE_ERROR * self.radius
        )
        is_round = scatter < 2 * noise + 0.02 * self.radius
        if not (is_round and abs(circle[2] / outline[2] - 1) < 0.3):
            return None
        center = facing * complex(*circle[:2])
        to_frame = np.array(
            [[facing.real, -facing.imag, 0], [facing.imag, facing.real, 0], [0, 0, 0], [0, 0, 1]]
        )
        covariance = to_frame @ covariance @ to_frame.T
        covariance[2, 2] = covariance[3, 3]  # a stand-in: the height follows from the radius
        place = np.array([center.real, center.imag, 0])
        return Detection(time, place, circle[2], covariance, scatter)


def _fit_ranges(
    angles: np.ndarray, ranges: np.ndarray, outline: np.ndarray, outline_error: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a circle (x, y, radius), its covariance, and the scatter of the ranges about it.

    The errors lie along the rays. The `outline` is a prior on y and the radius.
    """
    cos, sin = np.cos(angles), np.sin(angles)
    prior = np.diag([0.0, 1.0, 1.0]) / outline_error**2
    circle = outline.copy()
    for _ in range(_ROUNDS):
        x, y, radius = circle
        aside = y * cos - x * sin
        depth = np.sqrt(np.maximum(radius**2 - aside**2, (0.3 * outline[2]) ** 2))
        misses = ranges - (x * cos + y * sin - depth)
        slopes = np.array([cos - aside * sin / depth, sin + aside * cos / depth, -radius / depth])
        spread = max(_LEAST_NOISE, np.sqrt(misses @ misses / (len(misses) - 3)))
        weighted = slopes * (1.2 / (spread**2 + misses**2 / 5))  # Student-t, 5 degrees of freedom
        covariance = np.linalg.inv(weighted @ slopes.T + prior)
        circle += covariance @ (weighted @ misses + prior @ (outline - circle))
    return circle, covariance, float(spread)
