"""A depth image as an organised cloud in the camera's optical frame."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.vision import Camera


def depth_points(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Return (rows, columns, 3) metres from depths along z: integer millimetres, or float metres.

    A pixel without a depth gives NaN.
    """
    if depth.ndim != 2:
        raise InputError(f'expected a depth image of one channel, got the shape {depth.shape}')
    camera.check_size(depth)
    metres = depth.astype(np.float32)
    if depth.dtype.kind == 'u':
        metres *= 1e-3
    metres[~(np.isfinite(metres) & (metres > 0))] = np.nan
    return _rays(camera, *depth.shape) * metres[..., None]


@lru_cache(maxsize=16)
def _rays(camera: Camera, rows: int, columns: int) -> np.ndarray:
    return camera.rays(np.stack(np.meshgrid(range(columns), range(rows)), -1)).astype(np.float32)
