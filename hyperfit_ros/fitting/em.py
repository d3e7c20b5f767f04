"""The one EM loop, for every shape, prior and noise model."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting import state, steps
from hyperfit_ros.fitting.algebra import Array, copy, solve
from hyperfit_ros.fitting.likelihood import SCORE, evaluate
from hyperfit_ros.fitting.silhouette import survey
from hyperfit_ros.fitting.state import LOG_LATERAL, LOG_RANGE, OUTLIERS, settle
from hyperfit_ros.jit import kernel

(
    LENGTH,  # the last step's squared length in deviations; NaN if the points determine no fit
    STEPS,
    INLIERS,
    EVIDENCE,  # the log-likelihood's lead over all points being outliers
    STRAIN,  # how many deviations the size would move, were it free
    FREE_SIZE,  # the factor by which it would change
    LIKELIHOOD,
    CLEAR,  # the share of the rim at which the target's points end, with nothing touching
    TOUCHED,  # the share that something touches
    RANGE_INFORMATION,
    LATERAL_INFORMATION,
    REPORT,
) = range(12)
"""Places in the report. From REPORT on come the semi-axes, the rotation and the covariance."""

_SLACK = 0.2
"""A fall in log-likelihood that a step may cause, since scores neglect some small terms."""

_HALVINGS = 3
_SETTLED = 4.0
"""After a step shorter than this, the reached rim stays as it is, so that the loop must end."""


@kernel
def maximise(
    points: Array,
    volume: float,
    sensor: Array,
    size_bounds: Array,
    belief: Array,
    models: Array,
    theta: Array,
    weights: Array,
    tune: Array,
) -> Array:
    """Improve `theta` in place, fill the inlier `weights`, and return a report.

    Outliers are uniform over `volume`. `belief` holds the means, then the precisions,
    of the two log sigmas before these points. Works centred on the start and in units of its size.
    """
    model = models[0]
    n, d = points.shape
    size = 2 * d + d * (d - 1) // 2 + 2 if not model.sphere else d + 3
    noise = size - 2
    rays = model.beam_noise or model.prior == state.COSINE

    scale = 0.0
    for j in range(d):
        scale += theta[d + j * d + j] / d
    log_scale = math.log(scale)
    z, clutter, uniform = np.empty((n, d)), np.zeros(n), scale**d / volume
    start, origin, bounds = np.empty(d), np.empty(d), np.empty((2, d))
    axes, rotation = np.empty(d), np.zeros((d, d))
    for j in range(d):
        start[j], theta[j] = theta[j], 0.0
        origin[j] = (sensor[j] - start[j]) / scale
        bounds[0, j] = max(size_bounds[0, j] / scale, 1e-3)
        bounds[1, j] = min(size_bounds[1, j] / scale, 1e3)
        rotation[j, j] = 1.0
        for k in range(d):
            theta[d + j * d + k] /= scale
    for i in range(n):
        for j in range(d):
            z[i, j] = (points[i, j] - start[j]) / scale
    theta[LOG_RANGE] -= log_scale
    theta[LOG_LATERAL] -= log_scale

    sums, lower = np.zeros((5, size, size)), np.empty((size, size))
    secant, last_length = np.zeros((2, size)), np.inf
    step, tilt, room = np.zeros(size), np.zeros(size), np.empty((2, size))
    free, past = np.empty(size, np.bool_), np.empty((3, theta.size))
    best, older, fallback = past[0], past[1], past[2]
    report = np.zeros(REPORT + d + d * d + noise * noise)
    copy(theta, best)
    best_value, gain = -np.inf, 0.0
    length, ceiling, floor = np.inf, np.inf, -np.inf
    likelihood = inliers = moved = 0.0
    halvings = plain = passes = 0  # `plain` counts the EM steps in a row
    newton, done = model.method == state.NEWTON or rays, False
    unshaped = False  # whether the prior has lost its say in the shape
    while True:
        settle(theta, axes, rotation, bounds, model.sphere)
        if done:
            break
        passes += 1
        change = 0.0
        if model.prior == state.COSINE and length > _SETTLED and passes < 20 and not halvings:
            floor, ceiling, change = survey(
                z,
                weights,
                inliers,
                origin,
                theta,
                axes,
                rotation,
                uniform,
                passes == 1,
                tune,
                clutter,
                tilt,
                report[CLEAR:],
            )
            best_value += change
            last_length = np.inf
        likelihood, inliers, strays = evaluate(
            z, uniform, clutter, origin, theta, axes, rotation, model, weights, sums
        )
        if passes == 1 and (model.prior == state.TOWARDS_SENSOR or model.prior == state.FREE_MU):
            steps.advance(theta, step, sums, inliers, strays, origin, axes, rotation, model)
            continue  # mu had no direction yet
        value = likelihood
        for j in range(2):  # the earlier scans' word on the noise
            miss = theta[LOG_RANGE + j] + log_scale - belief[j]
            value -= 0.5 * belief[2 + j] * miss * miss
            sums[2, SCORE, noise + j] -= belief[2 + j] * miss
            sums[0, noise + j, noise + j] += belief[2 + j]
        if model.robust:  # restricted likelihood: a few points fitted exactly earn nothing
            spent = d if model.known and model.sphere else noise
            value += spent * theta[LOG_RANGE]
            sums[2, SCORE, noise] += spent

        if not value + gain > best_value - _SLACK and passes < model.max_steps and passes > 1:
            if plain == 3:  # the extrapolation failed
                copy(fallback, theta)
                best_value, plain = -np.inf, 0
            else:
                halvings += 1
                gain *= 0.5
                for j in range(size):
                    step[j] *= 0.5
                for j in range(theta.size):
                    theta[j] = 0.5 * (theta[j] + best[j])
                if halvings > _HALVINGS:
                    copy(best, theta)
                    best_value, newton = -np.inf, rays
            continue
        if not inliers > d:
            length = np.nan
            break

        if model.prior == state.FREE and length < _SETTLED and not unshaped:
            unshaped = steps.prior_misfits(sums, inliers, math.exp(theta[LOG_RANGE]) / axes[0])
            last_length = np.inf if unshaped else last_length
        for j in range(noise if unshaped else 0):
            tilt[j] = -sums[4, 0, j]
        row = 2 * d
        for j in range(size):
            sums[2, SCORE, j] += tilt[j]
            free[j], room[0, j], room[1, j] = True, -np.inf, np.inf
        for j in range(1 if model.sphere else d):
            free[d + j] = not model.known
            room[0, d + j], room[1, d + j] = bounds[0, j] - axes[j], bounds[1, j] - axes[j]
            for k in range(j + 1, 0 if model.sphere else d):  # equal axes leave no turn to find
                free[row] = not model.known or axes[k] > axes[j] * (1.0 + 1e-9)
                row += 1
        free[noise + 1] = model.beam_noise
        room[0, noise] = math.log(state.MIN_SIGMA) - theta[LOG_RANGE]
        least = max(floor, theta[LOG_RANGE] + math.log(tune[2]), math.log(state.MIN_SIGMA))
        room[0, noise + 1] = min(least - theta[LOG_LATERAL], 0.5 if length > _SETTLED else 0.0)
        room[1, noise + 1] = max(ceiling - theta[LOG_LATERAL], -0.5)
        room[0, noise + 1] = min(room[0, noise + 1], room[1, noise + 1])
        previous = length
        trust = 0.9 if length < 30.0 else 0.0
        steps.learn(
            sums,
            trust,
            last_length < 30.0 and plain == 0,
            moved < tune[11] * last_length,
            step,
            secant,
        )
        length = steps.newton_step(sums, free, room, axes, trust, lower, step)
        last_length = length
        if rays and not length >= 0.0:
            break
        if plain == 3:
            plain, newton = 0, model.method == state.NEWTON
        if not newton or not length >= 0.0:
            steps.m_step(sums, free, inliers, math.exp(theta[LOG_RANGE]), axes, lower, step)
            plain += 1
        else:
            plain = 0
        copy(best, older)
        copy(theta, best)
        best_value, gain = value if plain == 0 and not unshaped else -np.inf, 0.0
        for j in range(noise):
            gain += tilt[j] * step[j]
        settling = model.prior == state.FREE and previous >= _SETTLED
        moved = steps.advance(theta, step, sums, inliers, strays, origin, axes, rotation, model)
        done = (
            length + 0.01 * moved < model.tolerance and not settling
        ) or passes >= model.max_steps
        if rays and halvings > _HALVINGS:  # no step helps, so this is the top
            copy(best, theta)
            done = True
        halvings = 0
        if plain == 2:
            plain = 0
            if model.method != state.PLAIN and not done:
                copy(theta, fallback)
                steps.extrapolate(older, best, theta)
                theta[OUTLIERS] = min(max(theta[OUTLIERS], 0.1 * fallback[OUTLIERS]), 0.99)
                if model.prior != state.FREE:
                    copy(fallback[d + d * d : LOG_RANGE], theta[d + d * d : LOG_RANGE])
                best_value, plain = value + _SLACK, 3

    report[STEPS], report[INLIERS] = passes, inliers
    report[FREE_SIZE] = 1.0
    if passes >= model.max_steps and length > _SETTLED and unshaped:
        length = np.nan
    if length >= 0.0:
        unit = np.zeros(size)
        steps.learn(sums, 1.0, False, False, step, secant)
        for stage in range(2):  # first with a known size set free, to see where it would go
            for j in range(1 if model.sphere else d):
                free[d + j] = stage == 0 or not model.known
            if not steps.factorise_information(sums, free, 1.0, lower):
                length = np.nan if stage else length
                continue
            inflation = (inliers + 2.0) / max(inliers - noise, 1.0) if not model.robust else 1.0
            inflation *= 1.0 + 2.0 * noise / (inliers + belief[2])
            for j in range(size):
                if stage == 0 and not d <= j < (d + 1 if model.sphere else 2 * d):
                    continue
                unit[j] = 1.0
                solve(lower, free, unit, step)
                unit[j] = 0.0
                if stage == 0:
                    shift = 0.0
                    for k in range(noise):
                        shift += step[k] * sums[2, SCORE, k]
                    if abs(shift) > report[STRAIN] * math.sqrt(step[j]):
                        report[STRAIN] = abs(shift) / math.sqrt(step[j])
                        report[FREE_SIZE] = 1.0 + shift / axes[j - d]
                elif j < noise:
                    for k in range(noise):
                        place = REPORT + d + d * d + j * noise + k
                        report[place] = step[k] * scale * scale * inflation
                elif free[j]:
                    report[RANGE_INFORMATION + j - noise] = 1.0 / step[j]
    report[LENGTH], report[EVIDENCE] = length, likelihood - n * math.log(uniform)
    for i in range(n):
        if clutter[i]:
            report[EVIDENCE] -= math.log(1.0 + clutter[i] / uniform)
    for j in range(d):
        report[REPORT + j] = axes[j] * scale
        theta[j] = start[j] + theta[j] * scale
        for k in range(d):
            theta[d + j * d + k] *= scale
            report[REPORT + d + j * d + k] = rotation[j, k]
    report[LIKELIHOOD] = likelihood - n * d * log_scale
    theta[LOG_RANGE] += log_scale
    theta[LOG_LATERAL] += log_scale
    return report
