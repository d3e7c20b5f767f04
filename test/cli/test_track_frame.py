"""`hyperfit track --frame`, on a robot that drives and turns."""

import numpy as np
import pytest

from benchmarks import sensors
from benchmarks.tracking_scenes import Scene, driving, line
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.layouts import plain_message
from test.io.bag_writing import write_bag
from test.io.tf_messages import tf_message
from test.tracking.helpers import BAND, tracker_of

MOUNT, START, BASE = sim.rigid((0.2, 0, 0.1), sim.turned(0.3)), 100.0, driving()
BALL = line((3.0, 0.5, 0.1), (0, 0.15, 0))


def sensor_pose(time):
    return BASE(time) @ MOUNT


@pytest.fixture(scope='module')
def scans():
    return list(Scene({'ball': BALL}, lidar=sensors.faulty(BAND), pose=sensor_pose).scans(15))


def bag_of(path, scans, seconds=1.6, extra=()):
    messages = [('/tf_static', tf_message([('base_link', 'lidar', MOUNT), *extra]))]
    for time in np.arange(0, seconds, 0.02):
        messages.append(('/tf', tf_message([('odom', '/base_link', BASE(time))], START + time)))
    for scan in scans:
        cloud = plain_message(scan.points, scan.times, 'ouster', START + scan.stamp, 'lidar')
        messages.append(('/points', cloud))
    return write_bag(path / 'bag', messages)


def test_it_gives_what_a_tracker_with_the_true_poses_gives(scans, tmp_path, hyperfit_json):
    found = hyperfit_json('track', bag_of(tmp_path, scans), '--radius', 0.15, '--frame', 'odom')
    ball, tracker = found['tracks']['ball'], tracker_of()
    live = [
        tracker.update(s.points, s.stamp, times=s.times, sensor_pose=sensor_pose) for s in scans
    ]
    assert found['frame_id'] == 'odom'
    np.testing.assert_allclose(ball['center'], [each['ball'].center for each in live], atol=2e-4)
    truth = [BALL(stamp - START) for stamp in ball['stamp']]
    np.testing.assert_allclose(ball['center'], truth, atol=0.01)
    assert ball['velocity'][-1] == pytest.approx((0, 0.15, 0), abs=0.03)


def test_without_a_frame_it_says_that_the_sensor_moved(scans, tmp_path, hyperfit):
    output = hyperfit('track', bag_of(tmp_path, scans), '--radius', 0.15)
    assert "in 'lidar', which moves against 'odom'; give --frame odom" in output


def test_clouds_after_the_end_of_tf_are_counted(scans, tmp_path, hyperfit):
    output = hyperfit('track', bag_of(tmp_path, scans, 1.05), '--radius', 0.15, '--frame', 'odom')
    assert '5 clouds were left out' in output and 'seen in 10 of 10' in output


@pytest.mark.parametrize(
    ('frame', 'extra', 'words'),
    [
        ('map', [], "no frame 'map'; the tree has base_link, lidar, odom"),
        ('map', [('map', 'dock', np.eye(4))], "nothing connects 'map' to 'lidar'"),
        ('odom', [('mast', 'lidar', np.eye(4))], "'lidar' has two parents"),
        ('odom', [('lidar', 'odom', np.eye(4))], 'its own ancestor'),
    ],
)
def test_a_broken_tree_is_named_and_harms_no_file(scans, tmp_path, hyperfit, frame, extra, words):
    bag, output = bag_of(tmp_path, scans[:2], extra=extra), tmp_path / 'tracks.csv'
    output.write_text('old')
    arguments = '--radius', 0.15, '--frame', frame, '--output', output
    assert words in hyperfit('track', bag, *arguments, status=1)
    assert output.read_text() == 'old'
