"""The `~/inliers` topic. This is the one module that imports sensor_msgs_py."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from sensor_msgs_py.point_cloud2 import create_cloud
from std_msgs.msg import Header

from hyperfit_ros.fitting import Fit
from hyperfit_ros.nodes.common.endpoints import publisher

_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(('x', 'y', 'z', 'weight'))
]


class Topic:
    """The points that one scan's fits used, with the probability that each lies on its target."""

    def __init__(self, node: Node) -> None:
        self._publisher = publisher(node, PointCloud2, '~/inliers', 1)

    def publish(
        self, header: Header, seen: Iterable[tuple[str, Fit, PoseWithCovarianceStamped]]
    ) -> None:
        if self._publisher.get_subscription_count():
            parts = [np.column_stack([fit.points, fit.weights]) for _, fit, _ in seen]
            rows = np.concatenate([np.empty((0, 4)), *parts]).astype(np.float32)
            # create_cloud cannot make an empty cloud, which is what clears the display.
            empty = PointCloud2(header=header, height=1, fields=_FIELDS, point_step=16)
            self._publisher.publish(create_cloud(header, _FIELDS, rows) if len(rows) else empty)
