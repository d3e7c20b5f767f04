"""The robot's present TF, to name joints by and to check a result against."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from hyperfit_ros.io.frames import FrameTree


class LiveTree:
    """Keeps each frame's first and newest pose, which tells those that move. It needs tf2_msgs."""

    def __init__(self, node: Node) -> None:
        self._tree = FrameTree()
        try:
            from tf2_msgs.msg import TFMessage
        except ModuleNotFoundError:
            node.get_logger().info('joints and the check against TF are off: tf2_msgs is missing')
            return
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, '/tf_static', lambda m: self._add(m, True), latched)
        node.create_subscription(TFMessage, '/tf', lambda m: self._add(m, False), 100)

    def _add(self, message: Any, is_static: bool) -> None:
        self._tree.add_message(message, is_static)
        for transform in message.transforms:
            del self._tree.edges[transform.child_frame_id.lstrip('/')].values[8:-8]

    def copy(self) -> FrameTree:
        return deepcopy(self._tree)
