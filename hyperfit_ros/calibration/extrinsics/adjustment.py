"""The joint fit of the ball's path and of every sensor's pose, clock and nuisance terms.

Sensor s, at the time t on its own clock, has the ball at

    q = R_s^T (p(t + offset_s + sweep_s * phase) - T_s)

and its factor says what it should then measure. `sweep` is the time within a scan, for clouds
whose points carry none. The path p is linear in its knots, with a penalty on their fourth
differences. Each step smooths the errors and their derivatives alike, and fits the parameters to
what the path leaves over. The penalty thus has no say in them; it would favour a smaller world.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.factors import SCALE, Factor
from hyperfit_ros.calibration.extrinsics.matching import GATE, Placement
from hyperfit_ros.calibration.extrinsics.noise import NoiseModel
from hyperfit_ros.calibration.extrinsics.parameters import (
    DAMPING,
    OFFSET,
    SWEEP,
    TERMS,
    WIDTH,
    Priors,
    padded,
)
from hyperfit_ros.calibration.extrinsics.path import BallPath, Spline, StillPoses
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.smoothing import Smoother

_MIN_SPACING = 0.05  # s between knots; a hand-held ball has no faster motion
_MAX_ITERATIONS = 25
_SETTLED = 0.05  # of a standard deviation
_PROBED_SIGHTINGS = 2000  # in all probes together, which gives their sums to a few percent
# Share of a fit's variance that recurs in every scan of a resting ball, and so never averages out.
_REPEATED_SHARE = 0.05


class Linearization(NamedTuple):
    """Every sighting's three errors around the current estimate."""

    errors: np.ndarray
    by_position: np.ndarray
    """(n, 3, 3) The prediction's derivatives by the ball's position in the reference's frame."""
    by_parameter: np.ndarray
    """(n, 3, WIDTH) By its own sensor's parameters."""
    whiteners: np.ndarray


class Reduced(NamedTuple):
    """The weighted problem in the free parameters, with the path taken out."""

    jacobian: np.ndarray
    """(n, 3, free)"""
    errors: np.ndarray
    """(n, 3, 1 + probes)"""
    prior: np.ndarray
    """(free,) Inverse variances."""
    damping: np.ndarray
    pull: np.ndarray
    """(free,) The priors' part of the gradient."""

    def solve(self, kept: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps, (free, 1 + probes), that these sightings ask for, and covariance."""
        jacobian = self.jacobian[kept].reshape(-1, len(self.prior))
        covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag(self.prior + self.damping))
        gradients = jacobian.T @ self.errors[kept].reshape(-1, self.errors.shape[2])
        gradients[:, 0] += self.pull
        return covariance @ gradients, covariance


class Adjustment:
    """Holds all associated sightings, one row each, and the current estimate."""

    def __init__(
        self,
        seen: Sequence[Sightings],
        factors: Sequence[Factor],
        placed: Sequence[Placement],
        timed: Sequence[bool],
    ) -> None:
        counts = [len(each) for each in seen]
        self.factors, self.sensor = factors, np.repeat(np.arange(len(seen)), counts)
        self.rows = [slice(end - n, end) for n, end in zip(counts, np.cumsum(counts), strict=True)]
        self.noise = NoiseModel(factors, self.rows)
        repeats = np.concatenate([each.repeats for each in seen])
        self.independence = 1 / (1 + _REPEATED_SHARE * (repeats - 1))
        """How much of an independent measurement each sighting is worth."""
        self.priors = Priors(factors)
        self._start_parameters(seen, placed, timed)

        pairs = list(zip(seen, placed, strict=True))
        self._phases = np.concatenate([_centered_phases(each) for each in seen])
        self._times = np.concatenate([s.times + (at.offset - seen[0].times[0]) for s, at in pairs])
        self.positions = np.concatenate([at.apply(each.centers) for each, at in pairs])
        """Where the path has the ball at each sighting, in the reference's frame."""
        self.velocities = np.zeros_like(self.positions)
        self.path = self._lay_path(seen, any(timed))
        rng, probes = np.random.default_rng(0), np.clip(_PROBED_SIGHTINGS // sum(counts), 3, 40)
        self.probes = rng.standard_normal((sum(counts), 3, probes))
        """Draws of whitened noise."""
        self._smoother = Smoother(self.path, probes, rng)

    def _start_parameters(
        self, seen: Sequence[Sightings], placed: Sequence[Placement], timed: Sequence[bool]
    ) -> None:
        self.rotations = np.array([at.rotation for at in placed])
        self.values = np.zeros((len(seen), WIDTH))
        """Each sensor's parameters. The offset is relative to its placement."""
        self.values[:, :3] = [at.translation for at in placed]
        self.free = self.priors.deviations > 0
        self.free[:, OFFSET] = timed
        self.free[:, SWEEP] = self.free[:, OFFSET] & [each.phases is not None for each in seen]
        self.free[0, :SWEEP] = False
        scaled = self.free[:, TERMS + SCALE] & [each.kind != 'scanner' for each in seen]
        self.values[:, TERMS + SCALE] = scaled * [1 / at.scale - 1 for at in placed]

    def _lay_path(self, seen: Sequence[Sightings], is_moving: bool) -> BallPath:
        gates = GATE + 3 * np.concatenate([each.scatter for each in seen])
        if is_moving:
            period = min(each.period for each in seen if each.kind != 'scanner')
            return Spline(self.times(), self.positions, gates, max(_MIN_SPACING, period))
        spots = np.column_stack([self.sensor, np.concatenate([each.spots for each in seen])])
        return StillPoses(self.times(), self.positions, gates, spots)

    @property
    def weights(self) -> np.ndarray:
        return self.independence * self.noise.weights

    def times(self) -> np.ndarray:
        """Return when each sighting was made, on the reference's clock."""
        values = self.values[self.sensor]
        return self._times + values[:, OFFSET] + values[:, SWEEP] * self._phases

    def converge(self) -> None:
        """Alternate steps of the parameters and the path with updates of the noise model."""
        for _ in range(_MAX_ITERATIONS):
            linear = self.linearize()
            reduced, knots = self.reduce(linear)
            steps, covariance = reduced.solve()
            knots = knots[:, len(steps) :] - knots[:, : len(steps)] @ steps
            left = (reduced.errors - reduced.jacobian @ steps) / self.weights[:, None, None] ** 0.5
            change = self.noise.update(linear.whiteners, linear.by_parameter[..., OFFSET], left)
            change = max(change, self._smoother.update(knots))

            step = self.expand(steps[:, 0])
            self.values += step
            determined = self.expand(1 - np.diag(covariance) * reduced.prior)
            self.priors.learn_pools(self.values, determined)
            self.rotations = Rotation.from_rotvec(step[:, 3:6]).as_matrix() @ self.rotations
            motion = self._smoother.evaluate(self.times(), knots[:, :1])
            self.positions, self.velocities = (each[..., 0] for each in motion)
            if change < 0.1 and np.all(steps[:, 0] ** 2 < _SETTLED**2 * np.diag(covariance)):
                break

    def variances(self) -> np.ndarray:
        """Return (sensors, WIDTH): the parameters' variances, if all errors were white."""
        return self.expand(np.diag(self.reduce(self.linearize())[0].solve()[1]))

    def linearize(self) -> Linearization:
        levers = self.positions - self.values[self.sensor, :3]
        parts = [
            factor.linearize(levers[rows] @ rotation, values[TERMS:][: len(factor.priors)])
            for factor, rows, rotation, values in zip(
                self.factors, self.rows, self.rotations, self.values, strict=True
            )
        ]
        errors = np.concatenate([part.errors for part in parts])
        by_local = np.concatenate([part.by_position for part in parts])
        by_term = np.concatenate([padded(part.by_term) for part in parts])
        by_position = by_local @ self.rotations[self.sensor].transpose(0, 2, 1)
        motions = by_position @ self.velocities[..., None]
        by_time = [motions, motions * self._phases[:, None, None]]
        by_parameter = np.concatenate([by_pose(by_position, levers), *by_time, by_term], axis=2)
        whiteners = self.noise.whiteners(motions[..., 0])
        return Linearization(errors, by_position, by_parameter, whiteners)

    def reduce(self, linear: Linearization) -> tuple[Reduced, np.ndarray]:
        """Take the path out. Also return the knots for each column: free, errors, probes."""
        roots = self.weights[:, None, None] ** 0.5
        whiten = roots * linear.whiteners
        owners, parameters = np.nonzero(self.free)
        jacobian = (whiten @ linear.by_parameter)[..., parameters] * (
            self.sensor[:, None] == owners
        )[:, None]
        targets = linear.errors[..., None] + linear.by_position @ self.positions[..., None]
        parts = [jacobian, whiten @ targets, roots * self.probes]
        columns = np.concatenate(parts, axis=2)
        knots, taken = self._smoother.fit(self.times(), whiten @ linear.by_position, columns, True)
        free, values = int(self.free.sum()), self.values[self.free]
        prior = self.priors.information(self.values, self.free)
        damping = np.broadcast_to(DAMPING, self.free.shape)[self.free]
        left = columns - taken
        return Reduced(left[..., :free], left[..., free:], prior, damping, -prior * values), knots

    def follow(
        self, linear: Linearization, kept: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the path alone to the `kept` sightings. Return all sightings' misses and velocities.

        `errors` are (n, 3, k): the data's, then any draws of noise about a ball at rest.
        """
        whiten = (self.weights * kept)[:, None, None] ** 0.5 * linear.whiteners
        targets = errors.copy()
        targets[..., :1] += linear.by_position @ self.positions[..., None]
        knots, _ = self._smoother.fit(self.times(), whiten @ linear.by_position, whiten @ targets)
        positions, velocities = self._smoother.evaluate(self.times(), knots)
        return targets - linear.by_position @ positions, velocities

    def expand(self, free: np.ndarray) -> np.ndarray:
        """Return (sensors, WIDTH, ...) from a leading axis over the free parameters."""
        full = np.zeros((*self.free.shape, *free.shape[1:]))
        full[self.free] = free
        return full


def by_pose(by_position: np.ndarray, levers: np.ndarray) -> np.ndarray:
    """Return (n, 3, 6): derivatives by a sensor's pose, for a ball at `levers` from that sensor."""
    return np.concatenate([-by_position, np.cross(by_position, levers[:, None])], axis=2)


def _centered_phases(seen: Sightings) -> np.ndarray:
    if seen.phases is None:
        return np.zeros(len(seen))
    return seen.phases - np.sort(seen.phases)[len(seen) // 2]
