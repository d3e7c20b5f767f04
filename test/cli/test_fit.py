import json
import subprocess
import sys

import numpy as np
import pytest
from pypcd4 import PointCloud

from hyperfit_ros import fit_sphere
from hyperfit_ros import simulation as sim

UTM = np.array([500_000.0, 5_400_000.0, 300.0])
PNG = b'\x89PNG'


@pytest.fixture
def view():
    return sim.SPHERE_SCENES[1].view(np.random.default_rng(0))


def test_a_scan_in_the_sensors_frame_gets_the_beam_model(hyperfit, hyperfit_json, saved, view):
    path = saved(np.vstack([view.points, np.zeros((500, 3)), np.full((5, 3), np.nan)]))
    result, expected = hyperfit_json('fit', path), fit_sphere(view.points, origin=(0, 0, 0))
    assert (result.pop('noise'), result.pop('origin')) == ('beam', [0, 0, 0])
    assert result.pop('warnings') == []
    for name, value in result.items():
        np.testing.assert_allclose(value, getattr(expected, name), atol=1e-9)
    assert 'sensor at the origin (0, 0, 0), which the points face' in hyperfit('fit', path)


@pytest.mark.parametrize('shift', [UTM, (0, 2, 0), (-3, 0, 0), (-3, -4, 0), (-6, 0, 0)])
def test_a_registered_scan_is_fitted_without_a_sensor(hyperfit, hyperfit_json, saved, view, shift):
    path = saved(view.points + shift)
    result = hyperfit_json('fit', path)
    assert (result['noise'], result['origin']) == ('isotropic', None)
    np.testing.assert_allclose(result['center'], view.target.center + shift, atol=0.015, rtol=0)
    assert 'do not face (0, 0, 0)' in hyperfit('fit', path)
    assert hyperfit_json('fit', path, '--origin', *shift)['noise'] == 'beam'


def test_scans_merged_from_two_sides_are_fitted_without_a_sensor(hyperfit_json, saved, view):
    ball, center = view.points[view.on_target], view.target.center
    result = hyperfit_json('fit', saved(np.vstack([ball, 2 * center - ball[::2]])))
    assert result['noise'] == 'isotropic'
    np.testing.assert_allclose(result['center'], center, atol=0.01)


def test_the_viewpoint_of_a_pcd_is_tried_as_the_sensor(hyperfit_json, tmp_path, view):
    cloud = PointCloud.from_xyz_points(view.points + (1, 5, 0))
    cloud.metadata.viewpoint = (1, 5, 0, 1, 0, 0, 0)
    cloud.save(tmp_path / 'moved.pcd')
    assert hyperfit_json('fit', tmp_path / 'moved.pcd')['origin'] == [1, 5, 0]


def test_the_radius_is_known_or_bounded_wherever_the_option_stands(hyperfit_json, saved, view):
    path = saved(view.points)
    assert hyperfit_json('fit', '--radius', 0.25, path)['radius'] == 0.25
    for words in (['--radius', 0.2, 0.4, path], [path, '--radius=0.2', 0.4]):
        assert 0 < abs(hyperfit_json('fit', *words)['radius'] - 0.25) < 0.01


def test_the_roi_picks_one_of_two_balls(hyperfit, hyperfit_json, saved, view):
    path = saved(np.vstack([view.points, -view.points]))
    result = hyperfit_json('fit', path, '--roi', *-view.upper, *-view.lower)
    np.testing.assert_allclose(result['center'], -view.target.center, atol=0.015)
    assert 'ROI holds none' in hyperfit('fit', path, '--roi', 7, 7, 7, 8, 8, 8, status=1)


def test_an_ellipsoid_is_fitted_and_drawn(hyperfit, hyperfit_json, saved, tmp_path):
    view = sim.ELLIPSOID_SCENE.view(np.random.default_rng(0))
    path = saved(view.points)
    result = hyperfit_json('fit', path, '--shape', 'ellipsoid')
    np.testing.assert_allclose(result['semi_axes'], (0.15, 0.2, 0.3), atol=0.03)
    assert np.shape(result['covariance']) == (9, 9)
    given = hyperfit_json('fit', path, '--semi-axes', 0.3, 0.2, 0.15)
    np.testing.assert_allclose(given['measured_semi_axes'], (0.15, 0.2, 0.3), atol=0.03)
    text = hyperfit('fit', path, '--semi-axes', 0.3, 0.2, 0.15, '--plot', tmp_path / 'fit.png')
    assert '(given)' in text
    assert (tmp_path / 'fit.png').read_bytes().startswith(PNG)


def test_two_columns_give_a_circle(hyperfit, saved):
    angles = np.linspace(0, 6, 40)
    points = 2 * np.column_stack([np.cos(angles), np.sin(angles)]) + (5, 7)
    text = hyperfit('fit', saved(points))
    assert text.startswith('Circle') and ' 5.0000' in text and ' 2.0000' in text


def test_refused_and_unreadable_data_end_with_status_1(hyperfit, saved, tmp_path):
    wall = np.random.default_rng(0).normal((3, 0, 0), (0.01, 0.3, 0.3), (300, 3))
    assert 'plane' in hyperfit('fit', saved(wall), '--radius', 0.1, 0.2, status=1)
    assert 'no points' in hyperfit('fit', saved(np.zeros((9, 3))), status=1)
    assert 'does not exist' in hyperfit('fit', tmp_path / 'absent.pcd', status=1)


@pytest.mark.parametrize(
    'words',
    [
        '--radius -1',
        '--radius nan',
        '--radius 0.3 0.2',
        '--radius 1 2 3',
        '--radius 1 --shape ellipsoid',
        '--radius 1 --semi-axes 1 2 3',
        '--semi-axes 1 0 3',
        '--semi-axis-range 2 1',
        '--roi 0 0 0 1 1 0',
        '--origin 0 0 inf',
        '--columns x',
        '--plot points.xyz',
    ],
)
def test_a_wrong_call_ends_with_status_2(hyperfit, words):
    assert words.split()[0] in hyperfit('fit', 'points.xyz', *words.split(), status=2)


def test_standard_output_holds_only_json_despite_a_warning(saved, view):
    path = saved(np.pad(view.points, ((0, 0), (0, 1))))
    words = [sys.executable, '-m', 'hyperfit_ros.cli', 'fit', path, '--json']
    process = subprocess.run(words, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)['radius'] == pytest.approx(0.25, abs=0.01)
    assert 'first three numbers' in process.stderr


def test_help_loads_no_numerical_library():
    words = [sys.executable, '-X', 'importtime', '-m', 'hyperfit_ros.cli', '--help']
    process = subprocess.run(words, capture_output=True, text=True, check=True)
    assert 'extrinsics' in process.stdout
    assert 'click' in process.stderr and 'numpy' not in process.stderr


def test_real_scans_face_their_sensor(hyperfit_json, data, manifest):
    for name in (name for name in manifest if name.endswith('.xyz')):
        entry = manifest[name]
        result = hyperfit_json('fit', data / name, '--roi', *entry['roi_min'], *entry['roi_max'])
        assert result['noise'] == 'beam', name
        np.testing.assert_allclose(result['center'], entry['center'], atol=0.06)
