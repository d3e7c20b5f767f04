"""A camera's intrinsics from the YAML file that ROS's camera_calibration writes."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.calibration_file import read_yaml
from hyperfit_ros.vision import Camera

_MATRICES = {
    'k': 'camera_matrix',
    'd': 'distortion_coefficients',
    'r': 'rectification_matrix',
    'p': 'projection_matrix',
}


def read_camera(path: Path, rectified: bool = False) -> Camera:
    """Return the camera of the raw or the `rectified` pictures, or raise InputError."""
    document = read_yaml(path)
    if not isinstance(document, dict) or 'camera_matrix' not in document:
        raise InputError(f'{path} is not a camera file: it has no camera_matrix')
    try:
        if 'distortion_coefficients' not in document and 'distortion_model' in document:
            raise ValueError('it names a distortion_model, but has no distortion_coefficients')
        info = SimpleNamespace(
            width=int(document.get('image_width') or 0),
            height=int(document.get('image_height') or 0),
            distortion_model=str(document.get('distortion_model') or ''),
            **{field: _numbers(document.get(key, []), key) for field, key in _MATRICES.items()},
        )
        return Camera.from_message(info, rectified=rectified)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f'{path}: {error}') from None


def _numbers(entry: Any, key: str) -> np.ndarray:
    """Return a matrix's `data`, which must fill its `rows` and `cols`."""
    matrix = entry if isinstance(entry, dict) else {'data': entry}
    values = matrix.get('data')
    if not isinstance(values, list) or any(isinstance(each, list | dict) for each in values):
        raise ValueError(f'expected a flat list of numbers as the data of {key}')
    if (
        'rows' in matrix
        and 'cols' in matrix
        and int(matrix['rows']) * int(matrix['cols']) != len(values)
    ):
        raise ValueError(
            f'{key} is {matrix["rows"]} x {matrix["cols"]}, but has {len(values)} numbers'
        )
    return np.array(values, float)
