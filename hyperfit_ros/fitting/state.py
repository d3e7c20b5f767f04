"""What the EM kernels share: the model's switches and the layout of the parameters.

The parameters are one flat vector, so that a step can be halved or extrapolated as a whole:

    theta = centre (d), symmetric A (d x d), m = kappa mu (d), log sigma_range, log sigma_lateral, w

Scores and steps use the ellipsoid's own axes: centre (d), then one radius or the semi-axes (d) and
the entries above A's diagonal row by row, then the two log sigmas.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hyperfit_ros.fitting.algebra import Array, diagonalise
from hyperfit_ros.jit import subkernel

LOG_RANGE, LOG_LATERAL, OUTLIERS = -3, -2, -1
"""Places in theta."""

COSINE, TOWARDS_SENSOR, FIXED, FREE_KAPPA, FREE_MU, FREE = range(6)
"""Priors on u: the cosine law, or a von Mises-Fisher with these parts given or estimated."""

NEWTON, EPSILON, PLAIN = range(3)
"""Steps: Newton with EM to fall back on, EM with vector-epsilon, or EM alone."""

MODEL = np.dtype(
    [
        ('sphere', np.bool_),
        ('known', np.bool_),  # the size is given, so that its bounds are equal
        ('robust', np.bool_),
        ('beam_noise', np.bool_),
        ('prior', np.int64),
        ('method', np.int64),
        ('max_steps', np.int64),
        ('tolerance', np.float64),  # the squared distance left to go, in standard deviations
    ],
    align=True,
)

BLOCK = 64
"""Points per E-step call: few enough that their rows stay in the first-level cache."""

MAX_GROWTH = 1e3
"""The factor by which a semi-axis may differ from the start's."""

_MIN_LATERAL = 0.02
"""The least sigma_lateral over sigma_range."""

MIN_SIGMA = 1e-6
"""The least noise, in radii. Below it, rounding swamps the likelihood of exact data."""


@subkernel
def settle(theta: Array, axes: Array, rotation: Array, bounds: Array, sphere: bool) -> None:
    """Split A into ascending `axes` and `rotation`, and bring theta back within its bounds.

    `rotation` starts from its last value, so that axes keep their signs.
    """
    d = axes.size
    if sphere:
        for j in range(d):
            axes[j] = theta[d]
    else:
        diagonalise(theta[d : d + d * d], axes, rotation)
    for j in range(d):
        axes[j] = min(max(axes[j], bounds[0, j]), bounds[1, j])
    for j in range(d):
        for k in range(d):
            entry = 0.0
            for axis in range(d):
                entry += rotation[j, axis] * axes[axis] * rotation[k, axis]
            theta[d + j * d + k] = entry
    for place in (LOG_RANGE, LOG_LATERAL):
        theta[place] = min(max(theta[place], math.log(MIN_SIGMA)), -math.log(MIN_SIGMA))
    theta[OUTLIERS] = min(max(theta[OUTLIERS], 0.0), 0.995)


@subkernel
def allow(
    theta: Array,
    axes: Array,
    bounds: Array,
    floor: float,
    ceiling: float,
    settled: bool,
    model: Any,
    free: Array,
    room: Array,
) -> None:
    """Mark the `free` parameters, and fill the `room` that each has below and above.

    `floor` and `ceiling` bound log sigma_lateral. A `settled` fit is not pushed up to the floor.
    """
    d, noise = axes.size, free.size - 2
    for j in range(free.size):
        free[j], room[0, j], room[1, j] = True, -np.inf, np.inf
    row = 2 * d
    for j in range(1 if model.sphere else d):
        free[d + j] = not model.known
        room[0, d + j] = bounds[0, j] - axes[j] if bounds[0, j] > 1.0 / MAX_GROWTH else -np.inf
        room[1, d + j] = bounds[1, j] - axes[j]
        for k in range(j + 1, 0 if model.sphere else d):  # equal axes leave no turn to find
            free[row] = not model.known or axes[k] > axes[j] * (1.0 + 1e-9)
            row += 1
    if model.sphere:  # below the noise, the likelihood is flat in the radius
        room[0, d] = max(room[0, d], min(math.exp(theta[LOG_RANGE]) - axes[0], 0.0))
    room[0, noise] = math.log(MIN_SIGMA) - theta[LOG_RANGE]
    free[noise + 1] = model.beam_noise
    floor = max(floor, theta[LOG_RANGE] + math.log(_MIN_LATERAL), math.log(MIN_SIGMA))
    room[1, noise + 1] = max(ceiling - theta[LOG_LATERAL], -0.5)
    room[0, noise + 1] = min(
        floor - theta[LOG_LATERAL], 0.0 if settled else 0.5, room[1, noise + 1]
    )
