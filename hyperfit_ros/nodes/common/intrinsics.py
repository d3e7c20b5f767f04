"""An image topic's intrinsics, from its sibling `camera_info`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from hyperfit_ros.errors import InputError
from hyperfit_ros.io import readings
from hyperfit_ros.nodes.common.subscriptions import StateInput

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

_PATIENCE = 10
"""Images that may come before the first CameraInfo."""


class Intrinsics:
    def __init__(self, node: Node, image_topic: str) -> None:
        self._topic, info = image_topic, readings.info_topic(image_topic)
        self.obstacle = f'{image_topic} has no intrinsics: no CameraInfo has come on {info}'
        """Why the images cannot be used; empty if they can."""
        self._camera: Camera | None = None
        self._values: tuple[Any, ...] = ()
        self._waited = 0
        self.input = StateInput(node, CameraInfo, info, self._receive)

    def for_image(self) -> Camera | None:
        """Return the camera. Without one, return None at first, and later raise InputError."""
        self._waited += bool(self.obstacle)
        if self.obstacle and self._waited > _PATIENCE:
            raise InputError(self.obstacle)
        return None if self.obstacle else self._camera

    def _receive(self, info: CameraInfo) -> None:
        values = (*info.k, *info.d, *info.p, info.width, info.binning_x, info.roi)
        if values == self._values:
            return
        try:
            from hyperfit_ros.vision import Camera

            self._camera = Camera.from_message(info, rectified=readings.is_rectified(self._topic))
        except InputError as error:
            self.obstacle = str(error)
            raise
        self._values, self.obstacle = values, ''
