"""One pass over the points: the E-step that suits the model, the outlier mixture, and sums."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.beam import expect_beam
from hyperfit_ros.fitting.saddlepoint import expect_ellipsoid
from hyperfit_ros.fitting.state import BLOCK, COSINE, FREE, LOG_LATERAL, LOG_RANGE, OUTLIERS
from hyperfit_ros.fitting.vmf import bessel, expect_sphere
from hyperfit_ros.jit import subkernel

INFORMATION, MISSING, TOTALS, SECANT, SIDEWAYS, SUMS = range(6)
"""Layers of `sums`: the information were the inliers known, and what not knowing them takes away
(Louis), both as lower triangles; the rows named below; the correction that `steps.learn` keeps;
and the sum and the sum of squares of the part of the score that only the prior explains."""

SCORE, MEAN, CROSS = 0, 1, 2
"""Rows of `sums[TOTALS]`: the score, the sum of w E[u], and from CROSS on the sum of w x E[u]'."""

_BROAD_NOISE = 0.35
"""The noise, in least semi-axes, from which the Gauss-Newton picture of a thin shell is useless.
The outer product of the scores takes its place gradually."""


@subkernel
def evaluate(
    z: Array,
    uniform: float,
    clutter: Array,
    origin: Array,
    theta: Array,
    axes: Array,
    rotation: Array,
    model: Any,
    weights: Array,
    sums: Array,
) -> tuple[float, float, float]:
    """Fill `weights` and `sums`; return the log-likelihood, the inliers and the uniform outliers.

    Outliers have the `uniform` density, and some points a `clutter` density on top.
    """
    n, d = z.shape
    size = sums.shape[1]
    noise = size - 2
    rays = model.beam_noise or model.prior == COSINE
    x, u, log_p = np.empty((d, BLOCK)), np.empty((d + 1, BLOCK)), np.empty(BLOCK)
    # u holds E[u], then the distance outwards in deviations, less what curvature adds on average
    rows = np.zeros((4, size, BLOCK))  # scores, then Gauss-Newton rows: surface, rim, noise
    w, sensor, m = np.empty(BLOCK), np.zeros(d), np.zeros(d)
    kappa = 0.0
    for j in range(d):
        for k in range(d):
            sensor[j] += rotation[k, j] * (origin[k] - theta[k])
            m[j] += rotation[k, j] * theta[d + d * d + k]
        kappa += m[j] * m[j]
        for k in range(size):
            sums[TOTALS, CROSS + j, k] = 0.0
    for j in range(size):
        sums[TOTALS, SCORE, j] = sums[TOTALS, MEAN, j] = sums[SIDEWAYS, 0, j] = sums[
            SIDEWAYS, 1, j
        ] = 0.0
        for k in range(size):
            sums[INFORMATION, j, k] = sums[MISSING, j, k] = 0.0
    kappa = math.sqrt(kappa)
    sigma, sigma_lateral = math.exp(theta[LOG_RANGE]), math.exp(theta[LOG_LATERAL])
    share = theta[OUTLIERS]
    constant = math.log(1.0 - share)
    if model.prior != COSINE:
        constant -= bessel(d, kappa)[0] + kappa
    broad = 0.0 if rays else min((sigma / (_BROAD_NOISE * axes[0])) ** 2, 1.0)

    likelihood = inliers = strays = 0.0
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        block = z[first:]
        padded = (count + 15) & -16  # whole vectors, with weights of zero
        for i in range(count, padded):
            w[i] = 0.0
        for j in range(d):
            for i in range(count):
                x[j, i] = 0.0
            for k in range(d):
                turn, centre = rotation[k, j], theta[k]
                if turn != 0.0:
                    for i in range(count):
                        x[j, i] += turn * (block[i, k] - centre)
        if rays:
            cosine = model.prior == COSINE
            expect_beam(x, count, axes, sensor, sigma, sigma_lateral, m, cosine, log_p, u, rows)
        elif model.sphere:
            expect_sphere(x, count, axes[0], sigma, m, log_p, u, rows)
        else:
            expect_ellipsoid(x, count, axes, sigma, m, log_p, u, rows)

        product = 1.0  # one logarithm serves many points
        for i in range(count):
            if model.robust:
                on = math.exp(max(log_p[i] + constant, -200.0))
                both = on + share * uniform + clutter[first + i]
                w[i] = on / both
                strays += share * uniform / both
                product *= both
                if not 1e-100 < product < 1e100:
                    likelihood, product = likelihood + math.log(product), 1.0
            else:
                w[i] = 1.0
                likelihood += log_p[i] + constant
            weights[first + i] = w[i]
            inliers += w[i]
        likelihood += math.log(product)
        if rays and not model.beam_noise:  # one sigma stands for both
            for kind in range(4):
                for i in range(count):
                    rows[kind, noise, i] = rows[kind, noise + 1, i] + (
                        0.0 if kind == 2 else rows[kind, noise, i]
                    )
        for j in range(size if model.beam_noise else size - 1):
            total = 0.0
            for i in range(padded):
                total += w[i] * rows[0, j, i]
            sums[TOTALS, SCORE, j] += total
            for k in range(j + 1):
                known = missing = 0.0
                if rays:
                    for i in range(padded):
                        surface, rim = rows[1, j, i] * rows[1, k, i], rows[2, j, i] * rows[2, k, i]
                        known += w[i] * (surface + rim + rows[3, j, i] * rows[3, k, i])
                        missing += w[i] * (1.0 - w[i]) * rows[0, j, i] * rows[0, k, i]
                else:
                    for i in range(padded):
                        outer = w[i] * rows[0, j, i] * rows[0, k, i]
                        known += (1.0 - broad) * w[i] * rows[1, j, i] * rows[
                            1, k, i
                        ] + broad * outer
                        missing += (1.0 - w[i]) * outer
                sums[INFORMATION, j, k] += known
                sums[MISSING, j, k] += missing
        for j in range(noise if model.prior == FREE else 0):
            total = square = 0.0
            for i in range(count):
                sideways = w[i] * (rows[0, j, i] - u[d, i] * rows[1, j, i])
                total += sideways
                square += sideways * sideways
            sums[SIDEWAYS, 0, j] += total
            sums[SIDEWAYS, 1, j] += square
        for j in range(d):
            total = 0.0
            for i in range(count):
                total += w[i] * u[j, i]
            sums[TOTALS, MEAN, j] += total
            for k in range(0 if model.sphere else d):
                total = 0.0
                for i in range(count):
                    total += w[i] * x[j, i] * u[k, i]
                sums[TOTALS, CROSS + j, k] += total
    if not rays:
        sums[INFORMATION, noise, noise] += (1.0 - broad) * 2.0 * inliers
    return likelihood, inliers, strays
