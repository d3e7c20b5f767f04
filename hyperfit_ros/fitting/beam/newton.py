"""The Newton loop of a fit to a patch."""

from __future__ import annotations

import math

from hyperfit_ros.fitting.beam.likelihood import evaluate
from hyperfit_ros.fitting.beam.ring_offsets import move_offsets, plan_offsets
from hyperfit_ros.fitting.beam.state import BIAS, BLUR, FOOTPRINT, NOISE, RIM
from hyperfit_ros.fitting.shape import (
    LEAST_NOISE,
    bound_step,
    count_parameters,
    log_deviation_step,
    move_shape,
    newton_step,
    safe_share,
)
from hyperfit_ros.jit import Array, Record, subkernel
from hyperfit_ros.sensors.memory import copy

_MOST_BLUR = 0.2
"""Radii. With more there is no outline left."""
_LONGEST_BLUR_STEP = 0.7
RIM_BOUNDS = (-0.25, 0.15)
"""Bounds on β. A wider outline would take in whatever lies beside the target."""


@subkernel
def maximise(fit: Record, rays: Array, count: int, tolerance: float, most_passes: int) -> int:
    """Climb the log posterior, shortening any step that lowers it. Return the passes made."""
    estimate, equations = fit.estimate, fit.equations
    fit.value, share, length, first = -math.inf, 1.0, math.nan, fit.passes
    while fit.passes < first + most_passes:
        value = evaluate(fit, rays, count)
        fit.passes += 1
        if value >= fit.value:
            _bound(fit)
            length = newton_step(equations) + plan_offsets(fit.offsets, equations)
            fit.value, share = value, safe_share(estimate.shape, equations)
            copy(estimate, fit.previous)
        else:
            share *= 0.4
        if not length >= 0.0:
            break
        _take_step(fit, share)
        if share * length < tolerance:
            break
    return fit.passes - first


@subkernel
def _bound(fit: Record) -> None:
    m = count_parameters(fit.estimate.shape)
    equations, log_blur, blur = fit.equations, fit.estimate.log_blur, m + BLUR
    bound_step(fit.estimate.shape, equations)
    rim = m + RIM
    equations.down[rim], equations.up[rim] = (
        RIM_BOUNDS[0] - fit.estimate.rim,
        RIM_BOUNDS[1] - fit.estimate.rim,
    )
    equations.down[blur] = min(max(math.log(fit.least_blur) - log_blur, -_LONGEST_BLUR_STEP), 0.0)
    equations.up[blur] = max(min(math.log(_MOST_BLUR) - log_blur, _LONGEST_BLUR_STEP), 1e-9)


@subkernel
def _take_step(fit: Record, share: float) -> None:
    estimate, step, m = fit.estimate, fit.equations.step, count_parameters(fit.estimate.shape)
    copy(fit.previous, estimate)
    move_shape(estimate.shape, fit.equations, share)
    log_noise = estimate.log_noise + log_deviation_step(share * step[m + NOISE])
    estimate.log_noise = min(max(log_noise, math.log(LEAST_NOISE)), 0.0)
    estimate.log_blur += share * step[m + BLUR]
    estimate.rim += share * step[m + RIM]
    if fit.refined:
        estimate.footprint += share * step[m + FOOTPRINT]
        estimate.bias += share * step[m + BIAS]
    move_offsets(fit.offsets, share)
