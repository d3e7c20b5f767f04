"""Fit a target from scratch where the user points, or where a cloud was cropped to it."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, fit_ellipsoid, fit_sphere
from hyperfit_ros.tracking.sweep import Sweep, gate
from hyperfit_ros.tracking.target import Target

SEED_REACH = 2.2
"""Radii from a point on a target's surface that hold all of it."""
LONE_SHARE = 0.7
"""Share of a cloud's returns that must lie on a target for the cloud to be that target."""
LONE_NOISE = 0.2
"""Radii. With no surroundings to judge by, a rougher surface could be any lump."""
SAMPLE = 64


def fit_alone(target: Target, sweep: Sweep) -> tuple[Fit, float] | None:
    """Return the fit and its time, if the cloud holds little else.

    A search judges a target by the rays around it, and such a cloud has none.
    """
    spots = np.unravel_index(
        np.linspace(0, sweep.size - 1, SAMPLE, dtype=int), sweep.cloud.shape[:-1]
    )
    sample = sweep.cloud[spots]
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)].astype(np.float64)
    if not len(sample):
        return None
    middle = np.median(sample, axis=0)
    if np.mean(np.abs(sample - middle).max(axis=1) < SEED_REACH * target.size.largest) < LONE_SHARE:
        return None
    found = fit_near(target, sweep.roughly_mapped(middle)[0].tolist(), sweep)
    if not found:
        return None
    fit = found[0]
    smooth = fit.sigma_range + 2 * fit.sigma_lateral < LONE_NOISE * fit.semi_axes[0]
    return found if smooth and fit.inliers >= LONE_SHARE * sweep.count_returns(None, 0)[0] else None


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
