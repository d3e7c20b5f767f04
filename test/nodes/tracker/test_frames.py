import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PointStamped, TransformStamped
from sensor_msgs.msg import PointCloud2

from hyperfit_ros import simulation as sim
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import ERROR
from hyperfit_ros.nodes.common.messages import point, quaternion, shifted, vector
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from test.nodes.harness import values, xyz
from test.nodes.tracker.bench import BALL, CENTER, NODE, Bench, position

tf2_ros = pytest.importorskip('tf2_ros')
TFMessage = pytest.importorskip('tf2_msgs.msg').TFMessage
MOUNT = sim.rigid((0.5, -0.6, 0.2), sim.turned(0.3, 0.05))


def transform(pose, time=0.0, parent='odom', child='lidar'):
    message = TransformStamped(child_frame_id=child)
    message.header.stamp, message.header.frame_id = shifted(Time(), time), parent
    message.transform.translation = vector(pose[:3, 3])
    message.transform.rotation = quaternion(pose[:3, :3])
    return message


def fix(ros, *transforms):
    tf2_ros.StaticTransformBroadcaster(ros.node).sendTransform(list(transforms))
    ros.spin(0.1)


def driving(time):
    return sim.rigid((0.3 * (time % 10), 0, 0), sim.turned(0.5 * (time % 10) - 0.2))


def drive(bench, tf, stamp):
    """Send a cloud, then 40 ms later the transforms of its sweep, and return the poses."""
    before = len(bench.poses)
    assert bench.show(stamp=stamp, pose=driving) == []
    bench.ros.spin(0.04)
    times = stamp + np.arange(6) * 0.02
    tf.publish(TFMessage(transforms=[transform(driving(time), time) for time in times]))
    bench.ros.wait(lambda: not bench.node._feed._held)
    bench.ros.drain()
    return bench.poses[before:]


def test_cloud_is_held_for_late_tf_and_placed_at_the_time_the_ball_was_seen(ros):
    bench, tf = Bench(ros, {'frame': 'odom', 'tf_timeout': 5.0}), ros.publisher(TFMessage, '/tf')
    for start in (100.0, 50.0):  # The bag loops.
        for step in range(6):
            poses = drive(bench, tf, start + step / 10)
        assert poses[0].header.frame_id == 'odom'
        assert start < seconds(poses[0].header.stamp) < start + 1
        assert position(poses[0]) == pytest.approx(CENTER, abs=0.004)
    counts = values(ros.status('', 'frames and time'))
    assert (counts['dropped_for_tf'], counts['time_jumps']) == ('0', '1')


def test_transform_from_before_a_jump_that_arrives_after_it_is_forgotten(ros):
    bench, tf = Bench(ros, {'frame': 'odom', 'tf_timeout': 0.2}), ros.publisher(TFMessage, '/tf')
    drive(bench, tf, 100.0)
    bench.show(stamp=50.0, pose=driving)
    tf.publish(TFMessage(transforms=[transform(driving(100.2), 100.2)]))
    for step in range(1, 5):
        poses = drive(bench, tf, 50 + step / 10)
    assert position(poses[0]) == pytest.approx(CENTER, abs=0.004)


def test_transform_with_exactly_the_clouds_stamp_is_enough(ros):
    bench, tf = Bench(ros, {'frame': 'odom'}), ros.publisher(TFMessage, '/tf')
    for step in range(8):
        cloud = bench.cloud(stamp=1.8e9 + step / 10, pose=MOUNT, layout='robosense')
        cloud.header.stamp.nanosec += 37 * step
        message = transform(MOUNT)
        message.header.stamp = cloud.header.stamp
        tf.publish(TFMessage(transforms=[message]))
        ros.drain()
        bench.send(cloud)
        assert not bench.node._feed._held
    assert position(bench.poses[-1]) == pytest.approx(CENTER, abs=0.004)


def test_missing_frame_under_a_paused_clock_blocks_nothing(ros):
    bench = Bench(ros, {'frame': 'odom', 'use_sim_time': True, 'tf_timeout': 0.1})
    assert bench.show(count=2) == []
    assert ros.call(f'{NODE}/reset').success
    assert ros.status("missing TF from 'lidar' to 'odom'").level == ERROR


def test_zeros_are_dropped_before_the_transform(ros):
    roi = {'targets.ball.roi.min': [-1, -2, -1], 'targets.ball.roi.max': [4, 2, 1]}
    bench = Bench(ros, {'frame': 'odom', **roi})
    fix(ros, transform(MOUNT))
    bench.show(count=3, pose=MOUNT)
    points = bench.scan(pose=MOUNT).returns()
    (clean,) = bench.send(cloud_message(points, None, 'livox_short', 100.4))
    padded = np.vstack([points, np.zeros((5000, 3))])
    (pose,) = bench.send(cloud_message(padded, None, 'livox_short', 100.5))
    assert position(pose) == pytest.approx(position(clean), abs=2e-4)
    assert position(pose) == pytest.approx(CENTER, abs=0.004)


def test_two_sensors_feed_one_track_each_from_its_own_place(ros):
    bench = Bench(ros, {'topics': ['left', 'right'], 'frame': 'lidar'}, topic='left')
    right, behind = ros.publisher(PointCloud2, 'right'), sim.rigid((5, 0, 0), sim.turned(3.0))
    fix(ros, transform(behind, parent='lidar', child='other'))
    bench.show(count=3)
    (pose,) = bench.send(bench.cloud(stamp=bench.stamp - 0.03, pose=behind, frame='other'), right)
    assert pose.header.frame_id == 'lidar'
    assert position(pose) == pytest.approx(CENTER, abs=0.004)


def test_cloud_moved_by_its_driver_names_its_sensor_frame(ros):
    bench, behind = Bench(ros, {'sensor_frames': ['lidar']}), sim.rigid((5, 0, 0), sim.turned(3.0))
    fix(ros, transform(behind, parent='base'))
    for _ in range(3):
        moved = bench.scan(pose=behind).points @ behind[:3, :3].T + behind[:3, 3]
        poses = bench.send(cloud_message(moved, None, 'robosense', bench.stamp, 'base'))
    assert poses[0].header.frame_id == 'base'
    assert position(poses[0]) == pytest.approx(CENTER, abs=0.004)


@pytest.mark.parametrize('wanted', [False, True])
def test_target_frames_are_opt_in(ros, wanted):
    received = ros.listen(TFMessage, '/tf', wait=False)
    Bench(ros, {'publish_tf': wanted, 'tf_prefix': 'left/'}).show(count=4)
    assert bool(received) == wanted
    for (frame,) in (message.transforms for message in received):
        assert (frame.header.frame_id, frame.child_frame_id) == ('lidar', 'left/ball')
        assert xyz(frame.transform.translation) == pytest.approx(CENTER, abs=0.004)


def test_click_in_another_frame_is_transformed(ros):
    bench, other = Bench(ros), sim.Sphere((4.5, -1.5, 0.0), 0.15)
    fix(ros, transform(MOUNT))
    assert position(bench.show([BALL, other], 3)[0]) == pytest.approx(CENTER, abs=0.005)
    click = PointStamped(point=point(MOUNT[:3] @ (*other.center, 1)))
    click.header.frame_id = 'odom'
    ros.publisher(PointStamped, '/clicked_point').publish(click)
    assert position(bench.show([BALL, other], 6)[0]) == pytest.approx(other.center, abs=0.005)
