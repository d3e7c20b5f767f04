"""Write a picture and its intrinsics as a camera's driver would."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera


def image_message(image: np.ndarray, header: Header) -> Image:
    """Return the message for (rows, columns, 3) bytes of blue, green and red."""
    rows, columns, _ = image.shape
    data = array('B', image.tobytes())
    return Image(
        header=header, height=rows, width=columns, encoding='bgr8', step=3 * columns, data=data
    )


def camera_info(camera: Camera, header: Header) -> CameraInfo:
    width, height = camera.size or (0, 0)
    return CameraInfo(
        header=header,
        height=height,
        width=width,
        distortion_model=camera.model,
        d=camera.distortion.tolist(),
        k=camera.matrix.ravel().tolist(),
        r=camera.rectification.ravel().tolist(),
        p=np.column_stack([camera.matrix, np.zeros(3)]).ravel().tolist(),
    )
