"""A tracker node with a publisher of simulated clouds before it and listeners behind it."""

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import PointCloud2

from hyperfit_ros import simulation as sim
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from hyperfit_ros.nodes.tracker.node import TrackerNode
from test.nodes.harness import xyz

NODE = '/hyperfit_tracker'
CENTER = (3.0, 0.3, 0.1)
BALL = sim.Sphere(CENTER, 0.15)
LIDAR = sim.Lidar(columns=256, horizontal_fov=(-45.0, 45.0), range_noise=0.005)


def position(message):
    return xyz(message.pose.pose.position)


class Bench:
    def __init__(self, ros, parameters=None, topic='points'):
        self.ros = ros
        self.node = ros.add(TrackerNode, {'targets.ball.radius': 0.15, **(parameters or {})})
        self.rng = np.random.default_rng(0)
        self.stamp = 100.0
        self.publisher = ros.publisher(PointCloud2, topic)
        self.poses = self.listen(PoseWithCovarianceStamped, 'ball/pose')

    def listen(self, kind, topic):
        return self.ros.listen(kind, f'{NODE}/{topic}')

    def scan(self, shapes=(BALL,), stamp=None, pose=None):
        self.stamp = self.stamp + 0.1 if stamp is None else stamp
        return LIDAR.scan([*sim.room(), *shapes], self.rng, self.stamp, pose)

    def cloud(self, shapes=(BALL,), stamp=None, pose=None, layout='ouster', frame='lidar'):
        scan = self.scan(shapes, stamp, pose)
        return cloud_message(scan.points, scan.times, layout, scan.stamp, frame)

    def send(self, message, publisher=None):
        """Publish a cloud, let the node deal with it, and return the poses that it gave."""
        inputs, before = self.node._feed._inputs, len(self.poses)
        received = sum(source.received for source in inputs)
        (publisher or self.publisher).publish(message)
        self.ros.wait(lambda: sum(source.received for source in inputs) > received)
        self.ros.drain()
        return self.poses[before:]

    def show(self, shapes=(BALL,), count=1, **options):
        """Send some clouds, and return the poses that the last one gave."""
        return [self.send(self.cloud(shapes, **options)) for _ in range(count)][-1]
