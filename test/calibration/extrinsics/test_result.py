import shlex
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from hyperfit_ros import calibrate_extrinsics
from hyperfit_ros.io import calibration_file, extrinsics_file
from hyperfit_ros.simulation import rigid, turned
from test.calibration.extrinsics.synthetic import pair


def calibrate(frames, **options):
    seen = pair(np.random.default_rng(0), **options)
    named = zip(seen.items(), frames, strict=True)
    return calibrate_extrinsics({name: replace(s, frame=frame) for (name, s), frame in named})


@pytest.mark.parametrize('angles', [(0.4, -0.3, 3.0), (1.0, np.pi / 2, 0.0)])
def test_the_urdf_origin_is_the_pose(angles):
    pose = calibrate(['x', 'y'], pose=rigid((0.1, 0.2, 0.3), turned(*angles))).poses['b']
    origin = ElementTree.fromstring(pose.urdf_origin)
    xyz, rpy = (np.array(origin.get(key).split(), float) for key in ('xyz', 'rpy'))
    assert rigid(xyz, turned(*rpy[::-1])) == pytest.approx(pose.matrix, abs=1e-6)


@pytest.mark.parametrize('frames', [['no', '1e3'], ['a b; echo $HOME', 'it\'s: <"#>']])
def test_frame_names_stay_text_in_the_file_and_the_command(tmp_path, frames):
    result = calibrate(frames)
    extrinsics_file.save(tmp_path / 'e.yaml', result)
    saved = calibration_file.load(tmp_path / 'e.yaml', extrinsics_file.KIND)['poses']['b']
    assert [saved['parent_frame'], saved['frame']] == frames
    words = shlex.split(saved['static_transform_publisher'])
    assert words[-4:] == ['--frame-id', frames[0], '--child-frame-id', frames[1]]
    numbers = [*saved['translation'], *saved['quaternion']]
    assert np.array(words[5:-4:2], float) == pytest.approx(numbers, abs=1e-6)


def test_sensors_that_share_a_frame_name_are_kept_apart():
    result = calibrate(['/velodyne', 'velodyne'])
    assert (result.poses['b'].parent_frame, result.poses['b'].frame) == ('velodyne', 'b')
    assert 'shares the frame' in result.warnings[0]
