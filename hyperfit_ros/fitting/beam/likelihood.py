"""The likelihood of each ray's range, given its direction, and its gradient.

A⁻¹ maps the target to the unit sphere, which a ray passes at the distance ρ from the centre. With
the chance P(ρ) the ray meets the target, and then ends a height h(ρ) before its closest approach,
give or take the noise. Otherwise it ends on something else:

    L = (1 - LEAK) P N(error; V) + (1 - (1 - LEAK) P) if_missed + regardless

So rays that pass the target say where it is not, and rays that something hides say nothing.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from hyperfit_ros.algebra import Vector, added, dot, read, scaled, turned_back
from hyperfit_ros.fitting.beam.state import BLUR, MOST_PARAMETERS, NOISE, RIM
from hyperfit_ros.fitting.shape import count_parameters
from hyperfit_ros.jit import Array, Record, subkernel

LEAK = 0.03
"""The share of the rays at the target that do not end on it all the same."""
_LOGISTIC = 1.7
"""The logistic function of this many times x is close to the normal distribution function of x."""
_FAR_OUTSIDE = -12.0
"""Log odds of meeting the target below which a ray is not followed up."""


class Passage(NamedTuple):
    """How a ray passes the unit sphere, along the shape's own axes."""

    direction: Vector
    """e"""
    nearest: Vector
    """y, the point of closest approach; ρ = |y|."""
    range: float
    """Of that point."""
    unit: float
    """The length of ray that maps to one radius."""


class Surface(NamedTuple):
    """The mean and the variance of h, with their derivatives by ρ² and by log s."""

    height: float
    height_by_aside: float
    height_by_blur: float
    variance: float
    variance_by_aside: float
    variance_by_blur: float


@subkernel
def _over(a: Vector, b: Vector) -> Vector:
    return a[0] / b[0], a[1] / b[1], a[2] / b[2]


@subkernel
def _surface(aside: float, blur: float) -> Surface:
    """Blur h² = 1 - ρ² by s. That makes it normal with mean q and deviation τ, cut off at zero.

    R = (q⁴ + 5 τ⁴)^¼ stands in for |q|. It gives the moments of h to a few percent of √τ.
    """
    s2 = blur * blur
    q, tau2 = 1.0 - aside - 2.0 * s2, 4.0 * s2 * (aside + s2)
    root = math.sqrt(math.sqrt(q * q * q * q + 5.0 * tau2 * tau2))
    inverse = 1.0 / root
    root_by_q, root_by_tau2 = (q * inverse) ** 3, 2.5 * tau2 * inverse**3
    variance = 0.25 * tau2 * inverse
    variance_by_q = -variance * inverse * root_by_q
    variance_by_tau2 = inverse * (0.25 - variance * root_by_tau2)
    positive, kept = 0.5 * (q + root) + 1e-12, 1.0 - variance * inverse
    height = math.sqrt(positive * kept)
    half = 0.5 / height
    by_q = half * (0.5 * (1.0 + root_by_q) * kept - 2.0 * positive * inverse * variance_by_q)
    by_tau2 = half * (
        0.5 * root_by_tau2 * kept
        - positive * inverse * (variance_by_tau2 - variance * inverse * root_by_tau2)
    )
    tau2_by_blur = 8.0 * s2 * (aside + 2.0 * s2)
    return Surface(
        height,
        4.0 * s2 * by_tau2 - by_q,
        tau2_by_blur * by_tau2 - 4.0 * s2 * by_q,
        variance,
        4.0 * s2 * variance_by_tau2 - variance_by_q,
        tau2_by_blur * variance_by_tau2 - 4.0 * s2 * variance_by_q,
    )


@subkernel
def _chain(
    shape: Record, passage: Passage, by_aside: float, by_range: float, by_unit: float, out: Array
) -> None:
    """Fill in the derivatives by c and A of a function of ρ², the closest range and log `unit`.

    With Y = A⁻¹ y and E = A⁻¹ e:  dρ² = -2 Y·(dc + dA y),
    d range = unit (E·(dc + dA y) + Y·dA e),  d log unit = E·dA e.
    """
    axes, e, y = read(shape.axes), passage.direction, passage.nearest
    by_range *= passage.unit
    with_y = _over(added(scaled(y, -2.0 * by_aside), e, by_range), axes)
    with_e = _over(added(scaled(y, by_range), e, by_unit), axes)
    out[0], out[1], out[2] = with_y
    if shape.is_sphere:
        out[3] = dot(with_y, y) + dot(with_e, e)
        return
    out[3] = with_y[0] * y[0] + with_e[0] * e[0]
    out[4] = with_y[1] * y[1] + with_e[1] * e[1]
    out[5] = with_y[2] * y[2] + with_e[2] * e[2]
    out[6] = with_y[0] * y[1] + with_y[1] * y[0] + with_e[0] * e[1] + with_e[1] * e[0]
    out[7] = with_y[0] * y[2] + with_y[2] * y[0] + with_e[0] * e[2] + with_e[2] * e[0]
    out[8] = with_y[1] * y[2] + with_y[2] * y[1] + with_e[1] * e[2] + with_e[2] * e[1]


@subkernel
def _add_outer(information: Array, count: int, row: Array, weight: float) -> None:
    for j in range(count):
        factor = weight * row[j]
        for k in range(MOST_PARAMETERS):
            information[j, k] += factor * row[k]


@subkernel
def evaluate(fit: Record, rays: Array, count: int) -> float:
    """The E-step. Weigh each ray, sum Newton's equations, and return the log posterior."""
    estimate, shape, equations = fit.estimate, fit.estimate.shape, fit.equations
    n = equations.count = count_parameters(shape) + 3
    for j in range(n):
        equations.gradient[j] = 0.0
        for k in range(MOST_PARAMETERS):
            equations.information[j, k] = 0.0
    noise2, blur = math.exp(2.0 * estimate.log_noise), math.exp(estimate.log_blur)
    edge2 = blur * blur + fit.edge_blur**2
    steepness = 0.5 * _LOGISTIC / math.sqrt(edge2)
    axes = read(shape.axes)
    center = _over(turned_back(shape.rotation, read(shape.center)), axes)
    total = fit.inliers = 0.0
    for i in range(count):
        ray = rays[i]
        heading = _over(turned_back(shape.rotation, (ray.x, ray.y, ray.z)), axes)
        unit = 1.0 / math.sqrt(dot(heading, heading))
        direction = scaled(heading, unit)
        nearest = added(scaled(direction, dot(center, direction)), center, -1.0)
        passage = Passage(direction, nearest, dot(center, direction) * unit, unit)
        ray.aside = dot(nearest, nearest)
        odds = steepness * (1.0 + 2.0 * estimate.rim - ray.aside)
        ray.aimed = ray.weight = 0.0
        ray.depth = (ray.range - passage.range) / unit
        certain = ray.if_missed + ray.regardless == 0.0  # of being on the target
        if odds < _FAR_OUTSIDE and not certain:
            continue

        surface = _surface(ray.aside, blur)
        ray.error = error = unit * (ray.depth + surface.height)
        spread = unit * unit * surface.variance
        ray.precision = precision = 1.0 / (noise2 + spread)
        misfit = error * error * precision
        ray.aimed = aimed = 1.0 / (1.0 + math.exp(-max(odds, -300.0))) if odds < 20.0 else 1.0
        density = math.exp(-0.5 * misfit) * math.sqrt(precision / math.tau) if misfit < 60 else 0.0
        hit, missed = (1.0 - LEAK) * aimed * density, 1.0 - (1.0 - LEAK) * aimed
        if certain:
            ray.weight, by_odds, decisive = 1.0, 1.0 - aimed, 1.0
            total += ray.share * (math.log(aimed) + 0.5 * (math.log(precision) - misfit))
        else:
            likelihood = hit + missed * ray.if_missed + ray.regardless
            ray.weight = hit / likelihood
            by_odds = (1.0 - aimed) * (hit - (1.0 - missed) * ray.if_missed) / likelihood
            decisive = ray.weight + (1.0 - aimed) * ray.if_missed / likelihood
            total += ray.share * math.log(likelihood / (ray.if_missed + ray.regardless))
        weight, by_odds = ray.share * ray.weight, ray.share * by_odds
        fit.inliers += weight

        # Each part's gradient is exact. Its information is Fisher's, which is never negative.
        by_error, by_log_variance = -weight * error * precision, 0.5 * weight * (misfit - 1.0)
        error_by_aside = unit * surface.height_by_aside
        error_by_blur = unit * surface.height_by_blur
        variance_by_blur = unit * unit * surface.variance_by_blur * precision
        odds_by_blur = -odds * blur * blur / edge2
        _chain(
            shape,
            passage,
            by_error * error_by_aside
            + by_log_variance * unit * unit * surface.variance_by_aside * precision
            - by_odds * steepness,
            -by_error,
            by_error * unit * surface.height + 2.0 * by_log_variance * spread * precision,
            fit.by_likelihood,
        )
        fit.by_likelihood[n + NOISE] = 2.0 * by_log_variance * noise2 * precision
        fit.by_likelihood[n + BLUR] = (
            by_error * error_by_blur + by_log_variance * variance_by_blur + by_odds * odds_by_blur
        )
        fit.by_likelihood[n + RIM] = 2.0 * steepness * by_odds
        for j in range(n):
            equations.gradient[j] += fit.by_likelihood[j]
        if weight > 1e-3:
            _chain(shape, passage, error_by_aside, -1.0, unit * surface.height, fit.by_error)
            fit.by_error[n + NOISE] = fit.by_error[n + RIM] = 0.0
            fit.by_error[n + BLUR] = error_by_blur
            known = weight * max(1.0 - (1.0 - ray.weight) * misfit, 0.0)
            _add_outer(equations.information, n, fit.by_error, known * precision)
            by_noise = 2.0 * noise2 * precision
            equations.information[n + NOISE, n + NOISE] += 0.5 * weight * by_noise**2
            equations.information[n + BLUR, n + NOISE] += 0.5 * weight * by_noise * variance_by_blur
            equations.information[n + BLUR, n + BLUR] += 0.5 * weight * variance_by_blur**2
        sharpness = ray.share * aimed * (1.0 - aimed) * decisive
        if sharpness > 1e-3:
            _chain(shape, passage, -steepness, 0.0, 0.0, fit.by_edge)
            fit.by_edge[n + NOISE], fit.by_edge[n + BLUR] = 0.0, odds_by_blur
            fit.by_edge[n + RIM] = 2.0 * steepness
            _add_outer(equations.information, n, fit.by_edge, sharpness)

    # The restricted likelihood: ranges that the shape's parameters fit exactly say nothing of σ.
    spent = min(n - 3.0, 0.5 * count)
    equations.gradient[n + NOISE] += spent
    total += spent * estimate.log_noise
    total += _add_prior(equations, n + NOISE, estimate.log_noise, fit.noise_prior)
    total += _add_prior(equations, n + BLUR, estimate.log_blur, fit.blur_prior)
    # β has a Cauchy prior: most sensors show a target at its true width, and some far from it.
    width2 = fit.rim_width**2 + estimate.rim**2
    equations.gradient[n + RIM] -= 2.0 * estimate.rim / width2
    equations.information[n + RIM, n + RIM] += 2.0 / width2
    return total - math.log(width2)


@subkernel
def _add_prior(equations: Record, index: int, value: float, prior: Record) -> float:
    equations.gradient[index] -= prior.precision * (value - prior.mean)
    equations.information[index, index] += prior.precision
    return -0.5 * prior.precision * (value - prior.mean) ** 2
