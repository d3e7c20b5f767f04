"""What a ray does if it does not end on the target: it ends where its neighbours do, or jumps."""

from __future__ import annotations

import math

from hyperfit_ros.jit import Array, Record, subkernel
from hyperfit_ros.sensors.patch import NO_RAY

_STRAY = 0.03
"""The density, per radius, of a range that no surface explains, such as a mixed return's."""
_PASSED = 2.0
"""Radii behind the centre from which a ray has surely passed the target."""
_SLOPE = 0.7
"""The usual slope of a surface to the view. Over all attitudes, slopes are about Cauchy."""


@subkernel
def assume_background(patch: Record, rays: Array, robust: bool) -> None:
    """Give each ray its densities before anything is known of the target's surroundings."""
    for i in range(patch.count):
        ray, free = rays[i], robust or i >= patch.returns
        passed = ray.range > patch.distance + _PASSED
        ray.if_missed, ray.regardless = (
            _STRAY * (free and passed),
            3 * _STRAY * (free and not passed),
        )


@subkernel
def survey_background(patch: Record, rays: Array, noise: float) -> None:
    """Renew the densities of the rays near the target from their neighbours beside it.

    That keeps a stand or a hand from pulling at the outline. A surface behind the target shows
    only where the target is missed, and one before it shows regardless.
    """
    for i in range(patch.returns):
        ray, support = rays[i], 0.0
        if ray.aimed > 0.0 and ray.regardless > 0.0:
            for side in range(4):
                if ray.neighbours[side] != NO_RAY:
                    other, width = (
                        rays[ray.neighbours[side]],
                        noise + _SLOPE * patch.spacing[side % 2],
                    )
                    near = 1.0 / (math.pi * (width + (ray.range - other.range) ** 2 / width))
                    support += 0.5 * near * (1.0 - other.weight) * (1.0 - other.aimed)
            behind = ray.error > 0.0
            ray.if_missed, ray.regardless = behind * support, _STRAY + (not behind) * support
