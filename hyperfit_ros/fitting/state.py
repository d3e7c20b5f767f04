"""What the EM kernels share: the model's switches and the layout of the parameters.

The parameters are one flat vector, so that a step can be halved or extrapolated as a whole:

    theta = centre (d), symmetric A (d x d), m = kappa mu (d), log sigma_range, log sigma_lateral, w

Scores and steps use the ellipsoid's own axes: centre (d), then one radius or the semi-axes (d) and
the entries above A's diagonal row by row, then the two log sigmas.
"""

from __future__ import annotations

import math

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
        ('tolerance', np.float64),  # the squared length of a last step, in standard deviations
    ],
    align=True,
)

BLOCK = 128
"""Points per E-step call: few enough that their rows stay in the first-level cache."""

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
