"""Fit a target to a patch and score it. Cold fits, searches and tracks all come through here."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import dot, read, scaled, turned, turned_back, write
from hyperfit_ros.fitting.beam.background import assume_background
from hyperfit_ros.fitting.beam.priors import BLUR_PRECISION, expect_blur
from hyperfit_ros.fitting.beam.refine import refine, settle
from hyperfit_ros.fitting.beam.score import TALLY, score, weigh_evidence
from hyperfit_ros.fitting.beam.shared_errors import add_shared_errors
from hyperfit_ros.fitting.beam.state import BEAM_FIT, BLUR, NOISE
from hyperfit_ros.fitting.outcome import (
    DETERMINED,
    ONE_RING,
    TOO_FEW,
    UNDETERMINED,
    compare_size,
    keep_fit,
)
from hyperfit_ros.fitting.shape import count_parameters
from hyperfit_ros.jit import Array, Record, kernel, record, subkernel
from hyperfit_ros.sensors.lidar import assign_rings
from hyperfit_ros.sensors.memory import clear, copy
from hyperfit_ros.sensors.patch import PATCH, link

WORKSPACE = record(tally=TALLY, fit=BEAM_FIT, patch=PATCH)

REACH = 1.5
"""Radii. A patch holds the target, and enough around it to tell it from a pole or a wall."""
COSINE_KAPPA = 2.8
"""Rays fill the outline evenly. The von Mises-Fisher law closest to that has this concentration."""

_FIRST_NOISE, _FIRST_BLUR = 0.1, 0.02
"""Radii, before any has been measured."""
_OTHER_WIDTH = 3.0
"""From this many such widths, β may stand in for a size that is not as given."""
_WORTH_REFINING = -10.0
"""The evidence below which no size and no error bar would make a fit acceptable."""
_TWO_RINGS = 3.0
"""Inliers on a second ring that it takes to fix a height. Fewer may be a stand's."""
_LOOSE_CENTER = 0.5
"""Radii. The likelihood is far from quadratic over such an error, so no covariance describes it."""


@kernel
def measure(
    scan: Record, lidar: Record, unknown: Array, work: Record, rays: Array, measurement: Record
) -> None:
    """Replace a measurement's guess by the fit to the workspace's patch.

    `lidar` is what is known of the sensor, and `unknown` the covariance of that.
    """
    fit, patch, outcome = work.fit, work.patch, measurement.outcome
    shape, evidence = fit.estimate.shape, measurement.evidence
    clear(evidence)
    outcome.status, outcome.score, outcome.inliers, outcome.passes = TOO_FEW, -math.inf, 0.0, 0
    if patch.returns < count_parameters(outcome.shape) + 2:
        return
    link(patch, rays)
    assign_rings(lidar, scan, patch, rays)
    _start(fit, patch, measurement)
    assume_background(patch, rays, measurement.robust)
    for attempt in range(2):  # the second one frees the size, if the points ask for that
        settle(fit, lidar, patch, rays, measurement)
        weigh_evidence(fit, patch, rays, work.tally, measurement)
        outcome.likelihood = outcome.likelihood if attempt else fit.value
        refines = measurement.refines and evidence.surface + evidence.outline > _WORTH_REFINING
        if refines:
            refine(fit, lidar, patch, rays, measurement)
        if attempt:
            break
        if refines:
            add_shared_errors(fit, lidar, unknown, patch, rays, measurement.shared)
        if not _keep_fit(fit, outcome, measurement.frees_size):
            break
    covariance = outcome.covariance
    loose = covariance[0, 0] + covariance[1, 1] + covariance[2, 2] > _LOOSE_CENTER**2
    value = score(evidence, compare_size(shape, fit.equations, outcome))
    if fit.inliers < count_parameters(shape) + 2:
        outcome.status = TOO_FEW
    elif evidence.stacked < _TWO_RINGS:
        outcome.status = ONE_RING
    elif outcome.status == DETERMINED and loose:
        outcome.status = UNDETERMINED
    outcome.score = value if outcome.status == DETERMINED else -math.inf
    _finish(fit, patch, measurement)


@subkernel
def _keep_fit(fit: Record, outcome: Record, may_free: bool) -> bool:
    """Do as `keep_fit` does. An outline of another width can show a wrong size too."""
    estimate, shape = fit.estimate, fit.estimate.shape
    known = shape.least[0] >= shape.greatest[0]
    excess = estimate.rim - fit.beam.means[0] * (not fit.is_wide)
    wrong = keep_fit(shape, fit.equations, outcome)
    wrong = may_free and (
        wrong or (known and (fit.is_wide or abs(excess) > _OTHER_WIDTH * fit.beam.widths[0]))
    )
    if known and wrong:  # start the free fit with the same outline and the same nearest point
        shape.center[2] += excess * shape.axes[1]
        write(shape.axes, scaled(read(shape.axes), 1.0 + max(excess, -0.4)))
    return wrong


@subkernel
def _start(fit: Record, patch: Record, measurement: Record) -> None:
    """Bring the guess into the view frame, with noise enough to cover its error."""
    estimate, shape = fit.estimate, fit.estimate.shape
    copy(measurement.outcome.shape, fit.given)
    copy(fit.given, shape)
    write(shape.center, scaled(turned_back(patch.frame, read(shape.center)), 1.0 / patch.scale))
    for j in range(3):
        shape.axes[j] = min(max(shape.axes[j], shape.least[j]), shape.greatest[j]) / patch.scale
        shape.least[j] = max(shape.least[j] / patch.scale, 0.02)
        shape.greatest[j] = min(shape.greatest[j] / patch.scale, 50.0)
        write(shape.rotation[:, j], turned_back(patch.frame, read(shape.rotation[:, j])))
    copy(measurement.noise, fit.noise_prior)
    fit.noise_prior.mean -= math.log(patch.scale)
    known = measurement.noise.precision > 0.0
    noise = math.exp(fit.noise_prior.mean) if known else _FIRST_NOISE
    blur = math.exp(measurement.blur.mean) if known else _FIRST_BLUR
    estimate.log_noise = math.log(math.hypot(noise, measurement.spread))
    estimate.log_blur = math.log(min(math.hypot(blur, 0.3 * measurement.spread), 0.1))
    fit.passes = 0
    copy(measurement.blur, fit.earlier_blur)
    expect_blur(fit, patch)
    for j in range(len(fit.lacks)):
        for k in range(len(fit.lacks)):
            fit.lacks[j, k] = measurement.shared[j, k] = 0.0


@subkernel
def _finish(fit: Record, patch: Record, measurement: Record) -> None:
    """Bring the outcome back into the cloud's frame and unit."""
    outcome, estimate, information = measurement.outcome, fit.estimate, fit.equations.information
    shape, given, scale, m = outcome.shape, fit.given, patch.scale, count_parameters(outcome.shape)
    center = turned_back(shape.rotation, read(shape.center))
    towards = -center[0] / shape.axes[0], -center[1] / shape.axes[1], -center[2] / shape.axes[2]
    towards = turned(shape.rotation, towards)
    write(outcome.prior, scaled(towards, COSINE_KAPPA / math.sqrt(dot(towards, towards))))
    write(shape.center, scaled(turned(patch.frame, read(shape.center)), scale))
    inflation = 1.0 + 2.0 / information[m + NOISE, m + NOISE]  # σ is only estimated
    for j in range(count_parameters(shape)):
        for k in range(count_parameters(shape)):
            variance = inflation * outcome.covariance[j, k] + fit.lacks[j, k]
            outcome.covariance[j, k] = variance * scale * scale
            measurement.shared[j, k] *= scale * scale
    for j in range(3):
        shape.axes[j] = min(max(shape.axes[j] * scale, given.least[j]), given.greatest[j])
        shape.least[j], shape.greatest[j] = given.least[j], given.greatest[j]
        outcome.measured_axes[j] *= scale
        outcome.size_shift[j] *= scale
    turn_measurement(measurement, patch.frame)
    outcome.sigma_range = math.exp(estimate.log_noise) * scale
    outcome.sigma_lateral = math.exp(estimate.log_blur) * shape.axes[1]
    outcome.inliers, outcome.passes = fit.inliers, fit.passes
    measurement.blur.mean = estimate.log_blur
    measurement.blur.precision = information[m + BLUR, m + BLUR] - BLUR_PRECISION
    ring_gap = patch.spacing[1] * scale / shape.axes[2]
    measurement.reach = max(REACH, min(1.0 + 0.9 * ring_gap, 2.4))


@subkernel
def turn_measurement(measurement: Record, rotation: Array) -> None:
    """Turn all of a measurement's directions. A sphere's axes stay those of the frame."""
    outcome, shape = measurement.outcome, measurement.outcome.shape
    write(outcome.prior, turned(rotation, read(outcome.prior)))
    write(outcome.size_shift, turned(rotation, read(outcome.size_shift)))
    for j in range(3):
        axis = turned(rotation, read(shape.rotation[:, j]))
        write(
            shape.rotation[:, j],
            (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2)) if shape.is_sphere else axis,
        )
    for covariance in (outcome.covariance, measurement.shared):
        for j in range(count_parameters(shape)):
            write(covariance[j], turned(rotation, read(covariance[j])))
        for j in range(count_parameters(shape)):
            write(covariance[:, j], turned(rotation, read(covariance[:, j])))
