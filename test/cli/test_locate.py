import numpy as np
import pytest

from benchmarks import landmark_scenes as scenes
from benchmarks.sensors import OS1_64
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.registration import Landmarks
from test.io.bag_writing import write_bag

START = 1_700_000_000.0
CENTERS, PATH = scenes.layout(np.random.default_rng(0)), scenes.arc(middle=0.3)


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    """As a Velodyne sends them: stamped at the end of the sweep, with negative point times."""
    messages = [
        (
            '/points',
            plain_message(scan.points, scan.times - 0.1, 'velodyne', START + scan.stamp + 0.1),
        )
        for scan in scenes.drive(OS1_64, CENTERS, PATH, 8, np.random.default_rng(0))
    ]
    return write_bag(tmp_path_factory.mktemp('locate') / 'run', messages)


def saved_map(folder, centers):
    Landmarks(tuple('abcd'), centers, np.full(4, np.nan)).save(folder / 'map.csv')
    return folder / 'map.csv'


def test_poses_agree_with_their_stamps(hyperfit, hyperfit_json, bag, tmp_path):
    words = 'locate', bag, '--map', saved_map(tmp_path, CENTERS), '--radius', 0.15
    poses = hyperfit_json(*words)
    errors = [pose['translation'] - PATH(pose['stamp'] - START)[:3, 3] for pose in poses]
    assert len(poses) == 7 and np.abs(errors).max() < 0.005
    assert np.shape(poses[0]['covariance']) == (6, 6) and set(poses[0]['residuals']) == set('abcd')

    text = hyperfit(*words, '--output', tmp_path / 'poses.csv', '--plot', tmp_path / 'path.png')
    table = np.loadtxt(tmp_path / 'poses.csv', delimiter=',', skiprows=1)
    rows = [[pose['stamp'], *pose['translation'], *pose['quaternion']] for pose in poses]
    np.testing.assert_allclose(table[:, :8], rows, rtol=0, atol=2e-6)
    assert 'Located in 7 of 8 clouds' in text and (tmp_path / 'path.png').exists()


@pytest.mark.parametrize(
    ('centers', 'cause'), [(2 * CENTERS, 'no three of the 4 spheres'), (0 * CENTERS, 'overlap')]
)
def test_wrong_map_is_refused_and_harms_no_file(hyperfit, bag, tmp_path, centers, cause):
    path, output = saved_map(tmp_path, centers), tmp_path / 'poses.csv'
    output.write_text('earlier')
    words = 'locate', bag, '--map', path, '--radius', 0.15, '--output'
    assert cause in hyperfit(*words, output, status=1) and output.read_text() == 'earlier'
    assert 'is the input' in hyperfit(*words, path, status=2)
