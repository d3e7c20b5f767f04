"""The least-squares adjustment of all scans' poses and all spheres' centres."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.registration.matching import Spheres
from hyperfit_ros.registration.rigid import Pose, displacements, inflation, transformed
from hyperfit_ros.sensors.poses import homogeneous

_STEPS = 3
"""Gauss-Newton steps. The start is within millimetres, so the second changes next to nothing."""


class Station(NamedTuple):
    """One scan in the network."""

    spheres: Spheres
    """In its own frame."""
    indices: np.ndarray
    """Of those spheres in the map."""
    matrix: np.ndarray
    """Its pose, roughly."""


class Solution(NamedTuple):
    poses: list[Pose]
    spheres: Spheres
    variance_factor: float


def adjust(stations: Sequence[Station]) -> Solution:
    """Minimise the Mahalanobis distances of all fits from their spheres. The first scan is fixed.

    Each scan turns about the middle of its spheres, so map coordinates cost no precision.
    """
    middles = [station.spheres.centers.mean(axis=0) for station in stations]
    to_middles = [homogeneous(np.eye(3), middle) for middle in middles]
    poses = [station.matrix @ shift for station, shift in zip(stations, to_middles, strict=True)]
    indices = np.concatenate([station.indices for station in stations])
    radii = np.concatenate([station.spheres.radii for station in stations])
    centers = np.empty((indices.max() + 1, 3))
    for station in stations:
        centers[station.indices] = transformed(station.matrix, station.spheres.centers)

    for _ in range(_STEPS):
        information, gradient, chi_square = _normal_equations(stations, middles, poses, centers)
        covariance = np.zeros_like(information)
        covariance[6:, 6:] = np.linalg.inv(information[6:, 6:])
        pose_steps, center_steps = np.split(-covariance @ gradient, [6 * len(poses)])
        centers += center_steps.reshape(-1, 3)
        for pose, step in zip(poses, pose_steps.reshape(-1, 6), strict=True):
            pose[:3, :3] = Rotation.from_rotvec(step[3:]).as_matrix() @ pose[:3, :3]
            pose[:3, 3] += step[:3]

    redundancy = 3 * len(indices) - len(gradient) + 6
    covariance *= inflation(chi_square, redundancy)
    split = 6 * len(poses)
    of_poses, of_centers = (
        _blocks(covariance[:split, :split], 6),
        _blocks(covariance[split:, split:], 3),
    )
    return Solution(
        [
            Pose(pose, spread).of_frame(homogeneous(np.eye(3), -middle))
            for pose, spread, middle in zip(poses, of_poses, middles, strict=True)
        ],
        Spheres(centers, of_centers, np.bincount(indices, radii) / np.bincount(indices)),
        chi_square / redundancy,
    )


def _normal_equations(
    stations: Sequence[Station],
    middles: list[np.ndarray],
    poses: list[np.ndarray],
    centers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return JᵀWJ, JᵀWr and rᵀWr. The unknowns are six for each scan, then three a sphere."""
    size = 6 * len(poses) + centers.size
    information, gradient, chi_square = np.zeros((size, size)), np.zeros(size), 0.0
    for number, (station, middle, pose) in enumerate(zip(stations, middles, poses, strict=True)):
        rotation = pose[:3, :3]
        spokes = (station.spheres.centers - middle) @ rotation.T
        residuals = spokes + (pose[:3, 3] - centers[station.indices])
        weights = np.linalg.inv(rotation @ station.spheres.covariances @ rotation.T)
        for index, residual, weight, motion in zip(
            station.indices, residuals, weights, displacements(spokes), strict=True
        ):
            own = np.r_[6 * number + np.arange(6), 6 * len(poses) + 3 * index + np.arange(3)]
            jacobian = np.hstack([motion, -np.eye(3)])
            information[np.ix_(own, own)] += jacobian.T @ weight @ jacobian
            gradient[own] += jacobian.T @ weight @ residual
            chi_square += residual @ weight @ residual
    return information, gradient, float(chi_square)


def _blocks(matrix: np.ndarray, size: int) -> np.ndarray:
    """Return the square blocks along a matrix's diagonal."""
    count = len(matrix) // size
    return np.einsum('ninj->nij', matrix.reshape(count, size, count, size)).copy()
