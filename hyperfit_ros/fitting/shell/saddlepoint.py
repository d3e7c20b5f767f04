"""The E-step for an ellipsoid under isotropic noise, in linear time and any dimension.

Given z, u is Fisher-Bingham. Kume and Wood's saddlepoint formula gives its normaliser, and that
formula's exact derivatives give its moments. Along each axis of length s,

    λ = s² / σ²,   y = x / s,   b = λ y + m,   v = 1 / (λ + t)

The innermost loops run over points, so that they are vectorised.
"""

from __future__ import annotations

import math

from hyperfit_ros.jit import Record, subkernel, vectorised


@subkernel
def expect_ellipsoid(block: Record, count: int, shape: Record, sigma: float) -> None:
    _find_saddlepoint(block, count, shape, sigma)
    _integrate(block, count, shape, sigma)
    _differentiate(block, count, shape, sigma)


@vectorised
def _find_saddlepoint(block: Record, count: int, shape: Record, sigma: float) -> None:
    """Solve Σ (v + b² v²) = 1 for t, and leave b in `means`."""
    t, least, total, slope, b = block.t, block.least_t, block.total, block.slope, block.means
    for i in range(count):
        least[i] = -math.inf
    for j in range(shape.dimension):  # no term of the sum can exceed 1, which bounds t below
        lam, gain, m = (shape.axes[j] / sigma) ** 2, shape.axes[j] / sigma**2, block.prior[j]
        for i in range(count):
            b[j, i] = gain * block.offsets[j, i] + m
            least[i] = max(least[i], 0.5 + math.sqrt(0.25 + b[j, i] ** 2) - lam)
            t[i], total[i], slope[i] = max(least[i], 0.0), 0.0, 0.0
    for _ in range(50):  # Newton steps on the sum's inverse root, which is nearly linear in t
        for j in range(shape.dimension):
            lam = (shape.axes[j] / sigma) ** 2
            for i in range(count):
                v = 1.0 / (lam + t[i])
                total[i] += v + (b[j, i] * v) ** 2
                slope[i] += v * (v + 2.0 * (b[j, i] * v) ** 2)
        moving = 0
        for i in range(count):
            step = 2.0 * total[i] * (math.sqrt(total[i]) - 1.0) / slope[i]
            t[i] = max(t[i] + step, least[i])
            moving += step * step * slope[i] > 1e-4
            total[i] = slope[i] = 0.0
        if not moving:
            break


@vectorised
def _integrate(block: Record, count: int, shape: Record, sigma: float) -> None:
    """Fill in the density and the moments of u. `total` is K = Σ (2 v² + 4 b² v³), with its slope.

    log C = log 2 + (d - 1) log(2π)/2 + (t + Σ log v + Σ b² v - log K)/2
    """
    d, t, total, slope, exponent = (
        shape.dimension,
        block.t,
        block.total,
        block.slope,
        block.log_density,
    )
    for i in range(count):
        block.product[i], exponent[i] = 1.0, t[i]
    for j in range(d):
        lam, inverse, m = (shape.axes[j] / sigma) ** 2, 1.0 / shape.axes[j], block.prior[j]
        for i in range(count):
            v, y = 1.0 / (lam + t[i]), block.offsets[j, i] * inverse
            square = (block.means[j, i] * v) ** 2
            total[i] += v * (2.0 * v + 4.0 * square)
            slope[i] -= v * v * (4.0 * v + 12.0 * square)
            block.product[i] *= v
            exponent[i] += v * (m * m + lam * y * (2.0 * m - t[i] * y))  # b² v - λ y², stably
    for i in range(count):
        total[i] = 1.0 / math.sqrt(total[i])
    for j in range(d):
        lam, inverse, m = (shape.axes[j] / sigma) ** 2, 1.0 / shape.axes[j], block.prior[j]
        for i in range(count):
            v, root = 1.0 / (lam + t[i]), total[i]
            u = block.means[j, i] * v
            shrink = v * root * root * (4.0 * v + 2.0 * slope[i] * root * root)
            block.means[j, i] = u * (1.0 - shrink)
            block.residuals[j, i] = (t[i] * block.offsets[j, i] * inverse - m) * v + u * shrink
            block.shared[j, i], block.shrink[j, i] = 2.0 * u * v * root, u * shrink
            block.variances[j, i] = (
                v * (1.0 - shrink) - (2.0 * u * v * root) ** 2 - (u * shrink) ** 2
            )
    constant = math.log(4.0 / (2.0 * math.pi)) - 2.0 * d * math.log(sigma)
    for i in range(count):
        exponent[i] = 0.5 * (exponent[i] + math.log(block.product[i] * total[i] ** 2) + constant)


@vectorised
def _differentiate(block: Record, count: int, shape: Record, sigma: float) -> None:
    """By Fisher's identity the scores are E[x - A u] / σ² for c, and E[(x - A u) uᵀ] / σ² for A."""
    d, axes, u, scores, slopes = (
        shape.dimension,
        shape.axes,
        block.means,
        block.scores,
        block.slopes,
    )
    precision, noise = 1.0 / (sigma * sigma), d * (d + 3) // 2
    normal, curvature = block.total, block.slope  # `normal` makes A⁻¹ u a unit vector
    for i in range(count):
        normal[i], curvature[i], block.outwards[i] = 1e-300, 0.0, 0.0
        scores[noise, i], slopes[noise, i] = -d, 0.0
    for j in range(d):
        inverse = 1.0 / axes[j]
        for i in range(count):
            normal[i] += (u[j, i] * inverse) ** 2
    for i in range(count):
        normal[i] = 1.0 / math.sqrt(normal[i])
    for j in range(d):
        axis, inverse = axes[j], 1.0 / axes[j]
        for i in range(count):
            residual, variance, outward = (
                block.residuals[j, i],
                block.variances[j, i],
                u[j, i] * normal[i] * inverse,
            )
            scores[j, i] = axis * precision * residual
            scores[d + j, i] = axis * precision * (residual * u[j, i] - variance)
            slopes[j, i], slopes[d + j, i] = outward / sigma, outward * u[j, i] / sigma
            scores[noise, i] += axis * axis * precision * (residual * residual + variance)
            block.outwards[i] += residual * axis * outward / sigma
            curvature[i] += (1.0 - outward * outward) * inverse * inverse
    for i in range(count):
        block.outwards[i] -= min(curvature[i] * normal[i] * sigma, 1.0)
    row = 2 * d
    for j in range(d):
        for k in range(j + 1, d):
            both = (axes[j] + axes[k]) * precision
            for i in range(count):
                coupling = (
                    block.shared[j, i] * block.shared[k, i]
                    + block.shrink[j, i] * block.shrink[k, i]
                )
                scores[row, i] = both * coupling + scores[j, i] * u[k, i] + scores[k, i] * u[j, i]
            for i in range(count):
                slopes[row, i] = slopes[j, i] * u[k, i] + slopes[k, i] * u[j, i]
            row += 1
