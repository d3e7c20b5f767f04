"""One step of an interacting multiple model (IMM) Kalman filter.

A belief over the state x = (centre, velocity, size, acceleration) is one square array,

    [P  .]      P  covariance       x  mean
    [x  p]                          p  probability of the belief's motion model

and a bank stacks one belief per model. The data choose among the models, so nothing is tuned
to how the target moves.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.jit import kernel, subkernel

# Each model keeps (1) or zeroes (0) velocity and acceleration, and is driven by white noise in
# position (m² per step), acceleration (m²/s³) and jerk (m²/s⁵).
MODELS = np.array(
    [
        [0, 0, 0.0, 0.0, 0.0],  # still
        [1, 0, 0.0, 3e-5, 0.0],  # coasting along a line
        [1, 1, 0.0, 0.0, 0.1],  # turning gently, as on a vehicle
        [1, 1, 0.0, 0.0, 5.0],  # carried
        [1, 1, 0.0, 0.0, 150.0],  # waved by hand
        [1, 0, 1e-4, 10.0, 0.0],  # kicked, or bouncing
    ]
)
SWITCH_RATE = 0.1
"""Changes of model per second. Lower smooths a still target more and notices a start later."""
LEAST_SWITCH = 1e-3
"""Chance of a change between two sightings, however close in time, as from two sensors."""
ACCELERATION_TIME = 0.5
"""Seconds over which an acceleration fades, so that a hidden target is not flung away."""
SIZE_DRIFT = 1e-8
"""Relative variance that an estimated size gains per second; it lets early errors fade."""
FLOOR = 0.2
"""Share of one fit's variance below which no reported estimate goes. While the same rays meet the
same spots, up to that share of its error recurs, and a longer average would be overconfident."""
LEAST_VARIANCE = 1e-14
"""Added to a measurement's variances (m²), so that noise-free data keep P positive."""


@subkernel
def _mix(belief: np.ndarray, other: np.ndarray, w: float, out: np.ndarray) -> None:
    """Match the moments of a mixture in which `other` has the weight w. `out` may be `belief`.

    With d = x' - x: x ← x + w d, P ← (1 - w) P + w P' + w (1 - w) d dᵀ.
    """
    n = len(out) - 1
    for a in range(n):
        between = w * (1 - w) * (other[n, a] - belief[n, a])
        for b in range(a + 1):
            mean = (1 - w) * belief[a, b] + w * other[a, b]
            out[a, b] = out[b, a] = mean + between * (other[n, b] - belief[n, b])
    for a in range(n):
        out[n, a] = belief[n, a] + w * (other[n, a] - belief[n, a])


@subkernel
def _blend(bank: np.ndarray, out: np.ndarray) -> None:
    """Mix all models' beliefs by their probabilities."""
    total = 1e-300
    for i in range(len(MODELS)):
        total += bank[i, -1, -1]
        _mix(out if i else bank[i], bank[i], bank[i, -1, -1] / total, out)


@subkernel
def _predict(belief: np.ndarray, model: np.ndarray, dt: float) -> None:
    """x ← F x, P ← F P Fᵀ + Q."""
    n = len(belief) - 1
    t = abs(dt)
    fade = math.exp(-t / ACCELERATION_TIME)
    mean_fade = 2.0 / (2.0 + t / ACCELERATION_TIME)
    pv, vv = model[0] * dt, model[0]
    pa, va, aa = model[1] * mean_fade * dt * dt / 2, model[1] * mean_fade * dt, model[1] * fade
    for p in range(3):
        v, a = p + 3, n - 3 + p
        for k in range(n + 1):
            belief[k, p] += pv * belief[k, v] + pa * belief[k, a]
            belief[k, v] = vv * belief[k, v] + va * belief[k, a]
            belief[k, a] *= aa
        for k in range(n):
            belief[p, k] += pv * belief[v, k] + pa * belief[a, k]
            belief[v, k] = vv * belief[v, k] + va * belief[a, k]
            belief[a, k] *= aa
        push, jerk = model[3] * t, model[4] * t
        belief[p, p] += model[2] + push * t * t / 3 + jerk * t * t * t * t / 20
        belief[v, v] += push + jerk * t * t / 3
        belief[a, a] += jerk
        belief[p, v] = belief[v, p] = belief[v, p] + push * dt / 2 + jerk * dt * t * t / 8
        belief[p, a] = belief[a, p] = belief[a, p] + jerk * t * t / 6
        belief[v, a] = belief[a, v] = belief[a, v] + jerk * dt / 2
    for s in range(6, n - 3):
        if belief[s, s] > 0:
            belief[s, s] += SIZE_DRIFT * t * belief[n, s] * belief[n, s]


@subkernel
def _correct(belief: np.ndarray, z: np.ndarray, noise: np.ndarray, work: np.ndarray) -> float:
    """Take in z = H x + N(0, R), the centre and then any size. Return its log-likelihood.

    With L Lᵀ = H P Hᵀ + R, the rows of `work` become [W y L] for W = L⁻¹ H P and y = L⁻¹ (z - H x).
    Then x ← x + Wᵀ y and P ← P - Wᵀ W.
    """
    n = len(belief) - 1
    log_likelihood = 0.0
    for i in range(len(z)):
        row = i if i < 3 else i + 3
        for k in range(n):
            work[i, k] = belief[row, k]
        work[i, n] = z[i] - belief[n, row]
        for j in range(i + 1):
            s = belief[row, j if j < 3 else j + 3] + noise[i, j]
            for k in range(j):
                s -= work[i, n + 1 + k] * work[j, n + 1 + k]
            if j < i:
                work[i, n + 1 + j] = s / work[j, n + 1 + j]
                for k in range(n + 1):
                    work[i, k] -= work[i, n + 1 + j] * work[j, k]
            else:
                work[i, n + 1 + i] = math.sqrt(max(s, 0.0) + LEAST_VARIANCE)
        for k in range(n + 1):
            work[i, k] /= work[i, n + 1 + i]
        log_likelihood -= work[i, n] * work[i, n] / 2 + math.log(work[i, n + 1 + i])
    for i in range(len(z)):
        for a in range(n):
            belief[n, a] += work[i, a] * work[i, n]
            for b in range(n):
                belief[a, b] -= work[i, a] * work[i, b]
    return log_likelihood


@subkernel
def _hedge(belief: np.ndarray, z: np.ndarray, noise: np.ndarray, work: np.ndarray) -> None:
    """Move the centre √FLOOR of the way to where z puts it, given the filtered size.

    The filter's error is independent of that residual, so P ← (1 - FLOOR) P + FLOOR R.
    The size does not move: what recurs in its error is about FLOOR R too.
    """
    n, m = len(belief) - 1, len(z)
    for i in range(m):
        row = i if i < 3 else i + 3
        work[i, m] = z[i] - belief[n, row]
        for v in range(3, 6):
            belief[row, v] = belief[v, row] = (1 - FLOOR) * belief[row, v]
        for j in range(m):
            column = j if j < 3 else j + 3
            belief[row, column] += FLOOR * (noise[i, j] - belief[row, column])
            work[i, j] = noise[i, j]
    for s in range(m - 1, 2, -1):
        for i in range(s):
            slope = work[i, s] / (work[s, s] + LEAST_VARIANCE)
            for j in range(m + 1):
                work[i, j] -= slope * work[s, j]
    for i in range(3):
        belief[n, i] += math.sqrt(FLOOR) * work[i, m]


@kernel
def advance(
    bank: np.ndarray, dt: float, z: np.ndarray, noise: np.ndarray, out: np.ndarray
) -> tuple[float, float, float]:
    """Move `bank` on by `dt` and take in the measurement `z`, which may be empty.

    Both banks end with one more belief, the one to report. `noise` is z's covariance, or begins
    with it. Returns the centre's RMS error, the velocity's if the most probable model goes on
    holding, and z's log-likelihood up to a constant.
    """
    count, n = len(MODELS), bank.shape[1] - 1
    work, overall = np.empty((6, n + 7)), out[count]
    switch = LEAST_SWITCH + (1 - LEAST_SWITCH) * (1 - math.exp(-SWITCH_RATE * abs(dt)))
    _blend(bank, overall)
    best = 0
    for j in range(count):
        belief, prior = out[j], (1 - switch) * bank[j, n, n] + switch / count
        _mix(bank[j], overall, switch / count / prior, belief)
        _predict(belief, MODELS[j], dt)
        belief[n, n] = math.log(prior) + _correct(belief, z, noise, work)
        if belief[n, n] > out[best, n, n]:
            best = j
    top, total = out[best, n, n], 0.0
    for j in range(count):
        out[j, n, n] = math.exp(out[j, n, n] - top)
        total += out[j, n, n]
    for j in range(count):
        out[j, n, n] /= total
    _blend(out, overall)
    if len(z):
        _hedge(overall, z, noise, work)
    steady = out[best] if out[best, n, n] > 0.5 else overall
    center_error = math.sqrt(abs(overall[0, 0] + overall[1, 1] + overall[2, 2]))
    velocity_error = math.sqrt(abs(steady[3, 3] + steady[4, 4] + steady[5, 5]))
    return center_error, velocity_error, top + math.log(total)
