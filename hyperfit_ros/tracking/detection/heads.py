"""Tell a head from a ball of its size. Shape cannot, so this looks for the body."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.tracking.detection.rays import Rays, rays_around

HEAD_RADII = (0.076, 0.135)
"""Radii, in metres, of the spheres that fit heads."""

# Lengths below are in head radii.
_HEAD = 0.1
_SIDES = np.exp(2j * np.pi * np.arange(24) / 24)


def is_head(rays: Rays, center: np.ndarray, noise: float) -> bool:
    """Say whether something like a torso lies on any side; the sensor may be upside down.

    A torso is wider than a stand or an arm, narrower than a floor or a wall, not behind the head
    as it is behind a held ball, and not made of planes like a box.
    """
    x, y, depth, _ = rays_around(rays, center, _HEAD * np.eye(3), 7.0, 1500).T
    turned = (x + 1j * y) * _SIDES[:, None]
    out, across = turned.real, np.abs(turned.imag)
    level = (depth > -3.2 - 0.3 * np.abs(x + 1j * y)) & (depth < 0.9)
    trunk = (out > 1.8) & (out < 5) & (across < 1.2) & (depth > -8)
    flanks = (out > 1) & (out < 5) & (across > 3.8) & (depth > -8)
    # Beside a thin pole against the sky there are no rays, so the trunk must have its due of them.
    due = np.count_nonzero(x * x + y * y < 1) * 3.2 * 2.4 / np.pi
    bodily = (_share(level, trunk) > 0.65) & ((trunk & level).sum(axis=1) > 0.3 * due)
    bodily &= _share(level, flanks) < 0.5
    if not bodily.any():
        return False
    side = np.argmax(np.where(bodily, (trunk & level).sum(axis=1), 0))
    front = level & (out[side] > 2.2) & (out[side] < 5) & (across[side] < 1.6)
    return not _is_planar(turned[side, front], depth[front], noise / _HEAD)


def _share(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (wanted & among).sum(axis=1) / np.maximum(among.sum(axis=1), 1)


def _is_planar(places: np.ndarray, depths: np.ndarray, noise: float) -> bool:
    """Say whether the depths are those of a floor at a slant, or of one or two faces of a box."""

    def regress(*bends: np.ndarray) -> tuple[np.ndarray, float]:
        terms = np.column_stack([np.ones(len(depths)), places.real, places.imag, *bends])
        factors = np.linalg.lstsq(terms, depths, rcond=1e-3)[0]
        errors = depths - terms @ factors
        return factors, float(np.sqrt(errors @ errors / max(len(depths) - len(factors), 1)))

    slopes, flat = regress()
    if np.hypot(*slopes[1:]) > 1.3 and flat < 2 * noise + 0.1:
        return True
    folded = min(regress(np.abs(places.imag - edge))[1] for edge in np.linspace(-1.2, 1.2, 9))
    rounded = regress(places.imag**2, places.imag**4)[1]
    boxy = folded < 1.3 * noise + 0.02 and (flat < 1.03 * rounded or folded < 0.9 * rounded)
    return boxy and len(depths) >= 20
