"""What a fit expects of its sensor: the blur, the beam, and the size of the rings' offsets.

With no model of the sensor these scale with its noise and its rays' spacing, so that no unit is
assumed. Their values suit real 16-ring scans, and the mixes of faults in `benchmarks/sensors.py`.
"""

from __future__ import annotations

import math

from hyperfit_ros.algebra import read, write
from hyperfit_ros.fitting.beam.newton import RIM_BOUNDS
from hyperfit_ros.jit import Record, subkernel
from hyperfit_ros.sensors.lidar import (
    BEAM_TERMS,
    FOOTPRINT_VARIANCE,
    INCIDENCE_BIAS,
    PARAMETER_OF_TERM,
    RIM_ANGLE,
    RIM_SHARE,
)

_EDGE_BLUR = 0.15
"""Ray spacings. An outline is only known to lie between two rays, which this blur matches in a
grid. Irregular rays need more."""
_LOGISTIC = 1.7
"""The logistic function of this many times x is close to the normal distribution function of x."""
_LEAST_BLUR, BLUR_PRECISION = 0.1, 2.0
"""The least s, over the geometric mean of the spacing and σ, lest the outermost hits decide the
fit; and the precision of a weak prior that log s lies there, as beams are narrow. Irregular
rays may owe that to noise, so for them it lies nearer to log σ."""
_RIM_OF_BLUR, _RIM_RADII = 0.7, 0.01
"""The width of the prior on β: a share of that blur, as wide beams lie far apart, and radii."""

_WIDEST_BEAM = 0.006
"""Radians. A beam is taken to be about as wide as the rays lie apart, up to this."""
_RIM_OF_BEAM, _FOOTPRINT_OF_BEAM, _WIDE_RIM_OF_BEAM = 0.22, 0.18, 0.6
"""The usual rim and footprint, and the rim of a sensor that reports its first echo, as shares of
that width. The last is at most `_WIDE_RIM`."""
_WIDE_RIM = 0.002
_LOST_RIM = 0.018
"""The usual share of a radius that is lost with the grazing returns."""
_BIAS_OF_NOISE = 1.0
"""Real ranges drift by 15 mm from the middle of a ball to its rim, at 8 mm of noise."""
_FIT_ALONE, _FIT_WITH_MODEL = 0.3, 0.06
"""The share of the footprint's and the bias's usual size that one fit is free to find. It shows
little of either, so more would cost accuracy. The covariance allows for all of it."""

_RING_RANGE = 0.55
"""A ring's usual range offset, as a share of the scatter of ranges that includes it."""
_RING_ANGLE, _RING_ANGLE_OF_SPACING = math.radians(0.07), 0.4
"""A ring's usual error of aim, which is at most a share of the rays' spacing."""
_SIZE_WIDTH, _JITTER_WIDTH = 0.65, 0.4
"""How far, in its logarithm, the size of a scan's offsets may lie from those, or from a model's."""


@subkernel
def expect_blur(fit: Record, patch: Record) -> None:
    noise, prior, pooled = math.exp(fit.estimate.log_noise), fit.blur_prior, fit.earlier_blur
    fit.least_blur = min(_LEAST_BLUR * math.sqrt(min(patch.spacing[0], 1.0) * noise), noise)
    prior.precision = BLUR_PRECISION + pooled.precision
    fit.estimate.log_blur = max(fit.estimate.log_blur, math.log(fit.least_blur))
    usual = fit.least_blur * (noise / fit.least_blur) ** min(patch.lattice.scatter * 1.5, 1.0)
    prior.mean = BLUR_PRECISION * math.log(usual) + pooled.precision * pooled.mean
    prior.mean /= prior.precision
    edge_blur = math.hypot(_EDGE_BLUR, patch.lattice.scatter) * min(patch.spacing[0], 1.0)
    fit.steepness = 0.5 * _LOGISTIC / math.hypot(edge_blur, math.exp(fit.estimate.log_blur))
    # Points that noise has moved sideways show the outline wider by about twice that noise.
    scattered = 4.0 * patch.lattice.scatter * math.exp(fit.estimate.log_blur)
    fit.beam.widths[0] = math.hypot(math.hypot(_RIM_OF_BLUR * edge_blur, _RIM_RADII), scattered)


@subkernel
def expect_beam(fit: Record, lidar: Record, patch: Record) -> None:
    """Start the beam as the sensor's model has it, or as a thin one."""
    beam, estimate = fit.beam, fit.estimate
    across = patch.distance / estimate.shape.axes[1]
    beam.units[RIM_ANGLE], beam.units[RIM_SHARE] = across, 1.0
    beam.units[FOOTPRINT_VARIANCE], beam.units[INCIDENCE_BIAS] = across**2, 1.0 / patch.scale
    write(beam.learned, (0.0, 0.0, 0.0))
    for term in range(BEAM_TERMS):
        beam.learned[PARAMETER_OF_TERM[term]] += lidar.beam[term] * beam.units[term]
    rim, footprint, bias = read(beam.learned) if lidar.knows_beam else (0.0, 0.0, 0.0)
    write(beam.means, (min(max(rim, RIM_BOUNDS[0]), RIM_BOUNDS[1]), footprint, bias))
    estimate.rim, estimate.footprint, estimate.bias = read(beam.means)


@subkernel
def wide_rim(fit: Record, patch: Record) -> float:
    """Return the β of a sensor whose whole beam returns."""
    angle = min(_WIDE_RIM_OF_BEAM * patch.spacing[0] / patch.distance, _WIDE_RIM)
    return min(angle * fit.beam.units[RIM_ANGLE], RIM_BOUNDS[1])


@subkernel
def expect_errors(fit: Record, lidar: Record, patch: Record) -> None:
    """Set the usual sizes of the beam's terms and of the rings' offsets."""
    offsets, beam, noise = fit.offsets, fit.beam, math.exp(fit.estimate.log_noise)
    spacing = patch.spacing[0] / patch.distance
    width = min(spacing, _WIDEST_BEAM)
    beam.spreads[RIM_ANGLE], beam.spreads[RIM_SHARE] = _RIM_OF_BEAM * width, _LOST_RIM
    beam.spreads[FOOTPRINT_VARIANCE] = (_FOOTPRINT_OF_BEAM * width) ** 2
    beam.spreads[INCIDENCE_BIAS] = _BIAS_OF_NOISE * noise * patch.scale
    share = _FIT_WITH_MODEL if lidar.knows_beam else _FIT_ALONE
    for term in (FOOTPRINT_VARIANCE, INCIDENCE_BIAS):
        beam.widths[PARAMETER_OF_TERM[term]] = share * beam.spreads[term] * beam.units[term]
    angle, length = min(_RING_ANGLE, _RING_ANGLE_OF_SPACING * spacing), _RING_RANGE * noise
    if lidar.learned:
        angle, length = lidar.jitter[0], lidar.jitter[1] / patch.scale
    offsets.usual[0], offsets.usual[1] = angle * patch.distance, length
    offsets.width = _JITTER_WIDTH if lidar.learned else _SIZE_WIDTH
    for kind in range(2):
        offsets.jitter[kind] = offsets.expected[kind] = offsets.usual[kind] ** 2
