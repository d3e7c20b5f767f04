"""A picture redrawn in the stereographic projection, where any ball's outline is a circle.

A unit bearing (x, y, z) lands at 2 (x, y) / (1 + z). That holds for every lens and out to the
corners, so the search for balls needs to know nothing about cameras.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.vision.camera import Camera
from hyperfit_ros.vision.opencv import cv2
from hyperfit_ros.vision.outline import Cone

_PIXELS = 200_000  # of the view. Time grows with it, and the smallest ball that is found shrinks.
_MAP_STEP = 4  # pixels between exact projections; in between, a lens is linear to 0.01 pixel

Window = tuple[slice, slice]
WHOLE: Window = (slice(0, None), slice(0, None))


class StereographicView:
    """The map from one camera's pictures to a view of bounded size."""

    def __init__(self, camera: Camera, width: int, height: int) -> None:
        lower, upper = _extent(camera, width, height)
        self._scale = min(camera.focal_length, np.sqrt(_PIXELS / np.prod(upper - lower)))
        self._corner = lower
        self._shrink = max(1, round(camera.focal_length / self._scale))
        columns, rows = np.ceil((upper - lower) * self._scale / _MAP_STEP).astype(int) + 2
        # The nodes lie where `resize` takes them to be. It does not extrapolate, hence the rim.
        nodes = (np.stack(np.meshgrid(range(columns), range(rows)), -1) - 0.5) * _MAP_STEP - 0.5
        coarse = camera.project(_bearings(lower + nodes / self._scale)).astype(np.float32)
        pixels = cv2.resize(coarse, None, fx=_MAP_STEP, fy=_MAP_STEP)[_MAP_STEP:, _MAP_STEP:]
        self.valid = _is_inside(pixels, width, height)
        """Which of the view's pixels the picture covers."""
        self._map = (np.nan_to_num(pixels) + 0.5) / self._shrink - 0.5

    def draw(self, image: np.ndarray, window: Window = WHOLE) -> np.ndarray:
        """Return a window of the view of a picture."""
        share = 1 / self._shrink
        small = cv2.resize(image, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
        return cv2.remap(
            small, self._map[window], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    def cone(self, circle: np.ndarray) -> Cone:
        """Return the cone whose outline is the circle (column, row, radius)."""
        middle, radius = self._corner + circle[:2] / self._scale, circle[2] / self._scale
        distance, turn = np.hypot(*middle), np.arctan2(middle[1], middle[0])
        near, far = 2 * np.arctan((distance + np.array([-radius, radius])) / 2)
        tilt = (near + far) / 2
        axis = np.array([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)])
        return Cone(axis, (far - near) / 2)

    def circle(self, cone: Cone) -> np.ndarray:
        """Return the (column, row, radius) of a cone's outline."""
        x, y, z = cone.axis
        stretch = 2 / (z + np.cos(cone.half_angle))
        column, row = stretch * np.array([x, y]) - self._corner
        return self._scale * np.array([column, row, stretch * np.sin(cone.half_angle)])


@lru_cache(maxsize=16)
def view_of(camera: Camera, width: int, height: int) -> StereographicView:
    return StereographicView(camera, width, height)


def _bearings(plane: np.ndarray) -> np.ndarray:
    square = np.sum(plane**2, axis=-1, keepdims=True) / 4
    return np.concatenate([plane, 1 - square], axis=-1) / (1 + square)


def _is_inside(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    columns, rows = pixels[..., 0], pixels[..., 1]
    return (columns >= 0) & (columns <= width - 1) & (rows >= 0) & (rows <= height - 1)


def _extent(camera: Camera, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of the box that the picture covers, closing in from a hemisphere."""
    lower, upper = np.full(2, -2.0), np.full(2, 2.0)
    for _ in range(3):
        sides, step = np.linspace(lower, upper, 65, retstep=True)
        plane = np.stack(np.meshgrid(*sides.T), -1)
        inside = plane[_is_inside(camera.project(_bearings(plane)), width, height)]
        if not len(inside):
            raise InputError(f'{camera} does not fit a picture of {width} x {height} pixels')
        lower, upper = inside.min(axis=0) - step, inside.max(axis=0) + step
    return lower, upper
