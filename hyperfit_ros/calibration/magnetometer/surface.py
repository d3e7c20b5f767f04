"""The surface on which undisturbed samples lie: an ellipsoid, a sphere or a plane ellipse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np

# Share of the samples that defines a plane. The rest may be disturbed.
PLANE_SHARE = 0.7
# Residuals below this share of the field are rounding, not noise.
LEAST_NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Surface:
    """The points `center + axes.T @ shape @ u` for unit vectors u in k = 2 or 3 dimensions."""

    model: str
    center: np.ndarray
    axes: np.ndarray
    """Orthonormal rows, (k, 3)."""
    shape: np.ndarray
    noise: float
    """Standard deviation of the residuals, as a share of `radius`."""
    fit: Any

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.det(self.shape) ** (1 / len(self.shape)))

    @property
    def normal(self) -> np.ndarray:
        """A planar surface's normal, with its largest component positive."""
        normal = np.cross(self.axes[0], self.axes[1])
        return normal * np.sign(normal[np.abs(normal).argmax()]) + 0.0

    def is_close_to(self, other: Surface) -> bool:
        """Tell whether another fit differs by well under the noise, in place, shape and noise."""
        moved = np.abs(np.r_[self.center - other.center, (self.shape - other.shape).ravel()]).max()
        return bool(max(moved / self.radius, abs(self.noise - other.noise)) < self.noise / 4)

    def locate(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the corrected samples' unit directions (n, k), and their lengths in radii."""
        return _normalised((samples - self.center) @ np.linalg.solve(self.shape, self.axes).T)

    def linearise(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return distances from the surface in radii, and their derivatives as in `design`."""
        whiten = np.linalg.inv(self.shape / self.radius)
        directions, lengths = self.locate(samples)
        normals, gain = _normalised(directions @ whiten)
        distances = (lengths - 1) / gain
        # Derivatives belong at the foot of the normal, which the noise along it does not move.
        step = np.clip(distances, -0.3, 0.3)
        feet = directions * lengths[:, None] - step[:, None] * normals @ whiten
        directions, lengths = _normalised(feet)
        normals, gain = _normalised(directions @ whiten)
        # Noise along a curved surface carries a sample outwards, by σ² times half the curvatures.
        curvatures = (np.sum(whiten**2) - _normalised(normals @ whiten)[1] ** 2) / gain
        distances = step + (lengths - 1) / gain - self.noise**2 * curvatures / 2
        return distances, design(directions) / gain[:, None]

    @property
    def parameters(self) -> int:
        """How many columns of `design` the model fits."""
        return {'full': 9, 'offset': 4, 'planar': 5}[self.model]


def _normalised(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.maximum(np.sqrt(np.einsum('ij,ij->i', vectors, vectors)), LEAST_NOISE)
    return vectors / lengths[:, None], lengths


@cache
def distortion_basis(dimension: int) -> np.ndarray:
    """Return I, then an orthonormal basis of the traceless symmetric matrices."""
    eye = np.eye(dimension)
    stretches = [np.diag([1.0] * i + [-i] + [0] * (dimension - i - 1)) for i in range(1, dimension)]
    shears = [np.outer(a, b) + np.outer(b, a) for a, b in combinations(eye, 2)]
    return np.array([eye] + [term / np.linalg.norm(term) for term in stretches + shears])


def design(directions: np.ndarray) -> np.ndarray:
    """Return d|(I + E)(u - δ)| / d(δ, E) at unit vectors u, with E in `distortion_basis`."""
    count, dimension = directions.shape
    products = (directions[:, :, None] * directions[:, None, :]).reshape(count, dimension**2)
    return np.hstack(
        [-directions, products @ distortion_basis(dimension).reshape(-1, dimension**2).T]
    )


def thinnest_slab(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the plane that most points lie near, by least trimmed squares.

    Return those points' mean, their standard deviations (descending) and its axes as rows.
    """
    count = max(3, int(PLANE_SHARE * len(points)))
    reach = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    near = np.flatnonzero(reach <= 2 * np.quantile(reach, PLANE_SHARE))
    slabs = []
    for start in [near, *np.array_split(near, 3)]:
        rows = start
        for _ in range(5):
            mean = points[rows].mean(axis=0)
            _, spread, axes = np.linalg.svd(points[rows] - mean, full_matrices=False)
            rows = np.argpartition(np.abs((points - mean) @ axes[2]), count - 1)[:count]
        slabs.append((mean, spread / np.sqrt(count), axes))
    return min(slabs, key=lambda slab: slab[1][2])


def fit_surface(model: str, samples: np.ndarray, start: Surface | None = None) -> Surface:
    """Fit one model robustly, warm if `start` is an earlier surface of that model."""
    from hyperfit_ros.fitting import fit_ellipsoid, fit_sphere

    axes, lift = np.eye(3), np.zeros(3)
    if model == 'planar':
        axes, lift = _plane(samples, start)
    fitter = fit_sphere if model == 'offset' else fit_ellipsoid
    fit = fitter(samples @ axes.T, init=start.fit if start else None)
    radius = np.linalg.det(fit.shape) ** (1 / len(axes))
    noise = max(fit.sigma_range / radius, LEAST_NOISE)
    return Surface(model, fit.center @ axes + lift, axes, np.array(fit.shape), noise, fit)


def _plane(samples: np.ndarray, start: Surface | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the two axes of the samples' plane, and its nearest point to zero."""
    if np.ptp(samples[:, 2]) == 0:
        return np.eye(3)[:2], np.array([0, 0, samples[0, 2]])
    if start is None:
        mean, _, axes = thinnest_slab(samples)
        return axes[:2], axes[2] * (mean @ axes[2])
    # Regress height on heading, so that the axes turn little and the warm start stays valid.
    directions, lengths = start.locate(samples)
    heights = (samples - start.center) @ start.normal
    on_ring = np.abs(lengths - 1) <= 4 * np.median(np.abs(lengths - 1)) + LEAST_NOISE
    on_ring &= np.abs(heights) <= 6 * np.median(np.abs(heights)) + LEAST_NOISE * start.radius
    terms = np.column_stack([directions @ start.shape / start.radius, np.ones(len(samples))])
    *slopes, rise = np.linalg.lstsq(terms[on_ring], heights[on_ring], rcond=None)[0]
    tilted = start.axes + np.outer(slopes, start.normal) / start.radius
    left, _, right = np.linalg.svd(tilted)
    return left @ right[:2], right[2] * ((start.center + rise * start.normal) @ right[2])
