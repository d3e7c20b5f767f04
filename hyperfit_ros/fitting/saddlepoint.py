"""The E-step for an ellipsoid under isotropic noise, in linear time and any dimension.

Given z, u is Fisher-Bingham. Kume and Wood's saddlepoint formula gives its normaliser, and that
formula's exact derivatives give its moments.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.jit import subkernel

PRECISION, POINT, PRIOR, MEAN, RESIDUAL, OWN, SHARED, SHRINK = range(8)
"""Rows of `integrate`'s table: three inputs, then its results."""


@subkernel
def integrate(table: Array) -> float:
    """Return log of the integral of exp(m.u - sum(lambda (y - u)^2) / 2) over the unit sphere.

    Reads lambda, y and m from `table`, and leaves there E[u], y - E[u] and the parts of
    Cov[u] = diag(OWN) - SHARED SHARED' - SHRINK SHRINK'. With b = lambda y + m and
    v = 1 / (lambda + t), the saddlepoint t solves sum(v + b^2 v^2) = 1.
    """
    d = table.shape[1]
    least = -np.inf  # no term of the sum can exceed 1, which bounds t below
    for j in range(d):
        b = table[PRECISION, j] * table[POINT, j] + table[PRIOR, j]
        table[MEAN, j] = b
        least = max(least, 0.5 + math.sqrt(0.25 + b * b) - table[PRECISION, j])
    t = max(least, 0.0)
    for _ in range(50):  # Newton steps on sum^(-1/2), which is nearly linear in t
        total = slope = 0.0
        for j in range(d):
            v = 1.0 / (table[PRECISION, j] + t)
            square = (table[MEAN, j] * v) ** 2
            total += v + square
            slope += v * (v + 2.0 * square)
        step = 2.0 * total * (math.sqrt(total) - 1.0) / slope
        t = max(t + step, least)
        if step * step * slope < 1e-5:
            break
    k = k_slope = 0.0
    product, exponent = 1.0, t
    for j in range(d):
        lam, y, m = table[PRECISION, j], table[POINT, j], table[PRIOR, j]
        v = 1.0 / (lam + t)
        u = table[MEAN, j] * v
        k += v * (2.0 * v + 4.0 * u * u)
        k_slope -= v * v * (4.0 * v + 12.0 * u * u)
        product *= v
        exponent += v * (m * m + lam * y * (2.0 * m - t * y))  # b^2 v - lambda y^2, stably
        table[MEAN, j], table[OWN, j] = u, v
    inverse = 1.0 / k
    root = 2.0 * math.sqrt(inverse)
    for j in range(d):
        u, v = table[MEAN, j], table[OWN, j]
        shrink = v * inverse * (4.0 * v + 2.0 * k_slope * inverse)
        table[MEAN, j] = u * (1.0 - shrink)
        table[RESIDUAL, j] = (t * table[POINT, j] - table[PRIOR, j]) * v + u * shrink
        table[OWN, j] = v * (1.0 - shrink)
        table[SHARED, j] = u * v * root
        table[SHRINK, j] = u * shrink
    return 0.5 * (exponent + math.log(4.0 * product * inverse) + (d - 1) * math.log(2.0 * math.pi))


@subkernel
def expect_ellipsoid(
    x: Array, count: int, axes: Array, sigma: float, m: Array, log_p: Array, u: Array, rows: Array
) -> None:
    """Fill log p(z) without the prior's normaliser, `u`, and the score and Gauss-Newton rows.

    By Fisher's identity the scores are E[x - A u] / sigma^2 for c, and E[(x - A u) u'] / sigma^2
    for A, where x = z - c.
    """
    d = axes.size
    noise = rows.shape[1] - 2
    precision = 1.0 / (sigma * sigma)
    constant = -0.5 * d * math.log(2.0 * math.pi * sigma * sigma)
    table = np.empty((8, d))
    for j in range(d):
        table[PRECISION, j], table[PRIOR, j] = axes[j] ** 2 * precision, m[j]
    for i in range(count):
        for j in range(d):
            table[POINT, j] = x[j, i] / axes[j]
        log_p[i] = constant + integrate(table)
        normal, misfit = 1e-300, 0.0
        for j in range(d):
            u[j, i] = table[MEAN, j]
            normal += (table[MEAN, j] / axes[j]) ** 2
        normal = 1.0 / (sigma * math.sqrt(normal))
        for j in range(d):
            variance = table[OWN, j] - table[SHARED, j] ** 2 - table[SHRINK, j] ** 2
            misfit += table[PRECISION, j] * (table[RESIDUAL, j] ** 2 + variance)
            rows[0, j, i] = axes[j] * table[RESIDUAL, j] * precision
            rows[1, j, i] = u[j, i] / axes[j] * normal
            rows[0, d + j, i] = rows[0, j, i] * u[j, i] - axes[j] * variance * precision
            rows[1, d + j, i] = rows[1, j, i] * u[j, i]
        outwards = curvature = 0.0
        for j in range(d):
            outwards += rows[0, j, i] * rows[1, j, i] * sigma * sigma
            curvature += (1.0 - (rows[1, j, i] * sigma) ** 2) / axes[j] ** 2
        u[d, i] = outwards - min(curvature * normal * sigma * sigma, 1.0)
        row = 2 * d
        for j in range(d):
            for k in range(j + 1, d):
                shared = table[SHARED, j] * table[SHARED, k] + table[SHRINK, j] * table[SHRINK, k]
                spread = (axes[j] + axes[k]) * shared * precision
                rows[0, row, i] = rows[0, j, i] * u[k, i] + rows[0, k, i] * u[j, i] + spread
                rows[1, row, i] = rows[1, j, i] * u[k, i] + rows[1, k, i] * u[j, i]
                row += 1
        rows[0, noise, i] = misfit - d
