"""The ways from one set of parameters to the next: Newton, the M-step and vector-epsilon."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hyperfit_ros.fitting import state
from hyperfit_ros.fitting.algebra import Array, factorise, solve
from hyperfit_ros.fitting.likelihood import (
    CROSS,
    INFORMATION,
    MEAN,
    MISSING,
    SCORE,
    SECANT,
    SIDEWAYS,
    TOTALS,
)
from hyperfit_ros.fitting.vmf import concentration
from hyperfit_ros.jit import subkernel

TRUST = 0.9
"""The share of the missing information that is subtracted. It is a noisy sum, and all of it can
leave a nearly singular matrix."""

_MAX_MOVE = 0.7
"""The longest Newton step, in semi-axes. The quadratic model means little farther away."""

_MIN_VARIANCE_RATIO = 0.05
"""How far one step may shrink a noise variance, lest points be shed before the fit moves."""


_MISFIT = (6.0, 0.002)
"""The chi-square, in all and per point, that denies the prior."""

_THIN_SHELL = 0.22
"""The noise, in least semi-axes, up to which a point has a well-defined normal."""


@subkernel
def factorise_information(sums: Array, free: Array, trust: float, lower: Array) -> bool:
    """Factor the observed information, with less of the missing part while it is not definite."""
    for attempt in range(4):
        for j in range(free.size):
            for k in range(j + 1):
                lower[j, k] = sums[INFORMATION, j, k] - trust * sums[MISSING, j, k]
                lower[j, k] += sums[SECANT, j, k] if attempt == 0 else 0.0
            lower[j, j] += 1e-12 * sums[INFORMATION, j, j]
        if factorise(lower, free, lower):
            return True
        trust *= (1.0, 0.6, 0.0, 0.0)[attempt]
    return False


@subkernel
def learn(sums: Array, trust: float, keep: bool, use: bool, step: Array, memory: Array) -> None:
    """Correct the information, in `sums[SECANT]`, by how the last step changed the score (BFGS).

    `memory` holds the last score. Without `keep`, the correction starts again from zero; without
    `use`, this step adds nothing to it.
    """
    size = step.size
    expected = found = 0.0
    for j in range(size):
        memory[0, j] -= sums[TOTALS, SCORE, j]
        memory[1, j] = 0.0
        for k in range(size):
            a, b = max(j, k), min(j, k)
            memory[1, j] += (
                sums[INFORMATION, a, b] - trust * sums[MISSING, a, b] + sums[SECANT, a, b]
            ) * step[k]
        expected += step[j] * memory[1, j]
        found += step[j] * memory[0, j]
    for j in range(size):
        for k in range(j + 1):
            if not (keep and expected > 0.0):
                sums[SECANT, j, k] = 0.0
            elif use and found > 0.25 * expected:
                sums[SECANT, j, k] += memory[0, j] * memory[0, k] / found
                sums[SECANT, j, k] -= memory[1, j] * memory[1, k] / expected
    for j in range(size):
        memory[0, j] = sums[TOTALS, SCORE, j]


@subkernel
def prior_misfits(sums: Array, inliers: float, noise: float) -> bool:
    """Test whether the points' directions deny the estimated prior (Hausman).

    Part of each score moves the surface along its normal, and has mean zero however the points are
    spread. The rest has mean zero only under the prior, and on a band, a cap or a path it drags the
    shape away. `noise` is in least semi-axes.
    """
    misfits, limit = False, max(_MISFIT[0], _MISFIT[1] * inliers)
    for j in range(sums.shape[1] - 2):
        misfits |= sums[SIDEWAYS, 0, j] ** 2 > sums[SIDEWAYS, 1, j] * limit
    return misfits and noise < _THIN_SHELL


@subkernel
def newton_step(
    sums: Array, free: Array, room: Array, axes: Array, trust: float, lower: Array, step: Array
) -> float:
    """Fill `step`, within each parameter's `room`, and return its squared length in deviations.

    A parameter that would leave its room stops at the edge, and the others allow for that.
    The length is NaN if the points do not determine the free parameters.
    """
    size = step.size
    active, right, fixed = free.copy(), np.empty(size), np.zeros(size)
    for _ in range(size):
        if not factorise_information(sums, active, trust, lower):
            return np.nan
        for j in range(size):
            right[j] = sums[TOTALS, SCORE, j]
            for k in range(size):
                right[j] -= sums[INFORMATION, max(j, k), min(j, k)] * fixed[k]
        solve(lower, active, right, step)
        worst, excess = -1, 0.0
        for j in range(size):
            over = max(room[0, j] - step[j], step[j] - room[1, j]) * math.sqrt(
                sums[INFORMATION, j, j]
            )
            if active[j] and over > excess:
                worst, excess = j, over
        if worst < 0:
            break
        active[worst] = False
        fixed[worst] = min(max(step[worst], room[0, worst]), room[1, worst])
    d, length, move = axes.size, 0.0, 0.0
    for j in range(size):
        step[j] += fixed[j]
        length += step[j] * sums[TOTALS, SCORE, j]
        if j < size - 2:  # a norm that does not depend on how a round shape's axes happen to lie
            move += (
                (step[j] / axes[j % d]) ** 2 if j < 2 * d else 2.0 * (step[j] / axes[d - 1]) ** 2
            )
    for j in range(size):
        if j >= size - 2 and active[j]:  # Newton's step is exact for the variance, not for its log
            step[j] = 0.5 * math.log(max(1.0 + 2.0 * step[j], _MIN_VARIANCE_RATIO))
            step[j] = max(step[j], room[0, j])
        step[j] *= _MAX_MOVE / max(math.sqrt(move), _MAX_MOVE)
    return abs(length)


@subkernel
def m_step(
    sums: Array, free: Array, inliers: float, sigma: float, axes: Array, lower: Array, step: Array
) -> None:
    """Fill `step` with the exact M-step under isotropic noise: a regression of z on u.

    Q is quadratic in (c, A), so the step is the score over the complete data's information.
    Keeping A symmetric makes this a Lyapunov equation.
    """
    d, size = axes.size, step.size
    noise = size - 2
    basis = np.zeros((noise, d, d + 1))  # how each parameter changes [A c]
    moments = np.empty((d + 1, d + 1))  # the sum of w E[(u, 1) (u, 1)']
    moments[d, d] = inliers
    row = 2 * d
    for j in range(d):
        basis[j, j, d] = 1.0
        moments[j, d] = moments[d, j] = sums[TOTALS, MEAN, j]
        for k in range(j, d):
            if noise == d + 1:
                basis[d, j, j] = 1.0
                moments[j, k] = moments[k, j] = inliers / d if j == k else 0.0
                continue
            place = d + j if j == k else row
            row += j != k
            basis[place, j, k] = basis[place, k, j] = 1.0
            score = sums[TOTALS, SCORE, place] * sigma * sigma * (2.0 if j == k else 1.0)
            entry = (sums[TOTALS, CROSS + j, k] + sums[TOTALS, CROSS + k, j] - score) / (
                axes[j] + axes[k]
            )
            moments[j, k] = moments[k, j] = entry
    for a in range(noise):
        for b in range(a + 1):
            entry = 0.0
            for j in range(d):
                for k in range(d + 1):
                    for other in range(d + 1 if basis[a, j, k] else 0):
                        entry += moments[k, other] * basis[b, j, other]
            lower[a, b] = entry / (sigma * sigma)
    active = free.copy()
    active[noise] = active[noise + 1] = False
    for j in range(size):
        step[j] = 0.0
    if factorise(lower, active, lower):
        solve(lower, active, sums[TOTALS, SCORE], step)
    misfit = sums[TOTALS, SCORE, noise]
    for j in range(noise):
        misfit -= step[j] * sums[TOTALS, SCORE, j]
    step[noise] = 0.5 * math.log(max(1.0 + misfit / (inliers * d), 1e-12))


@subkernel
def advance(
    theta: Array,
    step: Array,
    sums: Array,
    inliers: float,
    strays: float,
    origin: Array,
    axes: Array,
    rotation: Array,
    model: Any,
) -> float:
    """Add `step` to theta, and give the outlier share and the prior their own M-steps.

    Returns the squared length of those two changes, in deviations.
    """
    d, noise = axes.size, step.size - 2
    prior = d + d * d
    direction = np.zeros(d)
    for a in range(d):
        for j in range(d):
            theta[a] += rotation[a, j] * step[j]
        for b in range(d):
            row = 2 * d
            for j in range(0 if model.sphere else d):
                theta[d + a * d + b] += rotation[a, j] * rotation[b, j] * step[d + j]
                for k in range(j + 1, d):
                    both = rotation[a, j] * rotation[b, k] + rotation[a, k] * rotation[b, j]
                    theta[d + a * d + b] += both * step[row]
                    row += 1
    if model.sphere:
        theta[d] += step[d]
    theta[state.LOG_RANGE] += step[noise]
    theta[state.LOG_LATERAL] += step[noise + 1]
    if not model.beam_noise:
        theta[state.LOG_LATERAL] = theta[state.LOG_RANGE]
    moved = 0.0
    if model.robust:  # half an outlier keeps the component alive
        count = inliers + strays + 0.5
        share = (strays + 0.5) / count
        moved = count * (share - theta[state.OUTLIERS]) ** 2 / (share * (1.0 - share) + 0.01)
        theta[state.OUTLIERS] = share
    if model.prior == state.FIXED:
        return moved

    kappa = length = along = 1e-300
    for j in range(d):
        towards = sums[TOTALS, MEAN, j] / inliers
        if model.prior <= state.TOWARDS_SENSOR:  # A^-1 (origin - c)
            towards = 0.0
            for k in range(d):
                towards += rotation[k, j] * (origin[k] - theta[k]) / axes[j]
        for k in range(d):
            direction[k] += rotation[k, j] * towards
    for j in range(d):
        kappa += theta[prior + j] ** 2
        length += direction[j] ** 2
        along += direction[j] * theta[prior + j]
    kappa, length = math.sqrt(kappa), math.sqrt(length)
    wanted = kappa
    if model.prior >= state.FREE_KAPPA and model.prior != state.FREE_MU:
        wanted = concentration(d, length if model.prior == state.FREE else along / kappa)
    for j in range(d):
        if model.prior == state.FREE_KAPPA:
            entry = theta[prior + j] / kappa * max(wanted, 1e-9)
        else:
            entry = direction[j] / length * wanted
        if model.prior > state.FIXED:
            moved += inliers * (entry - theta[prior + j]) ** 2 / (d + kappa * kappa)
        theta[prior + j] = entry
    return moved


@subkernel
def extrapolate(first: Array, second: Array, third: Array) -> None:
    """Replace `third` by the vector-epsilon limit of three successive EM iterates.

    That is second + ((first - second)^-1 + (third - second)^-1)^-1, with x^-1 = x / |x|^2.
    """
    back = forth = total = 1e-300
    for j in range(third.size):
        back += (first[j] - second[j]) ** 2
        forth += (third[j] - second[j]) ** 2
    for j in range(third.size):
        third[j] = (first[j] - second[j]) / back + (third[j] - second[j]) / forth
        total += third[j] ** 2
    for j in range(third.size):
        third[j] = second[j] + third[j] / total
