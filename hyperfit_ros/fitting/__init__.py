"""The statistical models: spheres and ellipsoids from noisy points among outliers."""

from hyperfit_ros.fitting.api import fit_ellipsoid, fit_sphere
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size

__all__ = ['EllipsoidFit', 'Fit', 'Size', 'SphereFit', 'fit_ellipsoid', 'fit_sphere']
