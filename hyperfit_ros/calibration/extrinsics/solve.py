"""From each sensor's sightings of the ball to their poses and clock offsets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics import observability
from hyperfit_ros.calibration.extrinsics.adjustment import OFFSET, RANGE, Adjustment
from hyperfit_ros.calibration.extrinsics.matching import associate, place_sensors
from hyperfit_ros.calibration.extrinsics.result import (
    UNOBSERVED_VARIANCE,
    CalibratedPose,
    Extrinsics,
    SensorCheck,
)
from hyperfit_ros.calibration.extrinsics.sightings import Sightings, median_radius
from hyperfit_ros.calibration.extrinsics.validation import cross_validate

_MIN_MOVING = 10  # sightings of a ball on its way, below which a clock is left unobserved
_RADIUS_TOLERANCE = 0.02  # real sensors see one ball this differently


def calibrate_extrinsics(
    sightings: Mapping[str, Sightings], radius: float | None = None
) -> Extrinsics:
    """Find each sensor's pose and clock offset against the first one.

    `radius` is the nominal one. It is only compared with the measured radius, and has no part in
    the poses. Raises FitError, which says how to move, if the path leaves something undetermined.
    """
    if len(sightings) < 2:
        raise ValueError(f'expected sightings from two or more sensors, got {len(sightings)}')
    seen = {name: each.without_spikes() if len(each) else each for name, each in sightings.items()}
    for name, each in seen.items():
        observability.check_spread(each, f'the view of {name}')
    placed = place_sensors(seen)
    associated, shared = associate(seen, placed)
    timed = [_shows_its_clock(seen[name], associated[name]) for name in seen]
    used = [
        each.select(associated[name] & (moved | each.resting))
        for (name, each), moved in zip(seen.items(), timed, strict=True)
    ]
    radii = np.array([median_radius(each.radii, each.covariances) for each in used])
    measured = float(np.average(radii[:, 0], weights=(radii[:, 1] + 1e-9) ** -2))

    fit = Adjustment(used, list(placed.values()), timed, measured)
    fit.converge()
    covariances, residuals = cross_validate(fit, radii)

    frames, jitter = _frames(seen), fit.fit_path(fit.weights, fit.noises()[0])[1]
    poses, checks = {}, {}
    for index, name in enumerate(seen):
        own = (fit.sensor == index) & fit.inliers
        noise = used[index].range_noise
        checks[name] = SensorCheck(
            sightings=len(sightings[name]),
            used=int(own.sum()),
            rejected=int(len(sightings[name]) - np.sum(~shared[name]) - own.sum()),
            range_noise=None if noise is None else float(np.median(noise)),
            radius=float(radii[index, 0]),
            radius_sigma=float(radii[index, 1]),
            range_offset=float(fit.values[index, RANGE]),
        )
        if index == 0:
            continue
        covariance, offset = covariances[index], None
        moving = timed[index] and timed[0]
        if moving:
            observability.check_timing(fit.positions()[own], fit.velocities[own], jitter[own], name)
        observability.check_precision(covariance, name)
        if moving and covariance[OFFSET, OFFSET] < observability.MAX_OFFSET_SIGMA**2:
            offset = float(placed[name].offset + fit.values[index, OFFSET])
        else:
            covariance[OFFSET], covariance[:, OFFSET] = 0.0, 0.0
            covariance[OFFSET, OFFSET] = UNOBSERVED_VARIANCE
        quaternion = Rotation.from_matrix(fit.rotations[index]).as_quat()
        poses[name] = CalibratedPose(
            parent_frame=frames[0],
            frame=frames[index],
            translation=fit.values[index, :3].copy(),
            quaternion=np.copysign(1, quaternion[3]) * quaternion,
            time_offset=offset,
            covariance=covariance,
            held_out_residual=float(residuals[index]),
        )
    warnings = [*_radius_warnings(checks, measured, radius), *_cloud_warnings(seen, frames)]
    return Extrinsics(next(iter(seen)), poses, checks, measured, radius, tuple(warnings))


def _shows_its_clock(seen: Sightings, associated: np.ndarray) -> bool:
    """Tell a moving ball from resting spots, whose apparent velocities are only noise."""
    return seen.moving[associated].sum() >= _MIN_MOVING or seen.resting[associated].mean() < 0.8


def _frames(seen: Mapping[str, Sightings]) -> list[str]:
    """Name each sensor's frame, after its topic if its clouds give none of its own."""
    frames: list[str] = []
    for name, each in seen.items():
        frame = each.frame.lstrip('/')  # ROS 1 allowed the slash; tf2 refuses it
        frames.append(frame if frame not in ['', *frames] else name.strip('/').replace('/', '_'))
    return frames


def _radius_warnings(
    checks: Mapping[str, SensorCheck], measured: float, nominal: float | None
) -> Iterator[str]:
    if nominal and abs(measured / nominal - 1) > _RADIUS_TOLERANCE:
        yield (
            f'the ball measures {measured:.4f} m in radius, {measured / nominal - 1:+.0%} off the '
            f'nominal {nominal:g} m. The result uses the measured radius.'
        )
    for name, check in checks.items():
        if abs(check.radius - measured) > _RADIUS_TOLERANCE * measured + 3 * check.radius_sigma:
            yield (
                f'{name} sees a radius of {check.radius:.4f} m, against {measured:.4f} m overall. '
                'Check its intrinsic calibration, and that the ball is matt.'
            )


def _cloud_warnings(seen: Mapping[str, Sightings], frames: list[str]) -> Iterator[str]:
    for (name, each), frame in zip(seen.items(), frames, strict=True):
        if each.frame and each.frame.lstrip('/') != frame:
            yield (
                f'{name} shares the frame {each.frame!r} with another sensor, so it is called '
                f'{frame!r} here. Give each driver its own frame, with the sensor at its origin.'
            )
        if each.clock_jumps:
            yield f'the clock of {name} jumped back, so only its longest unbroken stretch is used.'
        if each.phases is not None and each.moving.any():
            yield (
                f'{name} gives no per-point times. If it sweeps, clock offsets hold for the '
                'direction in which it saw the ball most.'
            )
