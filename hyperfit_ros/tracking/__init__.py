"""Follow spheres and ellipsoids through a stream of point clouds.

Names load on first use, so that reading a message's times does not start the compiler.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperfit_ros.tracking.box import Box
    from hyperfit_ros.tracking.point_times import PointTimes
    from hyperfit_ros.tracking.target import Target, Track
    from hyperfit_ros.tracking.tracker import Tracker

__all__ = ['Box', 'PointTimes', 'Target', 'Track', 'Tracker']
_HOMES = dict(zip(__all__, ['box', 'point_times', 'target', 'target', 'tracker'], strict=True))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_HOMES[name]}'), name)
