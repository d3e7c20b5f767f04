"""The immutable results of a fit."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from typing import TypeVar

import numpy as np
from numpy import ndarray as Array

Self = TypeVar('Self', bound='Fit')

UNDEFINED_TURN = np.pi**2 / 3
"""The variance of an angle of which nothing is known."""

_DISTINCT = 3.5
"""Two semi-axes define a turn between them if they differ by this many deviations. Noise alone
parts equal ones by 1.25 on average."""


def _frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False)
class Fit:
    """What sphere and ellipsoid fits share. Arrays are read-only, and lengths are the points' own.

    Attributes:
        center: (d,).
        semi_axes: (d,), ascending.
        rotation: (d, d). Its columns are the axes, and its determinant is +1.
        sigma_range, sigma_lateral: The noise along and across the beam; equal when isotropic.
        mu, kappa: The von Mises-Fisher prior, or the one closest to the cosine law.
        iterations: Passes over the points from the final start.
        inliers: The sum of `weights`.
        evidence: The log-likelihood's lead over the points all being clutter.
        points: (n, d). The usable points, in their given order.
        weights: (n,). Each one's probability of lying on the shape.
    """

    center: Array
    semi_axes: Array
    rotation: Array
    sigma_range: float
    sigma_lateral: float
    mu: Array
    kappa: float
    iterations: int
    inliers: float
    evidence: float = field(repr=False)
    points: Array = field(repr=False)
    weights: Array = field(repr=False)
    noise_precision: Array = field(repr=False)  # of the two log sigmas
    own_covariance: Array = field(repr=False)  # of the centre and A, along the shape's own axes

    @property
    def shape(self) -> Array:
        """The symmetric A that maps the unit sphere to the surface."""
        return _frozen((self.rotation * self.semi_axes) @ self.rotation.T)

    def moved(self: Self, T_target_source: Array) -> Self:
        """Return this fit in another frame, given the homogeneous transform into it."""
        turn, shift = T_target_source[:-1, :-1], T_target_source[:-1, -1]
        return replace(
            self,
            center=_frozen(turn @ self.center + shift),
            mu=_frozen(turn @ self.mu),
            points=_frozen(self.points @ turn.T + shift),
            **self._turned(turn),
        )

    def _turned(self, turn: Array) -> dict:
        return {'rotation': _frozen(turn @ self.rotation)}

    def __setstate__(self, state: dict) -> None:
        for item in fields(self):
            if isinstance(state[item.name], Array):
                _frozen(state[item.name])
        self.__dict__.update(state)


class SphereFit(Fit):
    """A fitted sphere, circle or hypersphere."""

    @property
    def radius(self) -> float:
        return float(self.semi_axes[0])

    @property
    def covariance(self) -> Array:
        """Of the centre, then the radius, whose row is zero when it was given."""
        return self.own_covariance

    def _turned(self, turn: Array) -> dict:
        both = np.eye(len(turn) + 1)
        both[:-1, :-1] = turn
        return {'own_covariance': _frozen(both @ self.own_covariance @ both.T)}


class EllipsoidFit(Fit):
    """A fitted ellipsoid or ellipse."""

    @property
    def covariance(self) -> Array:
        """Of the centre, the semi-axes, then small rotations about the frame's fixed axes.

        A turn by t from axis j towards axis k adds (s_j - s_k) t to A's entry (j, k). Above three
        dimensions the rotations are those turns, pair by pair.
        """
        d, own, axes = len(self.center), self.own_covariance, self.semi_axes
        to_turns, unknown = np.ones(len(own)), np.zeros(len(own))
        for row, (j, k) in enumerate(combinations(range(d), 2), 2 * d):
            gap = axes[k] - axes[j]
            variance = own[d + j, d + j] + own[d + k, d + k] - 2 * own[d + j, d + k]
            if gap**2 > max(_DISTINCT**2 * variance, own[row, row], (1e-9 * axes[k]) ** 2):
                to_turns[row] = -1.0 / gap
            else:
                to_turns[row], unknown[row] = 0.0, UNDEFINED_TURN
        to_frame = np.eye(len(own))
        to_frame[:d, :d] = self.rotation
        if d == 3:  # the turns (0, 1), (0, 2), (1, 2) are about axes 2, -1, 0
            to_frame[6:, 6:] = self.rotation[:, ::-1] * (1, -1, 1)
        turns = own * np.outer(to_turns, to_turns) + np.diag(unknown)
        return _frozen(to_frame @ turns @ to_frame.T)

    @property
    def shape_covariance(self) -> Array:
        """Of the centre, then the upper triangle of `shape` row by row. Valid for equal axes too."""
        d, axes = len(self.center), self.rotation.T
        upper = np.triu_indices(d)
        to_frame = np.zeros_like(self.own_covariance)
        to_frame[:d, :d] = self.rotation
        pairs = [(j, j) for j in range(d)] + list(combinations(range(d), 2))
        for column, (j, k) in enumerate(pairs, d):
            change = np.outer(axes[j], axes[k])
            to_frame[d:, column] = (change if j == k else change + change.T)[upper]
        return _frozen(to_frame @ self.own_covariance @ to_frame.T)

    def aligned(self, rotation: Array) -> EllipsoidFit:
        """Return the same ellipsoid with its axes' signs closest to those of `rotation`."""
        agreement = (self.rotation * rotation).sum(axis=0)
        signs = np.where(agreement < 0, -1.0, 1.0)
        signs[np.abs(agreement).argmin()] *= signs.prod()
        pairs = [signs[j] * signs[k] for j, k in combinations(range(len(signs)), 2)]
        flips = np.concatenate([signs, np.ones_like(signs), pairs])
        return replace(
            self,
            rotation=_frozen(self.rotation * signs),
            own_covariance=_frozen(self.own_covariance * np.outer(flips, flips)),
        )
