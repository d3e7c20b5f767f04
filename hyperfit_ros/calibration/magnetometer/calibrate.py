"""From a log to the richest calibration that it supports."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer import coverage, disturbances, uncertainty, units
from hyperfit_ros.calibration.magnetometer.choice import GOOD_ERROR_DEG, choose
from hyperfit_ros.calibration.magnetometer.models import SupportedModel, UnsupportedModel, advice
from hyperfit_ros.calibration.magnetometer.readings import as_samples, valid_rows
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES


def calibrate_magnetometer(
    samples: ArrayLike,
    *,
    field_strength: float | None = None,
    init: MagnetometerCalibration | None = None,
) -> MagnetometerCalibration:
    """Calibrate hard and soft iron from raw samples in time order, (n, 3) or (n, 2), in any unit.

    `field_strength` scales the result to the local field; without it the matrix has
    determinant 1. `init` is an earlier result of the same run, to start from.
    Raises FitError, with the way to turn, if the samples determine no calibration.
    """
    if field_strength is not None and not 0 < field_strength < np.inf:
        raise ValueError(f'expected a positive field_strength, got {field_strength}')
    raw = as_samples(samples)
    valid = valid_rows(raw)
    numbers = np.flatnonzero(valid)
    # Drivers repeat a reading until there is a new one.
    numbers = numbers[np.diff(raw[numbers], axis=0, prepend=np.nan).any(axis=1)]
    if len(numbers) < MIN_SAMPLES:
        raise UnsupportedModel(
            f'too few samples: {len(numbers)} distinct readings in {len(raw)} rows, and at least '
            f'{MIN_SAMPLES} are needed; turn the sensor about all three axes while recording'
        )
    fresh = raw[numbers]
    best = choose(fresh, numbers, init)
    counts = {
        'used': int(best.used.sum()),
        'invalid': int(np.sum(~valid)),
        'repeated': int(valid.sum()) - len(fresh),
        'thinned': len(fresh) - len(best.rows),
        'disturbed': int(best.disturbed.sum()),
        'glitches': int(np.sum(~best.used & ~best.disturbed)),
    }
    if field_strength is not None and best.surface.model != 'planar' and np.any(fresh % 1):
        units.check_field_strength(field_strength, best.surface.radius)
    return _calibration(best, fresh[best.rows], numbers[best.rows], counts, field_strength)


def _calibration(
    best: SupportedModel,
    samples: np.ndarray,
    numbers: np.ndarray,
    counts: dict[str, int],
    field_strength: float | None,
) -> MagnetometerCalibration:
    surface, used = best.surface, samples[best.used]
    directions, lengths = surface.locate(used)
    offset, axis, gain, warnings = surface.center, None, None, []
    matrix = surface.axes.T @ np.linalg.inv(surface.shape / surface.radius) @ surface.axes
    if surface.model == 'planar':
        axis = surface.normal
        offset = offset - axis * (offset @ axis)
        matrix += np.outer(axis, axis)
        warnings.append('the sensor turned about one axis only: headings hold while it stays level')
        if field_strength is not None:
            warnings.append('the field strength was not used: only its horizontal part was seen')
    elif field_strength is not None:
        gain = field_strength / surface.radius
    if surface.model == 'offset':
        matrix = np.eye(3)
        warnings.append(f'too little coverage for soft iron: {advice(directions)}')
    elif best.error_deg > GOOD_ERROR_DEG:
        warnings.append(f'the calibration is rough: {advice(directions)}')
    runs = disturbances.runs(best.disturbed)
    if len(runs):
        warnings.append(
            f'the field was disturbed during {best.disturbed.mean():.0%} of the run, '
            'which was left out'
        )
    return MagnetometerCalibration(
        model=surface.model,
        offset=offset,
        matrix=(matrix + matrix.T) / 2 * (gain or 1.0),
        field_strength=float(field_strength if gain and field_strength else surface.radius),
        covariance=uncertainty.calibration_covariance(best.covariance, used, surface, gain),
        unobserved_axis=axis,
        direction_error_deg=best.error_deg,
        norm_spread=float(lengths.std()),
        coverage=float(coverage.visited(directions).mean()),
        counts=counts,
        disturbed=tuple((int(numbers[a]), int(numbers[b - 1])) for a, b in runs),
        warnings=tuple(warnings),
        used=numbers[best.used],
        surface=surface,
    )
