"""A choice of shape and prior, and one run of the EM under it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting.results import Fit, SphereFit, fit_of
from hyperfit_ros.fitting.shape import LEAST_NOISE
from hyperfit_ros.fitting.shell.em import fit_shell
from hyperfit_ros.fitting.shell.state import FREE, TAIL, workspace_for
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.jit import Array, Record


class Guess(NamedTuple):
    """Where the EM starts. `shape` is a radius or A, and `prior` is κ μ if that is estimated."""

    center: Array
    shape: float | Array
    sigma: float
    outliers: float
    prior: Array | None = None

    @classmethod
    def of(cls, fit: Fit) -> Guess:
        shape = fit.radius if isinstance(fit, SphereFit) else fit.shape
        outliers = 1 - fit.inliers / (np.count_nonzero(fit.weights) + 0.5)
        return cls(fit.center, shape, fit.sigma_range, outliers, fit.kappa * fit.mu)

    def within(self, points: Array, times: float) -> Array:
        """Mark the points within `times` the shape, plus the noise's tail."""
        x = points - self.center
        if isinstance(self.shape, float):
            return np.einsum('ij,ij->i', x, x) < (times * self.shape + TAIL * self.sigma) ** 2
        x = x @ np.linalg.inv(times * self.shape + TAIL * self.sigma * np.eye(x.shape[1]))
        return np.einsum('ij,ij->i', x, x) < 1


class Run(NamedTuple):
    """One run of the EM, with the figures that its score needs."""

    outcome: Record
    points: Array
    weights: Array
    status: int
    inliers: float
    outliers: float
    evidence: float
    """The log-likelihood's lead over the points all being outliers."""
    likelihood: float
    noise: float
    """In least semi-axes."""
    plane_lead: float
    cylinder_lead: float
    chosen: Array | None = None
    """Which of the caller's points `points` are, if not all."""

    @property
    def fit(self) -> Fit:
        return fit_of(self.outcome, self.points, self.weights)

    def accepted(self, score: float, points: Array) -> Fit:
        """Return the fit with its score, as a fit of the caller's points."""
        self.outcome['score'] = score
        return self.fit if self.chosen is None else self.fit.over(points, self.chosen)


@dataclass(frozen=True)
class Model:
    """What a fit assumes. `prior_kind` is a constant of `state`, and `prior` is κ μ."""

    size: Size
    d: int = 3
    prior_kind: int = FREE
    prior: tuple[float, ...] = ()
    origin: tuple[float, ...] = ()
    robust: bool = True
    plain: bool = False
    most_passes: int = 150
    tolerance: float = 1e-3

    @cached_property
    def parameters(self) -> int:
        return self.d + 1 if self.size.is_sphere else self.d * (self.d + 3) // 2

    @cached_property
    def fewest_points(self) -> int:
        """How many points it takes to fit the shape and to measure the noise."""
        return self.parameters + (2 if self.size.is_sphere else 3)

    @cached_property
    def name(self) -> str:
        return (('ellipse', 'ellipsoid'), ('circle', 'sphere'))[self.size.is_sphere][self.d > 2]

    @cached_property
    def _template(self) -> bytes:
        """The bytes of a workspace that lacks only its start."""
        table = np.zeros(1, workspace_for(self.d))
        work = table[0]
        for name in ('prior_kind', 'robust', 'plain', 'most_passes', 'tolerance'):
            work[name] = getattr(self, name)
        work['origin'][: len(self.origin)] = self.origin
        work['estimate']['prior'][: len(self.prior)] = self.prior
        self.size.enter(work['estimate']['shape'], self.d)
        np.fill_diagonal(work['estimate']['shape']['rotation'], 1.0)
        return table.view(np.uint8).tobytes()

    def workspace(self, guess: Guess | None = None) -> Record:
        work = np.ndarray((), workspace_for(self.d), bytearray(self._template))[()]
        if guess is None:
            return work
        d, estimate = self.d, work['estimate']
        shape = estimate['shape']
        axes = np.full(d, guess.shape) if isinstance(guess.shape, float) else None
        if axes is None:
            axes, rotation = np.linalg.eigh(guess.shape)
            rotation[:, 0] *= np.sign(np.linalg.det(rotation))
            shape['rotation'][:d, :d] = rotation
        shape['center'][:d] = guess.center
        shape['axes'][:d] = np.clip(axes, shape['least'][:d], shape['greatest'][:d])
        estimate['log_noise'] = math.log(max(guess.sigma, LEAST_NOISE * shape['axes'][0], 1e-300))
        estimate['outliers'] = self.robust * max(
            guess.outliers, 0.01 if guess.prior is None else 1e-6
        )
        if self.prior_kind == FREE and guess.prior is not None:
            estimate['prior'][:d] = guess.prior
        return work

    def run(self, work: Record, points: Array, volume: float = 0.0, final: bool = True) -> Run:
        """Run the EM with outliers uniform over `volume`, by default the region near the start."""
        weights = np.empty(len(points))
        work['log_volume'] = math.log(volume) if volume else math.nan
        figures = fit_shell(work, points, weights, final)
        return Run(work['outcome'], points, weights, *figures)
