"""A camera's intrinsics: from the optical frame to pixels, and back."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.errors import InputError
from hyperfit_ros.vision.opencv import cv2

_COEFFICIENTS = {
    'plumb_bob': (4, 5, 8, 12, 14),
    'rational_polynomial': (4, 5, 8, 12, 14),
    'equidistant': (4,),
}
"""The numbers of distortion coefficients that OpenCV takes for each of ROS's lens models."""
_WIDEST = np.radians(89.0)  # from the axis; OpenCV's lens models end at a right angle
_INVERSION_ROUNDS = 4  # OpenCV's own inverse stops early, pixels short in a wide lens's corners
_CHUNK = 20_000  # points per call to OpenCV, which also builds a Jacobian of 240 bytes for each


class Camera:
    """A pinhole `matrix`, 3x3, with the `distortion` of a ROS lens `model`.

    The optical frame has x right, y down and z forward. `size` is the (width, height) that the
    matrix holds for. `rectification` turns the optical frame into that of a rectified picture.
    """

    def __init__(
        self,
        matrix: ArrayLike,
        distortion: ArrayLike | None = None,
        model: str = 'plumb_bob',
        *,
        size: tuple[int, int] | None = None,
        rectification: ArrayLike | None = None,
    ) -> None:
        self.matrix = _checked_matrix(matrix)
        self.distortion = _checked_distortion(distortion, model)
        self.model, self.size = model, size
        turn = np.eye(3) if rectification is None else np.array(rectification, float)
        if turn.size != 9 or not np.allclose(
            turn.reshape(3, 3) @ turn.reshape(3, 3).T, np.eye(3), atol=1e-3
        ):
            raise ValueError(f'expected a rotation as the rectification, got {turn.tolist()}')
        self.rectification = turn.reshape(3, 3)

    @classmethod
    def load(cls, path: str | Path, *, rectified: bool = False) -> Camera:
        """Read a `camera.yaml` as ROS's camera_calibration writes it, or raise InputError."""
        from hyperfit_ros.io.camera_file import read_camera

        return read_camera(Path(path), rectified)

    @classmethod
    def from_message(cls, info: Any, *, rectified: bool = False) -> Camera:
        """Read a CameraInfo of ROS 2 or ROS 1, for its raw or its `rectified` pictures."""
        k, d, r, p = (getattr(info, n if hasattr(info, n) else n.upper(), ()) for n in 'kdrp')
        size = np.array([getattr(info, 'width', 0), getattr(info, 'height', 0)], int)
        try:
            if rectified and np.any(p):
                turn = r if np.any(r) else None
                full = cls(np.reshape(p, (3, 4))[:, :3], rectification=turn)
            elif rectified:
                full = cls(k)
            else:
                full = cls(k, d, info.distortion_model or 'plumb_bob')
        except ValueError as error:
            raise InputError(f'the camera has no usable intrinsics: {error}') from None
        matrix, roi = full.matrix.copy(), getattr(info, 'roi', None)
        if roi is not None and roi.width and roi.height:
            matrix[:2, 2] -= roi.x_offset, roi.y_offset
            size = np.array([roi.width, roi.height])
        binning = np.maximum([getattr(info, f'binning_{axis}', 1) for axis in 'xy'], 1)
        matrix[:2, 2] -= (binning - 1) / 2
        matrix[:2] /= binning[:, None]
        width, height = (size // binning).tolist()
        return cls(
            matrix,
            full.distortion,
            full.model,
            size=(width, height) if width and height else None,
            rectification=full.rectification,
        )

    def check_size(self, image: np.ndarray) -> None:
        """Raise InputError if the intrinsics are for pictures of another size."""
        height, width = image.shape[:2]
        if self.size and tuple(self.size) != (width, height):
            raise InputError(
                f'the picture has {width} x {height} pixels, but the intrinsics are for '
                f'{self.size[0]} x {self.size[1]}'
            )

    @property
    def focal_length(self) -> float:
        """Pixels per radian in the middle of the picture."""
        return float(np.sqrt(self.matrix[0, 0] * self.matrix[1, 1]))

    def project(self, points: ArrayLike) -> np.ndarray:
        """Return the pixels (..., 2) of points (..., 3). NaN where the lens model does not hold."""
        turned = np.asarray(points, float) @ self.rectification.T
        flat = turned.reshape(-1, 3)
        seen = flat[:, 2] > self._least_cosine * np.sqrt(np.einsum('ni,ni->n', flat, flat))
        pixels = np.full((len(flat), 2), np.nan)
        pixels[seen] = self._distort(flat[seen, :2] / flat[seen, 2:]) @ self.matrix[:2, :2].T
        return (pixels + self.matrix[:2, 2]).reshape(*turned.shape[:-1], 2)

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """Return the points (..., 3) at unit depth that `pixels` (..., 2) show."""
        given = np.asarray(pixels, float)
        wanted = (given.reshape(-1, 2) - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
        plane = aim = wanted
        if self._is_distorted:
            lens: Any = cv2.fisheye if self.model == 'equidistant' else cv2
            for _ in range(_INVERSION_ROUNDS):
                plane = lens.undistortPoints(aim[:, None], np.eye(3), self.distortion)[:, 0]
                aim = aim + wanted - self._distort(plane)
        rays = np.column_stack([plane, np.ones(len(plane))]) @ self.rectification
        return rays.reshape(*given.shape[:-1], 3)

    @cached_property
    def _is_distorted(self) -> bool:
        return self.model == 'equidistant' or bool(self.distortion.any())

    def _distort(self, plane: np.ndarray) -> np.ndarray:
        """Apply the lens to points (n, 2) of the plane at unit depth."""
        if not self._is_distorted or not len(plane):
            return plane
        if self.model == 'equidistant':
            return cv2.fisheye.distortPoints(plane[:, None], np.eye(3), self.distortion)[:, 0]
        points, still = np.column_stack([plane, np.ones(len(plane))]), np.zeros(3)
        parts = [
            cv2.projectPoints(points[at : at + _CHUNK], still, still, np.eye(3), self.distortion)[0]
            for at in range(0, len(points), _CHUNK)
        ]
        return np.concatenate(parts)[:, 0]

    @cached_property
    def _least_cosine(self) -> float:
        """Of the angle past which a distortion polynomial folds back into the picture."""
        angles = np.linspace(0, _WIDEST, 357)
        radii = self._distort(np.tan(angles)[:, None] * (1.0, 0.0))[:, 0]
        return float(np.cos(angles[np.append(np.diff(radii) <= 0, True).argmax()]))

    def __repr__(self) -> str:
        return f'Camera({self.matrix.tolist()}, {self.distortion.tolist()}, {self.model!r})'


def _checked_matrix(given: ArrayLike) -> np.ndarray:
    matrix = np.array(given, float)
    if matrix.size != 9:
        raise ValueError(f'expected a 3x3 camera matrix, got {matrix.size} numbers')
    matrix = matrix.reshape(3, 3)
    if not matrix.any():
        raise ValueError('its matrix is all zeros; calibrate it first, as with camera_calibration')
    is_pinhole = np.array_equal(matrix[2], (0, 0, 1)) and matrix[1, 0] == 0
    if not (np.isfinite(matrix).all() and is_pinhole and min(matrix[0, 0], matrix[1, 1]) > 0):
        raise ValueError(
            f'expected [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0, got {matrix.tolist()}'
        )
    return matrix


def _checked_distortion(given: ArrayLike | None, model: str) -> np.ndarray:
    if model not in _COEFFICIENTS:
        raise ValueError(f'expected one of the models {", ".join(_COEFFICIENTS)}, got {model!r}')
    values = np.trim_zeros(np.array(() if given is None else given, float).ravel(), 'b')
    lengths = [length for length in _COEFFICIENTS[model] if length >= len(values)]
    if not lengths or not np.isfinite(values).all():
        raise ValueError(
            f'expected up to {_COEFFICIENTS[model][-1]} finite coefficients for {model}, '
            f'got {values.tolist()}'
        )
    return np.append(values, np.zeros(lengths[0] - len(values)))
