"""Moving scenes with their truth, and a loop that runs a tracker through them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from benchmarks import sensors
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Track, Tracker

Path3 = Callable[[float], np.ndarray]
CHI2_95 = 7.815
"""Squared Mahalanobis radius of the 95% region in three dimensions."""


def still(place: Sequence[float]) -> Path3:
    return line(place, (0, 0, 0))


def line(start: Sequence[float], velocity: Sequence[float]) -> Path3:
    return lambda t: np.array(start) + t * np.array(velocity)


def sines(middle: Sequence[float], amplitudes: Sequence[float], hertz: Sequence[float]) -> Path3:
    return lambda t: middle + np.array(amplitudes) * np.sin(2 * np.pi * np.array(hertz) * t)


def circle(radius: float, speed: float, height: float = 0.0, phase: float = 0.0) -> Path3:
    """Round the sensor."""

    def path(t: float) -> np.ndarray:
        angle = phase + speed * t / radius
        return np.array([radius * np.cos(angle), radius * np.sin(angle), height])

    return path


def driving(speed: float = 0.3, turn_rate: float = 0.5) -> Callable[[float], np.ndarray]:
    """The pose of a robot that drives and turns."""

    def pose(t: float) -> np.ndarray:
        yaw = turn_rate * t
        place = speed / turn_rate * np.array([np.sin(yaw), 1 - np.cos(yaw), 0])
        return sim.rigid(place, sim.turned(yaw))

    return pose


class Step(NamedTuple):
    """One target in one scan."""

    track: Track
    path: Path3
    visible: int
    """Rays that ended on it."""

    @property
    def fit_error(self) -> np.ndarray:
        return self.track.fit.center - self.path(self.track.stamp)

    @property
    def error(self) -> np.ndarray:
        return self.track.center - self.path(self.track.stamp)

    @property
    def covered(self) -> bool:
        return self.error @ np.linalg.solve(self.track.covariance[:3, :3], self.error) < CHI2_95


def fitted(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.track.fit]


@dataclass
class Scene:
    """Balls on paths, by name, among things that may stand still or move."""

    paths: Mapping[str, Path3]
    radius: float = 0.15
    lidar: sim.Lidar = sensors.OS1_128
    fixed: Sequence[sim.Shape] = field(default_factory=sim.room)
    moving: Sequence[sim.Moving] = ()
    pose: Callable[[float], np.ndarray] | None = None

    def scans(self, count: int, seed: int = 0, start: float = 0.0) -> Iterator[sim.Sweep]:
        rng, lidar = np.random.default_rng(seed), sensors.another_unit(self.lidar, seed)
        things = [*self.moving] + [
            sim.Moving([sim.Sphere((0, 0, 0), self.radius, label)], path)
            for label, path in enumerate(self.paths.values(), 1)
        ]
        background = None if self.pose else lidar.background(self.fixed, rng)
        if self.pose or lidar.scattered:
            things, background = [*self.fixed, *things], None
        for index in range(count):
            stamp = start + index * lidar.period
            yield lidar.scan(things, rng, stamp, self.pose, background=background)

    def play(
        self, tracker: Tracker, count: int, seed: int = 0, start: float = 0.0
    ) -> dict[str, list[Step]]:
        """Return every step of each of the tracker's targets."""
        steps: dict[str, list[Step]] = {target.name: [] for target in tracker.targets}
        for scan in self.scans(count, seed, start):
            tracks = tracker.update(
                scan.points, scan.stamp, times=scan.times, sensor_pose=self.pose
            )
            for label, (name, path) in enumerate(self.paths.items(), 1):
                if name in steps:
                    visible = int(np.count_nonzero(scan.labels == label))
                    steps[name].append(Step(tracks[name], path, visible))
        return steps


def crossing() -> Scene:
    """Two equal balls cross at 0.8 m/s before a turning robot. A screen then hides one for 1 s."""
    paths = {
        'near': line((3.3, -1.2, 0), (0, 0.8, 0)),
        'far': line((4.4, 1.6, 0), (0, -0.8, 0)),
    }
    screen = sim.Cuboid((3.75, -0.95, 0), (0.05, 1.0, 2.0))
    return Scene(paths, fixed=[*sim.room(), screen], pose=driving())
