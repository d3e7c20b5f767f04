"""The launch files, through the real `ros2 launch` and an installed copy of the package."""

import os
import shutil
import sys

import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import MagneticField

from test.nodes.harness import ROOT

pytest.importorskip('launch_ros')
pytestmark = pytest.mark.skipif(not shutil.which('ros2'), reason='needs the ros2 command')

PARENT = """
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from hyperfit_ros.nodes.common.launching import shared_file

def include(name, **arguments):
    source = PythonLaunchDescriptionSource(shared_file('launch', name + '.launch.py'))
    return IncludeLaunchDescription(source, launch_arguments=arguments.items())

def generate_launch_description():
    return LaunchDescription([
        include('mag_calibration'),
        OpaqueFunction(function=lambda c: print('left', [*c.launch_configurations], flush=True)),
        include('tracker', namespace='left', radius='0.2', use_sim_time='true'),
        include('tracker', namespace='right', radius='0.3', points='/front', use_sim_time='false'),
    ])
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Lay this checkout out as colcon would install it."""
    prefix = tmp_path / 'install'
    share, programs = prefix / 'share', prefix / 'lib' / 'hyperfit_ros'
    shutil.copytree(ROOT / 'resource', share / 'ament_index' / 'resource_index' / 'packages')
    for folder in ('launch', 'config'):
        shutil.copytree(ROOT / folder, share / 'hyperfit_ros' / folder)
    programs.mkdir(parents=True)
    for module in (ROOT / 'hyperfit_ros' / 'nodes').glob('*/node.py'):
        name = module.parent.name
        name += '' if name == 'extrinsics_publisher' else '_node'
        script = f'#!{sys.executable}\nfrom hyperfit_ros.nodes.launcher import main\nmain()\n'
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    monkeypatch.setenv('AMENT_PREFIX_PATH', str(prefix), prepend=os.pathsep)


def launch(ros, *arguments):
    return ros.run('ros2', 'launch', '--noninteractive', *arguments)


def parameters(ros, node, *names):
    found = ros.call(f'{node}/get_parameters', GetParameters, names=names).values
    return [Parameter.from_parameter_msg(ParameterMessage(value=value)).value for value in found]


def test_demo_launch_tracks_both_targets_and_stops_cleanly(ros):
    process = launch(ros, 'hyperfit_ros', 'demo.launch.py', 'namespace:=robot')
    for name in ('ball', 'ellipsoid'):
        poses = ros.listen(PoseWithCovarianceStamped, f'/robot/hyperfit_tracker/{name}/pose')
        ros.wait(lambda poses=poses: poses)
    assert process.stop() == 0
    assert process.log.count('finished cleanly') == 2


def test_files_can_be_included_twice_under_namespaces_without_leaking(ros, tmp_path):
    (tmp_path / 'parent.launch.py').write_text(PARENT)
    process = launch(ros, str(tmp_path / 'parent.launch.py'))
    names = 'targets.ball.radius', 'use_sim_time'
    assert parameters(ros, '/left/hyperfit_tracker', *names) == [0.2, True]
    assert parameters(ros, '/right/hyperfit_tracker', *names) == [0.3, False]
    ros.status('no publisher on /left/points', 'left/hyperfit_tracker')
    ros.status('no publisher on /front', 'right/hyperfit_tracker')
    ros.status('no publisher on /imu/mag', 'mag_calibration')
    assert 'left []' in process.log
    assert 'unknown parameter' not in process.log


def test_arguments_override_a_parameter_file_keyed_by_the_nodes_name(ros, tmp_path):
    path = tmp_path / 'mine.yaml'
    path.write_text(
        'hyperfit_tracker: {ros__parameters: {tf_timeout: 2, targets.ball.radius: 0.5}}'
    )
    arguments = f'params_file:={path}', 'radius_range:=[0.1, 1]', 'roi_min:=0,-1,-1'
    launch(ros, 'hyperfit_ros', 'tracker.launch.py', *arguments)
    names = 'tf_timeout', 'targets.ball.radius_range', 'targets.ball.roi.min'
    timeout, radii, corner = parameters(ros, '/hyperfit_tracker', *names)
    assert (timeout, list(radii), list(corner)) == (2, [0.1, 1.0], [0.0, -1.0, -1.0])


def test_lidar_calibration_takes_its_topics_from_an_argument(ros):
    launch(ros, 'hyperfit_ros', 'lidar_calibration.launch.py', 'topics:=[/a, /b]', 'radius:=0.3')
    topics, radius = parameters(ros, '/lidar_calibration', 'topics', 'radius')
    assert (topics, radius) == (['/a', '/b'], 0.3)


@pytest.mark.parametrize(
    ('argument', 'message'),
    [('radius:=big', 'radius must be a number > 0'), ('params_file:=none.yaml', 'does not exist')],
)
def test_bad_argument_stops_the_launch_with_the_reason(ros, argument, message):
    process = launch(ros, 'hyperfit_ros', 'tracker.launch.py', argument)
    assert process.popen.wait(60) != 0
    assert message in process.log


def test_rviz_starts_in_the_frame_of_the_data(ros, tmp_path, monkeypatch):
    (tmp_path / 'rviz2').write_text('#!/bin/sh\necho "rviz2 got $@"\n')
    (tmp_path / 'rviz2').chmod(0o755)
    monkeypatch.setenv('PATH', str(tmp_path), prepend=os.pathsep)
    process = launch(ros, 'hyperfit_ros', 'mag_calibration.launch.py', 'rviz:=true', 'mag:=/field')
    publisher, message = ros.publisher(MagneticField, '/field'), MagneticField()
    message.header.frame_id, message.magnetic_field.x = 'compass_link', 4e-5
    ros.wait(lambda: publisher.publish(message) or 'rviz2 got' in process.log)
    assert 'rviz2 got -f compass_link -d ' in process.log


@pytest.mark.skipif(bool(shutil.which('rviz2')), reason='needs a machine without RViz')
def test_without_rviz_no_node_is_started(ros):
    process = launch(ros, 'hyperfit_ros', 'tracker.launch.py', 'rviz:=true')
    assert process.popen.wait(60) != 0
    assert 'needs the package rviz2' in process.log and 'process started' not in process.log


def test_the_landmark_file_passes_on_the_map_and_the_topic(ros):
    (ros.folder / 'my map.csv').write_text('name,x,y,z\na,0,0,0\nb,1,2,0\nc,4,0,0\n')
    arguments = f'map_file:={ros.folder / "my map.csv"}', 'radius:=0.15', 'points:=/front'
    process = launch(ros, 'hyperfit_ros', 'landmark.launch.py', *arguments)
    ros.status('no publisher on /front', 'hyperfit_landmark')
    assert 'the map has 3 spheres' in process.log and 'unknown parameter' not in process.log
