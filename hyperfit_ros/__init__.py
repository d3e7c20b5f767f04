"""Fit, find and track spheres and ellipsoids in point clouds, and calibrate sensors with them.

Names load on first use, so that the command line starts at once. Nothing here imports ROS.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = '0.1.0'

_HOMES = {
    'FitError': 'errors',
    'InputError': 'errors',
    'fit_sphere': 'fitting',
    'fit_ellipsoid': 'fitting',
    'SphereFit': 'fitting',
    'EllipsoidFit': 'fitting',
    'Box': 'tracking',
    'Target': 'tracking',
    'Track': 'tracking',
    'Tracker': 'tracking',
    'find_spheres': 'tracking.detection',
    'LidarModel': 'sensors.lidar_model',
    'Camera': 'vision',
    'find_spheres_in_image': 'vision',
    'view_cloud': 'io.cloud',
    'register_spheres': 'registration',
    'Localizer': 'registration',
    'calibrate_magnetometer': 'calibration.magnetometer',
    'calibrate_extrinsics': 'calibration.extrinsics',
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    globals()[name] = getattr(import_module(f'{__name__}.{_HOMES[name]}'), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, '__version__']
