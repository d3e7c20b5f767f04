"""`hyperfit intrinsics`, and its export against the Velodyne driver's equations."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from benchmarks.learning import carried
from benchmarks.sensors import faulty
from benchmarks.spheres import SCENES
from hyperfit_ros import simulation as sim
from hyperfit_ros.cli.main import main
from hyperfit_ros.sensors.lidar_model import LidarModel

SCENE = SCENES['16 rings']
LIDAR = faulty(SCENE.lidar, 1)
FIRING_ORDER = [ring for low in range(8) for ring in (low, low + 8)]


def intrinsics(*words):
    return CliRunner().invoke(main, ['intrinsics', *map(str, words)])


def write_scans(folder, lidar, count):
    folder.mkdir()
    for index, view in enumerate(carried(SCENE, lidar, 1, count)):
        np.save(folder / f'{100 + index / 10:.1f}.npy', view.points)
    return folder


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp('run') / 'lidar', LIDAR, 60)


def base_file(path, step=2.0, two_points=False):
    lasers = [
        {
            'laser_id': laser,
            'vert_correction': float(np.radians(step * (ring - 7.5))),
            'rot_correction': 0.01,
            'dist_correction': 0.02,
            'dist_correction_x': 0.025,
            'dist_correction_y': 0.015,
            'vert_offset_correction': 0.0,
            'two_pt_correction_available': two_points,
            'focal_slope': 0.5,
        }
        for laser, ring in enumerate(FIRING_ORDER)
    ]
    path.write_text(yaml.safe_dump({'lasers': lasers, 'num_lasers': 16}))
    return path


def driver_point(laser, distance, azimuth):
    """The point that the driver makes of a raw range and a clockwise azimuth."""
    far, turn = distance + laser['dist_correction'], azimuth - laser['rot_correction']
    level, up = np.cos(laser['vert_correction']), np.sin(laser['vert_correction'])
    right, ahead = far, far
    if laser['two_pt_correction_available']:
        for_x = (abs(far * level * np.sin(turn)) - 2.4) / (25.04 - 2.4)
        for_y = (abs(far * level * np.cos(turn)) - 1.93) / (25.04 - 1.93)
        right += (1 - for_x) * (laser['dist_correction_x'] - laser['dist_correction'])
        ahead += (1 - for_y) * (laser['dist_correction_y'] - laser['dist_correction'])
    return ahead * level * np.cos(turn), -right * level * np.sin(turn), ahead * up


def test_it_reports_saves_and_draws(folder, tmp_path):
    output, plot = tmp_path / 'lidar.yaml', tmp_path / 'offsets.png'
    result = intrinsics(folder, '--radius', 0.25, '--output', output, '--plot', plot, '--json')
    report = json.loads(result.stdout.splitlines()[-1])  # old Click mixes in standard error
    assert report['held_out']['after'] < 0.9 * report['held_out']['before']
    assert report['held_out']['after'] == pytest.approx(0.0105, abs=0.001)
    assert [report['rings'][k]['visits'] for k in report['unvisited']] == [0] * len(
        report['unvisited']
    )
    assert LidarModel.load(output).range_offsets.tolist() == [
        ring['range_offset'] for ring in report['rings']
    ]
    assert plot.stat().st_size > 10_000
    assert 'not visited' in intrinsics(folder, '--radius', 0.25).stdout


@pytest.mark.parametrize('two_points', [False, True])
def test_the_driver_makes_the_corrected_points_from_the_export(folder, tmp_path, two_points):
    base, output = base_file(tmp_path / 'base.yaml', two_points=two_points), tmp_path / 'l.yaml'
    words = '--output', output, '--export', 'velodyne', '--base', base, '--json'
    exported = yaml.safe_load(
        json.loads(intrinsics(folder, '--radius', 0.25, *words).stdout)['export']
    )
    raw = [(3.0 + azimuth, azimuth) for azimuth in np.linspace(0.1, 6, 40)]
    before, after = (
        np.array([driver_point(laser, *ray) for laser in document['lasers'] for ray in raw])
        for document in (yaml.safe_load(base.read_text()), exported)
    )
    assert np.abs(after - before).max() > 0.005
    np.testing.assert_allclose(after, LidarModel.load(output).correct(before), atol=1e-4)
    assert [laser['laser_id'] for laser in exported['lasers']] == list(range(16))
    assert exported['lasers'][0]['focal_slope'] == 0.5


def test_a_wrong_base_is_refused_and_nothing_is_written(folder, tmp_path):
    output, other = tmp_path / 'lidar.yaml', base_file(tmp_path / 'base.yaml', step=4 / 3)
    (tmp_path / 'notes.yaml').write_text('lasers: 16')
    for base, words in ((other, "another sensor's"), (tmp_path / 'notes.yaml', 'it needs')):
        arguments = '--output', output, '--export', 'velodyne', '--base', base
        result = intrinsics(folder, '--radius', 0.25, *arguments)
        assert (result.exit_code, words in result.output, output.exists()) == (1, True, False)
    assert intrinsics(folder, '--radius', 0.25, '--export', 'velodyne').exit_code == 2


def test_no_ball_and_no_rings_are_named(folder, tmp_path):
    assert 'the ball was in none of 60 clouds' in intrinsics(folder, '--radius', 0.6).output
    scattered = write_scans(tmp_path / 'livox', replace(sim.MID_360, rings=12), 3)
    assert 'has no rings' in intrinsics(scattered, '--radius', 0.25).output


def test_a_model_from_some_real_scans_lowers_the_residual_of_the_others(data):
    result = intrinsics(data / 'rig' / 'hall' / 'lidar', '--radius', 0.3, '--json')
    held_out = json.loads(result.stdout)['held_out']
    assert held_out['after'] < 0.95 * held_out['before']
