"""How large the rings' offsets are: a prior, which the offsets that a fit finds then correct."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import solve, write
from hyperfit_ros.jit import Record, kernel, subkernel, vectorised
from hyperfit_ros.sensors.lidar import RANGE

_GRID = 16
_NO_DRAW = 0.05
"""Keeps a mean square finite where the shape takes up all that the offsets show."""
_TAILS = 5.0
"""The degrees of freedom of the prior on log τ. Its tails let another sensor's offsets show."""


@subkernel
def set_variances(offsets: Record, lidar: Record) -> None:
    """V is what is unknown of a ring's lasting offset, plus τ² for this scan's own."""
    for g in range(offsets.count):
        for a in range(3):
            unknown = lidar.variances[offsets.first + g, a] * offsets.units[a] ** 2
            offsets.variances[g, a] = unknown + offsets.jitter[a // RANGE]


@subkernel
def renew_variances(fit: Record) -> float:
    """Estimate τ² of the angles and of the range, by the restricted likelihood.

    Returns the larger change in the logarithm of what the offsets' scatter is expected to be.
    """
    offsets, change = fit.offsets, 0.0
    _respond(offsets, fit.equations)
    offsets.spent = 0.0
    for kind in range(2 if offsets.count else 0):
        square = left = shown = shown2 = 1e-150
        for g in range(offsets.count):
            for a in range(RANGE * kind, RANGE + kind):
                variance = offsets.variances[g, a]
                # Degrees of freedom: those of this offset alone, and those that θ leaves it.
                alone = max(1.0 - offsets.inverses[g, a, a] / variance, 0.0)
                remaining = max(alone - offsets.absorbed[3 * g + a] / variance, 0.0)
                offsets.spent += remaining
                square += (offsets.values[g, a] / variance) ** 2
                left, shown = left + remaining / variance, shown + alone / variance
                shown2 += (alone / variance) ** 2
        total = shown / shown2  # the variance that an offset is expected to show, noise and all
        noise = max(total - offsets.jitter[kind], 1e-3 * total)
        count = left * total
        square = total * (square * total + _NO_DRAW) / (count + _NO_DRAW)
        write(offsets.evidence[kind], (count, square, noise))
        typical, mean = infer_variance(offsets.usual[kind], offsets.width, count, square, noise)
        change = max(change, abs(math.log((typical + noise) / (offsets.jitter[kind] + noise))))
        offsets.jitter[kind], offsets.expected[kind] = typical, mean
    return change


@vectorised
def _respond(offsets: Record, equations: Record) -> None:
    """Fill in θ's covariance C, C Kᵀ for each offset, and the diagonal of K C Kᵀ."""
    n, count, covariance = equations.count, 3 * offsets.count, offsets.covariance
    for i in range(count):
        offsets.absorbed[i] = 0.0
    for j in range(n):
        for k in range(n):
            covariance[j, k] = j == k and not equations.held[j]
        solve(equations.factor, n, covariance[j])
        for i in range(count):
            offsets.responses[i, j] = 0.0
    for g in range(offsets.count):
        for a in range(3):
            response, absorbed = offsets.responses[3 * g + a], 0.0
            for k in range(n):
                for j in range(n):
                    response[j] += covariance[k, j] * offsets.solved[g, k, a]
            for j in range(n):
                absorbed += response[j] * offsets.solved[g, j, a]
            offsets.absorbed[3 * g + a] = absorbed


@kernel
def infer_variance(
    usual: float, width: float, count: float, square: float, noise: float
) -> tuple[float, float]:
    """Return the posterior geometric mean of τ², and its mean.

    `count` draws from N(0, τ² + `noise`) have the mean square `square`. The prior on log τ is
    Student's t about log `usual`, with the scale `width`.
    """
    seen = 0.5 * math.log(max(square - noise, 1e-300) / usual**2)
    low = min(-3.5 * width, max(0.5 * math.log(noise / usual**2), seen) - 1.5)
    high = max(2.5 * width, seen + 1.0)
    top, total, logs, mean = -math.inf, 0.0, 0.0, 0.0
    for k in range(_GRID):
        x = low + (high - low) * (k + 0.5) / _GRID
        variance = (usual * math.exp(x)) ** 2
        value = -0.5 * count * (math.log(variance + noise) + square / (variance + noise))
        ratio = math.exp(-abs(value - top))
        kept, weight = (ratio, 1.0) if value > top else (1.0, ratio)
        weight /= (1.0 + (x / width) ** 2 / _TAILS) ** 3
        top, total = max(top, value), kept * total + weight
        logs, mean = kept * logs + weight * x, kept * mean + weight * variance
    return (usual * math.exp(logs / total)) ** 2, mean / total
