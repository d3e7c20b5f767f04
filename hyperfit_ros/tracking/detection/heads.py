"""Tell a head from a ball of its size. Shape cannot, so this looks for the body."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.tracking.detection.rays import Rays, rays_around

HEAD_RADII = (0.076, 0.135)
"""Radii, in metres, of the spheres that fit heads."""

# Lengths below are in radii of a usual head.
_HEAD = 0.1
_SIDES = np.exp(2j * np.pi * np.arange(24) / 24)
# The trunk is looked for in a strip: from and to this far out, and this far to each side.
_NEAR, _FAR, _HALF_WIDTH = 1.8, 5.0, 1.2
# Nobody reaches this far to the side.
_FLANK = 3.8


def is_head(rays: Rays, center: np.ndarray, noise: float) -> bool:
    """Say whether something like a trunk lies on any side; the sensor may be upside down.

    A trunk is wider than a stand or an arm, narrower than a floor or a wall, not behind the head
    as it is behind a held ball, and not made of planes like a box.
    """
    x, y, depth, _ = rays_around(rays, center, _HEAD * np.eye(3), 7.0, 1500).T
    unhidden = depth > -8
    places, depth = (x + 1j * y)[unhidden], depth[unhidden]
    turned = places * _SIDES[:, None]
    out, across = turned.real, np.abs(turned.imag)
    level = (depth > -3.2 - 0.3 * np.abs(places)) & (depth < 0.9)
    along = (out > _NEAR) & (out < _FAR)
    trunk = along & (across < _HALF_WIDTH)
    hits = (trunk & level).sum(axis=1)
    # Beside a thin pole against the sky there are no rays, so the trunk must have its due of them.
    due = np.count_nonzero(np.abs(places) < 1) * (_FAR - _NEAR) * 2 * _HALF_WIDTH / np.pi
    bodily = (_share(level, trunk) > 0.65) & (hits > 0.3 * due)
    bodily &= _share(level, along & (across > _FLANK)) < 0.5
    if not bodily.any():
        return False
    side = np.argmax(bodily * hits)
    neck = (out[side] > 1.1) & (out[side] < 1.5) & (across[side] < 1.5)
    front = level & (out[side] > 2.2) & (out[side] < _FAR) & (across[side] < 1.6)
    count, noise = np.count_nonzero(front), noise / _HEAD
    if count > 5 and _is_floor(turned[side], depth, front, noise):
        return False
    neckless = count > 20 and _share(level, neck) > 0.9
    return not (neckless and _is_box(turned[side, front], depth[front], noise))


def _share(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (wanted & among).sum(axis=-1) / np.maximum(among.sum(axis=-1), 1)


def _terms(places: np.ndarray, *bends: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(places)), places.real, places.imag, *bends])


def _is_floor(places: np.ndarray, depths: np.ndarray, front: np.ndarray, noise: float) -> bool:
    """Say whether the plane through the `front` points runs on far beyond them."""
    terms = _terms(places)
    errors = depths - terms @ np.linalg.lstsq(terms[front], depths[front], rcond=1e-3)[0]
    on_plane = np.abs(errors) < 2 * noise + 0.3
    return bool(np.sum(on_plane & (np.abs(places.imag) > 3)) > 0.5 * front.sum())


def _is_box(places: np.ndarray, depths: np.ndarray, noise: float) -> bool:
    """Say whether one plane, or two that meet, explain the depths as well as a curve does."""

    def error(*bends: np.ndarray) -> float:
        terms = _terms(places, *bends)
        errors = depths - terms @ np.linalg.lstsq(terms, depths, rcond=1e-3)[0]
        return float(np.sqrt(errors @ errors / max(len(depths) - terms.shape[1], 1)))

    folded = min(error(np.abs(places.imag - edge)) for edge in np.linspace(-1.5, 1.5, 13))
    rounded = error(places.imag**2, places.imag**4)
    return folded < 1.25 * noise + 0.02 and (error() < 1.03 * rounded or folded < 0.97 * rounded)
