"""A sensor's noise, pooled over scans."""

from __future__ import annotations

import math

from hyperfit_ros.fitting import report as r
from hyperfit_ros.fitting.results import Fit

NO_BELIEF = (0.0, 0.0, 0.0, 0.0)

_MEMORY = 0.9
"""The share of what earlier scans said that survives each new scan."""

_MAX_PRECISION = (400.0, 25.0)
"""Noise changes with range and surface, so no past fixes sigma_range closer than 5%, nor
sigma_lateral closer than 20%."""


class NoisePool:
    """The running sufficient statistics of the log sigmas: two means, then two precisions."""

    def __init__(self) -> None:
        self.belief = NO_BELIEF

    @property
    def sigma_range(self) -> float | None:
        """The pooled range noise, or None before the first fit."""
        return math.exp(self.belief[0]) if self.belief[2] else None

    def absorb(self, fit: Fit) -> None:
        """Take in a fit that was made with this pool, and so already holds its past."""
        sigma, lateral, by_range, by_lateral = fit.summary[r.SIGMA_RANGE : r.CLEAR]
        self.belief = (
            math.log(sigma),
            math.log(lateral),
            min(_MEMORY * by_range, _MAX_PRECISION[0]),
            min(_MEMORY * by_lateral, _MAX_PRECISION[1]),
        )
