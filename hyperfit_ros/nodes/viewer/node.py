"""viewer_node: waits for a node's markers, then becomes RViz with their frame as the fixed one.

A driver chooses its own frame, so no RViz file can name it. All arguments are passed on to RViz.
"""

from __future__ import annotations

import os
import sys

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from visualization_msgs.msg import MarkerArray


def _wait_for_frame() -> str:
    node = Node('hyperfit_viewer')
    frames: list[str] = []

    def note(message: MarkerArray) -> None:
        frames.extend(filter(None, (marker.header.frame_id for marker in message.markers)))

    topic = node.create_subscription(MarkerArray, 'markers', note, 1).topic_name
    node.get_logger().info(f'RViz starts once {topic} shows the frame of the data')
    while not frames:
        rclpy.spin_once(node)
    node.destroy_node()
    return frames[0]


def main() -> None:
    rclpy.init()
    try:
        frame = _wait_for_frame()
    except (KeyboardInterrupt, ExternalShutdownException):
        return
    finally:
        rclpy.try_shutdown()
    os.execvp('rviz2', ['rviz2', '-f', frame, *sys.argv[1:]])
