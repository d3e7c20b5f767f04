"""Poses from TF, and target frames to it. This is the one module that imports tf2_ros."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, Transform, TransformStamped, Vector3
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.sensors.poses import SensorPose
from hyperfit_ros.tracking.stamps import LATE_LIMIT

try:
    import tf2_ros
    from tf_transformations import quaternion_matrix

    MISSING = ''
except (ImportError, AttributeError) as error:  # The second: an old transforms3d on a new NumPy.
    MISSING = f'TF needs the packages tf2_ros and tf_transformations ({error})'

# Seconds after time jumped back in which a transform from before the jump may still arrive. One
# such transform makes the buffer refuse all later ones as too old, so it is then cleared again.
_STRAGGLING = 5.0
_ROUNDING = 1000  # Nanoseconds. A float holds the time since 1970 to 240 ns.


class MissingTransform(Exception):
    """TF cannot relate two frames at some time, or not yet."""


class Frames:
    """Looks up poses without ever waiting. It listens to TF only once that is needed."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._buffer: Any = None
        self._broadcaster: Any = None
        self._cleared_at = -np.inf

    def listen(self) -> None:
        """Start collecting transforms."""
        if self._buffer is None and not MISSING:
            self._buffer = tf2_ros.Buffer()
            self._listener = tf2_ros.TransformListener(self._buffer, self._node)

    def clear(self) -> None:
        """Forget all transforms but the static ones, after time jumped back."""
        self._cleared_at = monotonic()
        if self._buffer is not None:
            self._buffer.clear()

    def pose(self, target: str, source: str, time: float = 0.0) -> np.ndarray:
        """Return the 4x4 T_target_source at a time, where 0 means the latest."""
        if same_frame(target, source):
            return np.eye(4)
        return _matrix(self._lookup(target, source, time).transform)

    def sweep(
        self, target: str, source: str, span: Callable[[], tuple[float, float]]
    ) -> SensorPose:
        """Return T_target_source over a sweep whose first and last time `span` gives."""
        if same_frame(target, source):
            return None
        latest = self._lookup(target, source, 0.0)
        newest = seconds(latest.header.stamp)
        if newest == 0:  # Only static transforms lie between the two.
            return _matrix(latest.transform)
        first, last = span()
        if monotonic() - self._cleared_at < _STRAGGLING and newest > last + LATE_LIMIT:
            self._buffer.clear()

        @cache
        def pose_within(time: float) -> np.ndarray:
            return self.pose(target, source, time)

        for end in (last, first):
            pose_within(end)
        return (
            pose_within(last) if first == last else lambda t: pose_within(min(max(t, first), last))
        )

    def broadcast(self, header: Header, child: str, pose: Pose) -> None:
        """Publish a pose as the frame `child`."""
        if self._broadcaster is None:
            self._broadcaster = tf2_ros.TransformBroadcaster(self._node)
        at = pose.position
        transform = Transform(
            translation=Vector3(x=at.x, y=at.y, z=at.z), rotation=pose.orientation
        )
        self._broadcaster.sendTransform(
            TransformStamped(header=header, child_frame_id=child, transform=transform)
        )

    def _lookup(self, target: str, source: str, time: float) -> TransformStamped:
        if MISSING:
            raise MissingTransform(f"missing TF from '{source}' to '{target}': {MISSING}")
        self.listen()
        target, source = target.lstrip('/'), source.lstrip('/')
        try:
            return self._lookup_near(target, source, max(round(time * 1e9), 0))
        except tf2_ros.TransformException as error:
            raise MissingTransform(f"missing TF from '{source}' to '{target}': {error}") from None

    def _lookup_near(self, target: str, source: str, nanoseconds: int) -> TransformStamped:
        """Look up a time that rounding may have moved just past the ends of TF's data."""
        try:
            return self._buffer.lookup_transform_core(target, source, Time(nanoseconds=nanoseconds))
        except tf2_ros.ExtrapolationException:
            latest = self._buffer.lookup_transform_core(target, source, Time())
            if abs(Time.from_msg(latest.header.stamp).nanoseconds - nanoseconds) < _ROUNDING:
                return latest
            later = Time(nanoseconds=nanoseconds + _ROUNDING)
            return self._buffer.lookup_transform_core(target, source, later)


def same_frame(first: str, second: str) -> bool:
    """Compare frame ids. Those from ROS 1 bags can start with a slash."""
    return first.lstrip('/') == second.lstrip('/')


def _matrix(transform: Transform) -> np.ndarray:
    turn, shift = transform.rotation, transform.translation
    matrix = quaternion_matrix([turn.x, turn.y, turn.z, turn.w])
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix
