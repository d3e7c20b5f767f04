"""A choice of shape, prior and noise, and one run of the EM under it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.fitting import report, state
from hyperfit_ros.fitting.em import maximise
from hyperfit_ros.fitting.noise import NO_BELIEF
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size

COSINE_KAPPA = 2.8
"""The von Mises-Fisher concentration with the cosine law's mean, 2/3."""

NEAR, TAIL = 1.5, 4.0
"""Outliers are taken to be uniform within this many radii of the centre, plus these deviations."""

NO_ORIGIN = np.zeros(0)


class Guess(NamedTuple):
    """Where the EM starts. `shape` is a radius or A, and `m` is kappa mu if that is estimated."""

    center: Array
    shape: float | Array
    sigma: float
    outliers: float
    sigma_lateral: float | None = None
    m: Array | None = None

    @classmethod
    def of(cls, fit: Fit) -> Guess:
        shape = fit.radius if isinstance(fit, SphereFit) else fit.shape
        share = fit.summary[report.OUTLIER_SHARE]
        return cls(fit.center, shape, fit.sigma_range, share, fit.sigma_lateral, fit.kappa * fit.mu)


@dataclass(frozen=True)
class Model:
    """What a fit assumes. `prior` and `method` are constants of `state`, and `m` is kappa mu."""

    size: Size
    d: int = 3
    prior: int = state.FREE
    m: tuple[float, ...] = ()
    beam_noise: bool = False
    robust: bool = True
    method: int = state.NEWTON
    max_steps: int = 150
    tolerance: float = 1e-5

    @cached_property
    def for_kernel(self) -> tuple[Array, Array]:
        switches = [getattr(self, name) for name in (state.MODEL.names or ())[2:]]
        record = np.array([(self.size.is_sphere, self.size.known, *switches)], state.MODEL)
        return self.size.bounds(self.d), record

    @cached_property
    def fewest_points(self) -> int:
        """How many points it takes to fit the shape and to measure the noise."""
        return self.d + 3 if self.size.is_sphere else self.d * (self.d + 3) // 2 + 3

    @cached_property
    def name(self) -> str:
        return (('ellipse', 'ellipsoid'), ('circle', 'sphere'))[self.size.is_sphere][self.d > 2]


@cache
def _unit_ball(d: int) -> float:
    return math.pi ** (d / 2) / math.gamma(d / 2 + 1)


def near_volume(shape: float | Array, sigma: float, d: int) -> float:
    """Return the volume of the region about a shape in which outliers are taken to be uniform."""
    if isinstance(shape, float):
        product = (NEAR * shape + TAIL * sigma) ** d
    else:
        product = np.linalg.det(NEAR * shape + TAIL * sigma * np.eye(d))
    return product * _unit_ball(d)


def solve(
    model: Model,
    points: Array,
    origin: Array,
    guess: Guess,
    volume: float,
    belief: tuple[float, ...] = NO_BELIEF,
) -> Fit:
    """Run the EM from `guess`, with outliers uniform over `volume`. Nothing is refused."""
    center, shape, sigma, outliers, lateral, m = guess
    zeros = [0.0] * model.d
    if isinstance(shape, float):
        entries = [shape, *zeros] * (model.d - 1) + [shape]
    else:
        entries = shape.ravel().tolist()
    sigma = max(sigma, state.MIN_SIGMA * entries[0], 1e-300)
    start = [
        *center.tolist(),
        *entries,
        *(model.m or (zeros if m is None or model.prior != state.FREE else m.tolist())),
        math.log(sigma),
        math.log((model.beam_noise and lateral) or sigma),
        max(outliers, 0.01 if m is None else 1e-6) if model.robust else 0.0,
        *(origin.tolist() or zeros),
        volume,
        *belief,
    ]
    if not points.flags.writeable:  # to Numba another type, which it would compile anew
        points = points.copy()
    weights = np.empty(len(points))
    outcome = maximise(points, np.array(start), *model.for_kernel, weights)
    return (SphereFit if model.size.is_sphere else EllipsoidFit)(outcome, points, weights)
