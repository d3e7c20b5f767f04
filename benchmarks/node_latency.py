"""Publish-to-pose latency of tracker_node, beside a node that only receives the same clouds.

Each runs in its own process. They take turns, so that both meet the same load.
"""

import sys
import time
from contextlib import ExitStack
from subprocess import DEVNULL, Popen

import numpy as np

from benchmarks import sensors
from benchmarks.report import table
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.memory import keep_freed_memory
from hyperfit_ros.nodes.common.processes import (
    private_domain,
    start_node,
    stop_node,
    use_large_cloud_profile,
)

CASES = [
    ('16 x 1800, 22 bytes', sensors.VLP_16, 'velodyne', 10),
    ('128 x 1024, 48 bytes', sensors.OS1_128, 'ouster', 10),
    ('128 x 2048, 48 bytes', sensors.faulty(sim.Lidar(columns=2048, period=0.05)), 'ouster', 20),
]
RADIUS = 0.25
WARM_UP = 5
LOOP = 20
"""Clouds in one lap of the ball. They are cast beforehand and sent again with new stamps."""


def receiver():
    """The baseline: answer each cloud with an empty pose."""
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from rclpy.node import Node
    from sensor_msgs.msg import PointCloud2

    node = Node('receiver')
    poses = node.create_publisher(PoseWithCovarianceStamped, '~/ball/pose', 10)
    node.create_subscription(
        PointCloud2,
        'baseline',
        lambda m: poses.publish(PoseWithCovarianceStamped(header=m.header)),
        5,
    )
    return node


class Client:
    """Publishes clouds to one node at a fixed rate, and times the poses that come back."""

    def __init__(self, node, executor, topic, node_name):
        from geometry_msgs.msg import PoseWithCovarianceStamped
        from sensor_msgs.msg import PointCloud2

        self.executor, self.sent, self.answered = executor, [], {}
        self.publisher = node.create_publisher(PointCloud2, topic, 5)
        poses = f'/{node_name}/ball/pose'
        node.create_subscription(PoseWithCovarianceStamped, poses, self.on_pose, 100)
        end = time.monotonic() + 180
        while not (self.publisher.get_subscription_count() and node.count_publishers(poses)):
            if time.monotonic() > end:
                raise TimeoutError(f'{node_name} did not start')
            time.sleep(0.1)
        time.sleep(0.5)

    def on_pose(self, pose):
        stamp = pose.header.stamp
        self.answered[int((stamp.sec + 1e-9 * stamp.nanosec) * self.rate + 1e-3)] = (
            time.perf_counter()
        )

    def lap(self, clouds, rate):
        self.rate, start = rate, time.perf_counter()
        for index, cloud in enumerate(clouds):
            stamp = cloud.header.stamp
            stamp.sec, stamp.nanosec = divmod(len(self.sent) * 10**9 // rate, 10**9)
            self.sent.append(time.perf_counter())
            self.publisher.publish(cloud)
            while (left := start + (index + 1) / rate - time.perf_counter()) > 0:
                self.executor.spin_once(timeout_sec=left)

    def latencies(self):
        kept = [index for index in self.answered if index >= WARM_UP]
        return 1e3 * np.array(
            [self.answered[index] - self.sent[index] for index in kept] or [np.nan]
        )


def lap_of_clouds(lidar, layout):
    from hyperfit_ros.nodes.sim.cloud_message import cloud_message

    rng, turn = np.random.default_rng(1), 2 * np.pi / (LOOP * lidar.period)
    ball = sim.Moving(
        [sim.Sphere((0, 0, 0), RADIUS)],
        lambda t: (4 + 0.15 * np.cos(turn * t), 1 + 0.15 * np.sin(turn * t), 0.0),
    )
    background = lidar.background(sim.demo_room().still, rng)
    scans = (lidar.scan([ball], rng, k * lidar.period, background=background) for k in range(LOOP))
    return [cloud_message(scan.points, scan.times, layout, 0.0) for scan in scans]


def measure(lidar, layout, rate, laps):
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    clouds = lap_of_clouds(lidar, layout)
    with private_domain(), ExitStack() as cleanup:
        use_large_cloud_profile()
        tracker = start_node('tracker_node', {'targets.ball.radius': RADIUS}, output=DEVNULL)
        cleanup.callback(stop_node, tracker)
        cleanup.callback(stop_node, Popen([sys.executable, '-m', 'benchmarks.node_latency']))
        context = rclpy.Context()
        rclpy.init(args=[], context=context)
        cleanup.callback(context.try_shutdown)
        node, executor = (
            rclpy.create_node('client', context=context),
            SingleThreadedExecutor(context=context),
        )
        cleanup.callback(node.destroy_node)
        cleanup.callback(executor.shutdown)
        executor.add_node(node)
        clients = [
            Client(node, executor, 'baseline', 'receiver'),
            Client(node, executor, 'points', 'hyperfit_tracker'),
        ]
        for _ in range(laps):
            for client in clients:
                client.lap(clouds, rate)
    return [client.latencies() for client in clients]


def run(quick):
    try:
        import rclpy  # noqa: F401
    except ImportError:
        print('node_latency needs ROS 2, or the ros-wheels extra.\n')
        return
    keep_freed_memory()
    rows, laps = [], 1 if quick else 4
    for name, lidar, layout, rate in CASES:
        bare, tracked = measure(lidar, layout, rate, laps)
        medians = np.median(bare), np.median(tracked)
        figures = *medians, medians[1] - medians[0], np.percentile(tracked, 99)
        answered = f'{np.isfinite(tracked).sum()} of {laps * LOOP - WARM_UP}'
        rows.append([name, rate, *(f'{figure:.2f}' for figure in figures), answered])
    header = [
        'Cloud',
        'Hz',
        'Receive only',
        'Tracker',
        'Added',
        'Tracker, 99th percentile',
        'Poses',
    ]
    table('Publish-to-pose latency in ms (medians)', header, rows)


if __name__ == '__main__':
    from hyperfit_ros.nodes.common import runner

    runner.run(receiver)
