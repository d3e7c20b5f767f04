import json

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from click.testing import CliRunner
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from hyperfit_ros.cli.extrinsics import command
from hyperfit_ros.io import calibration_file, extrinsics_file
from hyperfit_ros.nodes.common.messages import shifted
from hyperfit_ros.nodes.lidar_calibration.node import LidarCalibrationNode
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from hyperfit_ros.nodes.sim.image_messages import camera_info, image_message
from test.calibration.extrinsics.recording import TOPICS, messages, mixed_readings, waved_scans
from test.calibration.extrinsics.synthetic import assert_close
from test.io.bag_writing import write_bag
from test.nodes.harness import values


def as_ros(plain):
    fields = [PointField(**vars(field)) for field in plain.fields]
    message = PointCloud2(**{k: v for k, v in vars(plain).items() if k not in ('header', 'fields')})
    message.fields, message.header.frame_id = fields, plain.header.frame_id
    message.header.stamp.sec = plain.header.stamp.sec
    message.header.stamp.nanosec = plain.header.stamp.nanosec
    return message


def wait_for_clouds(ros, count):
    def arrived(topic):
        return int(values(ros.status('', f'ball in {topic}'))['clouds']) == count

    ros.wait(lambda: all(map(arrived, TOPICS)))


def test_the_node_saves_what_the_command_finds_in_a_bag_of_the_same_clouds(ros, tmp_path):
    path = tmp_path / 'extrinsics.yaml'
    parameters = {'topics': TOPICS, 'radius': 0.25, 'calibration_file': str(path)}
    node = ros.start('lidar_calibration_node', parameters)
    publishers = {topic: ros.publisher(PointCloud2, topic) for topic in TOPICS}
    markers = ros.listen(MarkerArray, '/lidar_calibration/markers')
    refusal = ros.call('/lidar_calibration/save')
    assert not refusal.success and 'no cloud has arrived' in refusal.message
    assert not path.exists()

    for topic, message in messages(waved_scans()):
        publishers[topic].publish(as_ros(message))
        ros.spin(0.025)
    wait_for_clouds(ros, len(waved_scans()) // 2)
    assert '/points2 origin' in values(ros.status('mm', 'calibration: calibration'))
    ros.wait(lambda: markers and sum(m.ns == 'coverage' for m in markers[-1].markers) == 2)
    answer = ros.call('/lidar_calibration/save')
    assert answer.success and 'static_transform_publisher' in answer.message

    bag = write_bag(tmp_path / 'bag', messages(waved_scans()))
    arguments = [str(bag), '--topics', *TOPICS, '--radius', '0.25', '--json']
    offline = json.loads(CliRunner().invoke(command, arguments).stdout)['/points2']
    saved = calibration_file.load(path, extrinsics_file.KIND)['poses']['/points2']
    for key in ('translation', 'quaternion', 'time_offset', 'covariance'):
        assert np.allclose(saved[key], offline[key], rtol=1e-6, atol=1e-12)

    before = path.read_bytes()
    assert ros.call('/lidar_calibration/reset').success
    assert not ros.call('/lidar_calibration/save').success
    assert path.read_bytes() == before
    assert node.stop() == 0


def test_a_damaged_cloud_is_refused_and_the_run_goes_on(ros):
    ros.add(LidarCalibrationNode, {'topics': ['points', 'points2'], 'radius_range': [0.2, 0.3]})
    publisher = ros.publisher(PointCloud2, '/points')
    good = as_ros(next(messages(waved_scans()))[1])
    publisher.publish(PointCloud2(height=1, width=5, point_step=16))
    publisher.publish(good)
    ros.status('message refused', 'input /points')
    assert values(ros.status('', 'ball in /points'))['clouds'] == '1'
    assert ros.call('/lidar_calibration/start').success


@pytest.mark.parametrize(
    'parameters',
    [
        {'topics': ['points'], 'radius': 0.25},
        {'topics': ['points', '/points'], 'radius': 0.25},
        {'topics': TOPICS},
        {'topics': ['points', 'not a topic'], 'radius': 0.25},
    ],
)
def test_a_wrong_set_up_is_refused_at_start(ros, parameters):
    with pytest.raises(ValueError, match='topic|different'):
        ros.add(LidarCalibrationNode, parameters)


def test_a_camera_needs_its_intrinsics_and_then_gets_a_pose_and_guidance(ros, tmp_path):
    rig, readings = mixed_readings()
    lidar, camera = rig.mounts[0], rig.cameras[0]
    parameters = {'topics': [lidar.topic, camera.topic], 'radius': 0.25}
    ros.add(LidarCalibrationNode, {**parameters, 'calibration_file': str(tmp_path / 'e.yaml')})
    ros.status('no publisher', f'input /{camera.topic}')
    clouds, images = ros.publisher(PointCloud2, lidar.topic), ros.publisher(Image, camera.topic)
    markers = ros.listen(MarkerArray, '/lidar_calibration/markers')
    assert 'no CameraInfo' in ros.call('/lidar_calibration/save').message

    infos = ros.publisher(CameraInfo, 'camera/camera_info')
    infos.publish(camera_info(camera.camera.intrinsics, Header()))
    for mount, reading in readings:
        if mount is lidar:
            points, times, _, stamp, _, rings = reading
            clouds.publish(cloud_message(points, times, lidar.layout, stamp, lidar.frame, rings))
        elif mount is camera:
            header = Header(stamp=shifted(Time(), reading.stamp), frame_id=camera.frame)
            images.publish(image_message(reading.image, header))
        ros.spin(0.002)
    ros.wait(lambda: markers and any(m.ns == 'guidance' for m in markers[-1].markers))
    assert 'take the ball' in values(ros.status('mm', 'calibration: calibration'))['guidance']
    assert ros.call('/lidar_calibration/save').success
    found = extrinsics_file.load(tmp_path / 'e.yaml').poses[f'/{camera.topic}']
    assert_close(found, camera.pose, camera.lateness, slack=6)


def test_a_topic_of_another_type_is_named(ros):
    ros.add(LidarCalibrationNode, {'topics': TOPICS, 'radius': 0.25})
    ros.publisher(CameraInfo, TOPICS[0], wait=False)
    assert 'CameraInfo, not one of' in ros.status('wrong message type', 'input /points').message
