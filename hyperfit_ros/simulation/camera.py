"""A rendered camera: a tiled, lit room through a real lens model, with a ball drawn into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hyperfit_ros.simulation.shapes import Shape

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

_LIGHT = np.array([-0.5, 0.3, 0.8]) / np.linalg.norm([-0.5, 0.3, 0.8])
_AMBIENT = 0.45
_TILE = 0.4  # m
_POLE_WIDTH, _POLE_GREY = 0.03, 40  # m; of 255
_BLUR = 0.7  # pixels


class Shot(NamedTuple):
    image: np.ndarray
    """(rows, columns, 3) of 8 bits: blue, green, red."""
    stamp: float


class Backdrop(NamedTuple):
    """A scene that stands still, as one camera sees it."""

    image: np.ndarray
    ranges: np.ndarray
    pose: np.ndarray


@dataclass(frozen=True)
class RenderedCamera:
    """A global-shutter camera. Its lens is given as in a CameraInfo."""

    width: int = 960
    height: int = 600
    focal_length: float = 700.0
    distortion: tuple[float, ...] = ()
    model: str = 'plumb_bob'
    period: float = 0.1
    noise: float = 2.0
    """Deviation of a pixel's value, of 255."""
    ball_colour: tuple[float, float, float] = (40.0, 90.0, 230.0)

    @cached_property
    def intrinsics(self) -> Camera:
        from hyperfit_ros.vision import Camera

        f, size = self.focal_length, (self.width, self.height)
        matrix = np.diag([f, 1.002 * f, 1])
        matrix[:2, 2] = 0.508 * self.width, 0.491 * self.height
        return Camera(matrix, self.distortion, self.model, size=size)

    def backdrop(self, scene: Sequence[Shape], pose: np.ndarray) -> Backdrop:
        """Render a still scene once, from the 4x4 `pose` of the optical frame."""
        from hyperfit_ros.vision.opencv import cv2

        origin, rays = pose[:3, 3], self._bearings @ pose[:3, :3].T
        ranges = np.full(rays.shape[:2], np.inf)
        image, rng = np.zeros(rays.shape, np.float32), np.random.default_rng(0)
        for shape in scene:
            hits = shape.hit(origin, rays)
            nearer = hits < ranges
            ranges[nearer] = hits[nearer]
            points = origin + hits[nearer, None] * rays[nearer]
            tiles = np.floor(points / _TILE + 0.123) @ (12.9, 78.2, 37.7)
            pattern = 1.0 if np.isfinite(shape.reach) else 0.8 + 0.2 * np.sin(43.7 * tiles)
            shade = pattern * _lighting(shape.normals(points), rays[nearer])
            image[nearer] = shade[:, None] * rng.uniform(120, 240, 3)
        return Backdrop(cv2.GaussianBlur(image, (0, 0), _BLUR).astype(np.uint8), ranges, pose)

    def render(
        self,
        backdrop: Backdrop,
        center: np.ndarray,
        radius: float,
        pole: tuple[np.ndarray, np.ndarray] | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return a picture of a ball at `center` in the scene, on a `pole` between two points."""
        from hyperfit_ros.vision.opencv import cv2

        image, (turn, origin) = backdrop.image.copy(), np.hsplit(backdrop.pose[:3], [3])
        local = (center - origin[:, 0]) @ turn
        if pole is not None:
            line = self.intrinsics.project((np.linspace(*pole, 9) - origin[:, 0]) @ turn)
            line = line[np.all(abs(line) < 10 * self.width, axis=1)].astype(np.int32)
            width = max(1, round(_POLE_WIDTH * self.focal_length / np.linalg.norm(local)))
            cv2.polylines(image, [line], False, (_POLE_GREY,) * 3, width, cv2.LINE_AA)
        self._draw_ball(image, backdrop, local, radius)
        first = rng.integers(image.size)
        noise = self._noise[first : first + image.size].reshape(image.shape)
        return cv2.add(image, noise, dtype=cv2.CV_8U)

    def depth(self, scene: Sequence[Shape], pose: np.ndarray) -> np.ndarray:
        """Return the exact depth along z at each pixel, in metres; infinity where nothing is."""
        rays = self._bearings @ pose[:3, :3].T
        ranges = np.min([shape.hit(pose[:3, 3], rays) for shape in scene], axis=0)
        return (ranges * self._bearings[..., 2]).astype(np.float32)

    def _draw_ball(
        self, image: np.ndarray, backdrop: Backdrop, center: np.ndarray, radius: float
    ) -> None:
        """Blend the ball in by how much of each blurred pixel it covers."""
        distance = np.linalg.norm(center)
        if distance <= radius:
            return
        axis, half_angle = center / distance, np.arcsin(radius / distance)
        margin = 12 / self.focal_length  # more than the coarse grid's step
        rows, columns = np.nonzero(self._bearings[::8, ::8] @ axis > np.cos(half_angle + margin))
        if not len(rows):
            return
        window = np.s_[
            8 * rows.min() : 8 * rows.max() + 8, 8 * columns.min() : 8 * columns.max() + 8
        ]
        rays = self._bearings[window]
        cosines = np.nan_to_num(rays @ axis).clip(-1, 1)
        angles = np.arccos(cosines)
        pixels = (half_angle - angles) / (np.hypot(*np.gradient(angles)) + 1e-12)
        along = distance * cosines
        ranges = along - np.sqrt(np.maximum(radius**2 - distance**2 + along**2, 0))
        cover = (0.5 + 0.5 * np.tanh(0.85 * pixels / _BLUR)) * (ranges < backdrop.ranges[window])
        normals = np.nan_to_num(ranges[..., None] * rays - center) / radius
        shade = _AMBIENT + (1 - _AMBIENT) * (normals @ (_LIGHT @ backdrop.pose[:3, :3])).clip(0, 1)
        behind = image[window]
        behind[:] = behind + cover[..., None] * (shade[..., None] * self.ball_colour - behind) + 0.5

    @cached_property
    def _bearings(self) -> np.ndarray:
        """(rows, columns, 3) Unit vectors; NaN outside the circle that the lens draws."""
        pixels = np.stack(np.meshgrid(range(self.width), range(self.height)), -1)
        rays = self.intrinsics.rays(pixels)
        drawn = np.linalg.norm(self.intrinsics.project(rays) - pixels, axis=2) < 0.01
        return np.where(drawn[..., None], rays / np.linalg.norm(rays, axis=2)[..., None], np.nan)

    @cached_property
    def _noise(self) -> np.ndarray:
        """Each picture takes a stretch of this, which is far quicker than drawing anew."""
        values = np.random.default_rng(0).normal(0, self.noise, 6 * self.width * self.height)
        return np.rint(values).astype(np.int8)


def _lighting(normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
    facing = -np.sign(np.sum(normals * rays, axis=1))
    return _AMBIENT + (1 - _AMBIENT) * np.maximum(facing * (normals @ _LIGHT), 0)


PINHOLE = RenderedCamera(distortion=(-0.28, 0.09, 0.0008, -0.0005, -0.01))
"""About 80 degrees across, with strong barrel distortion."""
FISHEYE = RenderedCamera(
    focal_length=380.0, distortion=(-0.02, 0.004, -0.001, 0.0), model='equidistant'
)
"""About 150 degrees across."""
