"""Warnings about a calibration that stands all the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.calibration.extrinsics.result import Extrinsics
from hyperfit_ros.calibration.extrinsics.sightings import Sightings

_RADIUS_TOLERANCE = 0.02  # real sensors see one ball this differently
_SCALE_TOLERANCE = 0.01  # as makers of depth cameras promise at best
_FOCAL_TOLERANCE = 0.005  # a few pixels at the edge of a picture
_ROUGH_TRANSLATION, _ROUGH_ROTATION = 0.02, np.radians(0.5)  # no better than a tape measure


def warnings_about(
    result: Extrinsics, seen: Mapping[str, Sightings], frames: Mapping[str, str]
) -> Iterator[str]:
    if result.reference != (first := next(iter(seen))):
        why = 'is a 2-D scanner' if first in result.checks else 'could not be placed'
        yield f'{first} {why}, so the reference is {result.reference} instead.'
    yield from _radii(result)
    yield from _scales(result)
    for name in result.checks:
        yield from _readings(name, seen[name], frames[name])
    for name, pose in result.poses.items():
        shift, turn, _ = deviations(pose.covariance)
        if shift > _ROUGH_TRANSLATION or turn > _ROUGH_ROTATION:
            yield (
                f'the pose of {name} is rough: it is uncertain by {1e3 * shift:.0f} mm and '
                f'{np.degrees(turn):.2f} degrees. A longer, wider path improves it.'
            )


def _radii(result: Extrinsics) -> Iterator[str]:
    measured, nominal = result.radius, result.nominal_radius
    if nominal and abs(measured / nominal - 1) > _RADIUS_TOLERANCE:
        yield (
            f'the ball measures {measured:.4f} m in radius, {measured / nominal - 1:+.0%} off the '
            f'nominal {nominal:g} m. The result uses the measured radius.'
        )
    for name, check in result.checks.items():
        excess = abs(check.radius - measured) - 3 * check.radius_sigma
        if check.kind != 'depth' and excess > _RADIUS_TOLERANCE * measured:
            yield (
                f'{name} sees a radius of {check.radius:.4f} m, against {measured:.4f} m overall. '
                'Check its intrinsic calibration, and that the ball is matt.'
            )


def _scales(result: Extrinsics) -> Iterator[str]:
    scales = {name: c.depth_scale for name, c in result.checks.items() if c.depth_scale}
    for name, scale in scales.items():
        if abs(scale - 1) > _SCALE_TOLERANCE:
            against = ''.join(
                f', {scale / theirs - 1:+.1%} against {other}'
                for other, theirs in scales.items()
                if other != name
            )
            yield (
                f'{name} has a depth scale error of {scale - 1:+.1%}{against}. Its pose holds for '
                f'depths divided by {scale:.4f}.'
            )
    for name, check in result.checks.items():
        if check.focal_scale and abs(check.focal_scale - 1) > _FOCAL_TOLERANCE:
            yield (
                f'the focal length of {name} seems {check.focal_scale - 1:+.1%} off. Its pose '
                f'holds for fx and fy divided by {check.focal_scale:.4f}; calibrate it again.'
            )


def _readings(name: str, seen: Sightings, frame: str) -> Iterator[str]:
    if seen.frame and seen.frame.lstrip('/') != frame:
        yield (
            f'{name} shares the frame {seen.frame!r} with another sensor, so it is called '
            f'{frame!r} here. Give each driver its own frame, with the sensor at its origin.'
        )
    if seen.clock_note:
        yield f'the clock of {name} {seen.clock_note}.'
    if seen.phases is not None and seen.is_path:
        yield (
            f'{name} gives no per-point times. If it sweeps, clock offsets hold for the '
            'direction in which it saw the ball most.'
        )
