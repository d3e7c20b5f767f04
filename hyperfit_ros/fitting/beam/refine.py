"""The climbs of a fit: first as if all errors were independent, then with the systematic ones."""

from __future__ import annotations

import math

from hyperfit_ros.fitting.beam.background import survey_background
from hyperfit_ros.fitting.beam.likelihood import evaluate
from hyperfit_ros.fitting.beam.newton import maximise
from hyperfit_ros.fitting.beam.offset_sizes import renew_variances, set_variances
from hyperfit_ros.fitting.beam.priors import expect_beam, expect_blur, expect_errors, wide_rim
from hyperfit_ros.fitting.beam.ring_offsets import choose_rings
from hyperfit_ros.fitting.beam.state import NOISE
from hyperfit_ros.fitting.shape import count_parameters, count_sizes, invert
from hyperfit_ros.jit import Array, Record, subkernel
from hyperfit_ros.sensors.memory import copy

_ROUGH, _ROUNDS = 10.0, 3
"""The tolerance of the climb before the background is known, and the limits of those after it."""
_SIZE_ROUNDS = 6
_BEAM_TOLERANCE = 0.1
_WIDE_LOG_ODDS = 2.0
"""The gain in log posterior from which a fit takes the beam to be wide."""
_TEMPER = 0.5
"""Neither beam is modelled exactly, so their log odds count for this much."""


@subkernel
def settle(fit: Record, lidar: Record, patch: Record, rays: Array, measurement: Record) -> None:
    """Climb to the fit that is scored. Ring offsets could hide a look-alike's misfit, so they take
    part only for a trusted target, and if a model says how small they are. That saves passes."""
    most, offsets = measurement.most_passes, fit.offsets
    fit.refined, offsets.only_rings, offsets.count, offsets.spent = False, False, 0, 0.0
    fit.is_wide, fit.wide_gain = False, 0.0
    expect_beam(fit, lidar, patch)
    maximise(fit, rays, patch.count, _ROUGH, min(most, _ROUNDS))
    for _ in range(_ROUNDS):
        expect_blur(fit, patch)
        survey_background(patch, rays, math.exp(fit.estimate.log_noise))
        if lidar.knows_beam and measurement.trusted and not fit.refined:
            _admit_errors(fit, lidar, patch, rays)
        if maximise(fit, rays, patch.count, measurement.tolerance, most) < 4:
            break
    noise = count_parameters(fit.estimate.shape) + NOISE
    measurement.noise.mean = fit.estimate.log_noise + math.log(patch.scale)
    measurement.noise.precision = fit.equations.information[noise, noise]


@subkernel
def refine(fit: Record, lidar: Record, patch: Record, rays: Array, measurement: Record) -> None:
    """Climb on with the sensor's systematic errors, while the data correct their sizes."""
    settled, tolerance = fit.refined, measurement.tolerance
    if not settled:
        _admit_errors(fit, lidar, patch, rays)
    for beams in range(1 if lidar.knows_beam else 2):
        if beams:
            _choose_beam(fit, patch, rays, measurement)
        for _ in range(_SIZE_ROUNDS):
            if not settled:
                set_variances(fit.offsets, lidar)
                expect_blur(fit, patch)
                maximise(fit, rays, patch.count, tolerance, measurement.most_passes)
            settled = False
            if renew_variances(fit) < 0.5 * min(tolerance, 1.0):
                break


@subkernel
def _admit_errors(fit: Record, lidar: Record, patch: Record, rays: Array) -> None:
    fit.refined, m = True, count_parameters(fit.estimate.shape)
    invert(fit.estimate.shape, fit.equations)
    for j in range(m):
        fit.other_beam[j] = 0.0
        for k in range(m):
            fit.plain[j, k] = fit.equations.covariance[j, k]
    choose_rings(fit.offsets, lidar, patch, rays)
    expect_errors(fit, lidar, patch)
    set_variances(fit.offsets, lidar)


@subkernel
def _choose_beam(fit: Record, patch: Record, rays: Array, measurement: Record) -> None:
    """Fit again as if the beam were wide, keep one of the fits, and note how the other differs.

    A wide beam and a larger target look alike, so the posterior can have a peak for each.
    """
    estimate, thin, width = fit.estimate, fit.thin, fit.beam.widths[0]
    copy(estimate, thin)
    gain = -evaluate(fit, rays, patch.count)
    estimate.rim = fit.beam.means[0] = wide_rim(fit, patch)
    for freedom in (1e-3, 1.0):  # the rim is held until the shape has followed it
        fit.beam.widths[0] = freedom * width
        maximise(fit, rays, patch.count, _BEAM_TOLERANCE, measurement.most_passes)
    fit.wide_gain = gain + fit.value
    gain = fit.wide_gain + measurement.wide_gain
    fit.is_wide = is_wide = gain > _WIDE_LOG_ODDS
    root = (1.0 + math.exp(min(_TEMPER * (gain if is_wide else -gain), 50.0))) ** -0.5
    for j in range(3):
        fit.other_beam[j] = root * (estimate.shape.center[j] - thin.shape.center[j])
    for j in range(count_sizes(estimate.shape)):
        fit.other_beam[3 + j] = root * (estimate.shape.axes[j] - thin.shape.axes[j])
    if not is_wide:
        copy(thin, estimate)
        fit.beam.means[0] = 0.0
