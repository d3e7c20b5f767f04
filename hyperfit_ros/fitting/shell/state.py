"""The state of a shell fit. Lengths are in the points' own unit."""

from __future__ import annotations

from functools import cache

import numpy as np

from hyperfit_ros.fitting.outcome import outcome_record
from hyperfit_ros.fitting.shape import equations_record, shape_record
from hyperfit_ros.jit import record

FIXED, TOWARDS_SENSOR, FREE_KAPPA, FREE_MU, FREE = range(5)
"""Which parts of the von Mises-Fisher prior on u are given, and which are estimated."""

NEAR, TAIL = 1.5, 4.0
"""Outliers are taken to be uniform within this many radii of the centre, plus these deviations."""
BLOCK = 64
"""Points per E-step call: few enough that their rows stay in the first-level cache."""
SAMPLE = 128
"""Points that a start or a rival surface is fitted to."""
MOST_ELLIPSOID_DIMENSIONS = 16


def workspace_for(d: int) -> np.dtype:
    """Return the record for d dimensions. Each capacity is compiled once, so there are few."""
    return _workspace(3 if d <= 3 else max(MOST_ELLIPSOID_DIMENSIONS, 1 << (d - 1).bit_length()))


@cache
def _workspace(d: int) -> np.dtype:
    shape_parameters = d * (d + 3) // 2 if d <= MOST_ELLIPSOID_DIMENSIONS else 2 * d
    n = shape_parameters + 1  # the last parameter is log σ
    vector, row, rows = (float, d), (float, BLOCK), (float, (d, BLOCK))
    estimate = record(
        shape=shape_record(d),
        log_noise=float,
        outliers=float,  # their share, w
        prior=vector,  # m = κ μ
    )
    block = record(  # one entry for each point, along the shape's own axes
        offsets=rows,  # x = z - c
        prior=vector,
        log_density=row,  # without the prior's normaliser
        weights=row,
        means=rows,  # E[u]
        outwards=row,  # the distance from the surface in deviations, less what curvature adds
        scores=(float, (n, BLOCK)),  # the derivatives of log_density
        slopes=(float, (n, BLOCK)),  # those of the distance from the surface, in deviations
        # For the saddlepoint:
        residuals=rows,  # y - E[u]
        variances=rows,  # of u, whose covariances are -shared sharedᵀ - shrink shrinkᵀ
        shared=rows,
        shrink=rows,
        t=row,
        least_t=row,
        total=row,
        slope=row,
        product=row,
    )
    sums = record(  # over the points, each weighted by its chance of being an inlier
        inliers=float,
        likelihood=float,  # the log of its ratio to that of outliers alone
        known=(float, (n, n)),  # the information, were the inliers known,
        missing=(float, (n, n)),  # and what not knowing them takes from it (Louis)
        means=vector,  # of u
        cross=(float, (d, d)),  # x uᵀ
        sideways=(float, n),  # the part of the scores that only the prior explains,
        sideways2=(float, n),  # and its squares
    )
    return record(
        estimate=estimate,
        previous=estimate,  # before the last step
        prior_kind=int,
        origin=vector,  # for TOWARDS_SENSOR
        robust=bool,
        log_volume=float,  # over which outliers are uniform; NaN for the region near the start
        plain=bool,  # whether to take exact M-steps alone
        most_passes=int,
        tolerance=float,  # the fit ends on a step whose squared length in deviations is less
        prior_denied=bool,
        passes=int,
        block=block,
        sums=sums,
        equations=equations_record(n),
        outcome=outcome_record(d, shape_parameters),
        surface=record(center=vector, radius=float, axis=vector),  # a sphere's axis is zero
        sample=(float, (SAMPLE, d)),
        sample_weights=(float, SAMPLE),
        derivatives=(float, n),
        mean=vector,
        scatter=(float, (d, d)),
        principal=(float, (d, d)),
        plane_lead=float,  # the log odds of the shape against a plane,
        cylinder_lead=float,  # and against a cylinder
    )
