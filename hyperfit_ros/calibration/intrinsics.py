"""Learn a LIDAR's model from a recording of a ball, and check it on scans that it has not seen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.sensors.scan import ZERO
from hyperfit_ros.tracking import Target, Tracker

_MOST_HELD_OUT = 200
_FACING = 0.5
"""The least cosine of incidence of a point in the check. Nearer the rim, a range depends too much
on the ray's aim."""
_ON_BALL = 0.15
"""Radii from the fitted surface within which a point belongs to the ball."""


class HeldOut(NamedTuple):
    """The RMS range residual about a fitted sphere, without and with a model from other scans."""

    before: float
    after: float
    scans: int


class Intrinsics(NamedTuple):
    model: LidarModel
    """Learned from all the clouds."""
    held_out: HeldOut | None
    clouds: int
    measured: int
    """The clouds that gave a fit."""


def calibrate_intrinsics(clouds: Iterable[Any], radius: Any, origin: Any = ZERO) -> Intrinsics:
    """Learn from clouds like those of `view_cloud`. Raises FitError if none shows the ball.

    A second tracker sees only every other measured cloud. Its model is checked on the rest.
    """
    whole, half = (Tracker([Target('ball', radius=radius)]) for _ in range(2))
    held_out: list[tuple[Fit, np.ndarray]] = []
    count = measured = 0
    stride, reason = 2, 'there are no clouds'
    for cloud in clouds:
        count += 1
        options = {'times': cloud.times, 'rings': cloud.rings, 'origin': origin}
        track = whole.update(cloud.points, cloud.stamp, **options)['ball']
        if track.fit is None:
            reason = track.reason
            continue
        if measured % 2 == 0:
            half.update(cloud.points, cloud.stamp, **options)
        elif measured % stride == 1:
            held_out.append((track.fit, _on_ball(cloud, track.fit, np.asarray(origin, float))))
            if len(held_out) == _MOST_HELD_OUT:  # thin them evenly, so that memory stays bounded
                held_out, stride = held_out[::2], 2 * stride
        measured += 1
    if not measured:
        raise FitError(f'the ball was in none of {count} clouds: {reason}')
    return Intrinsics(whole.lidar(), _check(half.lidar(), held_out, origin), count, measured)


def _on_ball(cloud: Any, fit: Fit, origin: np.ndarray) -> np.ndarray:
    """Return the points on the ball's face as they came, less the origin, with their rings."""
    points = np.asarray(cloud.points).reshape(-1, 3)
    with np.errstate(invalid='ignore'):
        near = np.flatnonzero(np.abs(points[:, 0] - fit.center[0]) < 2 * fit.semi_axes[0])
    rays, normals = points[near] - origin, (points[near] - fit.center) / fit.semi_axes[0]
    with np.errstate(invalid='ignore', divide='ignore'):
        facing = -(rays * normals).sum(axis=1) / np.linalg.norm(rays, axis=1) > _FACING
    chosen = facing & (np.abs(np.linalg.norm(normals, axis=1) - 1) < _ON_BALL)
    rings = np.full(len(points), np.nan) if cloud.rings is None else np.ravel(cloud.rings)
    return np.column_stack([rays[chosen], rings[near[chosen]]])


def _check(model: LidarModel, scans: list[tuple[Fit, np.ndarray]], origin: Any) -> HeldOut | None:
    scans = [(fit, rows) for fit, rows in scans if len(rows) > 8]
    if not (model.scans and scans):
        return None
    rows = np.vstack([rows for _, rows in scans])
    rings = None if np.isnan(rows[:, 3]).any() else rows[:, 3]
    ends = np.cumsum([len(rows) for _, rows in scans])[:-1]
    residuals = []
    for points in (rows[:, :3], model.correct(rows[:, :3], rings)):
        errors = [
            _range_residuals(part, fit.center - origin, fit.semi_axes[0])
            for part, (fit, _) in zip(np.split(points, ends), scans, strict=True)
        ]
        residuals.append(float(np.sqrt(np.mean(np.concatenate(errors) ** 2))))
    return HeldOut(residuals[0], residuals[1], len(scans))


def _range_residuals(points: np.ndarray, center: np.ndarray, radius: float) -> np.ndarray:
    """Return the range errors that are left once a sphere near this one is fitted to them."""
    distances = np.linalg.norm(points - center, axis=1)
    normals = (points - center) / distances[:, None]
    cosines = -(normals * points).sum(axis=1) / np.linalg.norm(points, axis=1)
    design = np.column_stack([normals, np.ones(len(points))]) / cosines[:, None]
    errors = (distances - radius) / cosines
    return errors - design @ np.linalg.lstsq(design, errors, rcond=None)[0]
