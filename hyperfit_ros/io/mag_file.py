"""The saved magnetometer calibration."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer.result import MODELS, MagnetometerCalibration
from hyperfit_ros.errors import InputError
from hyperfit_ros.io import calibration_file

KIND = 'magnetometer'
# Each is null if it was not estimated, and files of the first release have none of them.
_OPTIONAL = {
    'motor': (3,),
    'motor_error': (3,),
    'peak_current': (),
    'rotation': (3, 3),
    'delay': (),
    'gyro_bias': (3,),
}
_FIGURES = ('heading_error_deg', 'direction_error_deg', 'norm_spread', 'coverage')
_SAVED = (
    'model',
    'offset',
    'matrix',
    'field_strength',
    'unobserved_axis',
    *_OPTIONAL,
    *_FIGURES,
    'counts',
    'disturbed',
    'warnings',
    'covariance',
)


def payload(calibration: MagnetometerCalibration) -> dict[str, Any]:
    """Return a calibration's attributes by name, as they are saved and printed."""
    return {name: getattr(calibration, name) for name in _SAVED}


def save(path: str | Path, calibration: MagnetometerCalibration) -> None:
    """Write a calibration, whole or not at all."""
    calibration_file.save(path, KIND, payload(calibration))


def load(path: str | Path) -> MagnetometerCalibration:
    """Read a calibration, or raise InputError with what is wrong in the file."""
    saved = calibration_file.load(path, KIND)
    try:
        return _calibration(saved)
    except InputError as error:
        raise InputError(f'{path} is damaged: {error}') from None


def _calibration(saved: dict[str, Any]) -> MagnetometerCalibration:
    model = str(saved.get('model')).lower()
    if model not in MODELS:
        raise InputError(f'model must be one of {", ".join(MODELS)}')
    offset, matrix = _numbers(saved, 'offset', (3,)), _numbers(saved, 'matrix', (3, 3))
    # A matrix that is not symmetric can give the same norms, but it turns every heading.
    lopsided = np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max()
    if lopsided or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError('matrix must be symmetric and positive definite')
    strength = float(_numbers(saved, 'field_strength', ()))
    if strength <= 0:
        raise InputError('field_strength must be positive')
    axis = _numbers(saved, 'unobserved_axis', (3,)) if model == 'planar' else None
    if axis is not None and abs(np.linalg.norm(axis) - 1) > 1e-3:
        raise InputError('unobserved_axis must be a unit vector')
    details: dict[str, Any] = {name: float(_numbers(saved, name, ())) for name in _FIGURES}
    try:
        details['counts'] = {str(name): int(count) for name, count in saved['counts'].items()}
        details['disturbed'] = tuple((int(a), int(b)) for a, b in saved['disturbed'])
        details['warnings'] = tuple(text for text in saved['warnings'] if isinstance(text, str))
    except (KeyError, AttributeError, TypeError, ValueError, OverflowError):
        raise InputError('counts, disturbed or warnings is missing or malformed') from None
    for name, shape in _OPTIONAL.items():
        if saved.get(name) is not None:
            values = _numbers(saved, name, shape)
            details[name] = values if shape else float(values)
    covariance = _numbers(saved, 'covariance', (9, 9))
    return MagnetometerCalibration(model, offset, matrix, strength, covariance, axis, **details)


def _numbers(saved: dict[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in saved:
        raise InputError(f'it has no {name}')
    try:
        values = np.array(saved[name], dtype=float)  # Also takes 5e-05, which YAML reads as text.
    except (TypeError, ValueError, OverflowError):
        values = np.array(np.nan)
    if values.shape != shape or not np.isfinite(values).all():
        size = ' x '.join(map(str, shape))
        raise InputError(f'{name} must be ' + (f'{size} finite numbers' if shape else 'a number'))
    return values
