"""What a sensor's message or file becomes: a cloud, or a picture with its camera."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.cloud import Cloud, view_cloud
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from hyperfit_ros.sensors.point_times import PointTimes

if TYPE_CHECKING:
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.vision import Camera

MESSAGE_KINDS = {
    'sensor_msgs/msg/PointCloud2': 'lidar',
    'sensor_msgs/msg/Image': 'camera',
    'sensor_msgs/msg/CompressedImage': 'camera',
    'sensor_msgs/msg/LaserScan': 'scanner',
}
"""The kind of sensor behind each message type. A 'camera' may turn out to give 'depth'."""


class Picture(NamedTuple):
    image: np.ndarray
    """(rows, columns), or (rows, columns, 3) in the order blue, green, red."""
    camera: Camera
    stamp: float
    frame_id: str


Reading = Cloud | Picture


def stamp_of(message: Any) -> float:
    return seconds(message.header.stamp)


def kind_of(message_type: str, message: Any, topic: str) -> str:
    """Return 'lidar', 'depth', 'camera' or 'scanner'."""
    if MESSAGE_KINDS[message_type] != 'camera':
        return MESSAGE_KINDS[message_type]
    from hyperfit_ros.io.pictures import holds_depth

    return 'depth' if holds_depth(message, topic) else 'camera'


def info_topic(topic: str) -> str:
    """Return the sibling `camera_info` of an image topic, or of its compressed form."""
    image = re.sub(r'/compressed(Depth)?$', '', topic)
    return ''.join([*image.rpartition('/')[:2], 'camera_info'])


def is_rectified(topic: str) -> bool:
    """Whether the name says that the lens's distortion is already removed, as in `image_rect`."""
    return bool(re.search(r'(^|[/_])rect(ified)?($|[/_])', topic))


def read_message(kind: str, message: Any, camera: Camera | None = None) -> Reading:
    """Read a message of a sensor of this kind, or raise InputError. Images need their `camera`."""
    if kind == 'lidar':
        return view_cloud(message)
    if kind == 'scanner':
        return view_laser_scan(message)
    from hyperfit_ros.io.pictures import pixels_of

    assert camera is not None
    return read_image(kind, pixels_of(message), camera, stamp_of(message), message.header.frame_id)


def read_image(kind: str, image: np.ndarray, camera: Camera, stamp: float, frame: str) -> Reading:
    """Return a depth camera's pixels as a cloud, and another camera's as a picture."""
    from hyperfit_ros.io.depth import depth_points

    if kind == 'depth':
        return Cloud(depth_points(image, camera), None, stamp, frame)
    camera.check_size(image)
    return Picture(image, camera, stamp, frame)


def view_laser_scan(message: Any) -> Cloud:
    """Return a LaserScan's points in order, at z = 0, with NaN for a ray without a return."""
    if len(message.ranges) > MAX_CLOUD_POINTS:
        raise InputError(f'the scan has more than the limit of {MAX_CLOUD_POINTS:,} ranges')
    if not (np.isfinite([message.angle_min, message.angle_increment]).all()) or (
        message.angle_increment == 0
    ):
        raise InputError('the scan needs a finite angle_min, and an angle_increment other than 0')
    ranges = np.array(message.ranges, float)
    farthest = message.range_max if message.range_max > 0 else np.inf
    ranges[~((ranges > max(message.range_min, 0)) & (ranges < farthest))] = np.nan
    steps = np.arange(len(ranges), dtype=float)
    angles = message.angle_min + message.angle_increment * steps
    points = ranges[:, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    is_timed = np.isfinite(message.time_increment) and message.time_increment != 0
    times = PointTimes(steps * message.time_increment) if is_timed else None
    return Cloud(points, times, stamp_of(message), message.header.frame_id)


def add_reading(session: ExtrinsicsSession, sensor: str, kind: str, reading: Reading) -> None:
    """Hand a cloud or a picture to a calibration run."""
    if isinstance(reading, Picture):
        image, camera, stamp, frame = reading
        session.add_picture(sensor, image, camera, stamp, frame=frame)
    else:
        points, times, stamp, frame = reading
        session.add(sensor, points, stamp, times=times, rings=reading.rings, frame=frame, kind=kind)
