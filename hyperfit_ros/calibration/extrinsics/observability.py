"""Refusals of paths that leave part of a calibration undetermined, each with how to move.

The information matrix alone cannot judge: noise makes the estimated path of a still ball wander,
and that looks like information. So the path's shape is tested first, against the noise.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.errors import FitError

_FEWEST_ON_A_PATH = 15
_FEWEST_STILL = 4  # three poses fix a frame, and the fourth checks it
_MIN_EXCURSION = 0.05  # m from a point or a line; less is the tremor of a hand
_MIN_EXCURSIONS = 4  # sightings that far out; fewer could be wrong detections
_MIN_IRREGULARITY = 0.04  # share of the speed that is no rigid motion, above the noise
_TESTED_SHARE = 0.85  # of the velocities are tested; those beside a gap can be anything
_CLEAR_IRREGULARITY = 0.5  # such a path is no circle, however noisy
# Past these deviations a pose is no better than a guess, and its error bars are not linear.
_MAX_TRANSLATION_SIGMA = 0.3
_MAX_ROTATION_SIGMA = np.radians(4.0)
_MIN_RELIEF = 0.08  # radii, RMS, by which the ball must leave any one plane before a scanner
_MAX_ARC_ERROR = 0.06  # radii by which a scanner's arcs may miss the ball, beyond their noise
MAX_OFFSET_SIGMA = 0.02
"""Seconds. A clock offset that is known no better than this counts as unobserved."""

_HOW = 'wave the ball left and right, up and down, and near and far, changing speed'
_ADVICE = {
    'lidar': 'check its radius, and bring it close enough for three rings to hit it',
    'depth': "check its radius, and keep it within the camera's range",
    'camera': 'bring it closer, before a background that it stands out from',
    'scanner': 'move the ball up and down through its plane, near and far',
}


def fewest_sightings(is_path: bool) -> int:
    return _FEWEST_ON_A_PATH if is_path else _FEWEST_STILL


def check_spread(seen: Sightings, is_path: bool, where: str) -> None:
    """Refuse too few sightings, a still ball and a straight line."""
    if len(seen) < (fewest := fewest_sightings(is_path)):
        raise FitError(
            f'the ball was seen {len(seen)} times in {where}, and {fewest} are needed'
            + (f': {_ADVICE[seen.kind]}' if len(seen) or seen.span else '')
            + (f' (last miss: {seen.last_miss})' if seen.last_miss else '')
        )
    noise, needed = (
        np.maximum(_MIN_EXCURSION, 4 * seen.scatter),
        min(_MIN_EXCURSIONS, len(seen) // 2),
    )
    offsets = seen.centers - seen.centers.mean(axis=0)
    if np.sum(np.linalg.norm(offsets, axis=1) > noise) < needed:
        raise FitError(
            f'the ball stayed still in {where}, which leaves the rotation undetermined: '
            f'{_HOW}, or rest it at four or more spots far apart'
        )
    across = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, :2]
    if np.sum(np.linalg.norm(across, axis=1) > noise) < needed:
        raise FitError(
            f'the ball kept to a straight line in {where}, which leaves the rotation about that '
            'line undetermined: move it half a metre or more off the line, sideways and in height'
        )


def check_scanner(positions: np.ndarray, radius: float, excess: float, name: str) -> None:
    """Refuse a 2-D scanner that could be mirrored in the ball's path, or that saw something else.

    `excess` is how far its arcs are from the ball's surface, beyond their own noise.
    """
    if excess > _MAX_ARC_ERROR * radius:
        raise FitError(
            f'the arcs that {name} saw miss the ball by {1e3 * excess:.0f} mm, so they may be of '
            f'whoever carries it: {_ADVICE["scanner"]}'
        )
    if np.linalg.eigvalsh(np.cov(positions.T))[0] < (_MIN_RELIEF * radius) ** 2:
        raise FitError(
            f'the ball kept to one plane in view of {name}, which cannot tell above from below: '
            f'{_ADVICE["scanner"]}'
        )


def check_timing(
    positions: np.ndarray, velocities: np.ndarray, jitter: np.ndarray, name: str
) -> None:
    """Refuse a path along which a delay looks like a rigid motion: v = u + w x p throughout.

    `jitter` is what noise alone would give as `velocities`.
    """
    shifts = np.broadcast_to(np.eye(3), (len(positions), 3, 3))
    turns = np.cross(shifts, (positions - positions.mean(axis=0))[:, None])
    twists = np.concatenate([shifts, turns], axis=2)
    kept = np.arange(len(positions))
    for _ in range(3):
        rows = twists[kept].reshape(-1, 6)
        twist = np.linalg.lstsq(rows, velocities[kept].ravel(), rcond=None)[0]
        rest = np.linalg.norm(velocities - twists @ twist, axis=1)
        kept = np.argsort(rest)[: round(_TESTED_SHARE * len(rest))]
    speed = np.linalg.norm(velocities[kept]) + 1e-12
    irregularity, noise = np.linalg.norm(rest[kept]) / speed, np.linalg.norm(jitter[kept]) / speed
    if irregularity < min(_MIN_IRREGULARITY + 3 * noise, _CLEAR_IRREGULARITY):
        raise FitError(
            f'the ball went round a circle or helix at constant speed in view of {name}, where a '
            'clock offset looks like a rotation: vary speed and direction, as in a figure of eight'
        )


def deviations(covariance: np.ndarray) -> tuple[float, float, float]:
    """Return the expected size of the error in translation, rotation (radians) and time."""
    variances = np.diag(covariance)
    return variances[:3].sum() ** 0.5, variances[3:6].sum() ** 0.5, variances[6] ** 0.5


def check_precision(covariance: np.ndarray, name: str) -> None:
    """Refuse a result that the path determines too weakly to be of use."""
    shift, turn, _ = deviations(covariance)
    if not (shift < _MAX_TRANSLATION_SIGMA and turn < _MAX_ROTATION_SIGMA):
        raise FitError(
            f'the pose of {name} is uncertain by {1e3 * shift:.0f} mm and {np.degrees(turn):.2f} '
            f'degrees: the path is too short or too narrow, so {_HOW}'
        )
