"""Tell a head from a ball of its size. Shape cannot, so this looks for the body."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.fitting import Fit
from hyperfit_ros.fitting.beam.search import Searcher

HEAD_RADII = (0.076, 0.146)
"""Radii, in metres, of the spheres that fit heads, from a child's to one in a helmet."""

# Lengths below are in radii of a usual head.
_HEAD = 0.1
_SIDES = np.exp(2j * np.pi * np.arange(24) / 24)
# The trunk is looked for in a strip: from and to this far out, and this far to each side.
_NEAR, _FAR, _HALF_WIDTH = 1.8, 5.0, 1.2
# Nobody reaches this far to the side.
_FLANK = 3.8
# The trunk lies at most this far behind the head: more if nothing is above it, as it may lean.
_UPRIGHT, _LEANING = 0.9, 2.7
# The points of a floor spread by more than this in both its directions, and those of a chest less.
_FLOOR_SPREAD = 2.0


def is_head(searcher: Searcher, fit: Fit) -> bool:
    """Say whether a fit has a head's size, and something like a trunk lies on any side of it.

    A trunk is wider than a stand or an arm, narrower than a floor or a wall, not behind the head
    as it is behind a held ball, and not made of planes like a box.
    """
    if not HEAD_RADII[0] < fit.measured_semi_axes.mean() < HEAD_RADII[1]:
        return False
    center = fit.center - searcher.scan.origin
    rays, distance = searcher.gather(center, _HEAD, 7 * _HEAD, 1500), np.linalg.norm(center) / _HEAD
    # What lies far before the head hides the body, and says nothing about it.
    rays = rays[rays['range'] > distance - 8]
    places, depth = distance * (rays['x'] + 1j * rays['y']), rays['range'] - distance * rays['z']
    points = rays['range'][:, None] * np.column_stack([rays['x'], rays['y'], rays['z']])
    noise = fit.sigma_range / _HEAD
    loose = ~_on_floor(points - (0, 0, distance), noise)
    turned = places * _SIDES[:, None]
    out, across = turned.real, np.abs(turned.imag)
    along = (out > _NEAR) & (out < _FAR)
    trunk, above = along & (across < _HALF_WIDTH), (out < -1.2) & (out > -3) & (across < 2)
    # Beside a thin pole against the sky there are no rays, so the trunk must have its due of them.
    due = np.count_nonzero(np.abs(places) < 1) * (_FAR - _NEAR) * 2 * _HALF_WIDTH / np.pi
    for deepest in (_UPRIGHT, _LEANING):
        level = loose & (depth > -3.2 - 0.3 * np.abs(places)) & (depth < deepest)
        hits = (trunk & level).sum(axis=1)
        bodily = (_share(level, trunk) > 0.65) & (hits > 0.3 * due)
        bodily &= _share(level, along & (across > _FLANK)) < 0.5
        if deepest == _LEANING:
            bodily &= (above & level).sum(axis=1) <= 0.05 * due
        if bodily.any():
            side = np.argmax(bodily * hits)
            return not _is_box(turned[side], depth, level, noise)
    return False


def _share(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (wanted & among).sum(axis=-1) / np.maximum(among.sum(axis=-1), 1)


def _on_floor(points: np.ndarray, noise: float) -> np.ndarray:
    """Mark the points of a wide plane next to the origin, if there is one."""
    distances = np.linalg.norm(points, axis=1)
    chosen = (distances > 1.6) & (distances < 4.5)
    for tolerance in (1.0, 0.5, 0.2):
        if np.count_nonzero(chosen) < 10:
            return np.zeros(len(points), bool)
        variances, axes = np.linalg.eigh(np.cov(points[chosen].T))
        on_plane = np.abs((points - points[chosen].mean(axis=0)) @ axes[:, 0]) < tolerance + noise
        chosen = on_plane & (distances > 1.6) & (distances < 8)
    most = np.count_nonzero(chosen) > 0.6 * np.count_nonzero((distances > 1.6) & (distances < 8))
    return on_plane & (most and variances[1] > _FLOOR_SPREAD**2)


def _is_box(places: np.ndarray, depths: np.ndarray, level: np.ndarray, noise: float) -> bool:
    """Say whether a trunk has no neck, and is one plane or two that meet rather than a curve."""
    out, across = places.real, places.imag
    neck = (out > 1.1) & (out < 1.5) & (np.abs(across) < 1.5)
    front = level & (out > 2.2) & (out < _FAR) & (np.abs(across) < 1.6)
    if np.count_nonzero(front) < 20 or _share(level, neck) < 0.9:
        return False
    out, across, depths = out[front], across[front], depths[front]

    def error(*bends: np.ndarray) -> float:
        terms = np.column_stack([np.ones(len(out)), out, across, *bends])
        errors = depths - terms @ np.linalg.lstsq(terms, depths, rcond=1e-3)[0]
        return float(np.sqrt(errors @ errors / (len(out) - terms.shape[1])))

    folded = min(error(np.abs(across - edge)) for edge in np.linspace(-1.5, 1.5, 13))
    rounded = error(across**2, across**4)
    return folded < 1.25 * noise + 0.02 and (error() < 1.03 * rounded or folded < 0.88 * rounded)
