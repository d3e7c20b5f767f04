"""The exact E-step for a sphere under isotropic noise, in any dimension (Lesouple et al.)."""

from __future__ import annotations

import math

from hyperfit_ros.jit import Record, subkernel


@subkernel
def bessel(d: int, x: float) -> tuple[float, float]:
    """Return log of the integral of exp(x (cos - 1)) over the unit sphere, and the mean cosine.

    With v = d/2 - 1 these are log((2 pi)^(d/2) I_v(x) exp(-x) / x^v) and I_(v+1)(x) / I_v(x).
    """
    v = 0.5 * d - 1.0
    low = high = low_term = high_term = 1.0
    if x > 15.0 + 0.5 * v * v:  # Hankel's expansion
        inverse = 0.125 / x
        for k in range(1, 40):
            odd, part = (2.0 * k - 1.0) ** 2, inverse / k
            low_term *= (odd - 4.0 * v * v) * part
            high_term *= (odd - 4.0 * (v + 1.0) ** 2) * part
            low += low_term
            high += high_term
            if abs(low_term) + abs(high_term) < 1e-11:
                break
        log_sum = 0.0 if low == 1.0 else math.log(low)
        return log_sum + (v + 0.5) * math.log(2.0 * math.pi / x), high / low
    k, shift = 0, 0.0
    while low_term > 1e-13 * low:  # the power series
        k += 1
        low_term *= 0.25 * x * x / (k * (k + v))
        low += low_term
        high += low_term * (v + 1.0) / (k + v + 1.0)
        if low > 1e200:
            low, high, low_term = low * 1e-200, high * 1e-200, low_term * 1e-200
            shift += math.log(1e200)
    area = math.log(2.0) + 0.5 * d * math.log(math.pi) - math.lgamma(0.5 * d)
    return area + math.log(low) + shift - x, high / low * x / d


@subkernel
def concentration(d: int, mean: float) -> float:
    """Return the kappa whose mean cosine is `mean`, by Newton steps from Banerjee's estimate."""
    mean = min(mean, 1.0 - 1e-6)
    if mean < 1e-9:
        return 0.0
    kappa = mean * (d - mean * mean) / (1.0 - mean * mean)
    for _ in range(2 if mean < 0.999 else 0):
        cos = bessel(d, kappa)[1]
        kappa -= (cos - mean) / (1.0 - cos * cos - (d - 1.0) * cos / kappa)
    return kappa


@subkernel
def expect_sphere(block: Record, count: int, shape: Record, sigma: float) -> None:
    """Fill in a block. Given x, u is von Mises-Fisher with the parameter b = r x / σ² + m."""
    d, r, x = shape.dimension, shape.axes[0], block.offsets
    precision = 1.0 / (sigma * sigma)
    constant = -0.5 * d * math.log(2.0 * math.pi * sigma * sigma)
    for i in range(count):
        length = square = 1e-300
        for j in range(d):
            length += (r * precision * x[j, i] + block.prior[j]) ** 2
            square += x[j, i] * x[j, i]
        length = math.sqrt(length)
        log_integral, cos = bessel(d, length)
        block.log_density[i] = constant + log_integral + length - 0.5 * (square + r * r) * precision
        along, inverse = 0.0, 1.0 / length
        for j in range(d):
            direction = (r * precision * x[j, i] + block.prior[j]) * inverse
            block.means[j, i] = cos * direction
            along += x[j, i] * cos * direction
            block.scores[j, i] = (x[j, i] - r * cos * direction) * precision
            block.slopes[j, i] = direction / sigma
        block.scores[d, i], block.slopes[d, i] = (along - r) * precision, 1.0 / sigma
        block.scores[d + 1, i] = (square + r * r - 2.0 * r * along) * precision - d
        block.slopes[d + 1, i] = min((d - 1.0) * sigma / r, 1.0)  # noise moves the shell outwards
        block.outwards[i] = (along - r) / sigma
