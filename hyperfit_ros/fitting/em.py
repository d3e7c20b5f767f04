"""The one EM loop, for every shape, prior and noise model."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting import report as r
from hyperfit_ros.fitting import state, steps
from hyperfit_ros.fitting.algebra import Array, copy
from hyperfit_ros.fitting.likelihood import INFORMATION, SCORE, SIDEWAYS, SUMS, TOTALS, evaluate
from hyperfit_ros.fitting.silhouette import survey, to_own_axes
from hyperfit_ros.fitting.state import LOG_LATERAL, LOG_RANGE, OUTLIERS, settle
from hyperfit_ros.jit import kernel

_SLACK = 0.2
"""A fall in log-likelihood that a step may cause, since the scores neglect some small terms."""

_HALVINGS = 3
"""Halvings of a Newton step, after which EM steps take over."""

_NEAR, _SETTLED = 30.0, 4.0
"""Squared step lengths in deviations. Below the first, the likelihood is about quadratic. Below
the second, the rim is no longer surveyed anew, so that the loop must end."""

_GROWTH = 3.0
"""A step this much longer than the last shows a nearly singular matrix: the plain one is used."""

_NEAR_FLOOR = 2.0
"""The precision of a weak belief that log sigma_lateral lies at its floor, as beams are narrow."""

_NUDGE = 0.06
"""With a known noise, a first step of fewer radii than this leaves the first survey valid."""

_LAST = 6.0
"""The longest step that may be the last."""

_SURVEYS = 20
_EXTRAPOLATED = 3


@kernel
def maximise(
    points: Array, start: Array, size_bounds: Array, models: Array, weights: Array
) -> Array:
    """Run the EM, fill the inlier `weights`, and return the report.

    `start` holds theta, the sensor's position, the volume over which outliers are uniform, and the
    means and then the precisions that earlier scans gave the two log sigmas. The work is centred on
    the start and in units of its size.
    """
    model = models[0]
    n, d = points.shape
    noise = d + (1 if model.sphere else d * (d + 1) // 2)
    size, prior, end = noise + 2, d + d * d, d * d + 2 * d + 3
    rays = model.beam_noise or model.prior == state.COSINE

    scale = 0.0
    for j in range(d):
        scale += start[d + j * d + j] / d
    log_scale, uniform, belief = math.log(scale), scale**d / start[end + d], start[end + d + 1 :]
    thetas, vectors = np.zeros((4, end)), np.zeros((2 * d + 4, d))
    theta, best, older, fallback = thetas[0], thetas[1], thetas[2], thetas[3]
    origin, axes, bounds, rotation = vectors[0], vectors[1], vectors[2:4], vectors[4 : 4 + d]
    z, clutter = np.empty((n, d)), np.zeros(n)
    for j in range(d, end):
        theta[j] = start[j] / scale if j < prior else start[j]
    theta[LOG_RANGE] -= log_scale
    theta[LOG_LATERAL] -= log_scale
    for j in range(d):
        origin[j] = (start[end + j] - start[j]) / scale
        bounds[0, j] = max(size_bounds[0, j] / scale, 1.0 / state.MAX_GROWTH)
        bounds[1, j] = min(size_bounds[1, j] / scale, state.MAX_GROWTH)
        rotation[j, j] = 1.0
        for i in range(n):
            z[i, j] = (points[i, j] - start[j]) / scale

    report = np.zeros(r.BODY + d * (d + 3) + noise * noise)
    sums, lower, lines = np.zeros((SUMS, size, size)), np.empty((size, size)), np.zeros((6, size))
    step, tilt, room, memory = lines[0], lines[1], lines[2:4], lines[4:6]
    free, force, last_rotation = np.empty(size, np.bool_), np.zeros((4, 3)), vectors[4 + d :]
    best_value, length, secant, floor, ceiling = -np.inf, np.inf, np.inf, -np.inf, np.inf
    likelihood = inliers = moved = move = gain = 0.0
    passes = halvings = plain = 0  # `plain` counts the EM steps in a row
    newton, done = model.method == state.NEWTON or rays, False
    prior_free, sharp = False, True
    surveys = _SURVEYS if model.prior == state.COSINE else 0
    while True:
        settle(theta, axes, rotation, bounds, model.sphere)
        if done:
            break
        passes += 1
        settling = sharp and length < _SETTLED
        sharp &= not settling
        last_look = settling and (length > 1.0 or theta[LOG_LATERAL] > ceiling - 0.01)
        nudged = passes == 2 and belief[2] > 0.0 and move < _NUDGE**2
        if (length > _SETTLED or last_look) and passes < surveys and not (halvings or nudged):
            shape = origin, theta, axes, rotation
            floor, ceiling, change = survey(
                z, weights, passes == 1, sharp, *shape, uniform, clutter, force, report[r.CLEAR :]
            )
            best_value, secant = best_value + change, np.inf

        # The E-step.
        likelihood, inliers, strays = evaluate(
            z, uniform, clutter, origin, theta, axes, rotation, model, weights, sums
        )
        if passes == 1 and (model.prior == state.TOWARDS_SENSOR or model.prior == state.FREE_MU):
            steps.advance(theta, step, sums, inliers, strays, origin, axes, rotation, model)
            continue  # mu had no direction yet
        value = likelihood
        for j in range(2):
            miss = theta[LOG_RANGE + j] + log_scale - belief[j]
            value -= 0.5 * belief[2 + j] * miss * miss
            sums[TOTALS, SCORE, noise + j] -= belief[2 + j] * miss
            sums[INFORMATION, noise + j, noise + j] += belief[2 + j]
        if surveys and model.beam_noise:
            miss = theta[LOG_LATERAL] - floor
            value -= 0.5 * _NEAR_FLOOR * miss * miss
            sums[TOTALS, SCORE, noise + 1] -= _NEAR_FLOOR * miss
            sums[INFORMATION, noise + 1, noise + 1] += _NEAR_FLOOR
        if model.robust:  # restricted likelihood: a few points fitted exactly earn nothing
            spent = d if model.known and model.sphere else noise
            value += spent * theta[LOG_RANGE]
            sums[TOTALS, SCORE, noise] += spent

        # Take back a step that did harm.
        if not value + gain > best_value - _SLACK and 1 < passes < model.max_steps:
            if plain == _EXTRAPOLATED:
                copy(fallback, theta)
                best_value, plain = -np.inf, 0
            elif halvings == _HALVINGS:
                copy(best, theta)
                best_value, newton, halvings = -np.inf, rays, halvings + 1
            else:
                gain, halvings = 0.5 * gain, halvings + 1
                for j in range(size):
                    step[j] *= 0.5
                for j in range(end):
                    theta[j] = 0.5 * (theta[j] + best[j])
            continue
        if not inliers > d:
            length = np.nan
            break

        # The M-step: Newton's where it serves, else the exact one.
        sigma, near, settled = math.exp(theta[LOG_RANGE]), length < _NEAR, length < _SETTLED
        if model.prior == state.FREE and settled and not prior_free:
            prior_free = steps.prior_misfits(sums, inliers, sigma / axes[0])
            secant = np.inf if prior_free else secant
        if surveys:
            to_own_axes(force, rotation, tilt)
        for j in range(d):  # the secant compares scores along axes that must not have turned
            alignment = 0.0
            for k in range(d):
                alignment += rotation[k, j] * last_rotation[k, j]
                last_rotation[k, j] = rotation[k, j]
            secant = secant if alignment > 0.98 else np.inf
        for j in range(size):
            tilt[j] = -sums[SIDEWAYS, 0, j] if prior_free else tilt[j]
            sums[TOTALS, SCORE, j] += tilt[j]
        state.allow(theta, axes, bounds, floor, ceiling, settled, model, free, room)
        previous, longest = length, _GROWTH * (length + 3.0)
        for trust in (steps.TRUST if near else 0.0, 0.0):
            keep = trust > 0.0 and secant < _NEAR and plain == 0
            steps.learn(sums, trust, keep, moved < 3.0 * secant, step, memory)
            length = steps.newton_step(sums, free, room, axes, trust, lower, step)
            if not (near and length > longest):
                break
        secant = length
        if rays and not (length >= 0.0 and halvings <= _HALVINGS):
            break  # no step helps
        if plain == _EXTRAPOLATED:
            plain, newton = 0, model.method == state.NEWTON
        plain = 0 if newton and length >= 0.0 else plain + 1
        if plain:
            steps.m_step(sums, free, inliers, sigma, axes, lower, step)
        copy(best, older)
        copy(theta, best)
        forced = room[0, noise + 1] > 0.0 or room[1, noise + 1] < 0.0
        unchecked = plain or prior_free or (forced and model.beam_noise)
        best_value, gain, halvings = -np.inf if unchecked else value, 0.0, 0
        for j in range(noise):
            gain, move = gain + tilt[j] * step[j], move + step[j] ** 2
        moved = steps.advance(theta, step, sums, inliers, strays, origin, axes, rotation, model)
        # Steps shrink at least geometrically, which foretells the next one.
        rate = length / previous if length < min(previous, _LAST) and passes > 1 and newton else 1.0
        done = rate * length + 0.01 * moved < model.tolerance and (
            settled or model.prior != state.FREE
        )
        done |= passes >= model.max_steps

        if plain == 2:
            plain = 0
            if model.method != state.PLAIN and not done:
                copy(theta, fallback)
                steps.extrapolate(older, best, theta)
                theta[OUTLIERS] = max(theta[OUTLIERS], 0.1 * fallback[OUTLIERS])
                for j in range(prior, prior + (0 if model.prior == state.FREE else d)):
                    theta[j] = fallback[j]
                best_value, plain = value + _SLACK, _EXTRAPOLATED

    report[r.STEPS], report[r.INLIERS] = passes, inliers
    if length >= 0.0 and not r.write_uncertainty(sums, free, axes, scale, belief[2], model, report):
        length = np.nan
    report[r.LENGTH], report[r.LIKELIHOOD] = length, likelihood - n * d * log_scale
    report[r.EVIDENCE] = likelihood - n * math.log(uniform) if length >= 0.0 else -np.inf
    for i in range(n):
        if clutter[i]:
            report[r.EVIDENCE] -= math.log(1.0 + clutter[i] / uniform)
    kappa = 0.0
    for j in range(d):
        kappa += theta[prior + j] ** 2
    kappa = math.sqrt(kappa)
    for j in range(d):
        report[r.BODY + j] = start[j] + theta[j] * scale
        report[r.BODY + d + j] = min(max(axes[j] * scale, size_bounds[0, j]), size_bounds[1, j])
        report[r.BODY + 2 * d + j] = theta[prior + j] / kappa if kappa else 1.0 * (j == d - 1)
        for k in range(d):
            report[r.BODY + (3 + j) * d + k] = rotation[j, k]
    report[r.THINNEST], report[r.LONGEST] = report[r.BODY + d], report[r.BODY + 2 * d - 1]
    report[r.OUTLIER_SHARE], report[r.KAPPA] = theta[OUTLIERS], kappa if kappa > 1e-8 else 0.0
    report[r.SIGMA_RANGE] = math.exp(theta[LOG_RANGE]) * scale
    report[r.SIGMA_LATERAL] = math.exp(theta[LOG_LATERAL]) * scale
    return report
