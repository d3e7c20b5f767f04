"""What a sensor's systematic errors add to a fit's covariance. No number of points averages them.

With G the response of the shape to each such error, and P the errors' covariance, they add G P Gᵀ.
Other scans share that part. The fit's own information already allows for the rings' offsets, with
the variances V, so it lacks G (P + τ² - V) Gᵀ.
"""

from __future__ import annotations

import math

from hyperfit_ros.algebra import read, turned, write
from hyperfit_ros.fitting.beam.score import cell_of
from hyperfit_ros.fitting.beam.state import CELLS, RIM
from hyperfit_ros.fitting.shape import count_parameters
from hyperfit_ros.jit import Array, Record, subkernel, vectorised
from hyperfit_ros.sensors.lidar import BEAM_TERMS, PARAMETER_OF_TERM, RANGE

_SMOOTH = 2.0
"""Errors that neighbours share are smooth, so the fit has taken up more than it has left."""
_GROSS_BLUR = 0.11
"""Radii. The blurred surface is an approximation, whose error is as large as the fit's at this."""
_UNEVEN_RIM, _HIDDEN_RIM = 0.3, 0.008
"""Where grazing returns are lost depends on an ellipsoid's curvature, which moves its outline
sideways: by this share of β, or of a β that a free size hides, times the span of its semi-axes."""


@subkernel
def add_shared_errors(
    fit: Record, lidar: Record, unknown: Array, patch: Record, rays: Array, shared: Array
) -> None:
    """Fill in `shared` and `fit.lacks`. `unknown` is P, if the sensor has a model."""
    shape, m = fit.estimate.shape, count_parameters(fit.estimate.shape)
    excess = _SMOOTH * (_design_effect(fit, patch, rays) - 1.0)
    excess += (math.exp(fit.estimate.log_blur) / _GROSS_BLUR) ** 4
    free = shape.least[0] < shape.greatest[0]
    rim2 = (_UNEVEN_RIM * fit.estimate.rim) ** 2 + free * _HIDDEN_RIM**2
    uneven = rim2 * (shape.axes[2] - shape.axes[0]) ** 2
    _list_errors(fit, lidar)
    _propagate(fit, lidar, unknown, shared)
    for covariance in (shared, fit.lacks):
        for j in range(m):  # from the shape's axes to the view's
            write(covariance[j], turned(shape.rotation, read(covariance[j])))
        for j in range(m):
            write(covariance[:, j], turned(shape.rotation, read(covariance[:, j])))
        for j in range(m):
            covariance[j, j] += uneven * (j < 2)
            for k in range(m):
                covariance[j, k] += excess * fit.plain[j, k] + fit.other_beam[j] * fit.other_beam[k]


@subkernel
def _list_errors(fit: Record, lidar: Record) -> None:
    """Fill in G. For each error, note its variance if there is no model, and τ² - V."""
    offsets, beam, errors = fit.offsets, fit.beam, fit.errors
    m = count_parameters(fit.estimate.shape)
    for term in range(BEAM_TERMS):  # a prior pulls the fit its way, by C times its precision
        which = PARAMETER_OF_TERM[term]
        for j in range(m):
            pull = beam.precisions[which] * beam.units[term]
            errors.responses[j, term] = -pull * offsets.covariance[m + RIM + which, j]
        errors.variances[term], errors.surplus[term] = beam.spreads[term] ** 2, 0.0
    for g in range(offsets.count):
        for a in range(3):
            row, unit, variance = BEAM_TERMS + 3 * g + a, offsets.units[a], offsets.variances[g, a]
            for j in range(m):
                errors.responses[j, row] = offsets.responses[3 * g + a, j] * unit / variance
            errors.variances[row] = offsets.expected[a // RANGE] / unit**2
            errors.surplus[row] = errors.variances[row] * lidar.learned - variance / unit**2


@vectorised
def _propagate(fit: Record, lidar: Record, unknown: Array, shared: Array) -> None:
    responses, product = fit.errors.responses, fit.errors.product
    m, count = count_parameters(fit.estimate.shape), BEAM_TERMS + 3 * fit.offsets.count
    skipped = 3 * fit.offsets.first
    for j in range(m):
        for row in range(count):
            total = fit.errors.variances[row] * responses[j, row]
            if lidar.learned:
                line, total = unknown[row if row < BEAM_TERMS else row + skipped], 0.0
                for term in range(BEAM_TERMS):
                    total += line[term] * responses[j, term]
                entries, mine = line[BEAM_TERMS + skipped :], responses[j, BEAM_TERMS:]
                for other in range(count - BEAM_TERMS):
                    total += entries[other] * mine[other]
            product[row] = total
        for k in range(m):
            total = surplus = 0.0
            for row in range(count):
                total += responses[k, row] * product[row]
                surplus += responses[k, row] * responses[j, row] * fit.errors.surplus[row]
            shared[j, k], fit.lacks[j, k] = total, total + surplus


@subkernel
def _design_effect(fit: Record, patch: Record, rays: Array) -> float:
    """Return the factor by which errors that neighbouring rays have in common raise a variance.

    It is the scatter of the cells' mean range errors over that of independent rays, less the one
    deviation that chance may add.
    """
    sums = fit.errors.cells
    for cell in range(CELLS):
        sums[cell, 0] = sums[cell, 1] = 0.0
    for i in range(patch.returns):
        ray = rays[i]
        cell = cell_of(fit.estimate.shape, ray) if ray.weight > 0.0 else CELLS
        if cell < CELLS:
            sums[cell, 0] += ray.share * ray.weight * ray.precision * ray.error
            sums[cell, 1] += ray.share * ray.weight * ray.precision
    total = cells = 0.0
    for cell in range(CELLS):
        if sums[cell, 1] > 0.0:
            total, cells = total + sums[cell, 0] ** 2 / sums[cell, 1], cells + 1.0
    free = max(cells - count_parameters(fit.estimate.shape), 0.5 * cells + 0.5)
    return max(total / free - math.sqrt(2.0 / free), 1.0)
