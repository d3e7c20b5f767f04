"""Saved joints reach TF, and the calibration node checks TF."""

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2

from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.io.joints import with_joints
from hyperfit_ros.nodes.common.diagnostics import ERROR, WARN
from hyperfit_ros.nodes.lidar_calibration.node import LidarCalibrationNode
from test.calibration.extrinsics.recording import TOPICS, messages, waved_scans
from test.io.test_extrinsics_file import RELEASED
from test.io.test_joints import ROBOT, measured, tf_of
from test.nodes.harness import values, xyz
from test.nodes.lidar_calibration.test_node import as_ros

tf2_ros = pytest.importorskip('tf2_ros')


def publisher_of(ros, path):
    from hyperfit_ros.nodes.extrinsics_publisher.node import ExtrinsicsPublisher

    return ros.add(ExtrinsicsPublisher, {'calibration_file': str(path)})


def broadcast(ros, parent, child):
    transform = TransformStamped(child_frame_id=child)
    transform.header.frame_id, transform.transform.rotation.w = parent, 1.0
    tf2_ros.StaticTransformBroadcaster(ros.node).sendTransform(transform)


def listener(ros):
    buffer = tf2_ros.Buffer()
    return buffer, tf2_ros.TransformListener(buffer, ros.node)


def test_a_files_joints_are_broadcast(ros, tmp_path):
    result, (buffer, _) = with_joints(measured(), tf_of(ROBOT)), listener(ros)
    extrinsics_file.save(tmp_path / 'e.yaml', result)
    publisher_of(ros, tmp_path / 'e.yaml')
    ros.wait(lambda: buffer.can_transform('camera_link', 'side_link', Time()))
    found = buffer.lookup_transform('base_link', 'side_link', Time()).transform.translation
    np.testing.assert_allclose(xyz(found), result.poses['/side'].joint['translation'])
    broadcast(ros, 'mast', 'side_link')
    assert ros.status("now has a second parent, 'mast'").level == ERROR


def test_a_frame_that_has_another_parent_is_left_alone(ros):
    buffer, _ = listener(ros)
    broadcast(ros, 'side', 'rear')
    publisher_of(ros, RELEASED)
    assert ros.status("not broadcast under 'front', since its parent is 'side'").level == ERROR
    assert not buffer.can_transform('front', 'rear', Time())


def test_another_pose_of_the_same_joint_is_named(ros):
    broadcast(ros, 'front', 'rear')
    publisher_of(ros, RELEASED)
    assert ros.status('but so is another pose').level == WARN


def test_the_calibration_node_says_that_tf_is_off_and_names_the_joint(ros):
    broadcast(ros, 'lidar', 'lidar2')
    ros.add(LidarCalibrationNode, {'topics': TOPICS, 'radius': 0.25})
    publishers = {topic: ros.publisher(PointCloud2, topic) for topic in TOPICS}
    for topic, message in messages(waved_scans()):
        publishers[topic].publish(as_ros(message))
        ros.spin(0.02)
    assert ros.status('moved: ', 'TF of /points2').level == ERROR
    assert (
        values(ros.status('mm', 'calibration: calibration'))['/points2 joint'] == 'lidar to lidar2'
    )
    assert "the joint from 'lidar' to 'lidar2'" in ros.call('/lidar_calibration/save').message
