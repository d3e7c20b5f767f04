"""Things built from several shapes: rooms, stands, people and furniture."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.simulation.shapes import Cuboid, Cylinder, Ellipsoid, Plane, Shape, Sphere, turned

FLOOR = -1.0
"""The floor's default height: the sensor is at the origin, 1 m above it."""


def ground(height: float = FLOOR) -> Plane:
    return Plane((0, 0, height), (0, 0, 1))


def room(lower: ArrayLike = (-7, -6, FLOOR), upper: ArrayLike = (8, 7, 2)) -> list[Shape]:
    """Return the floor, ceiling and walls between two corners."""
    return [Plane(corner, normal) for corner in (lower, upper) for normal in np.eye(3)]


def on_stand(target: Shape, floor: float = FLOOR, thickness: float = 0.04) -> list[Shape]:
    """Return the target and a pole that carries it."""
    x, y, _ = target.center
    return [target, Cylinder((x, y, floor), target.center, thickness / 2)]


def hand(ball: Sphere, side: ArrayLike, shoulder: ArrayLike) -> list[Shape]:
    """Return a hand on the `side` (a direction) of a ball, and its arm."""
    palm = ball.center + (ball.radius + 0.01) * np.array(side) / np.linalg.norm(side)
    return [Ellipsoid(palm, (0.05, 0.035, 0.06)), Cylinder(palm, shoulder, 0.04)]


def person(
    feet: ArrayLike,
    yaw: float = 0.0,
    height: float = 1.75,
    holding: Sphere | None = None,
    head: ArrayLike | None = None,
) -> list[Shape]:
    """Return someone who stands at `feet` and faces along `yaw`, with any ball in both hands.

    `head` gives the head's semi-axes in metres: forward, sideways and up. Without it, the head is
    nearly a sphere of radius 0.1 m. The ball itself is not in the result.
    """
    facing, scale = turned(yaw), height / 1.75
    if head is None:
        head = scale**0.3 * np.array([0.1, 0.085, 0.115])

    def at(forward: float, left: float, up: float) -> np.ndarray:
        return np.array(feet) + scale * facing @ (forward, left, up)

    parts: list[Shape] = [
        Ellipsoid(at(0.01, 0, 1.635), head, facing),
        Cylinder(at(0, 0, 1.42), at(0, 0, 1.6), 0.055 * scale),
        Ellipsoid(at(0, 0, 1.17), scale * np.array([0.13, 0.19, 0.34]), facing),
        Ellipsoid(at(0, 0, 0.9), scale * np.array([0.125, 0.18, 0.17]), facing),
        Cylinder(at(0, -0.19, 1.41), at(0, 0.19, 1.41), 0.06 * scale),
    ]
    for side in (-1, 1):
        shoulder, knee = at(0, 0.22 * side, 1.41), at(0.02, 0.1 * side, 0.48)
        parts.append(Cylinder(at(0, 0.09 * side, 0.9), knee, 0.08 * scale))
        parts.append(Cylinder(knee, at(0, 0.11 * side, 0), 0.058 * scale))
        if holding:
            parts += hand(holding, facing @ (-0.3, side, 0), shoulder)
        else:
            parts.append(Cylinder(shoulder, at(0.04, 0.27 * side, 0.8), 0.045 * scale))
    return parts


def chair(feet: ArrayLike, yaw: float = 0.0) -> list[Shape]:
    """Return a chair that faces along `yaw`. The top of its seat is 0.47 m above `feet`."""
    facing = turned(yaw)
    seat = Cuboid(np.add(feet, (0, 0, 0.45)), (0.45, 0.45, 0.04), facing)
    back = Cuboid(feet + facing @ (-0.24, 0, 0.72), (0.03, 0.45, 0.35), facing)
    corners = [feet + facing @ (x, y, 0) for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    return [seat, back, *(Cylinder(foot, foot + (0, 0, 0.45), 0.015) for foot in corners)]
