"""One step of the filter on a target's centre, velocity, acceleration and size.

It is an interacting multiple model (IMM) Kalman filter. The data choose among its motion models, so
nothing is tuned to how the target moves.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.algebra import factorise, solve
from hyperfit_ros.jit import Array, Record, record, subkernel, vectorised

VELOCITY, ACCELERATION, SIZE, STATES = 3, 6, 9, 12
"""Where each part of the state starts, after the centre. A sphere has one size."""

MODELS = np.array(
    [
        (0, 0, 0.0, 0.0, 0.0),  # still
        (1, 0, 0.0, 3e-5, 0.0),  # coasting along a line
        (1, 1, 0.0, 0.0, 0.1),  # turning gently, as on a vehicle
        (1, 1, 0.0, 0.0, 5.0),  # carried
        (1, 1, 0.0, 0.0, 150.0),  # waved by hand
        (1, 0, 1e-4, 10.0, 0.0),  # kicked, or bouncing
    ],
    record(moves=float, accelerates=float, jump=float, push=float, jerk=float),
)
"""Each model keeps (1) or zeroes (0) velocity and acceleration, and is driven by white noise in
position (m² per step), acceleration (m²/s³) and jerk (m²/s⁵)."""
_COUNT = len(MODELS)
REPORT = _COUNT
"""The belief after the models' own is the one to report."""

_SWITCH_RATE, _LEAST_SWITCH = 0.1, 1e-3
"""Changes of model per second, and the chance of one between two measurements however close in
time. A lower rate smooths a still target more and notices a start later."""
_ACCELERATION_TIME = 0.5
"""Seconds over which an acceleration fades, so that a hidden target is not flung away."""
_SIZE_DRIFT = 1e-8
"""Relative variance that an estimated size gains per second; it lets early errors fade."""
VARIANCE_FLOOR = 0.2
"""Share of one fit's variance below which no reported estimate goes. While the same rays meet the
same spots, up to that share of its error recurs, and a longer average would be overconfident."""
_FIRST_SPEED, _FIRST_PUSH = 2.0, 0.25
"""A new target's velocity has this deviation in m/s, and a model's jerk has acted for
these seconds."""

OBSERVATION = record(time=float, count=int, values=(float, 6), noise=(float, (6, 6)))
"""The centre, then any estimated size, with their covariance. A prediction has a count of zero."""

STEP = record(
    observation=OBSERVATION,
    states=int,  # 9, and one more for each estimated size
    means=(float, (_COUNT + 1, STATES)),
    covariances=(float, (_COUNT + 1, STATES, STATES)),
    probabilities=(float, _COUNT),
    center_error=float,  # RMS lengths
    velocity_error=float,  # if the likeliest model goes on holding
)
"""The belief after taking in an observation."""

KALMAN = record(factor=(float, (6, 6)), innovation=(float, 6), rows=(float, (6, STATES)))
"""Working memory."""


@subkernel
def start(step: Record, scale: float) -> None:
    """Set a belief so wide that the step's observation decides centre and size alone."""
    seen = step.observation
    step.states = SIZE + seen.count - 3
    for model in range(_COUNT):
        mean, covariance = step.means[model], step.covariances[model]
        for a in range(STATES):
            mean[a] = 0.0
            for b in range(STATES):
                covariance[a, b] = 0.0
        for i in range(seen.count):
            mean[state_of(i)], covariance[state_of(i), state_of(i)] = (
                seen.values[i],
                (10.0 * scale) ** 2,
            )
        for j in range(3):
            covariance[VELOCITY + j, VELOCITY + j] = _FIRST_SPEED**2
            covariance[ACCELERATION + j, ACCELERATION + j] = MODELS[model].jerk * _FIRST_PUSH
        step.probabilities[model] = 1.0 / _COUNT


@subkernel
def state_of(observed: int) -> int:
    return observed if observed < 3 else observed - 3 + SIZE


@subkernel
def advance(before: Record, step: Record, work: Record) -> None:
    """Fill in `step`: move the belief `before` on to its observation's time, and take that in."""
    seen, chances = step.observation, step.probabilities
    dt, step.states = seen.time - before.observation.time, before.states
    switch = _LEAST_SWITCH + (1.0 - _LEAST_SWITCH) * (1.0 - math.exp(-_SWITCH_RATE * abs(dt)))
    _blend(before, step)
    best = 0
    for model in range(_COUNT):
        prior = (1.0 - switch) * before.probabilities[model] + switch / _COUNT
        _mix(before, model, step, REPORT, switch / _COUNT / prior, step, model)
        _predict(step.means[model], step.covariances[model], step.states, MODELS[model], dt)
        chances[model] = math.log(prior) + _correct(step, model, work)
        best = model if chances[model] > chances[best] else best
    top, total = chances[best], 0.0
    for model in range(_COUNT):
        chances[model] = math.exp(chances[model] - top)
        total += chances[model]
    for model in range(_COUNT):
        chances[model] /= total
    _blend(step, step)
    _keep_above_floor(step, work)
    report, steady = (
        step.covariances[REPORT],
        step.covariances[best if chances[best] > 0.5 else REPORT],
    )
    step.center_error = math.sqrt(abs(report[0, 0] + report[1, 1] + report[2, 2]))
    step.velocity_error = math.sqrt(abs(steady[3, 3] + steady[4, 4] + steady[5, 5]))


@vectorised
def _mix(first: Record, a: int, second: Record, b: int, w: float, out: Record, c: int) -> None:
    """Match the moments of a mixture of two beliefs, of which the second has the weight w.

    With d = x' - x: x ← x + w d, P ← (1 - w) P + w P' + w (1 - w) d dᵀ.
    """
    x, other = first.means[a], second.means[b]
    p, q, result = first.covariances[a], second.covariances[b], out.covariances[c]
    for j in range(first.states):
        between = w * (1.0 - w) * (other[j] - x[j])
        for k in range(STATES):
            result[j, k] = (1.0 - w) * p[j, k] + w * q[j, k] + between * (other[k] - x[k])
    for j in range(STATES):
        out.means[c, j] = x[j] + w * (other[j] - x[j])


@subkernel
def _blend(step: Record, out: Record) -> None:
    """Mix all of a step's models, by their probabilities, into the belief that `out` reports."""
    total = step.probabilities[0] + 1e-300
    for model in range(1, _COUNT):
        total += step.probabilities[model]
        share = step.probabilities[model] / total
        if model == 1:
            _mix(step, 0, step, model, share, out, REPORT)
        else:
            _mix(out, REPORT, step, model, share, out, REPORT)


@vectorised
def _predict(x: Array, covariance: Array, states: int, model: Record, dt: float) -> None:
    """x ← F x, P ← F P Fᵀ + Q."""
    t = abs(dt)
    mean_fade = model.accelerates * 2.0 / (2.0 + t / _ACCELERATION_TIME)
    pv, pa, vv, va = model.moves * dt, mean_fade * dt * dt / 2, model.moves, mean_fade * dt
    aa = model.accelerates * math.exp(-t / _ACCELERATION_TIME)
    push, jerk = model.push * t, model.jerk * t
    for p in range(3):
        v, a = VELOCITY + p, ACCELERATION + p
        x[p], x[v], x[a] = x[p] + pv * x[v] + pa * x[a], vv * x[v] + va * x[a], aa * x[a]
        for k in range(states):
            covariance[k, p] += pv * covariance[k, v] + pa * covariance[k, a]
            covariance[k, v] = vv * covariance[k, v] + va * covariance[k, a]
            covariance[k, a] *= aa
        for k in range(STATES):
            covariance[p, k] += pv * covariance[v, k] + pa * covariance[a, k]
            covariance[v, k] = vv * covariance[v, k] + va * covariance[a, k]
            covariance[a, k] *= aa
        covariance[p, p] += model.jump + push * t * t / 3 + jerk * t * t * t * t / 20
        covariance[v, v] += push + jerk * t * t / 3
        covariance[a, a] += jerk
        covariance[p, v] = covariance[v, p] = (
            covariance[v, p] + push * dt / 2 + jerk * dt * t * t / 8
        )
        covariance[p, a] = covariance[a, p] = covariance[a, p] + jerk * t * t / 6
        covariance[v, a] = covariance[a, v] = covariance[a, v] + jerk * dt / 2
    for s in range(SIZE, states):
        covariance[s, s] += _SIZE_DRIFT * t * x[s] * x[s]


@vectorised
def _correct(step: Record, model: int, work: Record) -> float:
    """Take in z = H x + N(0, R), and return its log-likelihood up to a constant.

    With S = H P Hᵀ + R = L Lᵀ, W = L⁻¹ H P and y = L⁻¹ (z - H x): x ← x + Wᵀ y, P ← P - Wᵀ W.
    """
    seen, x, covariance = step.observation, step.means[model], step.covariances[model]
    factor, y, rows = work.factor, work.innovation, work.rows
    for i in range(seen.count):
        for j in range(i + 1):
            factor[i, j] = covariance[state_of(i), state_of(j)] + seen.noise[i, j]
        factor[i, i] += 1e-14  # m², so that noise-free data keep S definite
    if not factorise(factor, seen.count):
        return 0.0
    log_likelihood = 0.0
    for i in range(seen.count):
        y[i], inverse = seen.values[i] - x[state_of(i)], 1.0 / factor[i, i]
        for k in range(STATES):
            rows[i, k] = covariance[state_of(i), k]
        for j in range(i):
            y[i] -= factor[i, j] * y[j]
            for k in range(STATES):
                rows[i, k] -= factor[i, j] * rows[j, k]
        for k in range(STATES):
            rows[i, k] *= inverse
        y[i] *= inverse
        log_likelihood += math.log(inverse) - 0.5 * y[i] * y[i]
    for i in range(seen.count):
        for a in range(step.states):
            x[a] += rows[i, a] * y[i]
            factor_a = rows[i, a]
            for b in range(STATES):
                covariance[a, b] -= factor_a * rows[i, b]
    return log_likelihood


@subkernel
def _keep_above_floor(step: Record, work: Record) -> None:
    """Move the reported centre √FLOOR of the way to where z puts it, given the filtered size.

    The filter's error is independent of that residual, so P ← (1 - FLOOR) P + FLOOR R.
    The size does not move: what recurs in its error is about FLOOR R too.
    """
    seen, x, covariance = step.observation, step.means[REPORT], step.covariances[REPORT]
    sizes, excess = max(seen.count - 3, 0), work.innovation
    for i in range(sizes):
        excess[i] = seen.values[3 + i] - x[SIZE + i]
        for j in range(i + 1):
            work.factor[i, j] = seen.noise[3 + i, 3 + j] + 1e-14 * (i == j)
    known = factorise(work.factor, sizes)
    solve(work.factor, sizes * known, excess)
    for i in range(min(seen.count, 3)):
        residual = seen.values[i] - x[i]
        for s in range(sizes * known):
            residual -= seen.noise[i, 3 + s] * excess[s]
        x[i] += math.sqrt(VARIANCE_FLOOR) * residual
    for i in range(seen.count):
        a = state_of(i)
        for v in range(VELOCITY, ACCELERATION):
            covariance[a, v] = covariance[v, a] = (1.0 - VARIANCE_FLOOR) * covariance[a, v]
        for j in range(seen.count):
            covariance[a, state_of(j)] += VARIANCE_FLOOR * (
                seen.noise[i, j] - covariance[a, state_of(j)]
            )
