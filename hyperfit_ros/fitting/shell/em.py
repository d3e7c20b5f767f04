"""The EM loop of a shell fit, and the kernel that runs it."""

from __future__ import annotations

import math

from hyperfit_ros.fitting.outcome import DETERMINED, UNDETERMINED, compare_size, keep_fit
from hyperfit_ros.fitting.shape import LEAST_NOISE, log_deviation_step, move_shape, safe_share
from hyperfit_ros.fitting.shell.expectation import expect
from hyperfit_ros.fitting.shell.maximisation import (
    TRUST,
    accelerated_step,
    denies_prior,
    exact_step,
    update_outliers,
    update_prior,
)
from hyperfit_ros.fitting.shell.rivals import compare_rivals
from hyperfit_ros.fitting.shell.state import FREE, FREE_MU, NEAR, TAIL, TOWARDS_SENSOR
from hyperfit_ros.jit import Array, Record, kernel, subkernel
from hyperfit_ros.sensors.memory import copy

_NEAR, _SETTLED, _RUNAWAY = 30.0, 4.0, 50.0
"""Squared step lengths in deviations. Below the first the likelihood is about quadratic, below the
second the prior can be tested, and a fit that ends above the third has run away."""
_ROUNDING = 1e-3
"""A fall in the log-likelihood that is not blamed on the step."""
_SHORTEST_SHARE = 0.1
"""If so little of Newton's step still does harm, the EM's own step comes next."""
_MOST_GROWTH = 1e3
"""The factor by which a semi-axis may differ from the start's."""

Figures = tuple[int, float, float, float, float, float, float, float]


@subkernel
def maximise(work: Record, points: Array, weights: Array) -> float:
    """Alternate E-steps and M-steps. Return the last step's length, as `newton_step` does."""
    estimate, equations = work.estimate, work.equations
    best, length, share, moved, exact = -math.inf, math.inf, 1.0, 0.0, work.plain
    for _ in range(work.most_passes):
        value = expect(work, points, weights)
        work.passes += 1
        if not value > best - _ROUNDING and share > _SHORTEST_SHARE:
            share, exact = 0.5 * share, 0.5 * share <= _SHORTEST_SHARE
            _take_step(work, share, log_deviation_step(share * equations.step[equations.count - 1]))
            continue
        if not work.sums.inliers > estimate.shape.dimension:
            return math.nan
        settled = length < _SETTLED
        work.prior_denied |= work.prior_kind == FREE and settled and denies_prior(work)
        for j in range(equations.count - 1 if work.prior_denied else 0):
            equations.gradient[j] -= work.sums.sideways[j]  # what is left ignores the prior
        length = accelerated_step(work, TRUST if length < _NEAR else 0.0)
        exact |= not length >= 0.0
        noise_step = exact_step(work) if exact else equations.step[equations.count - 1]
        moved = update_outliers(work, len(points)) + update_prior(work)
        copy(estimate, work.previous)
        share = 1.0 if exact else safe_share(estimate.shape, equations)
        _take_step(work, share, noise_step if exact else log_deviation_step(share * noise_step))
        best, exact = -math.inf if exact or work.prior_denied else value, work.plain
        if length + 0.01 * moved < work.tolerance and (settled or work.prior_kind != FREE):
            break
    return length


@subkernel
def _take_step(work: Record, share: float, noise_step: float) -> None:
    estimate = work.estimate
    copy(work.previous, estimate)
    move_shape(estimate.shape, work.equations, share)
    least = math.log(LEAST_NOISE * estimate.shape.axes[0])
    estimate.log_noise = max(estimate.log_noise + noise_step, least)


@kernel
def fit_shell(work: Record, points: Array, weights: Array, final: bool) -> Figures:
    """Run the EM from the workspace's estimate, and fill in its outcome and the inlier `weights`.

    A `final` fit also has its size tested and meets its rivals. Returns the figures of a `Run`.
    """
    estimate, shape, outcome = work.estimate, work.estimate.shape, work.outcome
    _prepare(work)
    if work.prior_kind == TOWARDS_SENSOR or work.prior_kind == FREE_MU:  # μ has no direction yet
        expect(work, points, weights)
        update_prior(work)
    length = maximise(work, points, weights)
    accelerated_step(work, TRUST)
    wrong_size = keep_fit(shape, work.equations, outcome)
    if not length < _RUNAWAY:
        outcome.status = UNDETERMINED
    outcome.sigma_range = outcome.sigma_lateral = math.exp(estimate.log_noise)
    outcome.likelihood, outcome.inliers = work.sums.likelihood, work.sums.inliers
    outcome.outliers, outcome.passes = estimate.outliers, work.passes
    for j in range(shape.dimension):
        outcome.prior[j], outcome.measured_axes[j] = estimate.prior[j], shape.axes[j]
    if final and outcome.status == DETERMINED:
        if wrong_size:
            maximise(work, points, weights)
            accelerated_step(work, TRUST)
        compare_size(shape, work.equations, outcome)
    n, inliers = work.equations.count - 1, outcome.inliers
    inflation = 1.0 + (n + 2.0) / inliers  # σ is only estimated,
    inflation *= 1.0 if work.robust else inliers / max(inliers - n, 1.0)  # and then too small
    for j in range(n):
        for k in range(n):
            outcome.covariance[j, k] *= inflation
    if final:
        compare_rivals(work, points, weights)
    return (
        outcome.status,
        inliers,
        outcome.outliers,
        outcome.likelihood if length >= 0.0 else -math.inf,
        outcome.likelihood - len(points) * work.log_volume if length >= 0.0 else -math.inf,
        outcome.sigma_range / outcome.shape.axes[0],
        work.plane_lead,
        work.cylinder_lead,
    )


@subkernel
def _prepare(work: Record) -> None:
    shape, d = work.estimate.shape, work.estimate.shape.dimension
    log_volume = 0.5 * d * math.log(math.pi) - math.lgamma(0.5 * d + 1.0)
    for j in range(d):
        log_volume += math.log(NEAR * shape.axes[j] + TAIL * math.exp(work.estimate.log_noise))
        shape.least[j] = max(shape.least[j], shape.axes[0] / _MOST_GROWTH)
        shape.greatest[j] = min(shape.greatest[j], shape.axes[d - 1] * _MOST_GROWTH)
    work.log_volume = log_volume if math.isnan(work.log_volume) else work.log_volume
