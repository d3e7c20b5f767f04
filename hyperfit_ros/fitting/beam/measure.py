"""Fit a target to a patch and score it. Cold fits, searches and tracks all come through here."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import dot, read, scaled, turned, turned_back, write
from hyperfit_ros.fitting.beam.background import assume_background, survey_background
from hyperfit_ros.fitting.beam.newton import maximise
from hyperfit_ros.fitting.beam.score import TALLY, score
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
from hyperfit_ros.sensors.memory import clear, copy
from hyperfit_ros.sensors.patch import PATCH, link

WORKSPACE = record(fit=BEAM_FIT, tally=TALLY, patch=PATCH)

REACH = 1.5
"""Radii. A patch holds the target, and enough around it to tell it from a pole or a wall."""
COSINE_KAPPA = 2.8
"""Rays fill the outline evenly. The von Mises-Fisher law closest to that has this concentration."""

_FIRST_NOISE, _FIRST_BLUR = 0.1, 0.02
"""Radii, before any has been measured."""
_ROUGH, _ROUNDS = 10.0, 3
"""The tolerance of the climb before the background is known, and the limits of those after it."""
_EDGE_BLUR = 0.15
"""Ray spacings. An outline is only known to lie between two rays, which this blur matches in a
grid. Irregular rays need more."""
_LOGISTIC = 1.7
"""The logistic function of this many times x is close to the normal distribution function of x."""
_LEAST_BLUR, _BLUR_PRECISION = 0.1, 2.0
"""The least s, over the geometric mean of the spacing and σ, lest the outermost hits decide the
fit; and the precision of a weak prior that log s lies there, as beams are narrow. Irregular
rays may owe that to noise, so for them it lies nearer to log σ."""
_RIM_SHARE, _RIM_RADII = 0.7, 0.01
"""The width of the prior on β: a share of that blur, as wide beams lie far apart, and radii."""
_OTHER_WIDTH = 3.0
"""From this many such widths, β may stand in for a size that is not as given."""
_TWO_RINGS = 3.0
"""Inliers on a second ring that it takes to fix a height. Fewer may be a stand's."""
_LOOSE_CENTER = 0.5
"""Radii. The likelihood is far from quadratic over such an error, so no covariance describes it."""


@kernel
def measure(work: Record, rays: Array, measurement: Record) -> None:
    """Replace a measurement's guess by the fit to the workspace's patch."""
    fit, patch, outcome = work.fit, work.patch, measurement.outcome
    shape, evidence = fit.estimate.shape, measurement.evidence
    clear(evidence)
    outcome.status, outcome.score, outcome.inliers, outcome.passes = TOO_FEW, -math.inf, 0.0, 0
    if patch.returns < count_parameters(outcome.shape) + 2:
        return
    link(patch, rays)
    most = measurement.most_passes
    _start(fit, patch, measurement)
    assume_background(patch, rays, measurement.robust)
    for attempt in range(2):  # the second one frees the size, if the points ask for that
        maximise(fit, rays, patch.count, _ROUGH, min(most, _ROUNDS))
        for _ in range(_ROUNDS):
            _expect_blur(fit, patch, measurement)
            survey_background(patch, rays, math.exp(fit.estimate.log_noise))
            if maximise(fit, rays, patch.count, measurement.tolerance, most) < 4:
                break
        outcome.likelihood = outcome.likelihood if attempt else fit.value
        if attempt or not _keep_fit(fit, outcome, measurement.frees_size):
            break
    covariance = outcome.covariance
    loose = covariance[0, 0] + covariance[1, 1] + covariance[2, 2] > _LOOSE_CENTER**2
    size_error2 = compare_size(shape, fit.equations, outcome)
    value = score(fit, patch, rays, work.tally, measurement, size_error2)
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
    wrong = keep_fit(shape, fit.equations, outcome)
    wrong = may_free and (wrong or (known and abs(estimate.rim) > _OTHER_WIDTH * fit.rim_width))
    if known and wrong:  # start the free fit with the same outline and the same nearest point
        shape.center[2] += estimate.rim * shape.axes[1]
        write(shape.axes, scaled(read(shape.axes), 1.0 + max(estimate.rim, -0.4)))
        estimate.rim = 0.0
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
    estimate.rim, fit.passes = 0.0, 0
    _expect_blur(fit, patch, measurement)


@subkernel
def _expect_blur(fit: Record, patch: Record, measurement: Record) -> None:
    noise, prior, pooled = math.exp(fit.estimate.log_noise), fit.blur_prior, measurement.blur
    fit.least_blur = min(_LEAST_BLUR * math.sqrt(min(patch.spacing[0], 1.0) * noise), noise)
    prior.precision = _BLUR_PRECISION + pooled.precision
    fit.estimate.log_blur = max(fit.estimate.log_blur, math.log(fit.least_blur))
    usual = fit.least_blur * (noise / fit.least_blur) ** min(patch.lattice.scatter * 1.5, 1.0)
    prior.mean = _BLUR_PRECISION * math.log(usual) + pooled.precision * pooled.mean
    prior.mean /= prior.precision
    edge_blur = math.hypot(_EDGE_BLUR, patch.lattice.scatter) * min(patch.spacing[0], 1.0)
    fit.steepness = 0.5 * _LOGISTIC / math.hypot(edge_blur, math.exp(fit.estimate.log_blur))
    # Points that noise has moved sideways show the outline wider by about twice that noise.
    scattered = 4.0 * patch.lattice.scatter * math.exp(fit.estimate.log_blur)
    fit.rim_width = math.hypot(math.hypot(_RIM_SHARE * edge_blur, _RIM_RADII), scattered)


@subkernel
def _finish(fit: Record, patch: Record, measurement: Record) -> None:
    """Bring the outcome back into the cloud's frame and unit."""
    outcome, estimate, information = measurement.outcome, fit.estimate, fit.equations.information
    shape, given, scale, n = outcome.shape, fit.given, patch.scale, fit.equations.count
    center = turned_back(shape.rotation, read(shape.center))
    towards = -center[0] / shape.axes[0], -center[1] / shape.axes[1], -center[2] / shape.axes[2]
    towards = turned(shape.rotation, towards)
    write(outcome.prior, scaled(towards, COSINE_KAPPA / math.sqrt(dot(towards, towards))))
    write(shape.center, scaled(turned(patch.frame, read(shape.center)), scale))
    inflation = 1.0 + 2.0 / information[n + NOISE, n + NOISE]  # σ is only estimated
    for j in range(n - 3):
        for k in range(n - 3):
            outcome.covariance[j, k] *= inflation * scale * scale
    for j in range(3):
        shape.axes[j] = min(max(shape.axes[j] * scale, given.least[j]), given.greatest[j])
        shape.least[j], shape.greatest[j] = given.least[j], given.greatest[j]
        outcome.measured_axes[j] *= scale
        outcome.size_shift[j] *= scale
    turn_outcome(outcome, patch.frame)
    outcome.sigma_range = math.exp(estimate.log_noise) * scale
    outcome.sigma_lateral = math.exp(estimate.log_blur) * shape.axes[1]
    outcome.inliers, outcome.passes = fit.inliers, fit.passes
    measurement.noise.mean = math.log(outcome.sigma_range)
    measurement.noise.precision = information[n + NOISE, n + NOISE]
    measurement.blur.mean = estimate.log_blur
    measurement.blur.precision = information[n + BLUR, n + BLUR] - _BLUR_PRECISION
    ring_gap = patch.spacing[1] * scale / shape.axes[2]
    measurement.reach = max(REACH, min(1.0 + 0.9 * ring_gap, 2.4))


@subkernel
def turn_outcome(outcome: Record, rotation: Array) -> None:
    """Turn all of an outcome's directions. A sphere's axes stay those of the frame."""
    shape, covariance = outcome.shape, outcome.covariance
    write(outcome.prior, turned(rotation, read(outcome.prior)))
    write(outcome.size_shift, turned(rotation, read(outcome.size_shift)))
    for j in range(3):
        axis = turned(rotation, read(shape.rotation[:, j]))
        write(
            shape.rotation[:, j],
            (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2)) if shape.is_sphere else axis,
        )
    for j in range(count_parameters(shape)):
        write(covariance[j], turned(rotation, read(covariance[j])))
    for j in range(count_parameters(shape)):
        write(covariance[:, j], turned(rotation, read(covariance[:, j])))
