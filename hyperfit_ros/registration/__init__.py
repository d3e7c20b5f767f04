"""Poses from spheres: scans registered to each other, and a sensor located in a map."""

from hyperfit_ros.registration.landmarks import Landmarks
from hyperfit_ros.registration.localizer import Localizer, Location
from hyperfit_ros.registration.network import (
    Network,
    Registration,
    register_scans,
    register_spheres,
)
from hyperfit_ros.registration.rigid import Pose

__all__ = [
    'Landmarks',
    'Localizer',
    'Location',
    'Network',
    'Pose',
    'Registration',
    'register_scans',
    'register_spheres',
]
