"""Fit the ball's path to linear equations in its position, with a penalty on its bends."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from hyperfit_ros.calibration.extrinsics.noise import variance_ratio
from hyperfit_ros.calibration.extrinsics.path import BallPath

_FIRST_ROUGHNESS = 0.01
_ROUGHNESS = (1e-6, 1.0)  # m; bounds on a typical fourth difference, which keep the solve sound


class Smoother:
    """A path's stiffness, which is learned as the noise is, with as many `probes`."""

    def __init__(self, path: BallPath, probes: int, rng: np.random.Generator) -> None:
        self._path, self._roughness = path, _FIRST_ROUGHNESS
        self._weights = np.ones(path.bends.shape[0])
        self._probes = rng.standard_normal((len(self._weights), probes))

    def fit(
        self, times: np.ndarray, blocks: np.ndarray, columns: np.ndarray, probed: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise |columns - blocks p(times)|² plus the penalty. Return the knots, and blocks p.

        `blocks` are (n, 3, 3) and `columns` (n, 3, k). If `probed`, the last columns are the
        probes, whose paths get random bends too.
        """
        indices, shares, _ = self._path.basis(times)
        count, width = 3 * len(indices), 3 * indices.shape[1]
        entries = blocks[:, :, None, :] * shares[:, None, :, None]
        places = np.repeat(3 * indices[:, 0], 3)[:, None] + np.arange(width)
        design = sparse.csr_matrix(
            (entries.ravel(), places.ravel(), width * np.arange(count + 1)),
            shape=(count, 3 * self._path.size),
        )
        penalty = self._penalty()
        normal = design.T @ design + penalty.T @ penalty + self._path.pin
        normal += 1e-6 * sparse.identity(normal.shape[0])  # for pieces left without weight
        right = design.T @ columns.reshape(count, -1)
        if probed:
            right[:, -self._probes.shape[1] :] += penalty.T @ self._probes
        knots = splu(normal.tocsc(), permc_spec='NATURAL', diag_pivot_thresh=0).solve(right)
        return knots, (design @ knots).reshape(columns.shape)

    def evaluate(self, times: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return positions and velocities, (n, 3, k), for k columns of knots."""
        indices, shares, slopes = self._path.basis(times)
        near = knots.reshape(-1, 3, knots.shape[1])[indices]
        return np.einsum('nj,njik->nik', shares, near), np.einsum('nj,njik->nik', slopes, near)

    def update(self, knots: np.ndarray) -> float:
        """Take the data's knots, then the probes'. Return the relative change of the roughness."""
        if not len(self._weights):
            return 0.0
        left = self._penalty() @ knots
        left[:, 1:] -= self._probes
        before, ratio = self._roughness, variance_ratio(np.sum(left**2, axis=0))
        self._roughness = float(np.clip(before * np.sqrt(ratio), *_ROUGHNESS))
        # Heavy tails let the path bend sharply in one place and stay smooth elsewhere.
        bends = np.sum((self._path.bends @ knots[:, 0]).reshape(-1, 3) ** 2, axis=1)
        self._weights = np.repeat(1 / (1 + bends / (3 * self._roughness**2)), 3)
        return abs(np.log(self._roughness / before))

    def _penalty(self) -> sparse.csr_matrix:
        return self._path.bends.multiply(self._weights[:, None] ** 0.5 / self._roughness).tocsr()
