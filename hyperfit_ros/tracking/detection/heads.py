"""Tell a head from a ball of its size. Shape cannot, so this looks for the body."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting import Fit
from hyperfit_ros.fitting.beam.search import Searcher
from hyperfit_ros.jit import Array

_HEAD = 0.1
"""Metres. Lengths below are in radii of such a head."""
_SIDES = np.exp(2j * np.pi * np.arange(24) / 24)
"""The sensor may be at any attitude, so the trunk is looked for on every side."""
_NECK, _HALF_WIDTH, _FLANK = 1.8, 1.2, 3.8
"""A trunk lies in a strip from the first distance on, this wide. Nobody reaches the third aside."""
_FLOOR_SPREAD = 2.0
"""The points of a floor spread by more than this in both its directions, and those of a
chest less."""


class _Posture(NamedTuple):
    radii: tuple[float, float]
    """Metres. Those of the spheres that fit such a head."""
    length: float
    """Of the trunk, from the head's centre."""
    depth: float
    """The most by which the trunk lies behind the head."""
    clear_above: bool


_POSTURES = (
    _Posture((0.076, 0.135), 5.0, 0.9, False),  # upright
    _Posture((0.076, 0.135), 5.0, 2.7, True),  # leaning forwards
    _Posture((0.135, 0.158), 6.8, 0.9, True),  # in a helmet; many balls have this size, so ask more
)


def is_head(searcher: Searcher, fit: Fit) -> bool:
    """Say whether a fit has a head's size, and something like a trunk lies on any side of it.

    A trunk is wider than a stand or an arm, narrower than a floor or a wall, not behind the head
    as it is behind a held ball, and not made of planes like a box.
    """
    radius = fit.measured_semi_axes.mean()
    postures = [posture for posture in _POSTURES if posture.radii[0] < radius <= posture.radii[1]]
    if not postures:
        return False
    center, noise = fit.center - searcher.scan.origin, fit.sigma_range / _HEAD
    rays, distance = searcher.gather(center, _HEAD, 7 * _HEAD, 500), np.linalg.norm(center) / _HEAD
    rays = rays[rays['range'] > distance - 8]  # what lies far before the head only hides the body
    places, depth = distance * (rays['x'] + 1j * rays['y']), rays['range'] - distance * rays['z']
    points = rays['range'][:, None] * np.column_stack([rays['x'], rays['y'], rays['z']])
    near = ~_on_floor(points - (0, 0, distance), noise) & (depth > -3.2 - 0.3 * np.abs(places))
    turned = places * _SIDES[:, None]
    out, across = turned.real, np.abs(turned.imag)
    above = near & (depth < 2.7) & (out < -1.2 * max(radius / _HEAD, 1)) & (out > -3) & (across < 2)
    density = np.count_nonzero(np.abs(places) < 1) / np.pi
    for posture in postures:
        level, along = near & (depth < posture.depth), (out > _NECK) & (out < posture.length)
        trunk = along & (across < _HALF_WIDTH)
        # Beside a thin pole against the sky there are no rays, so the trunk must have its due.
        hits, due = (
            (trunk & level).sum(axis=1),
            density * (posture.length - _NECK) * 2 * _HALF_WIDTH,
        )
        bodily = (_share(level, trunk) > 0.65) & (hits > 0.3 * due)
        bodily &= _share(level, along & (across > _FLANK)) < 0.5
        bodily &= (above.sum(axis=1) <= 0.05 * due) | (not posture.clear_above)
        if bodily.any():
            return not _is_box(turned[np.argmax(bodily * hits)], depth, level, noise)
    return False


def _share(wanted: Array, among: Array) -> Array:
    return (wanted & among).sum(axis=-1) / np.maximum(among.sum(axis=-1), 1)


def _on_floor(points: Array, noise: float) -> Array:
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


def _is_box(places: Array, depths: Array, level: Array, noise: float) -> bool:
    """Say whether a trunk has no neck, and is one plane or two that meet rather than a curve."""
    out, across = places.real, places.imag
    neck = (out > 1.1) & (out < 1.5) & (np.abs(across) < 1.5)
    front = level & (out > 2.2) & (out < 5) & (np.abs(across) < 1.6)
    if np.count_nonzero(front) < 20 or _share(level, neck) < 0.9:
        return False
    out, across, depths = out[front], across[front], depths[front]

    def error(*bends: Array) -> float:
        terms = np.column_stack([np.ones(len(out)), out, across, *bends])
        errors = depths - terms @ np.linalg.lstsq(terms, depths, rcond=1e-3)[0]
        return float(np.sqrt(errors @ errors / (len(out) - terms.shape[1])))

    folded = min(error(np.abs(across - edge)) for edge in np.linspace(-1.5, 1.5, 13))
    rounded = error(across**2, across**4)
    return folded < 1.25 * noise + 0.02 and (error() < 1.03 * rounded or folded < 0.88 * rounded)
