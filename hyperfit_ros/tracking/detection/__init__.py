"""Find spheres and ellipsoids in a whole scan, given only their size."""

from hyperfit_ros.tracking.detection.api import find_spheres
from hyperfit_ros.tracking.detection.finder import Search, search

__all__ = ['Search', 'find_spheres', 'search']
