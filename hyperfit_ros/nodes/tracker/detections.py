"""The `~/detections` topic. This is the one module that imports vision_msgs."""

from __future__ import annotations

from collections.abc import Iterable

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from hyperfit_ros.fitting import Fit
from hyperfit_ros.nodes.common.endpoints import publisher
from hyperfit_ros.nodes.common.messages import vector


class Topic:
    """All of one scan's measurements, under the cloud's stamp."""

    def __init__(self, node: Node) -> None:
        self._publisher = publisher(node, Detection3DArray, '~/detections')

    def publish(
        self, header: Header, seen: Iterable[tuple[str, Fit, PoseWithCovarianceStamped]]
    ) -> None:
        if self._publisher.get_subscription_count():
            detections = [_detection(*one) for one in seen]
            self._publisher.publish(Detection3DArray(header=header, detections=detections))


def _detection(name: str, fit: Fit, measurement: PoseWithCovarianceStamped) -> Detection3D:
    result = ObjectHypothesisWithPose(pose=measurement.pose)
    result.hypothesis.class_id = name
    result.hypothesis.score = float(fit.weights.mean())
    detection = Detection3D(header=measurement.header, id=name, results=[result])
    detection.bbox.center = measurement.pose.pose
    detection.bbox.size = vector(2 * fit.semi_axes)
    return detection
