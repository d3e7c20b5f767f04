"""The tracker takes depth images as it takes clouds."""

import sys

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped

from hyperfit_ros.nodes.tracker.node import TrackerNode
from test.nodes.tracker.bench import NODE, position

CENTER = (0.1, -0.05, 2.0)
CAMERA = f"""
import sys, numpy as np, rclpy
from rclpy.qos import DurabilityPolicy as Durability, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from hyperfit_ros import simulation as sim
rclpy.init()
node = rclpy.create_node('camera')
images = node.create_publisher(Image, 'depth/image_raw', 1)
latched = sys.argv[1] == 'latched'
qos = QoSProfile(depth=1, durability=Durability.TRANSIENT_LOCAL if latched else Durability.VOLATILE)
infos = node.create_publisher(CameraInfo, 'depth/camera_info', qos)
rows, columns = np.mgrid[-60:60, -80:80] / 200
rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
lengths = np.linalg.norm(rays, axis=-1)
ranges = sim.Sphere({CENTER}, 0.15).hit(np.zeros(3), rays / lengths[..., None])
depth = np.minimum(ranges / lengths, 4)
data = np.rint(1000 * depth).astype('<u2').tobytes()
image = Image(height=120, width=160, encoding='16UC1', step=320, data=data)
info = CameraInfo(height=120, width=160, k=[200.0, 0.0, 80.0, 0.0, 200.0, 60.0, 0.0, 0.0, 1.0])
infos.publish(info)
def send():
    image.header.stamp, image.header.frame_id = node.get_clock().now().to_msg(), 'optical'
    if not latched:
        infos.publish(info)
    images.publish(image)
node.create_timer(0.1, send)
rclpy.spin(node)
"""


@pytest.mark.parametrize('info', ['repeated', 'latched'])
def test_a_ball_is_tracked_in_depth_images(ros, info):
    ros.add(TrackerNode, {'targets.ball.radius': 0.15, 'topics': ['depth/image_raw']})
    poses = ros.listen(PoseWithCovarianceStamped, f'{NODE}/ball/pose')
    ros.run(sys.executable, '-c', CAMERA, info)
    ros.wait(lambda: len(poses) > 2)
    assert poses[-1].header.frame_id == 'optical'
    assert position(poses[-1]) == pytest.approx(np.array(CENTER), abs=0.002)
