"""Poses with covariances, and the rigid fit of one set of points to another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import fdtri

from hyperfit_ros.sensors.poses import homogeneous

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)
_FALSE_ALARM = 0.002
"""The chance that a point which has not moved is taken for an outlier."""
_SUSPECTS = 5
"""Largest residuals among which an outlier is sought. With more points, it stands out plainly."""


@dataclass(frozen=True, eq=False)
class Pose:
    """Where a source frame lies in a target frame."""

    matrix: np.ndarray
    """The 4x4 T_target_source."""
    covariance: np.ndarray
    """6x6: of the translation, then of small rotations about the target frame's axes."""

    @property
    def translation(self) -> np.ndarray:
        return self.matrix[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        return self.matrix[:3, :3]

    @property
    def quaternion(self) -> np.ndarray:
        """x, y, z, w, with w not negative."""
        quaternion = Rotation.from_matrix(self.rotation.copy()).as_quat()
        return quaternion if quaternion[3] >= 0 else -quaternion

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) points from the source frame to the target frame."""
        return transformed(self.matrix, points)

    def of_frame(self, T_source_frame: np.ndarray) -> Pose:
        """Return the pose of another frame, which is fixed to the source frame."""
        lever = self.rotation @ T_source_frame[:3, 3]
        return Pose(self.matrix @ T_source_frame, carried(self.covariance, lever, np.eye(3)))

    def as_dict(self) -> dict[str, np.ndarray]:
        return {key: getattr(self, key) for key in ('translation', 'quaternion', 'covariance')}


class RigidFit(NamedTuple):
    pose: Pose
    residuals: np.ndarray
    """(n, 3): each mapped source point less its target."""
    chi_square: float

    @property
    def redundancy(self) -> int:
        return self.residuals.size - 6


def inflation(chi_square: float, redundancy: int) -> float:
    """Return the factor by which residuals, beyond two deviations of chance, widen a covariance."""
    return max((chi_square - 2 * (2 * redundancy) ** 0.5) / redundancy, 1.0)


def transformed(T_target_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ T_target_source[:3, :3].T + T_target_source[:3, 3]


def cross_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return [v]ₓ for each of (..., 3) vectors."""
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def displacements(points: np.ndarray) -> np.ndarray:
    """Return (n, 3, 6): how points move with a shift and a small rotation about the origin."""
    jacobians = np.empty((len(points), 3, 6))
    jacobians[:, :, :3], jacobians[:, :, 3:] = np.eye(3), cross_matrices(-points)
    return jacobians


def carried(covariance: np.ndarray, lever: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return a pose's 6x6 covariance at a point `lever` away, along axes that `rotation` turns."""
    slopes = np.zeros((6, 6))
    slopes[:3, :3] = slopes[3:, 3:] = rotation
    slopes[:3, 3:] = -rotation @ cross_matrices(lever)
    return slopes @ covariance @ slopes.T


def block_diagonal(blocks: np.ndarray) -> np.ndarray:
    """Return the (3n, 3n) covariance of n independent points."""
    return (np.eye(len(blocks))[:, None, :, None] * blocks[:, :, None]).reshape(3 * len(blocks), -1)


def align(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Kabsch's rotations and translations for (..., n, 3) points with (..., n) weights."""
    shares = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
    source, target = shares @ sources, shares @ targets
    scatter = ((targets - target).swapaxes(-1, -2) * shares) @ (sources - source)
    left, _, right = np.linalg.svd(scatter)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    rotations = left @ right
    return rotations, (target - source @ rotations.swapaxes(-1, -2))[..., 0, :]


def fit_rigid(
    sources: np.ndarray,
    targets: np.ndarray,
    covariance: np.ndarray,
    considered: np.ndarray | None = None,
) -> RigidFit:
    """Fit T_target_source to three or more pairs of points by generalised least squares.

    `covariance` is (3n, 3n), of all the pairs' errors along the source frame's axes. Errors with
    the covariance `considered` widen the pose's, but do not weigh the points.
    """
    rotation, translation = align(sources, targets, np.ones(len(sources)))
    middle = sources.sum(axis=0) / len(sources)
    # Kabsch's answer is within the noise of the best, so one linear step gets there.
    errors = ((targets - translation) @ rotation - sources).ravel()
    jacobian = displacements(sources - middle).reshape(-1, 6)
    weights = np.linalg.inv(covariance)
    weighted = jacobian.T @ weights
    spread = np.linalg.inv(weighted @ jacobian)
    gain = spread @ weighted
    step = gain @ errors
    errors -= jacobian @ step
    chi_square = float(errors @ weights @ errors)

    if considered is not None:
        spread += gain @ considered @ gain.T
    turned = rotation @ Rotation.from_rotvec(step[3:]).as_matrix()
    matrix = homogeneous(turned, translation + rotation @ (middle + step[:3]) - turned @ middle)
    to_target = np.zeros((6, 6))
    to_target[:3, :3] = to_target[3:, 3:] = turned
    to_target[:3, 3:] = turned @ cross_matrices(middle)
    pose = Pose(matrix, to_target @ spread @ to_target.T)
    return RigidFit(pose, -errors.reshape(-1, 3) @ turned.T, chi_square)


def fit_without_outliers(
    sources: np.ndarray, targets: np.ndarray, covariance: np.ndarray, least_width: float
) -> tuple[RigidFit, np.ndarray]:
    """Like `fit_rigid`, less the pairs that an F-test singles out, with the indices of the rest.

    Those that stay span at least `least_width`.
    """

    def fit_of(kept: np.ndarray) -> tuple[RigidFit, np.ndarray]:
        rows = coordinates(kept)
        return fit_rigid(sources[kept], targets[kept], covariance[np.ix_(rows, rows)]), kept

    fit, kept = fit_rigid(sources, targets, covariance), np.arange(len(sources))
    while len(kept) > 3:
        critical = 3 * fdtri(3, fit.redundancy - 3, 1 - _FALSE_ALARM)
        if fit.chi_square < fit.redundancy + critical:
            break
        suspects = np.argsort(np.linalg.norm(fit.residuals, axis=1))[-_SUSPECTS:]
        subsets = (np.delete(kept, index) for index in suspects)
        fits = [fit_of(subset) for subset in subsets if width(targets[subset]) >= least_width]
        rest, others = min(fits, key=lambda each: each[0].chi_square, default=(fit, kept))
        variance_factor = max(rest.chi_square / rest.redundancy, 1.0)
        if fit.chi_square - rest.chi_square < critical * variance_factor:
            break
        fit, kept = rest, others
    return fit, kept


def coordinates(indices: np.ndarray) -> np.ndarray:
    """Return the rows that some points have in a covariance of all."""
    return (3 * indices[:, None] + np.arange(3)).ravel()


def width(points: np.ndarray) -> float:
    """Return the root of the points' summed squared distances from the line nearest to them."""
    spokes = points - points.sum(axis=0) / len(points)
    return float(max(np.linalg.eigvalsh(spokes.T @ spokes)[:2].sum(), 0.0) ** 0.5)
