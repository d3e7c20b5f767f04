"""The flat array in which the EM hands back a fit, and the covariance that goes into it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hyperfit_ros.fitting.algebra import Array, solve
from hyperfit_ros.fitting.likelihood import SCORE, SECANT, TOTALS
from hyperfit_ros.fitting.steps import TRUST, factorise_information
from hyperfit_ros.jit import subkernel

(
    LENGTH,  # the last step's squared length in deviations; NaN if the points determine no fit
    STEPS,
    INLIERS,
    EVIDENCE,  # the log-likelihood's lead over all points being outliers
    LIKELIHOOD,
    STRAIN,  # how many deviations the size would move, were it free
    FREE_SIZE,  # the factor by which it would change
    LOOSENESS,  # the greatest deviation of a semi-axis, as a share of it
    THINNEST,
    LONGEST,
    OUTLIER_SHARE,
    KAPPA,
    SIGMA_RANGE,
    SIGMA_LATERAL,
    RANGE_PRECISION,  # of log sigma_range
    LATERAL_PRECISION,
    CLEAR,  # the share of the rim at which the target's points end, with nothing touching
    TOUCHED,  # the share that something touches
    BODY,
) = range(19)
"""Places in the report. From BODY on come the centre, the semi-axes, mu, the rotation, and the
covariance along the shape's own axes."""

_EDGE_ERROR = 0.55
"""Mixed returns and stands move the apparent rim, and so the radius, by this many deviations."""

_CONTACT_ERROR = 2.0
"""The bias that a wholly touched rim leaves, in deviations, by simulated chairs and hands."""


@subkernel
def write_uncertainty(
    sums: Array, free: Array, axes: Array, scale: float, pooled: float, model: Any, report: Array
) -> bool:
    """Invert the observed information into the report. False if it is singular.

    `pooled` is the precision that earlier scans gave the noise.
    """
    d, size = axes.size, free.size
    noise, sizes = size - 2, 1 if model.sphere else d
    lower, unit, column = np.empty((size, size)), np.zeros(size), np.empty(size)
    for j in range(size):
        for k in range(size):
            sums[SECANT, j, k] = 0.0
    for j in range(sizes):
        free[d + j] = True
    report[FREE_SIZE] = 1.0
    definite = factorise_information(sums, free, TRUST, lower)
    for j in range(d, d + sizes if definite else d):
        unit[j] = 1.0
        solve(lower, free, unit, column)
        unit[j] = shift = 0.0
        for k in range(noise):
            shift += column[k] * sums[TOTALS, SCORE, k]
        deviation = math.sqrt(column[j])
        report[LOOSENESS] = max(report[LOOSENESS], deviation / axes[j - d])
        if abs(shift) > report[STRAIN] * deviation:
            report[STRAIN], report[FREE_SIZE] = abs(shift) / deviation, 1.0 + shift / axes[j - d]
    if model.known:
        for j in range(sizes):
            free[d + j] = False
        definite = factorise_information(sums, free, TRUST, lower)

    inliers = report[INLIERS]
    factor = scale * scale * (1.0 + (noise + 2.0) / (inliers + pooled))  # sigma is estimated too
    factor *= 1.0 + (_CONTACT_ERROR * report[TOUCHED]) ** 2
    if not model.robust:  # without the restricted likelihood, too small
        factor *= inliers / max(inliers - noise, 1.0)
    for j in range(size if definite else 0):
        unit[j] = 1.0
        solve(lower, free, unit, column)
        unit[j] = 0.0
        if j < noise:
            for k in range(noise):
                report[BODY + d * (d + 3) + j * noise + k] = column[k] * factor
        elif free[j]:
            report[RANGE_PRECISION + j - noise] = 1.0 / column[j]
    if model.sphere and report[CLEAR] and not model.known:
        covariance = report[BODY + 18 :].reshape(4, 4)
        for j in range(4):  # in this order, the radius's entries change after their last use
            for k in range(4):
                shared = covariance[j, 3] * covariance[3, k] / covariance[3, 3]
                covariance[j, k] += _EDGE_ERROR**2 * shared
    return definite
