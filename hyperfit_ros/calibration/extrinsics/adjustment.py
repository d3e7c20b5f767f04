"""The joint fit of the ball's path and of every sensor's pose and clock.

Sensor s sees the ball, at time t on its own clock and along the unit beam e, at

    c = R_s^T (p(t + offset_s + sweep_s * phase) - T_s) + range_s * e + noise

where p is a spline with a penalty on its fourth differences. `range` takes up whatever moves a
sensor's centres along its beams, and `sweep` the time within a scan when points carry none. The
path is eliminated by a Schur complement. Its stiffness and each sensor's noise are estimated
along the way, by MacKay's updates.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.matching import Placement
from hyperfit_ros.calibration.extrinsics.path import BallPath
from hyperfit_ros.calibration.extrinsics.sightings import Sightings

OFFSET, RANGE, SWEEP, WIDTH = 6, 7, 8, 9
"""A sensor's parameters: translation, rotation about the reference's axes, then these three."""

_MIN_SPACING = 0.05  # s between knots; a hand-held ball has no faster motion
_MAX_ITERATIONS = 25
_SETTLED = 0.03  # of a standard deviation
_DOF = 8.0  # of the Student-t errors: 98% efficient on Gaussian ones
_OUTLIER = 30.0  # squared deviations; chance gives this once in a million sightings
_CHI2_MEDIAN = 2.366  # with three degrees of freedom
_PROBES = 6  # random vectors that estimate the spline's degrees of freedom to a few percent
_ROUGHNESS = (1e-6, 1.0)  # m; bounds on a typical fourth difference, which keep the solve sound
_SPEED_PRIOR = 30.0  # m/s; only keeps a piece of path with one or two sightings solvable
_RANGE_PRIOR = 0.001  # m, and more where the data show more
_SWEEP_PRIOR = 0.1  # s per turn, in either direction
# Inverse variances that hold a step of a poorly observed parameter to about 1 m, 1 rad or 0.1 s.
_DAMPING = np.array([1.0] * 6 + [100.0, 0.0, 0.0])
# Share of a fit's variance that recurs in every scan of a resting ball, and so never averages out.
_REPEATED_SHARE = 0.05


class _System(NamedTuple):
    """The whitened, weighted problem, linear in the knots and in a step of the parameters."""

    spline: sparse.csr_matrix
    jacobian: np.ndarray
    target: np.ndarray
    factor: SuperLU


class Adjustment:
    """Holds all associated sightings, one row each, and the current estimate."""

    def __init__(
        self,
        seen: Sequence[Sightings],
        placed: Sequence[Placement],
        timed: Sequence[bool],
        radius: float,
    ) -> None:
        self.sensor = np.repeat(np.arange(len(seen)), [len(each) for each in seen])
        centers, covariances = zip(*(each.with_radius(radius) for each in seen), strict=True)
        self._centers = np.concatenate(centers)
        self._beams = self._centers / np.linalg.norm(self._centers, axis=1, keepdims=True)
        self._whiten = np.linalg.inv(np.linalg.cholesky(np.concatenate(covariances)))
        repeats = np.concatenate([each.repeats for each in seen])
        self.independence = 1 / (1 + _REPEATED_SHARE * (repeats - 1))
        """How much of an independent measurement each sighting is worth."""
        self._phases = np.concatenate([_centered_phases(each) for each in seen])
        epoch = seen[0].times[0]
        self._times = np.concatenate(
            [each.times + (at.offset - epoch) for each, at in zip(seen, placed, strict=True)]
        )

        self.rotations = np.array([at.rotation for at in placed])
        self.values = np.zeros((len(seen), WIDTH))  # the offset is relative to `placed`
        self.values[:, :3] = [at.translation for at in placed]
        free = np.ones(self.values.shape, bool)
        free[:, OFFSET] = timed
        free[:, SWEEP] = free[:, OFFSET] & [each.phases is not None for each in seen]
        free[0, :RANGE] = False
        self._free = free.ravel()

        spacing = max(_MIN_SPACING, min(each.period for each in seen))
        self.path = BallPath(self.times(), self.positions(), spacing)
        self._bends = self.path.differences(4)
        speeds = self.path.differences(1) / (spacing * _SPEED_PRIOR)
        self._pin = speeds.T @ speeds
        self._roughness = 0.01
        self._bend_weights = np.ones(self._bends.shape[0])
        self._range_prior = 10 * _RANGE_PRIOR
        self._noise_scales = np.full(len(seen), 4.0)
        self.weights = self.independence / self._noise_scales[self.sensor]
        self.inliers = np.ones(len(self.sensor), bool)
        self.velocities = np.zeros_like(self._centers)
        self._probes = np.random.default_rng(0).choice([-1.0, 1.0], (self._centers.size, _PROBES))

    def times(self) -> np.ndarray:
        """Return when each sighting was made, on the reference's clock."""
        values = self.values[self.sensor]
        return self._times + values[:, OFFSET] + values[:, SWEEP] * self._phases

    def positions(self) -> np.ndarray:
        """Return where each sighting puts the ball, in the reference's frame."""
        values = self.values[self.sensor]
        local = self._centers - values[:, RANGE, None] * self._beams
        return np.einsum('nij,nj->ni', self.rotations[self.sensor], local) + values[:, :3]

    def converge(self) -> None:
        self.velocities = self.fit_path(self.weights, self.positions())[1]
        for iteration in range(_MAX_ITERATIONS):
            system = self._linearize(self.weights, self.positions())
            step, covariance, knots = self._solve(system)
            self.values += step
            self.rotations = Rotation.from_rotvec(step[:, 3:6]).as_matrix() @ self.rotations
            fitted, self.velocities = self._evaluate(knots)
            change = self._reweigh(system, knots, fitted)
            small = abs(step.ravel()) <= _SETTLED * np.sqrt(np.diag(covariance))
            if iteration > 2 and small.all() and change < 0.1:
                break

    def step(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how the parameters would change under other weights, and their covariance."""
        return self._solve(self._linearize(weights, self.positions()))[:2]

    def fit_path(self, weights: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the path alone to `positions`. Return its place and velocity at every sighting."""
        system = self._linearize(weights, positions)
        return self._evaluate(system.factor.solve(system.spline.T @ system.target))

    def noises(self) -> np.ndarray:
        """Return (k, n, 3): a few draws of the sightings' errors, as the model has them."""
        scales = np.sqrt(self._noise_scales[self.sensor])[:, None, None]
        draws = scales * self._probes.reshape(len(self.sensor), 3, -1)
        return np.linalg.solve(self.whiteners(), draws).transpose(2, 0, 1)

    def sensitivity(self) -> np.ndarray:
        """Return (n, 3, WIDTH): how each sighting moves against the path with its sensor."""
        blocks = np.empty((len(self.sensor), 3, WIDTH))
        levers = self.positions() - self.values[self.sensor, :3]
        blocks[:, :, :3] = np.eye(3)
        blocks[:, :, 3:6] = np.cross(levers[:, None], np.eye(3))
        blocks[:, :, OFFSET] = -self.velocities
        blocks[:, :, RANGE] = -levers / np.linalg.norm(levers, axis=1, keepdims=True)
        blocks[:, :, SWEEP] = -self.velocities * self._phases[:, None]
        return blocks

    def whiteners(self) -> np.ndarray:
        """Return (n, 3, 3): what turns an error in the reference's frame into deviations."""
        return self._whiten @ self.rotations[self.sensor].transpose(0, 2, 1)

    def _evaluate(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices, shares, slopes = self.path.basis(self.times())
        near = knots.reshape(-1, 3)[indices]
        return np.einsum('nk,nki->ni', shares, near), np.einsum('nk,nki->ni', slopes, near)

    def _linearize(self, weights: np.ndarray, positions: np.ndarray) -> _System:
        count = len(self.sensor)
        whiten = self.whiteners() * np.sqrt(weights)[:, None, None]
        indices, shares, _ = self.path.basis(self.times())
        entries = whiten[:, :, None, :] * shares[:, None, :, None]
        columns = np.repeat(3 * indices[:, 0], 3)[:, None] + np.arange(12)
        spline = sparse.csr_matrix(
            (entries.ravel(), columns.ravel(), 12 * np.arange(3 * count + 1)),
            shape=(3 * count, 3 * self.path.size),
        )
        jacobian = np.zeros((count, 3, *self.values.shape))
        jacobian[np.arange(count), :, self.sensor] = whiten @ self.sensitivity()
        stiffness = sparse.diags(self._bend_weights / self._roughness**2)
        normal = spline.T @ spline + self._bends.T @ stiffness @ self._bends + self._pin
        normal += 1e-6 * sparse.identity(normal.shape[0])  # for pieces left without weight
        return _System(
            spline,
            jacobian.reshape(3 * count, -1)[:, self._free],
            (whiten @ positions[..., None]).ravel(),
            splu(normal.tocsc(), permc_spec='NATURAL', diag_pivot_thresh=0),
        )

    def _solve(self, system: _System) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Minimise |target + jacobian step - spline knots|^2 plus the penalties and priors."""
        both = np.column_stack([system.jacobian, system.target])
        absorbed = system.factor.solve(system.spline.T @ both)
        reduced = system.jacobian.T @ (both - system.spline @ absorbed)
        priors = np.zeros(self.values.shape)
        priors[:, RANGE], priors[:, SWEEP] = self._range_prior**-2, _SWEEP_PRIOR**-2
        strengths, axes = np.linalg.eigh(reduced[:, :-1])  # rounding can take one below zero
        information = (axes * abs(strengths)) @ axes.T + np.diag(
            (priors + _DAMPING).ravel()[self._free]
        )
        gradient = reduced[:, -1] + (priors * self.values).ravel()[self._free]
        covariance = np.zeros((self.values.size, self.values.size))
        free = np.ix_(self._free, self._free)
        covariance[free] = np.linalg.inv(information)
        step = -covariance[:, self._free] @ gradient
        return step.reshape(-1, WIDTH), covariance, absorbed @ np.append(step[self._free], 1.0)

    def _reweigh(self, system: _System, knots: np.ndarray, fitted: np.ndarray) -> float:
        """Re-estimate every variance and weight. Return the relative change in roughness."""
        smoothed = system.spline @ system.factor.solve(system.spline.T @ self._probes)
        leverage = (self._probes * smoothed).reshape(len(self.sensor), -1).mean(axis=1)
        errors = self.whiteners() @ (self.positions() - fitted)[..., None]
        squares = np.sum(errors**2, axis=(1, 2))
        for sensor in range(len(self.values)):
            own = self.sensor == sensor
            squares[own] /= max(0.05, 1 - leverage[own].mean())
            # The fits' own covariances are a variance floor. Without it the path would follow
            # one sensor ever more closely, and that sensor's variance would fall to zero.
            self._noise_scales[sensor] = max(1.0, np.median(squares[own]) / _CHI2_MEDIAN)
        scales = self._noise_scales[self.sensor]
        squares /= scales
        self.inliers = squares < _OUTLIER
        fade = np.clip(2 - squares / _OUTLIER, 1e-6, 1)
        self.weights = fade * self.independence / scales * (_DOF + 2) / (_DOF + squares)

        ranges = self.values[:, RANGE] ** 2
        self._range_prior = np.sqrt(_RANGE_PRIOR**2 + ranges.mean())

        bends = np.sum((self._bends @ knots).reshape(-1, 3) ** 2, axis=1)
        unpenalised = 3 * self.path.size - self._bends.shape[0]
        freedom = max(1.0, 3 * leverage.sum() - unpenalised)
        before = self._roughness
        self._roughness = np.clip(np.sqrt(bends @ self._bend_weights[::3] / freedom), *_ROUGHNESS)
        # Heavy tails let the path bend sharply in one place and stay smooth elsewhere.
        self._bend_weights = np.repeat(1 / (1 + bends / (3 * self._roughness**2)), 3)
        return abs(np.log(self._roughness / before))


def _centered_phases(seen: Sightings) -> np.ndarray:
    if seen.phases is None:
        return np.zeros(len(seen))
    return seen.phases - np.sort(seen.phases)[len(seen) // 2]
