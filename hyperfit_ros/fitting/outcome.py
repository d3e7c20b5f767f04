"""What every fit hands back from its kernel, and the test of a given size that goes into it."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from hyperfit_ros.fitting.shape import (
    count_parameters,
    count_sizes,
    invert,
    newton_step,
    shape_record,
)
from hyperfit_ros.jit import Record, record, subkernel
from hyperfit_ros.sensors.memory import copy

DETERMINED, TOO_FEW, ONE_RING, UNDETERMINED, OUT_OF_BOUNDS = range(5)
"""Whether the points determine a shape of the size asked for, and if not, why."""

SIZE_PLAY = 1.3
"""The factor by which a given size may be off. Real balls measure up to 1.14 off."""
_WRONG_SIZE_ODDS, _WRONG_SIZE_SPREAD = 0.2, 0.1
"""The prior odds that a given size is off, and by what share it then usually is."""
_SIGNIFICANT = 9.0
"""A squared difference, in deviations, that chance does not explain."""
_LINEAR = 0.04
"""The share by which a size may change while one Newton step still foretells the fit."""


@cache
def outcome_record(d: int, n: int) -> np.dtype:
    """Return the record of a fit in up to d dimensions, with up to n parameters."""
    return record(
        status=int,
        score=float,
        likelihood=float,  # the log of its ratio to that of there being no target
        shape=shape_record(d),
        covariance=(float, (n, n)),  # of the parameters that `shape.py` lists
        measured_axes=(float, d),  # what the points alone say of a given size,
        size_trust=float,  # by how much earlier scans have lowered the log odds of a wrong one,
        size_is_wrong=float,  # the probability that it is not as given,
        size_shift=(float, d),  # and how far from the measured centre it has put the fit's
        sigma_range=float,
        sigma_lateral=float,
        prior=(float, d),  # κ μ
        outliers=float,  # their share
        inliers=float,
        passes=int,
    )


@subkernel
def keep_fit(shape: Record, equations: Record, outcome: Record) -> bool:
    """Write down a settled fit. Then free its size, and tell whether that calls for a new fit."""
    d, n = shape.dimension, count_parameters(shape)
    copy(shape, outcome.shape)
    for j in range(count_sizes(shape)):  # a size that rests on a bound is still uncertain
        equations.held[d + j] = shape.least[j] >= shape.greatest[j]
    outcome.status = DETERMINED if invert(shape, equations) else UNDETERMINED
    for j in range(n):
        for k in range(n):
            outcome.covariance[j, k] = equations.covariance[j, k]
    length, far = _step_with_free_size(shape, equations), False
    for j in range(count_sizes(shape)):
        far |= abs(equations.step[d + j]) > _LINEAR * shape.axes[j]
    for j in range(d):
        shape.least[j], shape.greatest[j] = 0.5 * shape.least[j], 2.0 * shape.greatest[j]
    return far and length > 0.5 * _SIGNIFICANT


@subkernel
def _step_with_free_size(shape: Record, equations: Record) -> float:
    for j in range(shape.dimension, count_parameters(shape)):
        equations.down[j], equations.up[j] = -math.inf, math.inf
    return newton_step(equations)


@subkernel
def compare_size(free: Record, equations: Record, outcome: Record) -> float:
    """Measure the size by the `free` fit, and widen the covariance by what a wrong one would do.

    Returns the sum of the squared logs of the factors by which it lies outside its bounds.
    """
    d, given, sizes = free.dimension, outcome.shape, count_sizes(free)
    for j in range(d):
        outcome.measured_axes[j], outcome.size_shift[j] = given.axes[j], 0.0
    outcome.size_is_wrong = excess = 0.0
    if not (_step_with_free_size(free, equations) >= 0.0 and invert(free, equations)):
        return 0.0
    log_odds = math.log(_WRONG_SIZE_ODDS) - outcome.size_trust
    known = given.least[0] >= given.greatest[0]
    for j in range(sizes):
        change = equations.step[d + j] / free.axes[j]
        measured = free.axes[j] * (1.0 + min(max(change, -0.5), 0.5))
        off = math.log(measured / min(max(measured, given.least[j]), given.greatest[j]))
        variance = equations.covariance[d + j, d + j] / measured**2
        if off * off > _SIGNIFICANT * variance and abs(off) > known * math.log(SIZE_PLAY):
            outcome.status = OUT_OF_BOUNDS
        wider = variance + _WRONG_SIZE_SPREAD**2
        log_odds += 0.5 * (off * off * (1.0 / variance - 1.0 / wider) + math.log(variance / wider))
        excess += off * off
        for k in range(j, d):
            outcome.measured_axes[k] = measured
    if known:
        outcome.size_is_wrong = chance = 1.0 / (1.0 + math.exp(-max(log_odds, -50.0)))
        shift = outcome.size_shift
        for j in range(d):
            shift[j] = given.center[j] - free.center[j] - equations.step[j]
            for k in range(j + 1):
                more = shift[j] * shift[k] + equations.covariance[j, k] - outcome.covariance[j, k]
                outcome.covariance[j, k] += chance * more
                outcome.covariance[k, j] = outcome.covariance[j, k]
        for j in range(d):  # a blend of two covariances is one too
            for k in range(d, count_parameters(free)):
                outcome.covariance[j, k] *= 1.0 - chance
                outcome.covariance[k, j] = outcome.covariance[j, k]
    return excess
