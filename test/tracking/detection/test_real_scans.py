import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

import hyperfit_ros as hf
from benchmarks.handheld import handheld_frames
from hyperfit_ros.io.point_files import read_points


def scans(data, manifest, prefix):
    names = [name for name in manifest if name.startswith(f'lidar/{prefix}')]
    assert names
    return [(np.loadtxt(data / name), manifest[name]) for name in names]


@pytest.mark.parametrize('radius', [(0.24, 0.33), 0.3])
def test_a_gym_ball_on_a_chair_comes_first_in_whole_scans(data, manifest, radius):
    for points, entry in scans(data, manifest, 'elte'):
        assert np.linalg.norm(hf.find_spheres(points, radius)[0].center - entry['center']) < 0.06


def test_survey_spheres_are_found_before_their_backing_plates(data, manifest):
    for points, entry in scans(data, manifest, 'nist'):
        (fit,) = hf.find_spheres(points, (0.03, 0.08))
        assert np.linalg.norm(fit.center - entry['center']) < 0.001


@pytest.mark.parametrize('radius', [0.15, 0.3])
def test_scans_without_a_target_give_nothing(data, radius):
    raw = (data / 'scans' / 'ros2_pointcloud2_step26.cdr').read_bytes()
    message = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr(raw, 'sensor_msgs/msg/PointCloud2')
    clouds = [read_points(path)[0] for path in (data / 'scans').glob('*.pcd')]
    assert len(clouds) == 3
    for points in [*clouds, hf.view_cloud(message).points]:
        assert hf.find_spheres(points, radius) == []


def test_a_held_ball_is_found_and_the_holders_head_hardly_ever(data):
    frames = [points for points, _ in handheld_frames(data, corrected=True)]
    heights = [fit.center[2] for points in frames for fit in hf.find_spheres(points, 0.151)]
    assert len(heights) >= 70 and max(heights) < 0
    assert sum(bool(hf.find_spheres(points, 0.1)) for points in frames) <= 2
