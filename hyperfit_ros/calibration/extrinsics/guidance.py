"""Where the ball should go next: the place at which sightings would shrink the error bars most."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.extrinsics.adjustment import by_pose
from hyperfit_ros.calibration.extrinsics.factors import LidarFactor
from hyperfit_ros.calibration.extrinsics.field_of_view import axes_of
from hyperfit_ros.calibration.extrinsics.result import Guidance
from hyperfit_ros.calibration.extrinsics.solution import Solution

_REACH = 0.7  # m beyond the path so far; further off, nothing says that the ball would be found
_GRID = 7  # places along each axis
_NEAREST = 4.0  # radii from a sensor; a nearer ball fills its view
_FARTHEST = 1.2  # times the distance at which a sensor has found the ball
_SHARE = 0.2  # of the run so far that is to be spent at the new place
_WORDS = (('further ahead', 'further back'), ('to the left', 'to the right'), ('higher', 'lower'))
_WORTH_SAYING = 0.15  # m


def guide(solution: Solution) -> Guidance | None:
    """Choose among places around the path, by the information that each would add to the poses.

    Return None if no two sensors would see any of them.
    """
    fit, count = solution.fit, len(solution.names)
    known = fit.positions[fit.noise.inliers]
    axes = axes_of(solution.compared[solution.names[0]].kind)
    lower, upper = np.percentile(known @ axes.T, [2, 98], axis=0)
    sides = np.linspace(lower - _REACH, upper + _REACH, _GRID).T
    places = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 3) @ axes
    visible = np.column_stack([_sees(solution, sensor, places) for sensor in range(count)])
    places, visible = places[visible.sum(axis=1) > 1], visible[visible.sum(axis=1) > 1]
    if not len(places):
        return None

    covariance = solution.validation.covariance[:, :6, :, :6].reshape(6 * count, 6 * count)
    added = _information(solution, places, visible)
    after = covariance @ np.linalg.inv(np.eye(6 * count) + added @ covariance)
    # A turn counts by how far it moves a point at the ball's distance.
    distance = np.median(
        np.linalg.norm(known - fit.values[fit.sensor[fit.noise.inliers], :3], axis=1)
    )
    costs = np.diagonal(after, axis1=1, axis2=2) @ np.tile(np.repeat([1.0, distance**2], 3), count)
    best = int(costs.argmin())
    return Guidance(places[best], _words(solution, places[best], visible[best], known, axes))


def _sees(solution: Solution, sensor: int, places: np.ndarray) -> np.ndarray:
    fit, seen = solution.fit, solution.compared[solution.names[sensor]]
    origin, radius = fit.values[sensor, :3], solution.ball.radius
    local = (places - origin) @ fit.rotations[sensor]
    distances = np.linalg.norm(local, axis=1)
    farthest = np.linalg.norm(fit.positions[fit.rows[sensor]] - origin, axis=1).max()
    in_range = (distances > _NEAREST * radius) & (distances < _FARTHEST * farthest)
    if seen.view is None:
        return in_range
    return in_range & seen.view.holds(local, -0.8 * radius if seen.kind == 'scanner' else radius)


def _information(solution: Solution, places: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return what each place would say of all poses, once the ball's own position is taken out."""
    fit, linear = solution.fit, solution.fit.linearize()
    count = len(fit.rows)
    rows = np.zeros((len(places), count, 3, 6 * count + 3))
    for sensor, own in enumerate(fit.rows):
        # A sensor is taken to be as precise as at its nearest sighting so far.
        known = np.arange(own.start, own.stop, 1 + (own.stop - own.start) // 300)
        nearest = known[np.linalg.norm(places[:, None] - fit.positions[known], axis=2).argmin(1)]
        worth = _SHARE * fit.independence[own].sum() / solution.persistence[sensor]
        slopes = worth[:, None] ** 0.5 * linear.whiteners[nearest] @ linear.by_position[nearest]
        if isinstance(factor := fit.factors[sensor], LidarFactor):
            local = (places - fit.values[sensor, :3]) @ fit.rotations[sensor]
            extra = factor.unknown_ring_variance(local)[:, None, None] * np.eye(3)
            covariances = np.linalg.inv(slopes.transpose(0, 2, 1) @ slopes) + extra
            slopes = np.linalg.inv(np.linalg.cholesky(covariances))
        slopes *= visible[:, sensor, None, None]
        rows[:, sensor, :, 6 * sensor : 6 * sensor + 6] = by_pose(
            slopes, places - fit.values[sensor, :3]
        )
        rows[:, sensor, :, -3:] = slopes
    stacked = rows.reshape(len(places), 3 * count, -1)
    full = stacked.transpose(0, 2, 1) @ stacked
    poses, cross, ball = full[:, :-3, :-3], full[:, -3:, :-3], full[:, -3:, -3:]
    return poses - cross.transpose(0, 2, 1) @ np.linalg.solve(ball + 1e-6 * np.eye(3), cross)


def _words(
    solution: Solution, place: np.ndarray, visible: np.ndarray, known: np.ndarray, axes: np.ndarray
) -> str:
    offsets = axes @ (place - np.median(known, axis=0))
    steps = [
        f'{abs(offset):.1f} m {words[int(offset < 0)]}'
        for offset, words in zip(offsets, _WORDS, strict=True)
        if abs(offset) > _WORTH_SAYING
    ]
    distances = np.linalg.norm(solution.fit.values[:, :3] - place, axis=1)
    nearest = int(np.where(visible, distances, np.inf).argmin())
    return (
        f'take the ball {", ".join(steps) or "back"} from the middle of its path, as '
        f'{solution.names[0]} sees it, to {distances[nearest]:.1f} m from {solution.names[nearest]}'
    )
