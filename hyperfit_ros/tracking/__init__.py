"""Follow spheres and ellipsoids through a stream of point clouds."""

from hyperfit_ros.tracking.box import Box
from hyperfit_ros.tracking.target import Target
from hyperfit_ros.tracking.track import Track
from hyperfit_ros.tracking.tracker import Tracker

__all__ = ['Box', 'Target', 'Track', 'Tracker']
