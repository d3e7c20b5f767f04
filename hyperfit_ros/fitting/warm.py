"""The fit from a good guess in a LIDAR scan, for the tracker and the detector."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from itertools import permutations

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import state
from hyperfit_ros.fitting.model import COSINE_KAPPA, Guess, Model, near_volume, solve
from hyperfit_ros.fitting.noise import NO_BELIEF, NoisePool
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.verdict import judge

_TOLERANCE = 0.3
"""Spread over all the parameters, this adds a few percent to the error and saves a pass."""

_FIRST_NOISE = (0.1, 0.03)
"""The noise along and across the beam, in radii, before any has been measured."""

ROUND_START = 0.15
"""How far an ellipsoid is taken to differ from a sphere that starts it, in radii."""

_LOST, _WIDE = 0.25, 0.3
"""With a smaller share of inliers than this, the fit starts again with this noise, in radii."""

_EQUALLY_GOOD = 12.0
"""The evidence that known semi-axes may cost before other orientations are tried."""


def orient(model: Model, points: Array, origin: Array, guess: Guess, volume: float) -> Fit:
    """Fit known semi-axes with no orientation to start from: free them first, then try each way."""
    size = model.size
    loose = replace(model, size=Size(False, 0.6 * size.smallest, 1.4 * size.largest), max_steps=40)
    free = solve(loose, points, origin, guess, volume)
    usable = free.evidence > -math.inf
    start, rotation = (Guess.of(free), free.rotation) if usable else (guess, np.eye(model.d))
    start = start._replace(sigma=math.hypot(start.sigma, 0.1 * size.smallest), sigma_lateral=None)
    trials = []
    for axes in permutations(size.bounds(model.d)[0]):
        shape = (rotation * axes) @ rotation.T
        trials.append(solve(model, points, origin, start._replace(shape=shape), volume))
        if usable and trials[-1].evidence > free.evidence - _EQUALLY_GOOD:
            break
    return max(trials, key=lambda trial: trial.evidence)


@lru_cache(maxsize=1024)
def _scan_model(size: Size) -> Model:
    m = (0.0, 0.0, COSINE_KAPPA)
    return Model(size, 3, state.COSINE, m, beam_noise=True, max_steps=40, tolerance=_TOLERANCE)


def refine(
    points: Array,
    origin: Array,
    size: Size,
    center: Array,
    shape: float | Array,
    spread: float = 0.0,
    pool: NoisePool | None = None,
    rivals: bool = True,
) -> Fit:
    """Fit a target under beam noise and the cosine law, without checking the arguments.

    `points` is C-contiguous float64 (n, 3), finite, and cropped to about 1.5 radii from `center`.
    `shape` is a radius or A, and `spread` the guess's expected error. The guess only starts the EM,
    so the result is this scan's own. `rivals=False` skips the slower checks. Raises FitError.
    """
    model = _scan_model(size)
    if len(points) < model.fewest_points:
        raise FitError(f'too few points: {len(points)}, and it takes {model.fewest_points}')
    if isinstance(shape, np.ndarray):
        radius, unoriented = sum(shape.ravel().tolist()[::4]) / 3, False
    else:
        shape = radius = float(shape)
        unoriented = not size.is_sphere
        spread = max(spread, unoriented * ROUND_START * radius)
    belief = NO_BELIEF if pool is None else pool.belief
    if belief[2]:
        sigma, lateral = math.exp(belief[0]), math.exp(belief[1])
    else:
        sigma, lateral = _FIRST_NOISE[0] * radius, _FIRST_NOISE[1] * radius
    guess = Guess(center, shape, math.hypot(sigma, spread), 0.1, math.hypot(lateral, 0.7 * spread))
    volume = near_volume(radius, sigma, 3)
    if unoriented and size.known:
        fit = orient(model, points, origin, guess, volume)
    else:
        fit = solve(model, points, origin, guess, volume, belief)
        if not fit.inliers > _LOST * len(points):
            guess = guess._replace(sigma=_WIDE * radius, sigma_lateral=0.5 * _WIDE * radius)
            again = solve(model, points, origin, guess, volume, belief)
            fit = again if again.evidence > fit.evidence else fit
    judge(model, fit, origin, rivals)
    return fit
