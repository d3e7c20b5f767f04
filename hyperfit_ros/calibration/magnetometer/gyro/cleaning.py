"""Fit a recording without its disturbances."""

from __future__ import annotations

from functools import partial

import numpy as np

from hyperfit_ros.calibration.magnetometer import disturbances, robust
from hyperfit_ros.calibration.magnetometer.gyro import model, start
from hyperfit_ros.calibration.magnetometer.gyro.mounting import solve_observable
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.gyro.solver import Solution
from hyperfit_ros.calibration.magnetometer.iron_change import check_iron, explaining_shift
from hyperfit_ros.calibration.magnetometer.models import MAX_DISTURBED, changed_field
from hyperfit_ros.calibration.magnetometer.surface import design
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES

# Indoors the field's strength differs by this share from place to place. The fit follows that as
# drift, so it is no disturbance.
PLACE_TO_PLACE = 0.15
# A step leaves only the noise: less than this share of the squares. A walk's places leave more.
LEFT_BY_A_STEP = 0.1
# Turning faster than this, in rad/s, makes a stretch count no more: it may be a crash.
BRISK_TURN = 0.5
_ROUNDS, _MOVING_ROWS = 4, 1000


def solve_undisturbed(recording: Recording, numbers: np.ndarray) -> tuple[Solution, np.ndarray]:
    """Alternate between fitting and marking disturbances. `numbers` are the rows in the log."""
    solution = solve_observable(start.first_estimate(recording), recording)
    moving = _moving_rows(solution)
    disturbed = np.zeros(len(recording), bool)
    for _ in range(_ROUNDS):
        latest = _disturbed(solution, recording, moving[~disturbed[moving]])
        if np.mean(latest != disturbed) < 0.005 or np.sum(~latest[moving]) < MIN_SAMPLES:
            break
        disturbed = latest
        solution = solve_observable(solution.estimate, recording[~disturbed])

    fields, rotations = _corrected(solution, recording, ~disturbed)
    check_iron(fields, numbers, disturbed, partial(_shift_equations, recording, rotations, fields))
    if (share := np.mean(disturbed[moving])) > MAX_DISTURBED:
        misfit = np.linalg.norm(fields[disturbed], axis=1) - 1
        raise changed_field(float(share), numbers[disturbed], misfit)
    return solution, disturbed


def _moving_rows(solution: Solution) -> np.ndarray:
    """Return rows at even steps of turning, so that the time spent at rest does not count."""
    angles = np.linalg.norm(np.diff(solution.rotations, axis=0), axis=(1, 2)) / np.sqrt(2)
    intervals = solution.direction_drift.intervals
    travel = np.cumsum(np.minimum(angles, BRISK_TURN * intervals) * np.isfinite(intervals))
    return np.searchsorted(travel, np.linspace(0, travel[-1], _MOVING_ROWS + 1)[1:])


def _corrected(
    solution: Solution, recording: Recording, trusted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields, in units of the `trusted` ones, and the attitudes.

    If the sensor turned about one axis, both leave out what lies along it.
    """
    axis = np.zeros(3) if solution.only_axis is None else solution.only_axis
    across = np.eye(3) - np.outer(axis, axis)
    fields = solution.estimate.fields(recording) @ across
    fields /= np.median(np.linalg.norm(fields[trusted], axis=1))
    return fields, solution.estimate.attitudes(recording).rotations @ across


def _disturbed(solution: Solution, recording: Recording, trusted: np.ndarray) -> np.ndarray:
    """Mark stretches with another field strength than the `trusted` rows, or another offset."""
    fields, rotations = _corrected(solution, recording, trusted)
    misfit = np.linalg.norm(fields, axis=1) - 1
    noise = max(robust.deviation(misfit[trusted]), disturbances.MODEL_ERROR['full'])
    squares = (misfit / noise) ** 2
    mask = disturbances.stretches(squares)
    rest = np.flatnonzero(~mask & (squares < disturbances.GLITCH_SCORE**2))
    slopes = design(fields[rest] / np.maximum(1 + misfit[rest, None], 1e-9))
    mask = disturbances.with_steps(mask, rest, misfit[rest], slopes, 3)
    equations = partial(_shift_equations, recording, rotations, fields)
    for first, stop in disturbances.runs(mask):
        rows = np.arange(first, stop)
        mask[rows] = (
            np.median(np.abs(misfit[rows])) > PLACE_TO_PLACE
            or explaining_shift(fields, rows, noise, equations) is not None
            or _was_averaged_in((first <= rest) & (rest < stop), misfit[rest], slopes)
        )

    rest = np.flatnonzero(
        ~mask & (np.abs(misfit) < disturbances.GLITCH_SCORE * noise + PLACE_TO_PLACE)
    )
    if len(rest) < MIN_SAMPLES:
        return mask
    calm = recording[rest]
    changes = solution.estimate.field_slopes(fields[rest], calm)[:, :, : model.BIAS.start]
    changes[:, :, model.MOTOR] /= np.abs(calm.current).max() or 1.0
    both = rotations[rest] @ np.concatenate([changes, fields[rest, :, None]], axis=2)
    terms = start.less_window_means(both, start.windows(calm)).reshape(3 * len(rest), -1)
    return disturbances.with_steps(mask, rest.repeat(3), terms[:, -1], terms[:, :-1], 3)


def _was_averaged_in(span: np.ndarray, misfit: np.ndarray, slopes: np.ndarray) -> bool:
    """Tell whether a second offset during a span leaves next to nothing of the run's misfit."""
    terms = np.hstack([slopes, slopes[:, :3] * span[:, None]])
    left = misfit - terms @ np.linalg.lstsq(terms, misfit, rcond=None)[0]
    return bool(left @ left < LEFT_BY_A_STEP * misfit @ misfit)


def _shift_equations(
    recording: Recording, rotations: np.ndarray, fields: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """R (y - δ) is constant within a window."""
    starts = start.windows(recording[rows])
    turned = np.einsum('nij,nj->ni', rotations[rows], fields[rows])
    terms = start.less_window_means(rotations[rows], starts)
    return terms.reshape(-1, 3), start.less_window_means(turned, starts).ravel()
