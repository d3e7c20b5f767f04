"""Write points into a PointCloud2 as a driver would."""

from __future__ import annotations

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from hyperfit_ros.io.layouts import Layout, pack
from hyperfit_ros.nodes.common.messages import shifted


def cloud_message(
    points: np.ndarray,
    times: np.ndarray | None,
    layout: str | Layout,
    stamp: float,
    frame_id: str = 'lidar',
    rings: np.ndarray | None = None,
) -> PointCloud2:
    """Return the message for the arguments of `io.layouts.pack`."""
    content = pack(points, times, layout, stamp, rings)
    content['fields'] = [PointField(**field) for field in content['fields']]
    whole = int(stamp)
    header = Header(stamp=shifted(Time(sec=whole), stamp - whole), frame_id=frame_id)
    return PointCloud2(header=header, **content)
