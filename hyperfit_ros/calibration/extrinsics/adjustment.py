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
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.factors import FOCAL_LENGTH, MOST_TERMS, SCALE, Factor
from hyperfit_ros.calibration.extrinsics.matching import GATE, Placement
from hyperfit_ros.calibration.extrinsics.noise import NoiseModel, variance_ratio
from hyperfit_ros.calibration.extrinsics.path import BallPath, Spline, StillPoses
from hyperfit_ros.calibration.extrinsics.sightings import Sightings

OFFSET, SWEEP, TERMS, WIDTH = 6, 7, 8, 8 + MOST_TERMS
"""A sensor's parameters: translation, rotation about the reference's axes, two times, terms."""

_MIN_SPACING = 0.05  # s between knots; a hand-held ball has no faster motion
_MAX_ITERATIONS = 25
_SETTLED = 0.05  # of a standard deviation
_PROBED_SIGHTINGS = 2000  # in all probes together, which gives their sums to a few percent
_ROUGHNESS = (1e-6, 1.0)  # m; bounds on a typical fourth difference, which keep the solve sound
_SWEEP_PRIOR = 0.1  # s per turn, in either direction
_PRIOR_DOF = 3.0  # the priors have Student-t tails, so that clear evidence overrules them
_CONTRADICTED = 3.0  # deviations
_CALIBRATED_FOCAL_ERROR = 0.002  # as a calibration with a board leaves it
_POOL_GROWTH = 2.0  # times its starting value; a larger prior would let terms mimic a pose
_POOL_INERTIA = 0.1  # terms that a pool's starting value counts for
# Inverse variances that hold a step of a poorly observed parameter to about 1 m, 1 rad or 0.1 s.
_DAMPING = np.array([1.0] * 6 + [100.0] + [0.0] * (WIDTH - SWEEP))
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
        self.prior_weight = 1.0
        """Raised when errors persist, and the sightings are worth less than their number."""
        self._start_parameters(seen, placed, timed)

        pairs = list(zip(seen, placed, strict=True))
        self._phases = np.concatenate([_centered_phases(each) for each in seen])
        self._times = np.concatenate([s.times + (at.offset - seen[0].times[0]) for s, at in pairs])
        self.positions = np.concatenate([at.apply(each.centers) for each, at in pairs])
        """Where the path has the ball at each sighting, in the reference's frame."""
        self.velocities = np.zeros_like(self.positions)
        self.path = self._lay_path(seen, any(timed))
        self._roughness = 0.01
        self._bend_weights = np.ones(self.path.bends.shape[0])
        rng, probes = np.random.default_rng(0), np.clip(_PROBED_SIGHTINGS // sum(counts), 3, 40)
        self.probes = rng.standard_normal((sum(counts), 3, probes))
        """Draws of whitened noise."""
        self._bend_probes = rng.standard_normal((len(self._bend_weights), probes))

    def _start_parameters(
        self, seen: Sequence[Sightings], placed: Sequence[Placement], timed: Sequence[bool]
    ) -> None:
        self.rotations = np.array([at.rotation for at in placed])
        self.values = np.zeros((len(seen), WIDTH))
        """Each sensor's parameters. The offset is relative to its placement."""
        self.values[:, :3] = [at.translation for at in placed]
        self._priors = np.full(self.values.shape, np.inf)
        self._priors[:, SWEEP] = _SWEEP_PRIOR
        self._priors[:, TERMS:] = [_padded(factor.priors) for factor in self.factors]
        self._pooled = np.zeros(self.values.shape, bool)
        for pooled, factor in zip(self._pooled, self.factors, strict=True):
            for pool in factor.pools:
                pooled[TERMS:][pool] = True
        self.free = self._priors > 0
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

    @property
    def tempering(self) -> np.ndarray:
        """(free,) The weight of each prior. A learned one needs none."""
        return np.where(self._pooled[self.free], 1.0, self.prior_weight)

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
            change = max(change, self._update_roughness(knots))

            step = self.expand(steps[:, 0])
            self.values += step
            self._update_pools(1 - np.diag(covariance) * reduced.prior)
            self.rotations = Rotation.from_rotvec(step[:, 3:6]).as_matrix() @ self.rotations
            self.positions, self.velocities = (at[..., 0] for at in self._evaluate(knots[:, :1]))
            if change < 0.1 and np.all(steps[:, 0] ** 2 < _SETTLED**2 * np.diag(covariance)):
                break

    def trust_focal_lengths(self) -> None:
        """Hold each focal length near the given one, unless the run clearly contradicts it.

        Users project with the given one, so a pose that rested on a chance value would harm them.
        """
        variances = self.expand(np.diag(self.reduce(self.linearize())[0].solve()[1]))
        at = np.s_[:, TERMS + FOCAL_LENGTH]
        agrees = self.values[at] ** 2 < _CONTRADICTED**2 * variances[at]
        self._priors[at] = np.where(agrees, _CALIBRATED_FOCAL_ERROR, self._priors[at])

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
        by_term = np.concatenate([_padded(part.by_term) for part in parts])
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
        knots, taken = self._smooth(whiten @ linear.by_position, columns, self._bend_probes)
        free, values = int(self.free.sum()), self.values[self.free]
        tails = values**2 / _PRIOR_DOF * ~self._pooled[self.free]
        prior = self.tempering / (self._priors[self.free] ** 2 + tails)
        damping = np.broadcast_to(_DAMPING, self.free.shape)[self.free]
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
        knots, _ = self._smooth(whiten @ linear.by_position, whiten @ targets)
        positions, velocities = self._evaluate(knots)
        return targets - linear.by_position @ positions, velocities

    def expand(self, free: np.ndarray) -> np.ndarray:
        """Return (sensors, WIDTH, ...) from a leading axis over the free parameters."""
        full = np.zeros((*self.free.shape, *free.shape[1:]))
        full[self.free] = free
        return full

    def _smooth(
        self, blocks: np.ndarray, columns: np.ndarray, bends: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise |columns - blocks p|² plus the penalty. Return the knots, and blocks p.

        `bends` are the whitened fourth differences that the last columns aim at, instead of zero.
        """
        indices, shares, _ = self.path.basis(self.times())
        count, width = 3 * len(indices), 3 * indices.shape[1]
        entries = blocks[:, :, None, :] * shares[:, None, :, None]
        places = np.repeat(3 * indices[:, 0], 3)[:, None] + np.arange(width)
        design = sparse.csr_matrix(
            (entries.ravel(), places.ravel(), width * np.arange(count + 1)),
            shape=(count, 3 * self.path.size),
        )
        penalty = self._penalty()
        normal = design.T @ design + penalty.T @ penalty + self.path.pin
        normal += 1e-6 * sparse.identity(normal.shape[0])  # for pieces left without weight
        right = design.T @ columns.reshape(count, -1)
        if bends is not None:
            right[:, -bends.shape[1] :] += penalty.T @ bends
        knots = splu(normal.tocsc(), permc_spec='NATURAL', diag_pivot_thresh=0).solve(right)
        return knots, (design @ knots).reshape(columns.shape)

    def _penalty(self) -> sparse.csr_matrix:
        return self.path.bends.multiply(
            self._bend_weights[:, None] ** 0.5 / self._roughness
        ).tocsr()

    def _evaluate(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return positions and velocities, (n, 3, k), for k columns of knots."""
        indices, shares, slopes = self.path.basis(self.times())
        near = knots.reshape(-1, 3, knots.shape[1])[indices]
        return np.einsum('nj,njik->nik', shares, near), np.einsum('nj,njik->nik', slopes, near)

    def _update_pools(self, determined: np.ndarray) -> None:
        """Set each pool's prior from its terms, given the share of each that the data determine."""
        for factor, priors, values, shares in zip(
            self.factors, self._priors, self.values, self.expand(determined), strict=True
        ):
            for pool in factor.pools:
                start = factor.priors[pool][0]
                squares = np.sum(values[TERMS:][pool] ** 2) + _POOL_INERTIA * start**2
                learned = np.sqrt(squares / (shares[TERMS:][pool].sum() + _POOL_INERTIA))
                priors[TERMS:][pool] = min(learned, _POOL_GROWTH * start)

    def _update_roughness(self, knots: np.ndarray) -> float:
        """Let the data set the path's stiffness, as they do the noise. Return the change."""
        if not len(self._bend_weights):
            return 0.0
        left = self._penalty() @ knots
        left[:, 1:] -= self._bend_probes
        before, ratio = self._roughness, variance_ratio(np.sum(left**2, axis=0))
        self._roughness = float(np.clip(before * np.sqrt(ratio), *_ROUGHNESS))
        # Heavy tails let the path bend sharply in one place and stay smooth elsewhere.
        bends = np.sum((self.path.bends @ knots[:, 0]).reshape(-1, 3) ** 2, axis=1)
        self._bend_weights = np.repeat(1 / (1 + bends / (3 * self._roughness**2)), 3)
        return abs(np.log(self._roughness / before))


def by_pose(by_position: np.ndarray, levers: np.ndarray) -> np.ndarray:
    """Return (n, 3, 6): derivatives by a sensor's pose, for a ball at `levers` from that sensor."""
    return np.concatenate([-by_position, np.cross(by_position, levers[:, None])], axis=2)


def _centered_phases(seen: Sightings) -> np.ndarray:
    if seen.phases is None:
        return np.zeros(len(seen))
    return seen.phases - np.sort(seen.phases)[len(seen) // 2]


def _padded(terms: np.ndarray) -> np.ndarray:
    """Fill the last axis with zeros up to the most terms that a factor has."""
    zeros = np.zeros((*terms.shape[:-1], MOST_TERMS - terms.shape[-1]))
    return np.concatenate([terms, zeros], axis=-1)
