"""Find spheres and ellipsoids in a whole scan, given only their size."""

from hyperfit_ros.tracking.detection.api import Search, find_spheres, search

__all__ = ['Search', 'find_spheres', 'search']
