"""The ball in a camera's pictures."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.field_of_view import FieldOfView
from hyperfit_ros.calibration.extrinsics.recorders.base import Detection, Recorder
from hyperfit_ros.vision import Camera, ImageSphere, find_spheres_in_image, follow_sphere


class PictureReading(NamedTuple):
    image: np.ndarray
    camera: Camera


class PictureRecorder(Recorder[PictureReading]):
    """Searches only near the place that the last three sightings lead to."""

    least_interval = 0.085  # every third picture at 30 Hz; a hand makes no faster motion

    def __init__(self, radius: float, counted: bool) -> None:
        super().__init__('camera', radius, counted)
        self._recent: list[Detection] = []

    def _follow(self, reading: PictureReading, stamp: float) -> Detection | None:
        recent, self._recent = self._recent, []
        if not recent or stamp <= recent[-1].time:
            return None
        # The polynomial through the recent sightings, in Lagrange's form.
        times = [each.time for each in recent]
        shares = [math.prod((stamp - t) / (own - t) for t in times if t != own) for own in times]
        expected = np.array(shares) @ [each.center for each in recent]
        if sphere := follow_sphere(reading.image, reading.camera, self.radius, expected):
            self._recent = [*recent[-2:], _detection(sphere, stamp)]
            return self._recent[-1]
        return None

    def _search(self, reading: PictureReading, stamp: float) -> list[Detection]:
        image, camera = reading
        spheres = find_spheres_in_image(image, camera, self.radius)
        self.reason = 'the picture shows no round outline'
        if self._camera is None:
            rows, columns = np.shape(image)[:2]
            grid = np.meshgrid(np.linspace(0, columns, 65), np.linspace(0, rows, 33))
            rays = camera.rays(np.stack(grid, -1).reshape(-1, 2))
            self._camera, self._view = camera, FieldOfView.of(rays, self.kind)
        return [_detection(sphere, stamp) for sphere in spheres]

    def _switch_to(self, detection: Detection) -> None:
        self._recent = [detection]


def _detection(sphere: ImageSphere, stamp: float) -> Detection:
    covariance = np.zeros((4, 4))
    covariance[:3, :3] = sphere.covariance
    return Detection(stamp, sphere.center, sphere.radius, covariance)
