"""The immutable results of a fit: read-only views of the EM's report."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.fitting import report as r

Self = TypeVar('Self', bound='Fit')

UNDEFINED_TURN = np.pi**2 / 3
"""The variance of an angle of which nothing is known."""

_DISTINCT = 3.5
"""Two semi-axes define a turn between them if they differ by this many deviations. Noise alone
parts equal ones by 1.25 on average."""


def _frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def _covariance(report: Array, d: int) -> Array:
    flat = report[r.BODY + d * (d + 3) :]
    return flat.reshape(math.isqrt(len(flat)), -1)


def _parts(report: Array, d: int) -> tuple[Array, Array, Array, Array]:
    """Return views of a report's centre, mu, rotation and covariance."""
    body = report[r.BODY : r.BODY + d * (d + 3)].reshape(-1, d)
    return body[0], body[2], body[3:], _covariance(report, d)


class Fit:
    """What sphere and ellipsoid fits share. Lengths are in the points' own unit."""

    __slots__ = ('_d', '_head', '_points', '_report', '_weights')

    def __init__(self, report: Array, points: Array, weights: Array) -> None:
        report.setflags(write=False)
        self._report, self._head = report, tuple(report[: r.BODY].tolist())
        self._points, self._weights, self._d = points, weights, points.shape[1]

    @property
    def center(self) -> Array:
        return self._report[r.BODY : r.BODY + self._d]

    @property
    def semi_axes(self) -> Array:
        """In ascending order."""
        return self._report[r.BODY + self._d : r.BODY + 2 * self._d]

    @property
    def rotation(self) -> Array:
        """Its columns are the axes, and its determinant is +1."""
        return _parts(self._report, self._d)[2]

    @property
    def shape(self) -> Array:
        """The symmetric A that maps the unit sphere to the surface."""
        rotation = self.rotation
        return _frozen((rotation * self.semi_axes) @ rotation.T)

    @property
    def own_covariance(self) -> Array:
        """Of the centre, then the radius or A's entries, along the shape's own axes."""
        return _covariance(self._report, self._d)

    covariance = own_covariance

    @property
    def sigma_range(self) -> float:
        return self._head[r.SIGMA_RANGE]

    @property
    def sigma_lateral(self) -> float:
        """The noise across the beam; equal to `sigma_range` when the noise is isotropic."""
        return self._head[r.SIGMA_LATERAL]

    @property
    def mu(self) -> Array:
        return self._report[r.BODY + 2 * self._d : r.BODY + 3 * self._d]

    @property
    def kappa(self) -> float:
        """The prior's concentration, or the one closest to the cosine law."""
        return self._head[r.KAPPA]

    @property
    def iterations(self) -> int:
        """Passes over the points from the final start."""
        return int(self._head[r.STEPS])

    @property
    def inliers(self) -> float:
        """The sum of `weights`."""
        return self._head[r.INLIERS]

    @property
    def evidence(self) -> float:
        """The log-likelihood's lead over the points all being clutter."""
        return self._head[r.EVIDENCE]

    @property
    def summary(self) -> tuple[float, ...]:
        """The EM's own figures, at the places that `fitting.report` names."""
        return self._head

    @property
    def points(self) -> Array:
        """The usable points, in their given order."""
        return _frozen(self._points.view())

    @property
    def weights(self) -> Array:
        """Each of `points`' probability of lying on the shape."""
        return _frozen(self._weights.view())

    def over(self: Self, points: Array, chosen: Array) -> Self:
        """Return this fit of `points[chosen]` as a fit of all `points`, the rest being outliers."""
        weights = np.zeros(len(points))
        weights[chosen] = self._weights
        return type(self)(self._report, points, weights)

    def moved(self: Self, T_target_source: Array) -> Self:
        """Return this fit in another frame, given the homogeneous transform into it."""
        turn, shift, d = T_target_source[:-1, :-1], T_target_source[:-1, -1], self._d
        report = self._report.copy()
        center, mu, rotation, covariance = _parts(report, d)
        center[:], mu[:] = turn @ center + shift, turn @ mu
        if len(covariance) == d + 1:  # a sphere's own axes are the frame's
            covariance[:d] = turn @ covariance[:d]
            covariance[:, :d] = covariance[:, :d] @ turn.T
        else:
            rotation[:] = turn @ rotation
        return type(self)(report, self._points @ turn.T + shift, self._weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._report, self._points, self._weights)

    def __repr__(self) -> str:
        size = 'radius' if isinstance(self, SphereFit) else 'semi_axes'
        names = ('center', size, 'sigma_range', 'sigma_lateral', 'inliers')
        shown = ', '.join(f'{name}={getattr(self, name)}' for name in names)
        return f'{type(self).__name__}({shown})'


class SphereFit(Fit):
    """A fitted sphere, circle or hypersphere.

    `covariance` is of the centre, then the radius, whose row is zero when it was given.
    """

    __slots__ = ()

    @property
    def radius(self) -> float:
        return self._head[r.THINNEST]


class EllipsoidFit(Fit):
    """A fitted ellipsoid or ellipse."""

    __slots__ = ()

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
        """Of the centre, then the upper triangle of `shape` row by row. Holds for equal axes."""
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
        if agreement.min() > 0:
            return self
        signs = np.where(agreement < 0, -1.0, 1.0)
        signs[np.abs(agreement).argmin()] *= signs.prod()
        pairs = [signs[j] * signs[k] for j, k in combinations(range(len(signs)), 2)]
        flips = np.concatenate([signs, np.ones_like(signs), pairs])
        report = self._report.copy()
        _, _, axes, covariance = _parts(report, self._d)
        axes *= signs
        covariance *= np.outer(flips, flips)
        return EllipsoidFit(report, self._points, self._weights)
