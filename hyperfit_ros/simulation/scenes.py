"""Named scenes with their truth, for tests, benchmarks and the demo."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hyperfit_ros.simulation.lidar import OS1_128, VLP_16, Lidar
from hyperfit_ros.simulation.props import FLOOR, ground, on_stand, person, room
from hyperfit_ros.simulation.shapes import (
    Cuboid,
    Cylinder,
    Ellipsoid,
    Moving,
    Plane,
    Shape,
    Sphere,
    random_rotation,
    turned,
)

BALL, ELLIPSOID = 1, 2
"""Labels of the targets."""


class Crop(NamedTuple):
    """The points in a box around one target, seen from the origin."""

    points: np.ndarray
    on_target: np.ndarray
    """True for the target's own returns, without the mixed ones."""
    target: Ellipsoid
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class TargetScene:
    """A target on a stand before a wall, placed anew against the ray grid for each view."""

    name: str
    semi_axes: tuple[float, float, float]
    distance: float
    lidar: Lidar
    stand: bool = True
    margin: float = 0.15
    """Room between the target and the sides of the box."""

    @property
    def radius(self) -> float:
        return max(self.semi_axes)

    def view(self, rng: np.random.Generator) -> Crop:
        center = (self.distance, 0, 0) + rng.uniform(-0.1, 0.1, 3)
        target: Ellipsoid = Sphere(center, self.radius, BALL)
        if min(self.semi_axes) < self.radius:
            target = Ellipsoid(center, self.semi_axes, random_rotation(rng), ELLIPSOID)
        scene = [Plane((self.distance + 2, 0, 0), (1, 0, 0)), ground()]
        half = self.radius + self.margin
        scan = self.lidar.scan(
            [*scene, *(on_stand(target) if self.stand else [target])],
            rng,
            window=self.lidar.window(center, 1.5 * half),
        )
        inside = (np.abs(scan.points - center) <= half).all(axis=-1)
        on_target = (scan.labels == target.label) & ~scan.mixed
        points = scan.points[inside].astype(float)
        return Crop(points, on_target[inside], target, center - half, center + half)


SPHERE_SCENES = (
    TargetScene('r 0.15 m at 5 m, 128 rings', (0.15,) * 3, 5.0, OS1_128),
    TargetScene('r 0.25 m at 3 m, 16 rings', (0.25,) * 3, 3.0, VLP_16),
    TargetScene('r 0.0725 m at 3 m, 128 rings', (0.0725,) * 3, 3.0, OS1_128),
)
ELLIPSOID_SCENE = TargetScene('0.15, 0.2, 0.3 m at 3 m, 128 rings', (0.15, 0.2, 0.3), 3.0, OS1_128)


class DemoRoom(NamedTuple):
    """A furnished room, to cast once as a background, and the two targets that move in it."""

    still: list[Shape]
    ball: Moving
    ellipsoid: Moving


def demo_room(
    radius: float = 0.15, semi_axes: tuple[float, float, float] = (0.15, 0.2, 0.3)
) -> DemoRoom:
    """Return a room in which a ball loops 2-4 m ahead and an ellipsoid sways and turns."""
    still = [
        *room(),
        *person((5.0, -2.0, FLOOR), yaw=2.8),
        Cylinder((4.5, 2.6, FLOOR), (4.5, 2.6, 2.0), 0.15),
        Cuboid((-2.5, 3.0, FLOOR + 0.4), (1.6, 0.8, 0.8), turned(0.4)),
    ]
    ball = Moving(
        [Sphere((0, 0, 0), radius, BALL)],
        lambda t: (3 + 0.8 * np.cos(0.7 * t), 1.2 * np.sin(0.7 * t), 0.25 * np.sin(1.1 * t)),
    )
    ellipsoid = Moving(
        [Ellipsoid((0, 0, 0), semi_axes, label=ELLIPSOID)],
        lambda t: (0.8 + 0.4 * np.sin(0.5 * t), -2.4, 0.1 * np.cos(0.5 * t)),
        lambda t: turned(0.3 * t, 0.6),
    )
    return DemoRoom(still, ball, ellipsoid)
