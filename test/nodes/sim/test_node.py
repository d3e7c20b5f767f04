import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import MagneticField, PointCloud2

from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.nodes.sim.node import SimNode
from hyperfit_ros.simulation.magnetometer import Magnetometer
from test.nodes.harness import xyz

SMALL = {'rings': 32, 'columns': 512, 'range_noise': 0, 'faults': False}


def test_published_ball_lies_where_the_truth_says(ros):
    truths = ros.listen(PoseStamped, '/hyperfit_sim/truth/ball', wait=False)
    clouds = ros.listen(PointCloud2, 'points', wait=False)
    ros.add(SimNode, {**SMALL, 'radius': 0.3, 'layout': 'velodyne', 'mag_rate': 0})
    ros.wait(lambda: clouds and truths)
    assert clouds[0].point_step == 22
    distances = np.linalg.norm(view_cloud(clouds[0]).points - xyz(truths[0].pose.position), axis=-1)
    assert np.median(distances[distances < 0.35]) == pytest.approx(0.3, abs=0.002)


def test_rig_has_a_second_lidar_at_the_published_pose(ros):
    poses = ros.listen(PoseStamped, '/hyperfit_sim/truth/lidar2', wait=False)
    clouds = ros.listen(PointCloud2, 'points2', wait=False)
    ros.add(SimNode, {**SMALL, 'scene': 'rig', 'mag_rate': 0})
    ros.wait(lambda: clouds and poses)
    assert (clouds[0].header.frame_id, clouds[0].height) == ('lidar2', 16)
    assert xyz(poses[0].pose.position) == pytest.approx((0.2, -0.9, 0.1))


def test_true_calibration_turns_the_magnetometer_into_its_truth(ros):
    raw = ros.listen(MagneticField, 'imu/mag', wait=False)
    truths = ros.listen(MagneticField, '/hyperfit_sim/truth/mag', wait=False)
    ros.add(SimNode, SMALL)
    ros.wait(lambda: len(truths) > 5 and len(raw) > 5)
    truth = next(one for one in truths if one.header == raw[3].header)
    sensor = Magnetometer()
    corrected = sensor.matrix @ (xyz(raw[3].magnetic_field) - sensor.offset)
    assert corrected == pytest.approx(xyz(truth.magnetic_field), abs=3e-6)
