"""Joints and written URDFs, verified by an independent URDF library."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from urdf_parser_py.urdf import URDF

from hyperfit_ros.calibration.extrinsics.result import CalibratedPose, Extrinsics
from hyperfit_ros.errors import InputError
from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.io.frames import Edge, FrameTree
from hyperfit_ros.io.joints import with_joints, write_urdf
from hyperfit_ros.io.urdf import Urdf
from hyperfit_ros.sensors.poses import homogeneous

LINKS = 'base_link top_link side_link os_sensor os_lidar camera_link camera_optical_frame'
ROBOT = f"""<?xml version="1.0"?>
<robot name="rover">
  <!-- Größe: <origin xyz="9 9 9"/> in a comment -->
  {''.join(f'<link name="{name}"/>' for name in LINKS.split())}
  <joint name="top" type="fixed">
    <parent link="base_link"/><child link="top_link"/><origin xyz="0.1 0 0.8" rpy="0 0 0.4"/>
  </joint>
  <joint name="side" type="fixed">
    <parent link="base_link"/><child link="side_link"/>
    <origin rpy='3.1 0 -1'
            xyz = '0 -0.4 0.3' /> <!-- by ruler -->
  </joint>
  <joint name="os" type="fixed"><parent link="side_link"/><child link="os_sensor"/></joint>
  <joint name="os_lidar" type="fixed">
    <parent link="os_sensor"/><child link="os_lidar"/><origin xyz="0 0 0.036" rpy="0 0 3.14159"/>
  </joint>
  <joint name="camera" type="fixed">
    <parent link="base_link"/><child link="camera_link"/>
  </joint>
  <joint name="optical" type="fixed">
    <parent link="camera_link"/><child link="camera_optical_frame"/>
    <origin xyz="0 0.02 0" rpy="-1.5708 0 -1.5708"/>
  </joint>
</robot>
"""
FRAMES = {'/side': 'os_lidar', '/camera': 'camera_optical_frame'}


def measured():
    rng, poses = np.random.default_rng(0), {}
    for topic, frame in FRAMES.items():
        place, turn = rng.normal(size=3), Rotation.from_rotvec(rng.normal(size=3)).as_quat()
        covariance = np.diag([1e-6] * 3 + [1e-4] * 3 + [1e-8])
        poses[topic] = CalibratedPose('top_link', frame, place, turn, 0.0, covariance, 0.001)
    return Extrinsics('/top', poses, {}, 0.25, 0.25)


def in_base(text, frame):
    joints, pose = {j.child: j for j in URDF.from_xml_string(text).joints}, np.eye(4)
    while frame in joints:
        origin, frame = joints[frame].origin, joints[frame].parent
        if origin:
            turn = Rotation.from_euler('xyz', origin.rpy or (0, 0, 0)).as_matrix()
            pose = homogeneous(turn, origin.xyz) @ pose
    return pose


def joined(tmp_path, text=ROBOT, tree=None):
    (tmp_path / 'in.urdf').write_bytes(text.encode())
    urdf, tree = Urdf(tmp_path / 'in.urdf'), tree or FrameTree()
    urdf.enter(tree)
    return urdf, with_joints(measured(), tree, urdf)


@pytest.mark.parametrize('line_end', ['\n', '\r\n'])
def test_a_written_urdf_puts_each_sensor_where_it_was_measured(tmp_path, line_end):
    text = ROBOT.replace('\n', line_end)
    urdf, result = joined(tmp_path, text)
    write_urdf(tmp_path / 'out.urdf', urdf, result)
    written = (tmp_path / 'out.urdf').read_bytes()
    assert [pose.joint['name'] for pose in result.poses.values()] == ['side', 'camera']
    for pose in result.poses.values():
        found = np.linalg.inv(in_base(written, 'top_link')) @ in_base(written, pose.frame)
        np.testing.assert_allclose(found, pose.matrix, atol=1e-6)
    old, new = (set(each.split(line_end)) for each in (text, written.decode()))
    assert len(old - new) == 2 and len(new - old) == 3
    assert "' /> <!-- by ruler -->" in written.decode()


def test_a_joints_covariance_is_that_of_the_sensor_carried_to_it(tmp_path):
    urdf, result = joined(tmp_path)
    rng, pose, places = np.random.default_rng(1), result.poses['/side'], []
    for error in rng.multivariate_normal(np.zeros(7), pose.covariance, 400):
        turn = Rotation.from_rotvec(error[3:6]) * Rotation.from_quat(pose.quaternion)
        moved = replace(pose, translation=pose.translation + error[:3], quaternion=turn.as_quat())
        urdf.enter(tree := FrameTree())
        joint = (
            with_joints(replace(result, poses={'/side': moved}), tree, urdf).poses['/side'].joint
        )
        turn = (
            Rotation.from_quat(joint['quaternion'])
            * Rotation.from_quat(pose.joint['quaternion']).inv()
        )
        places.append([*joint['translation'], *turn.as_rotvec()])
    scale = np.sqrt(np.outer(*[pose.joint['covariance'].diagonal()] * 2))
    assert np.abs((np.cov(np.transpose(places)) - pose.joint['covariance']) / scale).max() < 0.18


def tf_of(text):
    tree = FrameTree()
    for joint in URDF.from_xml_string(text.encode()).joints:
        pose = np.linalg.inv(in_base(text.encode(), joint.parent)) @ in_base(
            text.encode(), joint.child
        )
        tree.put(Edge.fixed(joint.parent, joint.child, pose))
    return tree


def test_tf_alone_names_the_same_joints_and_a_saved_file_keeps_them(tmp_path):
    result = with_joints(measured(), tf_of(ROBOT))
    extrinsics_file.save(tmp_path / 'e.yaml', result, 'run 1')
    loaded = extrinsics_file.load(tmp_path / 'e.yaml')
    for name, pose in joined(tmp_path)[1].poses.items():
        assert loaded.poses[name].joint['child'] == pose.joint['child']
        np.testing.assert_allclose(
            loaded.poses[name].joint['translation'], pose.joint['translation']
        )
    assert loaded.saved['source'] == 'run 1' and {'date', 'package_version'} < set(loaded.saved)
    assert "from 'base_link' to 'side_link' changes by" in loaded.describe()


def test_xacro_that_cannot_be_edited_gets_the_lines_to_paste(tmp_path):
    urdf, result = joined(tmp_path, ROBOT.replace('0 -0.4 0.3', '0 ${-width} 0.3'), tf_of(ROBOT))
    with pytest.raises(InputError, match="'base_link' to 'side_link': <origin xyz="):
        write_urdf(tmp_path / 'out.urdf', urdf, result)
    assert not (tmp_path / 'out.urdf').exists()


@pytest.mark.parametrize(
    ('old', 'new', 'words'),
    [
        ('os_lidar', 'laser', "no frame 'os_lidar'"),
        ('</robot>', '', 'not valid XML'),
        ('robot', 'sdf', 'not a URDF'),
        ('0.1 0 0.8', '0,1 0 0,8', "'top' needs 3 numbers"),
        ('<child link="camera_link"/>', '<child link="side_link"/>', 'two parent joints'),
    ],
)
def test_a_bad_urdf_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        joined(tmp_path, ROBOT.replace(old, new))


def test_a_urdf_without_the_sensors_joint_is_refused_even_if_tf_has_it(tmp_path):
    other = ROBOT.replace('camera_link', 'eye_link').replace('camera_optical', 'eye_optical')
    with pytest.raises(InputError, match="no joint that carries the frame 'camera_optical_frame'"):
        joined(tmp_path, other, tf_of(ROBOT))
