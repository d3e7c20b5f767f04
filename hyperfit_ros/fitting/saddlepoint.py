"""The E-step for an ellipsoid under isotropic noise, in linear time and any dimension.

Given z, u is Fisher-Bingham. Kume and Wood's saddlepoint formula gives its normaliser, and that
formula's exact derivatives give its moments. The innermost loops run over points, to be vectorised.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.state import BLOCK
from hyperfit_ros.jit import subkernel

PRECISION, POINT, PRIOR, MEAN, RESIDUAL, VARIANCE, SHARED, SHRINK, ROWS = range(9)
"""Rows of `integrate`'s table, which is (d, ROWS, BLOCK): three inputs, then its results."""

_T, _LEAST, _SUM, _SLOPE, _PRODUCT, _EXPONENT = range(6)


@subkernel
def integrate(table: Array, count: int, log_integral: Array) -> None:
    """Find log of the integral of exp(m.u - sum(lambda (y - u)^2) / 2) over the unit sphere.

    Reads lambda, y and m from `table`, and leaves there E[u], y - E[u] and the variances of u. Its
    covariances are -SHARED SHARED' - SHRINK SHRINK'. With b = lambda y + m and
    v = 1 / (lambda + t), the saddlepoint t solves sum(v + b^2 v^2) = 1.
    """
    d = table.shape[0]
    each = np.zeros((6, BLOCK))
    for i in range(count):
        each[_LEAST, i], each[_PRODUCT, i] = -np.inf, 1.0
    for j in range(d):  # no term of the sum can exceed 1, which bounds t below
        lam, y, m, b = table[j, PRECISION], table[j, POINT], table[j, PRIOR], table[j, MEAN]
        for i in range(count):
            b[i] = lam[i] * y[i] + m[i]
            each[_LEAST, i] = max(each[_LEAST, i], 0.5 + math.sqrt(0.25 + b[i] ** 2) - lam[i])
            each[_T, i] = max(each[_LEAST, i], 0.0)
    for _ in range(50):  # Newton steps on sum^(-1/2), which is nearly linear in t
        for j in range(d):
            lam, b = table[j, PRECISION], table[j, MEAN]
            for i in range(count):
                v = 1.0 / (lam[i] + each[_T, i])
                square = (b[i] * v) ** 2
                each[_SUM, i] += v + square
                each[_SLOPE, i] += v * (v + 2.0 * square)
        moving = 0
        for i in range(count):
            step = 2.0 * each[_SUM, i] * (math.sqrt(each[_SUM, i]) - 1.0) / each[_SLOPE, i]
            each[_T, i] = max(each[_T, i] + step, each[_LEAST, i])
            moving += step * step * each[_SLOPE, i] > 1e-4
            each[_SUM, i] = each[_SLOPE, i] = 0.0
        if not moving:
            break
    for j in range(d):  # _SUM becomes K, and _SLOPE its derivative in t
        lam, y, m, b = table[j, PRECISION], table[j, POINT], table[j, PRIOR], table[j, MEAN]
        for i in range(count):
            t = each[_T, i]
            v = 1.0 / (lam[i] + t)
            square = (b[i] * v) ** 2
            each[_SUM, i] += v * (2.0 * v + 4.0 * square)
            each[_SLOPE, i] -= v * v * (4.0 * v + 12.0 * square)
            each[_PRODUCT, i] *= v
            each[_EXPONENT, i] += v * (m[i] ** 2 + lam[i] * y[i] * (2.0 * m[i] - t * y[i]))
    for i in range(count):
        each[_SUM, i] = 1.0 / math.sqrt(each[_SUM, i])
    for j in range(d):
        row = table[j].reshape(ROWS * BLOCK)  # fixed offsets show that the rows do not overlap
        for i in range(count):
            t, root = each[_T, i], each[_SUM, i]
            v = 1.0 / (row[PRECISION * BLOCK + i] + t)
            u = row[MEAN * BLOCK + i] * v
            shrink = v * root * root * (4.0 * v + 2.0 * each[_SLOPE, i] * root * root)
            residual = (t * row[POINT * BLOCK + i] - row[PRIOR * BLOCK + i]) * v + u * shrink
            shared = 2.0 * u * v * root
            row[MEAN * BLOCK + i], row[RESIDUAL * BLOCK + i] = u * (1.0 - shrink), residual
            row[VARIANCE * BLOCK + i] = v * (1.0 - shrink) - shared**2 - (u * shrink) ** 2
            row[SHARED * BLOCK + i], row[SHRINK * BLOCK + i] = shared, u * shrink
    constant = math.log(4.0) + (d - 1) * math.log(2.0 * math.pi)
    for i in range(count):  # _EXPONENT is the sum of b^2 v - lambda y^2, without its cancellation
        logs = math.log(each[_PRODUCT, i] * each[_SUM, i] ** 2) + constant
        log_integral[i] = 0.5 * (each[_T, i] + each[_EXPONENT, i] + logs)


@subkernel
def expect_ellipsoid(
    x: Array, count: int, axes: Array, sigma: float, m: Array, log_p: Array, u: Array, rows: Array
) -> None:
    """Fill log p(z) without the prior's normaliser, `u`, and the score and Gauss-Newton rows.

    By Fisher's identity the scores are E[x - A u] / sigma^2 for c, and E[(x - A u) u'] / sigma^2
    for A, where x = z - c.
    """
    d = axes.size
    precision = 1.0 / (sigma * sigma)
    table, normal, curvature = np.empty((d, ROWS, BLOCK)), np.zeros(BLOCK), np.zeros(BLOCK)
    scores, normals, outwards, misfit = rows[0], rows[1], u[d], rows[0, rows.shape[1] - 2]
    for j in range(d):
        lam, inverse, pull = axes[j] ** 2 * precision, 1.0 / axes[j], m[j]
        for i in range(count):
            table[j, PRECISION, i], table[j, POINT, i] = lam, x[j, i] * inverse
            table[j, PRIOR, i] = pull
    integrate(table, count, log_p)
    constant = -0.5 * d * math.log(2.0 * math.pi * sigma * sigma)
    for j in range(d):
        mean, inverse = table[j, MEAN], 1.0 / axes[j]
        for i in range(count):
            u[j, i] = mean[i]
            normal[i] += (mean[i] * inverse) ** 2
    for i in range(count):
        normal[i] = 1.0 / math.sqrt(normal[i] + 1e-300)
        log_p[i] += constant
        outwards[i], misfit[i] = 0.0, -d
    for j in range(d):
        axis, mean, residual, variance = axes[j], u[j], table[j, RESIDUAL], table[j, VARIANCE]
        for i in range(count):
            scores[j, i] = axis * precision * residual[i]
            scores[d + j, i] = axis * precision * (residual[i] * mean[i] - variance[i])
        for i in range(count):
            normals[j, i] = mean[i] * normal[i] / (axis * sigma)
            normals[d + j, i] = mean[i] ** 2 * normal[i] / (axis * sigma)
        for i in range(count):
            misfit[i] += axis * axis * precision * (residual[i] ** 2 + variance[i])
            outwards[i] += residual[i] * mean[i] * normal[i] / sigma
            curvature[i] += (1.0 - (mean[i] * normal[i] / axis) ** 2) / axis**2
    for i in range(count):
        outwards[i] -= min(curvature[i] * normal[i] * sigma, 1.0)
    row = 2 * d
    for j in range(d):
        for k in range(j + 1, d):
            score, slope, both = scores[row], normals[row], (axes[j] + axes[k]) * precision
            for i in range(count):
                shared = table[j, SHARED, i] * table[k, SHARED, i]
                score[i] = both * (shared + table[j, SHRINK, i] * table[k, SHRINK, i])
            for i in range(count):
                score[i] += scores[j, i] * u[k, i] + scores[k, i] * u[j, i]
            for i in range(count):
                slope[i] = normals[j, i] * u[k, i] + normals[k, i] * u[j, i]
            row += 1
