"""What the motion of a run shows, and which motion would show the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.magnetometer import coverage
from hyperfit_ros.calibration.magnetometer.gyro import model
from hyperfit_ros.calibration.magnetometer.gyro.solver import TREND_TIME, Solution
from hyperfit_ros.calibration.magnetometer.result import HORIZONTAL_SHARE
from hyperfit_ros.calibration.magnetometer.thinning import evenly
from hyperfit_ros.calibration.magnetometer.uncertainty import level_heading_error

# Tilts count as seen if their squares sum to so many noise variances, which fixes the offset along
# the turning axis to 5% of the field, and to so many times what the gyro's own drift would feign.
LEAST_TILT, ABOVE_DRIFT = 400.0, 3.0
# An unknown counts as estimated once the data have cut its prior deviation to this share.
ESTIMATED = 0.5
# A run that has visited this share of all headings needs no more circles.
ALL_HEADINGS = 0.85
_ATTITUDES, _HEADINGS = 100, 8


@dataclass(frozen=True)
class Motion:
    axis: np.ndarray
    """The unit vector, in the gyro's axes, about which the sensor turned most."""
    is_planar: bool
    """Whether it turned about that axis alone."""
    has_all_headings: bool
    """Whether it went through a full circle about that axis."""
    directions: np.ndarray
    """Where the field was at some times of the run, as unit vectors in the gyro's axes."""
    verticals: np.ndarray
    """The same for the place about which `axis` stayed: on a vehicle, the vertical."""

    @classmethod
    def of(cls, solution: Solution) -> Motion:
        drift, rotations = solution.direction_drift, solution.rotations
        axis = turning_axis(solution)[0]
        upright = drift.trend(rotations @ axis, TREND_TIME)
        verticals = _unit(np.einsum('nij,ni->nj', rotations, upright))
        directions = _unit(solution.estimate.fields(solution.recording))
        headings = coverage.visited(directions @ np.linalg.svd(axis[None])[2][1:].T).mean()
        some = evenly(np.flatnonzero(solution.recording.plausible()), _ATTITUDES)
        return cls(
            axis,
            solution.only_axis is not None,
            bool(headings >= ALL_HEADINGS),
            directions[some],
            verticals[some],
        )

    def at_every_heading(self, vectors: np.ndarray) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, _HEADINGS, endpoint=False)
        return (vectors @ Rotation.from_rotvec(np.outer(angles, self.axis)).as_matrix()).reshape(
            -1, 3
        )

    def advice(self, rotation: np.ndarray) -> str:
        """Name the one motion that is needed most. `rotation` is the mounting."""
        names = ['x', 'y', 'z']
        turning = names.pop(np.abs(self.axis @ rotation).argmax())
        if not self.has_all_headings:
            return f"turn through a full circle about the sensor's {turning} axis"
        if self.is_planar:
            return 'keep circling, in both directions'
        return f"tilt further about the sensor's {' and '.join(names)} axes, at several headings"


def turning_axis(solution: Solution) -> tuple[np.ndarray, bool]:
    """Return the axis of the gyro that moved least, and whether it did not move at all."""
    drift = solution.direction_drift
    moves = drift.whiten(solution.rotations).reshape(-1, 3)
    informations, axes = np.linalg.eigh(moves.T @ moves)
    least = max(LEAST_TILT, ABOVE_DRIFT * 2 * drift.freedom)
    return axes[:, 0], bool(informations[0] < least) or not _field_follows(solution, axes[:, 0])


def _field_follows(solution: Solution, axis: np.ndarray) -> bool:
    """Tell whether the field shows at least half of the tilts that the gyro reports of an axis."""
    rotations, drift = solution.rotations, solution.direction_drift
    directions = _unit(solution.estimate.fields(solution.recording))
    steady = drift.trend(np.einsum('nij,nj->ni', rotations, directions), TREND_TIME)
    expected = np.sum(rotations @ axis * steady, axis=1)
    expected = (expected - np.average(expected, weights=drift.weights)) * drift.weights
    return bool(expected @ (directions @ axis) > expected @ (expected / drift.weights) / 2)


def is_estimated(solution: Solution, place: slice | int) -> np.ndarray:
    """Tell for each principal direction of some unknowns whether the data determine it."""
    shares = solution.covariance / np.outer(solution.prior, solution.prior)
    return np.linalg.eigvalsh(np.atleast_2d(shares[place, place])) < ESTIMATED**2


def direction_error(solution: Solution) -> float:
    """Return the RMS error of the field's direction over all attitudes, in degrees."""
    directions = coverage.cell_centers(3)
    turns = _changes(solution, directions)
    return _rms_degrees(solution, turns - directions[:, :, None] * (directions[:, None] @ turns))


def heading_error(solution: Solution, motion: Motion) -> float:
    """Return the RMS heading error at the run's tilts and currents and all headings, in degrees."""
    directions = motion.at_every_heading(motion.directions)
    sideways = _unit(np.cross(motion.at_every_heading(motion.verticals), directions))
    turns = sideways[:, None] @ _changes(solution, directions)
    if not motion.is_planar:
        return _rms_degrees(solution, turns) / HORIZONTAL_SHARE
    # The mounting is unknown, so the sensor's own axes define where ahead is.
    error = _rms_degrees(solution, turns - turns.mean(axis=0))
    return level_heading_error(error, solution.smooth_misfit, solution.estimate.matrix)


def _changes(solution: Solution, directions: np.ndarray) -> np.ndarray:
    """Return the derivatives of a corrected field in these directions, in units of the field."""
    recording = solution.recording
    loads = recording[np.arange(len(directions)) * len(recording) // len(directions)]
    slopes = solution.estimate.field_slopes(solution.strength * directions, loads)
    slopes[:, :, model.CURRENT_DELAY] = 0  # The calibration does not apply it.
    return slopes / solution.strength


def _rms_degrees(solution: Solution, turns: np.ndarray) -> float:
    return float(np.degrees(np.sqrt(np.sum(turns @ solution.covariance * turns) / len(turns))))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
