"""Several sensors on one rig, and a ball waved in front of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.simulation.camera import FISHEYE, PINHOLE, Backdrop, RenderedCamera, Shot
from hyperfit_ros.simulation.faults import FAULTY, Faults
from hyperfit_ros.simulation.lidar import OS1_64, OS1_128, VLP_16, Hits, Lidar, Sweep
from hyperfit_ros.simulation.props import FLOOR, person, room
from hyperfit_ros.simulation.scenes import BALL
from hyperfit_ros.simulation.shapes import Cylinder, Moving, Shape, Sphere, rigid, turned


class Mount(NamedTuple):
    """One LIDAR or 2-D scanner of a rig."""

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

    def faulty(self, seed: int = 0) -> Mount:
        """Return this sensor with an ordinary LIDAR's faults, of which `seed` chooses the unit."""
        return self._replace(lidar=replace(self.lidar, faults=replace(FAULTY, seed=seed)))


class CameraMount(NamedTuple):
    """One camera of a rig. The other fields are those of a `Mount`."""

    topic: str
    frame: str
    camera: RenderedCamera
    pose: np.ndarray
    """Of its optical frame."""
    start: float = 0.0
    lateness: float = 0.0


def optical(position: ArrayLike, yaw: float, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Return the pose of an optical frame that looks along x when its angles are zero."""
    return rigid(position, turned(yaw, pitch, roll) @ turned(-np.pi / 2, 0, -np.pi / 2))


_SIDE = rigid((0.2, -0.9, 0.1), turned(0.35, 0.03, -0.05))
_HANGING = rigid((0.6, 1.3, 0.4), turned(-0.6, 0.1, np.pi - 0.04))
MOUNTS = (
    Mount('points', 'lidar', OS1_128, 'ouster', np.eye(4)),
    Mount('points2', 'lidar2', VLP_16, 'velodyne', _SIDE, 0.043, 0.037),
    Mount('points3', 'lidar3', OS1_64, 'hesai', _HANGING, 0.071, -0.012),
)
CAMERAS = (
    CameraMount(
        'camera/image_raw',
        'camera',
        PINHOLE,
        optical((0.1, 0.3, -0.15), -0.08, -0.03, 0.02),
        0.013,
        0.052,
    ),
    CameraMount(
        'fisheye/image_raw',
        'fisheye',
        FISHEYE,
        optical((0.5, -0.6, 0.2), 0.5, 0.1, -0.1),
        0.027,
        -0.021,
    ),
)
_PLANAR = Lidar(
    rings=1,
    columns=1080,
    vertical_fov=(0.0, 0.0),
    horizontal_fov=(-135.0, 135.0),
    range_noise=0.01,
    period=0.05,
    faults=Faults(beam_divergence=0.003, min_incidence_cosine=0.2),
)
SCANNER = Mount(
    'scan', 'laser', _PLANAR, '', rigid((0.4, 0.2, -0.05), turned(0.2, -0.02, 0.03)), 0.009, 0.024
)
"""A 2-D scanner, with rays a quarter of a degree apart."""
_POLE = Cylinder((0, 0, 0), (0.3, 0, -1), 0.015)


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
    cameras: Sequence[CameraMount] = ()

    def scan(self, index: int, time: float, rng: np.random.Generator) -> Sweep:
        """Sweep one sensor from the true `time` on, and stamp the scan by its own clock."""
        mount, background = self.mounts[index], self._backgrounds[index]
        carried = [Sphere((0, 0, 0), self.radius, BALL), _POLE]
        scene = [Moving(carried, self.path)]
        scan = mount.lidar.scan(scene, rng, time, mount.pose, background=background)
        return scan._replace(stamp=time + mount.lateness)

    def shoot(self, index: int, time: float, rng: np.random.Generator) -> Shot:
        """Take one camera's picture at the true `time`, and stamp it by its own clock."""
        mount, center = self.cameras[index], self.path(time)
        pole = (center, center + 2 * _POLE.center)
        image = mount.camera.render(self._backdrops[index], center, self.radius, pole, rng)
        return Shot(image, time + mount.lateness)

    def record(self, duration: float, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
        """Yield (Mount, Sweep) and (CameraMount, Shot) in the order in which they were made."""
        mounts: list[Mount | CameraMount] = [*self.mounts, *self.cameras]
        periods = [m.lidar.period for m in self.mounts] + [m.camera.period for m in self.cameras]
        readings = [
            (float(time), index)
            for index, (mount, period) in enumerate(zip(mounts, periods, strict=True))
            for time in np.arange(mount.start, duration, period)
        ]
        for time, index in sorted(readings):
            camera = index - len(self.mounts)
            reading = self.scan(index, time, rng) if camera < 0 else self.shoot(camera, time, rng)
            yield mounts[index], reading

    @cached_property
    def _still(self) -> list[Shape]:
        return [*room(), *person((5.0, -1.0, FLOOR), yaw=3.0), *self.clutter]

    @cached_property
    def _backgrounds(self) -> list[Hits]:
        rng = np.random.default_rng(0)
        return [mount.lidar.background(self._still, rng, mount.pose) for mount in self.mounts]

    @cached_property
    def _backdrops(self) -> list[Backdrop]:
        return [mount.camera.backdrop(self._still, mount.pose) for mount in self.cameras]
