"""The immutable results of a fit: read-only views of the record that its kernel filled."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from hyperfit_ros.jit import Array, Record

Self = TypeVar('Self', bound='Fit')

UNDEFINED_TURN = np.pi**2 / 3
"""The variance of an angle of which nothing is known."""

_DISTINCT = 3.5
"""Two semi-axes define a turn between them if they differ by this many deviations. Noise alone
parts equal ones by 1.25 on average."""
_SURELY_WRONG = 0.95
"""The probability from which the user is told that a given size is off."""


def frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def fit_of(outcome: Record, points: Array, weights: Array, notes: tuple[str, ...] = ()) -> Fit:
    """Wrap an outcome, which nothing may change afterwards."""
    kind = SphereFit if outcome['shape']['is_sphere'] else EllipsoidFit
    return kind(outcome, points, weights, notes)


class Fit:
    """What sphere and ellipsoid fits share. Lengths are in the points' own unit."""

    __slots__ = ('_d', '_notes', '_outcome', '_points', '_weights')

    def __init__(
        self, outcome: Record, points: Array, weights: Array, notes: tuple[str, ...] = ()
    ) -> None:
        self._outcome, self._points, self._weights, self._notes = outcome, points, weights, notes
        self._d = points.shape[1]

    @property
    def outcome(self) -> Record:
        """A copy of the kernel's own record; see `outcome.py`."""
        return self._outcome.copy()

    @property
    def center(self) -> Array:
        return frozen(self._outcome['shape']['center'][: self._d])

    @property
    def semi_axes(self) -> Array:
        """In ascending order."""
        return frozen(self._outcome['shape']['axes'][: self._d])

    @property
    def measured_semi_axes(self) -> Array:
        """What the points alone say of the semi-axes, whatever size was given."""
        return frozen(self._outcome['measured_axes'][: self._d])

    @property
    def rotation(self) -> Array:
        """Its columns are the axes, and its determinant is +1."""
        return frozen(self._outcome['shape']['rotation'][: self._d, : self._d])

    @property
    def shape(self) -> Array:
        """The symmetric A that maps the unit sphere to the surface."""
        rotation = self.rotation
        return frozen((rotation * self.semi_axes) @ rotation.T)

    @property
    def covariance(self) -> Array:
        raise NotImplementedError

    @property
    def sigma_range(self) -> float:
        return float(self._outcome['sigma_range'])

    @property
    def sigma_lateral(self) -> float:
        """The noise across the beam; equal to `sigma_range` when the noise is isotropic."""
        return float(self._outcome['sigma_lateral'])

    @property
    def mu(self) -> Array:
        prior = self._outcome['prior'][: self._d]
        return frozen(prior / math.hypot(*prior) if prior.any() else np.eye(self._d)[-1])

    @property
    def kappa(self) -> float:
        """The prior's concentration, or the one closest to the cosine law."""
        return round(math.hypot(*self._outcome['prior']), 8)

    @property
    def iterations(self) -> int:
        """Passes over the points from the final start."""
        return int(self._outcome['passes'])

    @property
    def inliers(self) -> float:
        """The sum of `weights`."""
        return float(self._weights.sum())

    @property
    def score(self) -> float:
        """The log odds that this is the target, and not something that resembles it."""
        return float(self._outcome['score'])

    @property
    def points(self) -> Array:
        """The usable points, in their given order."""
        return frozen(self._points.view())

    @property
    def weights(self) -> Array:
        """Each of `points`' probability of lying on the shape."""
        return frozen(self._weights.view())

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know about a fit that stands all the same."""
        if not self._outcome['size_is_wrong'] > _SURELY_WRONG:
            return self._notes
        name, count = ('radius', 1) if isinstance(self, SphereFit) else ('semi-axes', None)
        given, measured = (
            ', '.join(f'{axis:.4g}' for axis in axes[:count])
            for axes in (self.semi_axes, self.measured_semi_axes)
        )
        wrong = f'the points measure the {name} as {measured}, not {given}'
        return (*self._notes, f'{wrong}; the covariance allows for that')

    def over(self: Self, points: Array, chosen: Array) -> Self:
        """Return this fit of `points[chosen]` as a fit of all `points`, the rest being outliers."""
        weights = np.zeros(len(points))
        weights[chosen] = self._weights
        return type(self)(self._outcome, points, weights, self._notes)

    def noting(self: Self, note: str) -> Self:
        """Return this fit with one more warning."""
        return type(self)(self._outcome, self._points, self._weights, (*self._notes, note))

    def moved(self: Self, T_target_source: Array) -> Self:
        """Return this fit in another frame, given the homogeneous transform into it."""
        turn, shift, d = T_target_source[:-1, :-1], T_target_source[:-1, -1], self._d
        outcome = self.outcome
        shape, covariance = outcome['shape'], outcome['covariance']
        shape['center'][:d] = turn @ self.center + shift
        for vector in (outcome['prior'], outcome['size_shift']):
            vector[:d] = turn @ vector[:d]
        covariance[:d] = turn @ covariance[:d]
        covariance[:, :d] = covariance[:, :d] @ turn.T
        if not shape['is_sphere']:
            shape['rotation'][:d, :d] = turn @ self.rotation
        return type(self)(outcome, self._points @ turn.T + shift, self._weights, self._notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._outcome, self._points, self._weights, self._notes)

    def __repr__(self) -> str:
        size = 'radius' if isinstance(self, SphereFit) else 'semi_axes'
        names = ('center', size, 'sigma_range', 'sigma_lateral', 'inliers')
        shown = ', '.join(f'{name}={getattr(self, name)}' for name in names)
        return f'{type(self).__name__}({shown})'


class SphereFit(Fit):
    """A fitted sphere, circle or hypersphere."""

    __slots__ = ()

    @property
    def radius(self) -> float:
        return float(self.semi_axes[0])

    @property
    def measured_radius(self) -> float:
        """What the points alone say of the radius, whatever radius was given."""
        return float(self.measured_semi_axes[0])

    @property
    def covariance(self) -> Array:
        """Of the centre, then the radius, whose row is zero when it was given."""
        return frozen(self._outcome['covariance'][: self._d + 1, : self._d + 1])


class EllipsoidFit(Fit):
    """A fitted ellipsoid or ellipse."""

    __slots__ = ()

    @property
    def _own_covariance(self) -> Array:
        """Of the centre, then A's entries along the shape's own axes."""
        count = self._d * (self._d + 3) // 2
        return self._outcome['covariance'][:count, :count]

    @property
    def covariance(self) -> Array:
        """Of the centre, the semi-axes, then small rotations about the frame's fixed axes.

        A turn by t from axis j towards axis k adds (s_j - s_k) t to A's entry (j, k). Above three
        dimensions the rotations are those turns, pair by pair.
        """
        d, own, axes = self._d, self._own_covariance, self.semi_axes
        to_turns, unknown = np.ones(len(own)), np.zeros(len(own))
        for row, (j, k) in enumerate(combinations(range(d), 2), 2 * d):
            gap = axes[k] - axes[j]
            variance = own[d + j, d + j] + own[d + k, d + k] - 2 * own[d + j, d + k]
            if gap**2 > max(_DISTINCT**2 * variance, own[row, row], (1e-9 * axes[k]) ** 2):
                to_turns[row] = -1.0 / gap
            else:
                to_turns[row], unknown[row] = 0.0, UNDEFINED_TURN
        to_frame = np.eye(len(own))
        if d == 3:  # the turns (0, 1), (0, 2), (1, 2) are about axes 2, -1, 0
            to_frame[6:, 6:] = self.rotation[:, ::-1] * (1, -1, 1)
        turns = own * np.outer(to_turns, to_turns) + np.diag(unknown)
        return frozen(to_frame @ turns @ to_frame.T)

    @property
    def shape_covariance(self) -> Array:
        """Of the centre, then the upper triangle of `shape` row by row. Holds for equal axes."""
        d, axes = self._d, self.rotation.T
        upper = np.triu_indices(d)
        to_frame = np.eye(len(self._own_covariance))
        pairs = [(j, j) for j in range(d)] + list(combinations(range(d), 2))
        for column, (j, k) in enumerate(pairs, d):
            change = np.outer(axes[j], axes[k])
            to_frame[d:, column] = (change if j == k else change + change.T)[upper]
        return frozen(to_frame @ self._own_covariance @ to_frame.T)

    def aligned(self, rotation: Array) -> EllipsoidFit:
        """Return the same ellipsoid with its axes' signs closest to those of `rotation`."""
        agreement, d = (self.rotation * rotation).sum(axis=0), self._d
        if agreement.min() > 0:
            return self
        signs = np.where(agreement < 0, -1.0, 1.0)
        signs[np.abs(agreement).argmin()] *= signs.prod()
        flips = [1.0] * 2 * d + [signs[j] * signs[k] for j, k in combinations(range(d), 2)]
        outcome = self.outcome
        outcome['shape']['rotation'][:d, :d] *= signs
        outcome['covariance'][: len(flips), : len(flips)] *= np.outer(flips, flips)
        return EllipsoidFit(outcome, self._points, self._weights, self._notes)
