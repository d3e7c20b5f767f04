"""The likelihood of each ray's range, given its direction, and its gradient.

A⁻¹ maps the target to the unit sphere, which a ray passes at the distance ρ from the centre. With
the chance P(ρ) the ray meets the target, and then ends a height h(ρ) before its closest approach,
give or take the noise. Otherwise it ends on something else:

    L = (1 - LEAK) P N(error; V) + (1 - (1 - LEAK) P) if_missed + regardless

So rays that pass the target say where it is not, and rays that something hides say nothing.
Rays are worked on in blocks, with the loop over them innermost, so that it is vectorised.
"""

from __future__ import annotations

import math

from hyperfit_ros.algebra import added, dot, read, scaled, turned_back, write
from hyperfit_ros.fitting.beam.ring_offsets import begin_pass, eliminate_rings, slot_of, sum_by_ring
from hyperfit_ros.fitting.beam.state import (
    BIAS,
    BLOCK,
    BLUR,
    EDGE,
    ERROR,
    FOOTPRINT,
    LIKELIHOOD,
    NOISE,
    RIM,
)
from hyperfit_ros.fitting.beam.surface import blurred_surface
from hyperfit_ros.fitting.shape import count_parameters
from hyperfit_ros.jit import Array, Record, subkernel, vectorised
from hyperfit_ros.sensors.lidar import FOOTPRINT_OF_RIM

LEAK = 0.03
"""The share of the rays at the target that do not end on it all the same."""
_FAR_OUTSIDE = -12.0
"""Log odds of meeting the target below which a ray is not followed up."""
_NO_HIT = 60.0
"""The squared range error, in deviations, from which a ray is not on the target."""


@subkernel
def evaluate(fit: Record, rays: Array, count: int) -> float:
    """The E-step. Weigh each ray, sum Newton's equations, and return the log posterior."""
    estimate, equations = fit.estimate, fit.equations
    m = count_parameters(estimate.shape)
    n = equations.count = m + (BIAS if fit.refined else RIM) + 1
    for j in range(n):
        equations.gradient[j] = 0.0
        for k in range(j + 1):
            equations.information[j, k] = 0.0
    total = fit.inliers = 0.0
    begin_pass(fit.offsets, estimate.shape, n)
    first = 0
    while first < count:
        first = _trace(fit, rays, first, count)
        _weigh(fit)
        for kind in range(3):
            _chain(fit.block, estimate.shape, kind)
        _sum(fit.block, equations, m)
        sum_by_ring(fit.offsets, fit.block, n)
        total += _hand_back(fit, rays)
    total += eliminate_rings(fit.offsets, estimate.shape, equations)

    # The restricted likelihood: ranges that the shape's parameters fit exactly say nothing of σ.
    spent = min(m + fit.offsets.spent, 0.5 * count)
    equations.gradient[m + NOISE] += spent
    total += spent * estimate.log_noise
    total += _add_prior(equations, m + NOISE, estimate.log_noise, fit.noise_prior)
    total += _add_prior(equations, m + BLUR, estimate.log_blur, fit.blur_prior)
    # β has a Cauchy prior: most sensors show a target at its true width, and some far from it.
    # ω and b have normal ones, or they would take up whatever a dense scan leaves unexplained.
    beam = fit.beam
    write(beam.at, (estimate.rim, estimate.footprint, estimate.bias))
    for j in range(n - m - RIM):
        away, width2 = beam.at[j] - beam.means[j], beam.widths[j] ** 2
        beam.precisions[j] = 2.0 / (width2 + away * away * (j == 0))
        equations.gradient[m + RIM + j] -= beam.precisions[j] * away
        equations.information[m + RIM + j, m + RIM + j] += beam.precisions[j]
        total -= math.log1p(away * away / width2) if j == 0 else away * away / width2
    return total


@subkernel
def _add_prior(equations: Record, index: int, value: float, prior: Record) -> float:
    equations.gradient[index] -= prior.precision * (value - prior.mean)
    equations.information[index, index] += prior.precision
    return -0.5 * prior.precision * (value - prior.mean) ** 2


@subkernel
def _trace(fit: Record, rays: Array, first: int, count: int) -> int:
    """Map rays to the unit sphere, and fill the block with those that may meet it.

    There a ray has the direction e, and comes closest at y. Returns the first ray that is left.
    """
    shape, block, size = fit.estimate.shape, fit.block, 0
    a, b, c = 1.0 / shape.axes[0], 1.0 / shape.axes[1], 1.0 / shape.axes[2]
    farthest = 1.0 + 2.0 * fit.estimate.rim - _FAR_OUTSIDE / fit.steepness
    while first < count and size < BLOCK:
        ray = rays[first]
        slot = block.slot[size] = slot_of(fit.offsets, ray.ring)
        center = read(fit.offsets.centers[slot])
        x, y, z = turned_back(shape.rotation, (ray.x, ray.y, ray.z))
        heading = a * x, b * y, c * z
        length = math.sqrt(dot(heading, heading))
        direction = scaled(heading, 1.0 / length)
        nearest = added(scaled(direction, dot(center, direction)), center, -1.0)
        ray.aside, ray.depth = dot(nearest, nearest), ray.range * length - dot(center, direction)
        ray.aimed = ray.weight = 0.0
        for j in range(3):
            block.direction[j, size], block.nearest[j, size] = direction[j], nearest[j]
        block.index[size], block.unit[size], block.share[size] = first, 1.0 / length, ray.share
        block.aside[size], block.depth[size] = ray.aside, ray.depth
        block.if_missed[size], block.regardless[size] = ray.if_missed, ray.regardless
        near = ray.aside < farthest or ray.if_missed + ray.regardless == 0.0
        size += near and (slot < fit.offsets.count or not fit.offsets.only_rings)
        first += 1
    block.size = size
    return first


@subkernel
def _exp(x: float) -> float:
    """Return exp(x) for x within ±40, and its value at those ends beyond. This vectorises."""
    x = min(max(x, -40.0), 40.0) / 128.0
    y = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(7):
        y *= y
    return y


@vectorised
def _weigh(fit: Record) -> None:
    """Fill in each ray's likelihood and weight, and the derivatives by ρ², range, unit, σ, s and β.

    A ray that has no other account of its range is certain to be on the target.
    """
    block, estimate = fit.block, fit.estimate
    noise2, blur, steepness = (
        math.exp(2.0 * estimate.log_noise),
        math.exp(estimate.log_blur),
        fit.steepness,
    )
    rim, bias = estimate.rim, estimate.bias
    # A beam's footprint averages the ranges as the blur does, but adds no noise.
    footprint = estimate.footprint + (FOOTPRINT_OF_RIM * max(rim, 0.0)) ** 2
    footprint_by_rim = 2.0 * FOOTPRINT_OF_RIM**2 * max(rim, 0.0)
    smooth = math.sqrt(blur * blur + max(footprint, 0.0))
    noisy, smooth_by_footprint = (blur / smooth) ** 2, 0.5 / smooth**2
    for i in range(block.size):
        unit, share, elsewhere = (
            block.unit[i],
            block.share[i],
            block.if_missed[i] + block.regardless[i],
        )
        surface, odds = (
            blurred_surface(block.aside[i], smooth),
            steepness * (1.0 + 2.0 * rim - block.aside[i]),
        )
        error = unit * (block.depth[i] + surface.height) - bias * (1.0 - surface.height)
        variance = noisy * surface.variance
        variance_by_smooth = noisy * surface.variance_by_blur - 2.0 * variance
        variance_by_blur = 2.0 * variance + noisy * variance_by_smooth
        precision = 1.0 / (noise2 + unit * unit * variance)
        misfit, aimed = error * error * precision, 1.0 / (1.0 + _exp(-odds))
        met = (1.0 - LEAK) * aimed
        hit = met * _exp(-0.5 * misfit) * math.sqrt(precision / math.tau)
        hit = hit if misfit < _NO_HIT or elsewhere == 0.0 else 0.0
        likelihood = hit + elsewhere - met * block.if_missed[i]
        weight = hit / likelihood
        missed = block.if_missed[i] / likelihood
        block.error[i], block.precision[i], block.aimed[i] = error, precision, aimed
        block.weight[i], block.odds[i], block.ratio[i] = weight, odds, likelihood / elsewhere

        # The gradient is exact. The information is Fisher's, which is never negative.
        by_odds = share * (1.0 - aimed) * (weight - met * missed)
        by_error, by_log_variance = (
            -share * weight * error * precision,
            0.5 * share * weight * (misfit - 1.0),
        )
        by_variance = by_log_variance * precision * unit * unit
        error_by_aside = (unit + bias) * surface.height_by_aside
        error_by_smooth = (unit + bias) * surface.height_by_blur
        error_by_blur, error_by_footprint = (
            error_by_smooth * noisy,
            error_by_smooth * smooth_by_footprint,
        )
        block.by_aside[LIKELIHOOD, i] = (
            by_error * error_by_aside
            + by_variance * noisy * surface.variance_by_aside
            - by_odds * steepness
        )
        block.by_range[LIKELIHOOD, i] = -by_error * unit
        block.by_unit[LIKELIHOOD, i] = (
            by_error * unit * surface.height + 2.0 * by_variance * variance
        )
        block.by_noise[i] = 2.0 * by_log_variance * noise2 * precision
        block.by_blur[LIKELIHOOD, i] = by_error * error_by_blur + by_variance * variance_by_blur
        block.by_footprint[LIKELIHOOD, i] = (
            by_error * error_by_footprint + by_variance * variance_by_smooth * smooth_by_footprint
        )
        block.by_footprint[ERROR, i] = error_by_footprint
        block.by_rim[LIKELIHOOD, i] = (
            2.0 * steepness * by_odds + footprint_by_rim * block.by_footprint[LIKELIHOOD, i]
        )
        block.by_rim[ERROR, i] = footprint_by_rim * error_by_footprint
        block.by_bias[LIKELIHOOD, i] = by_error * (surface.height - 1.0)
        block.by_bias[ERROR, i] = surface.height - 1.0
        block.by_aside[ERROR, i], block.by_range[ERROR, i] = error_by_aside, -unit
        block.by_unit[ERROR, i], block.by_blur[ERROR, i] = unit * surface.height, error_by_blur
        block.by_aside[EDGE, i], block.by_rim[EDGE, i] = -steepness, 2.0 * steepness
        block.error_information[i] = (
            share * weight * max(1.0 - (1.0 - weight) * misfit, 0.0) * precision
        )
        block.edge_information[i] = (
            share * aimed * (1.0 - aimed) * (weight - (1.0 - aimed) * missed) ** 2
        )
        root = math.sqrt(0.5 * share * weight) * precision  # of the variance's information
        block.noise_root[i], block.blur_root[i] = (
            2.0 * noise2 * root,
            unit * unit * variance_by_blur * root,
        )


@vectorised
def _chain(block: Record, shape: Record, kind: int) -> None:
    """Turn derivatives by ρ², the closest range and log unit into those by c and A.

    With Y = A⁻¹ y and E = A⁻¹ e:  dρ² = -2 Y·(dc + dA y),
    d range / unit = E·(dc + dA y) + Y·dA e,  d log unit = E·dA e.
    """
    rows, e, y, m = block.rows[kind], block.direction, block.nearest, count_parameters(shape)
    by_aside, by_range, by_unit = block.by_aside[kind], block.by_range[kind], block.by_unit[kind]
    for j in range(3):
        inverse = 1.0 / shape.axes[j]
        for i in range(block.size):
            rows[j, i] = (by_range[i] * e[j, i] - 2.0 * by_aside[i] * y[j, i]) * inverse
    for i in range(block.size):  # for a sphere, since y ⊥ e
        rows[3, i] = (by_unit[i] - 2.0 * by_aside[i] * block.aside[i]) * inverse
    for j in range(0 if shape.is_sphere else 3):
        for k in range(3):  # an entry above the diagonal gets two terms
            row, kept, inverse = 3 + j if j == k else 5 + j + k, 1.0 * (k < j), 1.0 / shape.axes[j]
            for i in range(block.size):
                with_e = (by_range[i] * y[j, i] + by_unit[i] * e[j, i]) * inverse
                rows[row, i] = (
                    (rows[row, i] if kept else 0.0) + rows[j, i] * y[k, i] + with_e * e[k, i]
                )
    for i in range(block.size):
        rows[m + NOISE, i] = block.by_noise[i] if kind == LIKELIHOOD else 0.0
        rows[m + BLUR, i], rows[m + RIM, i] = block.by_blur[kind, i], block.by_rim[kind, i]
        rows[m + FOOTPRINT, i], rows[m + BIAS, i] = (
            block.by_footprint[kind, i],
            block.by_bias[kind, i],
        )


@vectorised
def _sum(block: Record, equations: Record, m: int) -> None:
    error, edge, n = block.rows[ERROR], block.rows[EDGE], equations.count
    for j in range(n):
        total = 0.0
        for i in range(block.size):
            total += block.rows[LIKELIHOOD, j, i]
        equations.gradient[j] += total
        for k in range(j + 1):
            total = 0.0
            for i in range(block.size):
                total += block.error_information[i] * error[j, i] * error[k, i]
                total += block.edge_information[i] * edge[j, i] * edge[k, i]
            equations.information[j, k] += total
    noise = both = blur = 0.0
    for i in range(block.size):
        noise, blur = noise + block.noise_root[i] ** 2, blur + block.blur_root[i] ** 2
        both += block.noise_root[i] * block.blur_root[i]
    equations.information[m + NOISE, m + NOISE] += noise
    equations.information[m + BLUR, m + NOISE] += both
    equations.information[m + BLUR, m + BLUR] += blur


@subkernel
def _hand_back(fit: Record, rays: Array) -> float:
    """Write what the block says of each ray into the table, and return its log-likelihood."""
    block, total, product = fit.block, 0.0, 1.0
    for i in range(block.size):
        ray = rays[block.index[i]]
        ray.error, ray.precision = block.error[i], block.precision[i]
        ray.aimed, ray.weight = block.aimed[i], block.weight[i]
        fit.inliers += ray.share * ray.weight
        if ray.if_missed + ray.regardless == 0.0:
            misfit = ray.error**2 * ray.precision - math.log(ray.precision)
            total += ray.share * (
                min(block.odds[i], 0.0) - math.log1p(math.exp(-abs(block.odds[i]))) - 0.5 * misfit
            )
        elif ray.share == 1.0 and 1e-100 < product < 1e100:
            product *= block.ratio[i]  # one logarithm serves many rays
        else:
            total, product = total + math.log(product) + ray.share * math.log(block.ratio[i]), 1.0
    return total + math.log(product)
