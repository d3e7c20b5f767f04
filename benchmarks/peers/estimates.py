"""What the NumPy peers return, under the names that hyperfit's fits use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Sphere(NamedTuple):
    center: np.ndarray
    radius: float
    sigma: float = np.nan


class Ellipsoid(NamedTuple):
    center: np.ndarray
    shape: np.ndarray
    """The symmetric A of `center + A u`."""
    iterations: int = 0

    @property
    def semi_axes(self) -> np.ndarray:
        return np.sort(np.abs(np.linalg.eigvalsh(self.shape)))


def symmetric_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.abs(values) ** exponent @ vectors.T
