"""Several LIDARs on one rig, and a ball waved in front of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hyperfit_ros.simulation.lidar import OS1_64, OS1_128, VLP_16, Hits, Lidar, Sweep
from hyperfit_ros.simulation.props import FLOOR, person, room
from hyperfit_ros.simulation.scenes import BALL
from hyperfit_ros.simulation.shapes import Cylinder, Moving, Shape, Sphere, rigid, turned


class Mount(NamedTuple):
    """One sensor of a rig."""

    topic: str
    frame: str
    lidar: Lidar
    layout: str
    pose: np.ndarray
    """In the first sensor's frame."""
    start: float = 0.0
    """When its first sweep begins."""
    lateness: float = 0.0
    """How much its stamps exceed the true time. The offset to be found is minus this."""


_SIDE = rigid((0.2, -0.9, 0.1), turned(0.35, 0.03, -0.05))
_HANGING = rigid((0.6, 1.3, 0.4), turned(-0.6, 0.1, np.pi - 0.04))
MOUNTS = (
    Mount('points', 'lidar', OS1_128, 'ouster', np.eye(4)),
    Mount('points2', 'lidar2', VLP_16, 'velodyne', _SIDE, 0.043, 0.037),
    Mount('points3', 'lidar3', OS1_64, 'hesai', _HANGING, 0.071, -0.012),
)


def waved(time: float) -> np.ndarray:
    """Return the place of a ball waved 2-4 m ahead at about 1 m/s, on a path that never repeats."""
    slow = np.sin(np.array([0.71, 1.13, 1.67]) * time + (0.0, 1.0, 2.0))
    quick = np.sin(np.array([1.91, 2.39, 2.83]) * time)
    return (3.0, 0.0, 0.05) + slow * (0.8, 0.9, 0.28) + quick * (0.1, 0.1, 0.05)


@dataclass(frozen=True)
class Rig:
    """Sensors in a room, in which a ball on a pole follows `path`."""

    mounts: Sequence[Mount] = MOUNTS[:2]
    radius: float = 0.25
    path: Callable[[float], np.ndarray] = waved
    clutter: Sequence[Shape] = ()

    def scan(self, index: int, time: float, rng: np.random.Generator) -> Sweep:
        """Sweep one sensor from the true `time` on, and stamp the scan by its own clock."""
        mount, background = self.mounts[index], self._backgrounds[index]
        carried = [Sphere((0, 0, 0), self.radius, BALL), Cylinder((0, 0, 0), (0.3, 0, -1), 0.015)]
        scene = [Moving(carried, self.path)]
        scan = mount.lidar.scan(scene, rng, time, mount.pose, background=background)
        return scan._replace(stamp=time + mount.lateness)

    def record(self, duration: float, rng: np.random.Generator) -> Iterator[tuple[Mount, Sweep]]:
        """Yield every sensor's scans in the order in which they were made."""
        sweeps = [
            (float(time), index)
            for index, mount in enumerate(self.mounts)
            for time in np.arange(mount.start, duration, mount.lidar.period)
        ]
        for time, index in sorted(sweeps):
            yield self.mounts[index], self.scan(index, time, rng)

    @cached_property
    def _backgrounds(self) -> list[Hits]:
        still = [*room(), *person((5.0, -1.0, FLOOR), yaw=3.0), *self.clutter]
        rng = np.random.default_rng(0)
        return [mount.lidar.background(still, rng, mount.pose) for mount in self.mounts]
