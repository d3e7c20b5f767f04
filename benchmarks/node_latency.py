"""Publish-to-pose latency of the nodes, beside a node that only receives the same clouds.

Each runs in its own process. They take turns, so that both meet the same load.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, Popen

import numpy as np

from benchmarks import landmark_scenes, sensors
from benchmarks.report import table
from hyperfit_ros import calibrate_magnetometer
from hyperfit_ros import simulation as sim
from hyperfit_ros.io import mag_file, time_field
from hyperfit_ros.io.memory import keep_freed_memory
from hyperfit_ros.nodes.common.processes import (
    private_domain,
    start_node,
    stop_node,
    use_large_cloud_profile,
)
from hyperfit_ros.registration import Landmarks
from hyperfit_ros.simulation import imu
from test.calibration.magnetometer.runs import record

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

    def __init__(self, node, executor, topic, poses):
        from geometry_msgs.msg import PoseWithCovarianceStamped
        from sensor_msgs.msg import PointCloud2

        self.executor, self.sent, self.answered = executor, [], {}
        self.publisher = node.create_publisher(PointCloud2, topic, 5)
        node.create_subscription(PoseWithCovarianceStamped, poses, self.on_pose, 100)
        end = time.monotonic() + 180
        while not (self.publisher.get_subscription_count() and node.count_publishers(poses)):
            if time.monotonic() > end:
                raise TimeoutError(f'nothing publishes {poses}')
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


def lap_among_landmarks(folder):
    """Return the clouds of a sensor that swings to and fro among four spheres, and their map."""
    from hyperfit_ros.nodes.sim.cloud_message import cloud_message

    def path(time):
        swing = np.sin(2 * np.pi * time / (LOOP * sensors.OS1_64.period))
        return sim.rigid((0.3 * swing, 0, 0), sim.turned(0.15 * swing))

    rng, file = np.random.default_rng(1), Path(folder, 'map.csv')
    centers = landmark_scenes.layout(rng)
    Landmarks(tuple('abcd'), centers, np.full(4, landmark_scenes.RADIUS)).save(file)
    scans = landmark_scenes.drive(sensors.OS1_64, centers, path, LOOP, rng)
    return [cloud_message(scan.points, scan.times, 'ouster', 0.0) for scan in scans], str(file)


def measure(executable, parameters, poses, clouds, rate, laps):
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    with private_domain(), ExitStack() as cleanup:
        use_large_cloud_profile()
        cleanup.callback(stop_node, start_node(executable, parameters, output=DEVNULL))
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
            Client(node, executor, 'baseline', '/receiver/ball/pose'),
            Client(node, executor, 'points', poses),
        ]
        for _ in range(laps):
            for client in clients:
                client.lap(clouds, rate)
    bare, timed = (client.latencies() for client in clients)
    medians = np.median(bare), np.median(timed)
    figures = *medians, medians[1] - medians[0], np.percentile(timed, 99)
    answered = f'{np.isfinite(timed).sum()} of {laps * LOOP - WARM_UP}'
    return [executable, rate, *(f'{figure:.2f}' for figure in figures), answered]


def compass(seconds):
    """Time corrected samples at 100 Hz, while the node refits a flight with a gyro at 400 Hz."""
    from sensor_msgs.msg import Imu, MagneticField

    from hyperfit_ros.nodes.common.messages import shifted, vector
    from test.nodes.harness import Ros

    rng, sent, delays = np.random.default_rng(1), {}, []
    log = imu.Vehicle().record(imu.flight(rng), seconds, rng, 100.0, 400.0)

    def stamped(message, offset):
        message.header.stamp = shifted(message.header.stamp, 100 + offset)
        return message

    def on_corrected(message):
        delays.append(time.perf_counter() - sent[time_field.seconds(message.header.stamp)])

    with private_domain(), tempfile.TemporaryDirectory() as folder:
        file, ros = Path(folder, 'mag.yaml'), Ros(Path(folder))
        mag_file.save(file, calibrate_magnetometer(record(count=500).log))
        try:
            ros.start('mag_calibration_node', {'calibration_file': str(file)})
            fields, rates = (
                ros.publisher(MagneticField, 'imu/mag'),
                ros.publisher(Imu, 'imu/data_raw'),
            )
            ros.node.create_subscription(MagneticField, 'imu/mag_calibrated', on_corrected, 1000)
            ros.call('mag_calibration/start')
            ros.spin(0.5)
            start = time.perf_counter()
            for row, offset in enumerate(log.times):
                while (left := start + offset - time.perf_counter()) > 0:
                    ros.executor.spin_once(timeout_sec=left)
                for k in range(4 * row, 4 * row + 4):
                    rates.publish(stamped(Imu(angular_velocity=vector(log.gyro[k])), k / 400))
                message = stamped(MagneticField(magnetic_field=vector(log.samples[row])), offset)
                sent[time_field.seconds(message.header.stamp)] = time.perf_counter()
                fields.publish(message)
            ros.spin(1.0)
        finally:
            ros.close()
    table(
        'mag_calibration_node while it calibrates, in ms',
        ['Median', '99th percentile', 'Corrected samples'],
        [[*(1e3 * np.percentile(delays, [50, 99])), f'{len(delays):,} of {len(sent):,}']],
    )


def run(quick):
    try:
        import rclpy  # noqa: F401
    except ImportError:
        print('node_latency needs ROS 2, or the ros-wheels extra.\n')
        return
    keep_freed_memory()
    rows, laps = [], 1 if quick else 4
    tracker = 'tracker_node', {'targets.ball.radius': RADIUS}, '/hyperfit_tracker/ball/pose'
    for name, lidar, layout, rate in CASES:
        rows.append([name, *measure(*tracker, lap_of_clouds(lidar, layout), rate, laps)])
    with tempfile.TemporaryDirectory() as folder:
        clouds, file = lap_among_landmarks(folder)
        landmark = 'landmark_node', {'map_file': file}, '/hyperfit_landmark/pose'
        rows.append(['64 x 1024, 48 bytes', *measure(*landmark, clouds, 10, laps)])
    header = ['Cloud', 'Node', 'Hz', 'Receive only', 'The node', 'Added', '99%', 'Poses']
    table('Publish-to-pose latency in ms (medians)', header, rows)
    compass(5 if quick else 60)


if __name__ == '__main__':
    from hyperfit_ros.nodes.common import runner

    runner.run(receiver)
