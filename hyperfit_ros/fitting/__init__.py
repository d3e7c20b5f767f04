"""The statistical model and its EM: spheres and ellipsoids from noisy points among outliers."""

from hyperfit_ros.fitting.api import fit_ellipsoid, fit_sphere
from hyperfit_ros.fitting.noise import NoisePool
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.warm import refine

__all__ = [
    'EllipsoidFit',
    'Fit',
    'NoisePool',
    'Size',
    'SphereFit',
    'fit_ellipsoid',
    'fit_sphere',
    'refine',
]
