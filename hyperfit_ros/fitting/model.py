"""A choice of shape, prior and noise, and one run of the EM under it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.fitting import em, state
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size

COSINE_KAPPA = 2.8
"""The von Mises-Fisher concentration with the cosine law's mean, 2/3."""

NEAR = 1.5
"""Outliers are uniform within this many radii of the centre, plus `TAIL` deviations."""
TAIL = 4.0

NO_ORIGIN = np.zeros(0)
NO_BELIEF = np.zeros(4)
TUNE = np.array([0.66, 0.125, 0.02, 0.03, 3, 1, 0.5, 1, 0.3, 0.15, 1.5, 3, 0.35, 4, 3, 0.85])


class Guess(NamedTuple):
    """Where the EM starts. `shape` is a radius or A."""

    center: Array
    shape: float | Array
    sigma: float
    outliers: float
    sigma_lateral: float | None = None


class Model(NamedTuple):
    """Everything that a fit assumes. `prior` is a constant of `state`, and `m` is kappa mu."""

    size: Size
    origin: Array = NO_ORIGIN
    prior: int = state.FREE
    m: Array | None = None
    beam_noise: bool = False
    robust: bool = True
    method: int = state.NEWTON
    max_steps: int = 150
    tolerance: float = 1e-4  # a last step of 0.01 deviations


class Solution(NamedTuple):
    """Where the EM ended: the parameters of `state`, the inlier weights and `em`'s report."""

    theta: Array
    weights: Array
    report: Array
    center: Array
    axes: Array
    rotation: Array

    @property
    def sigma(self) -> float:
        return math.exp(self.theta[state.LOG_RANGE])

    @property
    def evidence(self) -> float:
        return float(self.report[em.EVIDENCE]) if self.report[em.LENGTH] >= 0 else -math.inf

    def as_guess(self) -> Guess:
        round_ = self.axes[0] == self.axes[-1]
        shape = float(self.axes[0]) if round_ else (self.rotation * self.axes) @ self.rotation.T
        lateral = math.exp(self.theta[state.LOG_LATERAL])
        return Guess(self.center, shape, self.sigma, self.theta[state.OUTLIERS], lateral)


@lru_cache(maxsize=1024)
def _for_kernel(size: Size, d: int, *switches: float) -> tuple[Array, Array]:
    return size.bounds(d), np.array([(size.is_sphere, size.known, *switches)], state.MODEL)


def near_volume(guess: Guess, d: int) -> float:
    """Return the volume of the region about a guess in which outliers are taken to be uniform."""
    if isinstance(guess.shape, float):
        product = (NEAR * guess.shape + TAIL * guess.sigma) ** d
    else:
        product = np.linalg.det(NEAR * guess.shape + TAIL * guess.sigma * np.eye(d))
    return product * math.pi ** (d / 2) / math.gamma(d / 2 + 1)


def solve(
    model: Model, points: Array, guess: Guess, volume: float, belief: Array = NO_BELIEF
) -> Solution:
    """Run the EM from `guess`, with outliers uniform over `volume`."""
    n, d = points.shape
    size, origin, prior, m, beam_noise, robust, *control = model
    bounds, switches = _for_kernel(size, d, robust, beam_noise, prior, *control)
    theta = np.zeros(d * d + 2 * d + 3)
    theta[:d] = guess.center
    if isinstance(guess.shape, float):
        theta[d : d + d * d : d + 1] = guess.shape
    else:
        theta[d : d + d * d] = guess.shape.ravel()
    if m is not None:
        theta[d + d * d : -3] = m
    sigma = max(guess.sigma, state.MIN_SIGMA * theta[d])
    theta[state.LOG_RANGE] = math.log(sigma)
    theta[state.LOG_LATERAL] = math.log((beam_noise and guess.sigma_lateral) or sigma)
    theta[state.OUTLIERS] = max(guess.outliers, 0.01) if robust else 0.0
    weights = np.empty(n)
    sensor = origin if origin.size else np.zeros(d)
    report = em.maximise(points, volume, sensor, bounds, belief, switches, theta, weights, TUNE)
    theta.setflags(write=False)
    report.setflags(write=False)
    end = em.REPORT + d
    rotation = report[end : end + d * d].reshape(d, d)
    return Solution(theta, weights, report, theta[:d], report[em.REPORT : end], rotation)


def result(model: Model, solution: Solution, points: Array) -> Fit:
    """Wrap a solution for the user. Its weights belong to `points`."""
    theta, weights, report, center, axes, rotation = solution
    d = len(center)
    m = theta[d + d * d : -3]
    kappa = math.hypot(*m.tolist())
    mu = m / kappa if kappa > 1e-100 else np.eye(d)[-1]
    points = points.view()
    for array in (mu, weights, points):
        array.setflags(write=False)
    covariance = report[em.REPORT + d + d * d :]
    return (SphereFit if model.size.is_sphere else EllipsoidFit)(
        center,
        axes,
        rotation,
        solution.sigma,
        math.exp(theta[state.LOG_LATERAL]),
        mu,
        kappa if kappa > 1e-8 else 0.0,
        int(report[em.STEPS]),
        float(report[em.INLIERS]),
        solution.evidence,
        points,
        weights,
        report[em.RANGE_INFORMATION : em.REPORT],
        covariance.reshape(-1, math.isqrt(len(covariance))),
    )
