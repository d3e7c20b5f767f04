"""The fit from a good guess in a LIDAR scan, for the tracker and the detector."""

from __future__ import annotations

import math
from itertools import permutations

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import em, state
from hyperfit_ros.fitting.model import (
    COSINE_KAPPA,
    NO_BELIEF,
    Guess,
    Model,
    Solution,
    near_volume,
    result,
    solve,
)
from hyperfit_ros.fitting.noise import NoisePool
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.verdict import fewest_points, judge

_M = np.array([0.0, 0.0, COSINE_KAPPA])
_TOLERANCE = 0.1
"""Steps shrink severalfold each time, so a last one of 0.3 deviations leaves less than 0.1."""

_FIRST_SIGMA = 0.1
"""The noise assumed before any has been measured, in radii."""

_LOST = 0.25
"""With a smaller share of inliers than this, the fit is tried again from a wider start."""

_EQUALLY_GOOD = 12.0
"""The evidence that known semi-axes may cost before other orientations are tried."""


def orient(model: Model, points: Array, guess: Guess, volume: float) -> Solution:
    """Fit known semi-axes with no orientation to start from: free them first, then try each way."""
    size = model.size
    loose = model._replace(size=Size(False, 0.6 * size.smallest, 1.4 * size.largest), max_steps=40)
    free = solve(loose, points, guess, volume)
    start = free.as_guess() if free.evidence > -math.inf else guess
    rotation = free.rotation if free.evidence > -math.inf else np.eye(len(guess.center))
    best = None
    for axes in permutations(size.bounds(len(guess.center))[0]):
        shape = (rotation * axes) @ rotation.T
        blur = math.hypot(start.sigma, 0.1 * size.smallest)
        trial = solve(model, points, Guess(start.center, shape, blur, start.outliers), volume)
        if best is None or trial.evidence > best.evidence:
            best = trial
        if best.evidence > free.evidence - _EQUALLY_GOOD > -math.inf:
            break
    assert best is not None
    return best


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
    so the result is this scan's own. Raises FitError.
    """
    model = Model(size, origin, state.COSINE, _M, True, True, state.NEWTON, 40, _TOLERANCE)
    if len(points) < fewest_points(model, 3):
        raise FitError(f'too few points: {len(points)}, and it takes {fewest_points(model, 3)}')
    belief = NO_BELIEF if pool is None else pool.belief
    log_range, log_lateral, known, _ = belief.tolist()
    round_start = not isinstance(shape, np.ndarray)
    radius = float(shape) if round_start else float(np.trace(shape)) / 3
    if known:
        sigma, lateral = math.exp(log_range), math.exp(log_lateral)
    else:
        sigma, lateral = _FIRST_SIGMA * radius, 0.3 * _FIRST_SIGMA * radius
    if round_start and not size.is_sphere:
        spread = max(spread, 0.15 * radius)
    shape = radius if round_start else shape
    guess = Guess(center, shape, math.hypot(sigma, spread), 0.1, math.hypot(lateral, 0.7 * spread))
    volume = near_volume(Guess(center, radius, sigma, 0.0), 3)
    if round_start and size.known and not size.is_sphere:
        solution = orient(model, points, guess, volume)
    else:
        solution = solve(model, points, guess, volume, belief)
        if not solution.report[em.INLIERS] > _LOST * len(points):  # the guess was far off
            wide = 0.3 * radius
            again = solve(
                model, points, Guess(center, shape, wide, 0.1, 0.5 * wide), volume, belief
            )
            solution = again if again.evidence > solution.evidence else solution
    judge(model, solution, points, rivals)
    return result(model, solution, points)
