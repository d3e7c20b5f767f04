"""`hyperfit check`, and `hyperfit extrinsics` with the robot's joints."""

import numpy as np
import pytest
import yaml

from hyperfit_ros import simulation as sim
from hyperfit_ros.io.urdf import Urdf
from test.calibration.extrinsics.recording import MOUNTS, messages, record, waved_scans
from test.io.bag_writing import write_bag
from test.io.test_extrinsics_file import RELEASED
from test.io.tf_messages import tf_message

TOP, BELOW = sim.rigid((0.1, 0, 1), sim.turned(0.2)), sim.rigid((0, 0, 0.04), sim.turned(np.pi))
SIDE = TOP @ MOUNTS[1].pose @ np.linalg.inv(BELOW)
RADIUS = '--radius', 0.25


def bag_with_tf(path, side=SIDE):
    edges = [('base_link', 'lidar', TOP), ('base_link', 'side', side), ('side', 'lidar2', BELOW)]
    return write_bag(path, [('/tf_static', tf_message(edges)), *messages(waved_scans())])


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    return bag_with_tf(tmp_path_factory.mktemp('rig') / 'bag')


def test_it_compares_with_the_recordings_tf(bag, tmp_path, hyperfit):
    assert '/points2: holds' in hyperfit('check', bag, *RADIUS)
    knocked = bag_with_tf(tmp_path / 'knocked', SIDE @ sim.rigid((0, 0, 0), sim.turned(0.01)))
    assert '/points2: moved' in hyperfit('check', knocked, *RADIUS, status=3)


def test_it_compares_with_a_file_by_topic_or_frame_from_either_end(bag, tmp_path, hyperfit):
    path = tmp_path / 'e.yaml'
    hyperfit('extrinsics', bag, *RADIUS, '--output', path)
    path.write_text(path.read_text().replace('/points', '/old/points'))
    check = 'check', bag, *RADIUS, '--against', path
    assert '/points2: holds' in hyperfit(*check)
    assert '/points: holds' in hyperfit(*check, '--topics', '/points2', '/points')
    document = yaml.safe_load(path.read_text())
    poses = document['poses']
    poses['/rear'] = {**poses['/old/points2'], 'frame': 'rear'}
    path.write_text(yaml.safe_dump(document))
    assert '/rear: unknown: it is not in the recording' in hyperfit(*check, status=1)
    poses['/old/points2']['translation'][0] += 0.03
    path.write_text(yaml.safe_dump(document))
    assert '/points2: moved' in hyperfit(*check, status=3)


def test_it_reads_a_released_file(tmp_path, hyperfit):
    topics = {'/points': '/front/points', '/points2': '/rear/points'}
    bag = write_bag(tmp_path / 'bag', [(topics[t], m) for t, m in messages(waved_scans())])
    assert '/rear/points: holds' in hyperfit('check', bag, *RADIUS, '--against', RELEASED)


def test_a_run_that_cannot_tell_says_why(tmp_path, hyperfit):
    still = write_bag(tmp_path / 'bag', messages(record(2.0, path=lambda _: np.array([3.0, 0, 0]))))
    assert 'has no TF to check' in hyperfit('check', still, *RADIUS, status=1)
    assert 'stayed still' in hyperfit('check', still, *RADIUS, '--against', RELEASED, status=1)


def test_extrinsics_edits_the_joint_above_the_drivers_frame(bag, tmp_path, hyperfit, hyperfit_json):
    joints = [('top', 'lidar', '0.1 0 1', '0 0 0.2'), ('side', 'side', '0 0 0', '0 0 0')]
    source, output = tmp_path / 'in.urdf', tmp_path / 'out.urdf'
    source.write_text(
        '<robot name="r">'
        + ''.join(
            f'<joint name="{name}" type="fixed"><parent link="base_link"/><child link="{child}"/>'
            f'<origin xyz="{xyz}" rpy="{rpy}"/></joint>'
            for name, child, xyz, rpy in joints
        )
        + '</robot>'
    )
    hyperfit('extrinsics', bag, *RADIUS, '--urdf', source, '--write-urdf', output)
    np.testing.assert_allclose(Urdf(output).joints['side'].pose, SIDE, atol=0.004)
    joint = hyperfit_json('extrinsics', bag, *RADIUS)['/points2']['joint']
    assert (joint['parent'], joint['child']) == ('base_link', 'side')
    assert joint['change']['millimetres'] < 4 and joint['change']['deviations'] < 4.5
    hyperfit('extrinsics', bag, *RADIUS, '--urdf', source, '--write-urdf', source, status=2)
