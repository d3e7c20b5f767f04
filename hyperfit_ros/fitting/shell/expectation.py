"""The E-step: one pass over the points that weighs each against the outliers, and sums."""

from __future__ import annotations

import math

from hyperfit_ros.fitting.shape import count_parameters
from hyperfit_ros.fitting.shell.saddlepoint import expect_ellipsoid
from hyperfit_ros.fitting.shell.state import BLOCK, FREE
from hyperfit_ros.fitting.shell.vmf import bessel, expect_sphere
from hyperfit_ros.jit import Array, Record, subkernel, vectorised
from hyperfit_ros.sensors.memory import clear

_BROAD_NOISE = 0.35
"""The noise, in least semi-axes, from which the Gauss-Newton picture of a thin shell is useless.
The outer product of the scores takes its place gradually."""


@subkernel
def expect(work: Record, points: Array, weights: Array) -> float:
    """Fill in the inlier `weights`, the sums and the gradient. Return the log posterior."""
    estimate, shape, block, sums = work.estimate, work.estimate.shape, work.block, work.sums
    d, n, sigma = shape.dimension, count_parameters(shape) + 1, math.exp(estimate.log_noise)
    clear(sums)
    work.equations.count, kappa2 = n, 0.0
    for j in range(n):
        work.equations.gradient[j] = 0.0
    for j in range(d):
        block.prior[j] = 0.0
        for k in range(d):
            block.prior[j] += shape.rotation[k, j] * estimate.prior[k]
        kappa2 += estimate.prior[j] ** 2
    normaliser = bessel(d, math.sqrt(kappa2))[0] + math.sqrt(kappa2)
    broad = min((sigma / (_BROAD_NOISE * shape.axes[0])) ** 2, 1.0)
    for first in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - first)
        _load(block, shape, points, first, count)
        if shape.is_sphere:
            expect_sphere(block, count, shape, sigma)
        else:
            expect_ellipsoid(block, count, shape, sigma)
        _weigh(work, count, work.log_volume - normaliser)
        for i in range(count):
            weights[first + i] = block.weights[i]
        _sum_information(work, count, broad)
        _sum_moments(work, count)
    sums.known[n - 1, n - 1] += (1.0 - broad) * 2.0 * sums.inliers
    # The restricted likelihood: a few points that are fitted exactly earn nothing.
    spent = n - 1.0 if work.robust else 0.0
    work.equations.gradient[n - 1] += spent
    prior = 0.5 * math.log(estimate.outliers) if work.robust else 0.0  # keeps w above zero
    return sums.likelihood + spent * estimate.log_noise + prior


@vectorised
def _load(block: Record, shape: Record, points: Array, first: int, count: int) -> None:
    for j in range(shape.dimension):
        for i in range(count):
            block.offsets[j, i] = 0.0
        for k in range(shape.dimension):
            turn, center = shape.rotation[k, j], shape.center[k]
            for i in range(count if turn else 0):
                block.offsets[j, i] += turn * (points[first + i, k] - center)


@subkernel
def _weigh(work: Record, count: int, constant: float) -> None:
    """w_i = (1 - w) p_i / ((1 - w) p_i + w / V), where `constant` turns log p_i into log V p_i."""
    block, share, product = work.block, work.estimate.outliers, 1.0
    for i in range(count):
        ratio = block.log_density[i] + constant
        if work.robust:
            inlier = (1.0 - share) * math.exp(min(max(ratio, -200.0), 200.0))
            block.weights[i] = inlier / (inlier + share)
            product *= inlier + share  # one logarithm serves many points
            if not 1e-100 < product < 1e100:
                work.sums.likelihood, product = work.sums.likelihood + math.log(product), 1.0
        else:
            block.weights[i] = 1.0
            work.sums.likelihood += ratio
        work.sums.inliers += block.weights[i]
    work.sums.likelihood += math.log(product)


@vectorised
def _sum_information(work: Record, count: int, broad: float) -> None:
    w, scores, slopes = work.block.weights, work.block.scores, work.block.slopes
    for j in range(work.equations.count):
        total = 0.0
        for i in range(count):
            total += w[i] * scores[j, i]
        work.equations.gradient[j] += total
        for k in range(j + 1):
            known = missing = 0.0
            for i in range(count):
                outer = w[i] * scores[j, i] * scores[k, i]
                known += (1.0 - broad) * w[i] * slopes[j, i] * slopes[k, i] + broad * outer
                missing += (1.0 - w[i]) * outer
            work.sums.known[j, k] += known
            work.sums.missing[j, k] += missing


@vectorised
def _sum_moments(work: Record, count: int) -> None:
    block, sums, shape = work.block, work.sums, work.estimate.shape
    for j in range(work.equations.count - 1 if work.prior_kind == FREE else 0):
        total = square = 0.0
        for i in range(count):
            part = block.weights[i] * (block.scores[j, i] - block.outwards[i] * block.slopes[j, i])
            total, square = total + part, square + part * part
        sums.sideways[j] += total
        sums.sideways2[j] += square
    for j in range(shape.dimension):
        total = 0.0
        for i in range(count):
            total += block.weights[i] * block.means[j, i]
        sums.means[j] += total
        for k in range(0 if shape.is_sphere else shape.dimension):
            total = 0.0
            for i in range(count):
                total += block.weights[i] * block.offsets[j, i] * block.means[k, i]
            sums.cross[j, k] += total
