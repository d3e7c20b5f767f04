"""Fit a target from scratch in a small region that the user has vouched for."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, fit_ellipsoid, fit_sphere
from hyperfit_ros.tracking.sweep import Sweep, gate
from hyperfit_ros.tracking.target import Target

SEED_REACH = 2.2
"""Radii from a point on a target's surface that hold all of it."""


def fit_near(target: Target, place: list[float], sweep: Sweep) -> tuple[Fit, float] | None:
    """Return the fit at a place in the tracking frame and its time, if there is one."""
    reach = SEED_REACH * target.size.largest
    (patch,) = sweep.cut([gate(place, sweep.middle - sweep.stamp, reach, reach)])
    try:
        return _fit(target, patch.points, patch.origin), patch.time
    except FitError:
        return None


def _fit(target: Target, points: np.ndarray, origin: np.ndarray) -> Fit:
    if target.size.is_sphere:
        return fit_sphere(points, origin=origin, radius=target.radius)
    return fit_ellipsoid(
        points, origin=origin, semi_axes=target.semi_axes, semi_axis_range=target.semi_axis_range
    )
