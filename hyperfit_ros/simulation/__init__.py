"""Simulated sensors with known truth, for the demo, the tests and the benchmarks."""

from hyperfit_ros.simulation.beams import NO_RETURN
from hyperfit_ros.simulation.faults import DUAL_RETURN, FAULTY, WIDE_BEAM, Faults, RingOffsets
from hyperfit_ros.simulation.lidar import MID_360, OS1_64, OS1_128, VLP_16, Lidar, Sweep
from hyperfit_ros.simulation.props import FLOOR, chair, ground, hand, on_stand, person, room
from hyperfit_ros.simulation.scenes import (
    BALL,
    ELLIPSOID,
    ELLIPSOID_SCENE,
    SPHERE_SCENES,
    Crop,
    TargetScene,
    demo_room,
)
from hyperfit_ros.simulation.shapes import (
    Cuboid,
    Cylinder,
    Ellipsoid,
    Moving,
    Plane,
    Scene,
    Shape,
    Sphere,
    random_rotation,
    rigid,
    turned,
)

__all__ = [
    'BALL',
    'Crop',
    'Cuboid',
    'Cylinder',
    'DUAL_RETURN',
    'ELLIPSOID',
    'ELLIPSOID_SCENE',
    'Ellipsoid',
    'FAULTY',
    'FLOOR',
    'Faults',
    'Lidar',
    'MID_360',
    'Moving',
    'NO_RETURN',
    'OS1_128',
    'OS1_64',
    'Plane',
    'RingOffsets',
    'SPHERE_SCENES',
    'Scene',
    'Shape',
    'Sphere',
    'Sweep',
    'TargetScene',
    'VLP_16',
    'WIDE_BEAM',
    'chair',
    'demo_room',
    'ground',
    'hand',
    'on_stand',
    'person',
    'random_rotation',
    'rigid',
    'room',
    'turned',
]
