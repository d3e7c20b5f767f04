"""An adjusted rig in the user's terms: each sensor's pose, check and residuals."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics import observability
from hyperfit_ros.calibration.extrinsics.factors import FOCAL_LENGTH, RANGE_OFFSET, SCALE
from hyperfit_ros.calibration.extrinsics.parameters import OFFSET, TERMS
from hyperfit_ros.calibration.extrinsics.result import (
    UNOBSERVED_VARIANCE,
    CalibratedPose,
    HeldOut,
    Residuals,
    SensorCheck,
)
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solution import Solution
from hyperfit_ros.calibration.extrinsics.validation import noise_draws

_CONSTANT_SHARE = 0.1  # of one fit's deviation: the pull of a pole or a hand, the same every time
_RADIUS_LEVER = 0.8  # whatever bends a fitted radius moves the centre about as far along each axis
_FEWEST_COMPARED = 3


def pose_of(solution: Solution, name: str, frames: dict[str, str], second: float) -> CalibratedPose:
    """Return a sensor's pose, or raise FitError if the path leaves part of it undetermined.

    `second` is one of the adjustment's seconds in the user's unit of time.
    """
    index, fit = solution.names.index(name), solution.fit
    at = np.s_[index, : OFFSET + 1, index, : OFFSET + 1]
    covariance = solution.validation.covariance[at] + _constant_error(solution, index)
    misses = solution.validation.against_all[index]
    if not len(misses.rows):  # it shares its view only with a 2-D scanner, or with nobody for long
        misses = max(
            (each for pair, each in solution.validation.against_one.items() if index in pair),
            key=lambda each: len(each.rows),
        )
    is_timed = bool(fit.free[index, OFFSET] and solution.timed[0])
    _check_determined(solution, index, is_timed, _rms(misses.distances))
    observability.check_precision(covariance, name)
    is_timed &= covariance[OFFSET, OFFSET] < observability.MAX_OFFSET_SIGMA**2
    covariance[OFFSET] *= second * is_timed
    covariance[:, OFFSET] *= second * is_timed
    covariance[OFFSET, OFFSET] += 0.0 if is_timed else UNOBSERVED_VARIANCE
    quaternion = Rotation.from_matrix(fit.rotations[index]).as_quat()
    return CalibratedPose(
        parent_frame=frames[solution.names[0]],
        frame=frames[name],
        translation=fit.values[index, :3].copy(),
        quaternion=np.copysign(1, quaternion[3]) * quaternion,
        time_offset=second * solution.offset(name) if is_timed else None,
        covariance=covariance,
        held_out_residual=_rms(misses.distances),
        held_out_pixels=None if misses.pixels is None else _rms(misses.pixels),
        time_unit='frames' if solution.compared[name].counted else 's',
    )


def check_of(solution: Solution, name: str, seen: Sightings, second: float) -> SensorCheck:
    """Return what the run shows about one sensor, of which `seen` is everything it saw."""
    index, fit, used = solution.names.index(name), solution.fit, solution.used(name)
    terms, inliers = fit.values[index, TERMS:], int(fit.noise.inliers[fit.rows[index]].sum())
    scale = 1 + float(terms[SCALE])
    radius, radius_sigma = used.median_radius
    if used.kind in ('camera', 'scanner'):
        variance = solution.validation.covariance[index, TERMS + SCALE, index, TERMS + SCALE]
        radius = solution.ball.radius * (scale if used.kind == 'scanner' else 1 / scale)
        radius_sigma = radius * float(np.sqrt(variance))
    unjudged = np.isnan(solution.associations[name].misses) & ~solution.associations[name].agreed
    return SensorCheck(
        sightings=len(seen),
        used=inliers,
        rejected=len(seen) - int(unjudged.sum()) // (2 if used.kind == 'scanner' else 1) - inliers,
        range_noise=None if used.range_noise is None else float(np.median(used.range_noise)),
        radius=radius,
        radius_sigma=radius_sigma,
        range_offset=float(terms[RANGE_OFFSET]),
        kind=used.kind,
        depth_scale=scale if used.kind == 'depth' else None,
        focal_scale=1 + float(terms[FOCAL_LENGTH]) if used.kind == 'camera' else None,
        time_jitter=second * float(fit.noise.jitters[index]) if solution.timed[index] else None,
        held_out={
            solution.names[other]: HeldOut(
                _rms(distances), None if pixels is None else _rms(pixels), len(rows)
            )
            for (sensor, other), (
                rows,
                distances,
                pixels,
                _,
            ) in solution.validation.against_one.items()
            if sensor == index and len(rows) >= _FEWEST_COMPARED
        },
    )


def residuals_of(solution: Solution, name: str, second: float) -> Residuals:
    index, fit = solution.names.index(name), solution.fit
    rows, distances, pixels, _ = solution.validation.against_all[index]
    stamps = solution.used(name).times[rows - fit.rows[index].start]
    speeds = np.linalg.norm(fit.velocities[rows], axis=1) / second
    times = second * (stamps + solution.offset(name))
    return Residuals(second * stamps, times, fit.positions[rows], speeds, distances, pixels)


def _check_determined(solution: Solution, index: int, is_timed: bool, residual: float) -> None:
    fit, name = solution.fit, solution.names[index]
    own = (fit.sensor == index) & fit.noise.inliers
    if solution.compared[name].kind == 'scanner':
        variances = np.diagonal(fit.factors[index].covariances, axis1=1, axis2=2)
        excess = np.sqrt(max(0.0, residual**2 - variances.mean()))
        observability.check_scanner(fit.positions[own], solution.ball.radius, excess, name)
    if is_timed:
        linear = fit.linearize()
        jitter = fit.follow(linear, fit.sensor >= 0, noise_draws(fit, linear))[1][..., 1]
        observability.check_timing(fit.positions[own], fit.velocities[own], jitter[own], name)


def _constant_error(solution: Solution, index: int) -> np.ndarray:
    """Return the 7x7 covariance of errors that are the same in every sighting.

    No residual can show them. They are a share of each sighting's own error, as a shift of all
    centres and as a turn of all rays.
    """
    covariance, radii = np.zeros((OFFSET + 1, OFFSET + 1)), []
    for sensor in (0, index):
        used, factor = solution.used(solution.names[sensor]), solution.fit.factors[sensor]
        across = np.median(factor.covariances[:, :2, :2].trace(axis1=1, axis2=2)) / 2
        distance = np.median(np.linalg.norm(used.centers, axis=1))
        variances = np.repeat([across, across / distance**2, 0], [3, 3, 1])
        covariance += _CONSTANT_SHARE**2 * np.diag(variances)
        radii += [used.median_radius] if used.kind == 'lidar' else []
    if len(radii) == 2:
        (first, first_sigma), (other, other_sigma) = radii
        mismatch = max(0.0, (first - other) ** 2 - 4 * (first_sigma**2 + other_sigma**2))
        covariance[:3, :3] += _RADIUS_LEVER**2 * mismatch * np.eye(3)
    return covariance


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(values**2))) if len(values) else np.nan
