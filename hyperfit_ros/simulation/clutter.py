"""Random scenes full of things that are not balls, to try detection on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hyperfit_ros.simulation.props import FLOOR, chair, ground, hand, on_stand, person, room
from hyperfit_ros.simulation.scenes import BALL
from hyperfit_ros.simulation.shapes import Cuboid, Cylinder, Shape, Sphere, random_rotation, turned

EVERYDAY = ('person', 'person', 'dummy', 'pillar', 'drum', 'pipe', 'box', 'chair', 'bush')
DECOYS = ('bollard', 'cube')
"""Things made to resemble the ball: a post with a domed top, and a ball-sized box on a stand."""
SUPPORTS = ('stand', 'floor', 'chair', 'held', 'hand')
"""The ways in which `placed_ball` can carry a ball."""
HELMET = (0.15, 0.13, 0.135)
"""Semi-axes of the head of the kind 'helmeted', a person who appears only when asked for."""


def _spot(azimuth: float, distance: float, height: float = FLOOR) -> np.ndarray:
    return np.array([distance * np.cos(azimuth), distance * np.sin(azimuth), height])


def _bush(rng: np.random.Generator, feet: np.ndarray) -> list[Shape]:
    size = rng.uniform(0.15, 0.4)
    leaves = feet + (0, 0, rng.uniform(size, 1.5)) + rng.normal(0, size / 2, (40, 3))
    return [Cuboid(leaf, (0.12, 0.08, 0.005), random_rotation(rng)) for leaf in leaves]


def _dummy(rng: np.random.Generator, feet: np.ndarray) -> list[Shape]:
    """Return the simplest model of a person: a true sphere on a round column."""
    shoulders = feet + (0, 0, rng.uniform(1.2, 1.55))
    head = Sphere(shoulders + (0, 0, rng.uniform(0.08, 0.16)), rng.uniform(0.09, 0.11))
    return [Cylinder(feet, shoulders, rng.uniform(0.15, 0.24)), head]


def _thing(rng: np.random.Generator, kind: str, feet: np.ndarray, radius: float) -> list[Shape]:
    """Return one piece of clutter. Round ones are often as thick as the ball."""
    yaw = rng.uniform(-np.pi, np.pi)
    thickness = radius if rng.random() < 0.5 else rng.uniform(0.03, 0.4)
    top = feet + (0, 0, rng.uniform(0.3, 1.6))
    match kind:
        case 'person':
            return person(feet, yaw, rng.uniform(1.2, 1.95))
        case 'helmeted':
            return person(feet, yaw, rng.uniform(1.2, 1.95), head=HELMET)
        case 'dummy':
            return _dummy(rng, feet)
        case 'pillar':
            return [Cylinder(feet, feet + (0, 0, 4), thickness)]
        case 'drum':
            return [Cylinder(feet, top, thickness)]
        case 'pipe':
            return [Cylinder(top, top + 2 * random_rotation(rng)[0], thickness)]
        case 'box':
            size = rng.uniform(0.2, 1.2, 3)
            return [Cuboid(feet + (0, 0, size[2] / 2), size, turned(yaw))]
        case 'chair':
            return chair(feet, yaw)
        case 'bush':
            return _bush(rng, feet)
        case 'bollard':
            dome = (*feet[:2], thickness + rng.uniform(0, 0.4))
            return [Cylinder(feet, dome, thickness), Sphere(dome, thickness)]
        case 'cube':
            return on_stand(Cuboid(top, radius * rng.uniform(1.2, 2.2, 3), random_rotation(rng)))
    kinds = (*EVERYDAY, *DECOYS, 'helmeted')
    raise ValueError(f'expected one of {kinds}, got {kind!r}')


def cluttered(
    rng: np.random.Generator, radius: float = 0.15, kinds: Sequence[str] = EVERYDAY
) -> list[Shape]:
    """Return a room or open ground with twelve things 1.2-9 m away, none of them a ball."""
    lower, upper = -rng.uniform(3, 12, 3), rng.uniform(3, 12, 3)
    lower[2], upper[2] = FLOOR, rng.uniform(1.4, 4)
    scene: list[Shape] = room(lower, upper) if rng.random() < 0.7 else [ground()]
    for kind in rng.choice(kinds, 12):
        feet = _spot(rng.uniform(-np.pi, np.pi), rng.uniform(1.2, 9))
        scene += _thing(rng, kind, feet, radius)
    return scene


def placed_ball(
    rng: np.random.Generator, radius: float, distance: float, support: str = 'stand'
) -> tuple[Sphere, list[Shape]]:
    """Return a ball and its scene: a room, with a person and an equally thick pillar beside it."""
    azimuth = rng.uniform(-np.pi, np.pi)
    heights = {'floor': FLOOR + radius, 'chair': FLOOR + 0.47 + radius}
    ball = Sphere(
        _spot(azimuth, distance, heights.get(support, rng.uniform(-0.2, 0.3))), radius, BALL
    )
    left, right = rng.permutation([-1, 1]) * (radius + rng.uniform(0.45, 0.9, 2)) / distance
    pillar = _spot(azimuth + left, distance + rng.uniform(-0.3, 0.3))
    walls = np.maximum(distance + 1.5, rng.uniform(7, 10, 4))
    scene = [
        *room((-walls[0], -walls[1], FLOOR), (walls[2], walls[3], 2)),
        Cylinder(pillar, pillar + (0, 0, 3), radius),
        *person(_spot(azimuth + right, distance + rng.uniform(-0.3, 0.3)), rng.uniform(0, 7)),
    ]
    facing = azimuth + np.pi + rng.uniform(-0.6, 0.6)
    if support == 'stand':
        return ball, scene + on_stand(ball)
    if support == 'chair':
        scene += chair(_spot(azimuth, distance) + _spot(facing, max(radius - 0.22, 0), 0), facing)
    if support == 'held':
        feet = _spot(azimuth, distance) - _spot(facing, radius + rng.uniform(0.14, 0.4), 0)
        scene += person(feet, facing, holding=ball)
    if support == 'hand':
        side = _spot(facing + np.pi / 2, 1, rng.uniform(-1, 0))
        scene += hand(ball, side, ball.center + (radius + 0.6) * side)
    return ball, [*scene, ball]
