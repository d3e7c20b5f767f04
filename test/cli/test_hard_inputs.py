"""Files on which a plain fit gives a wrong sphere, or wrong error bars."""

from dataclasses import replace

import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from test.fitting.clouds import scanned

WIDE = sim.Lidar(vertical_fov=(-35, 35))
SURVEYED = [(6, 2, 3), (1, 7, 3), (1, 2, 8), (-4, 2, 3), (1, -3, 3)]


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize(
    ('center', 'surroundings'),
    [((2.638, -0.42, -1.05), []), ((3.0, -0.365, 0.072), sim.person((3.27, -0.39, -1.2), np.pi))],
    ids=['on the floor', 'at a chest'],
)
def test_a_ball_is_told_from_the_larger_surface_that_it_touches(
    hyperfit_json, saved, center, surroundings, seed
):
    scene = [*sim.room(lower=(-7, -6, -1.2)), *surroundings, sim.Sphere(center, 0.15)]
    points = scanned(np.random.default_rng(seed), scene, center, 0.45, WIDE)
    result = hyperfit_json('fit', saved(points))
    assert result['noise'] == 'beam'
    assert result['radius'] == pytest.approx(0.15, abs=0.01)
    assert result['center'] == pytest.approx(center, abs=0.015)


@pytest.mark.parametrize('count', [4, 5])
def test_a_few_surveyed_points_give_their_sphere_with_a_warning(
    hyperfit, hyperfit_json, saved, count
):
    path = saved(SURVEYED[:count])
    result = hyperfit_json('fit', path)
    assert [*result['center'], result['radius']] == pytest.approx([1, 2, 3, 5])
    (warning,) = result['warnings']
    assert 'too few to check' in warning
    assert f'Warning: {warning}' in hyperfit('fit', path)


@pytest.mark.parametrize('command', ['fit', 'find'])
def test_a_wrong_radius_gives_a_warning_and_wider_error_bars(
    hyperfit, hyperfit_json, saved, command
):
    ball = sim.Sphere((2.5, 0.5, 0), 0.3)
    path = saved(
        scanned(np.random.default_rng(0), [*sim.room(), *sim.on_stand(ball)], ball.center, 1)
    )
    result = hyperfit_json(command, path, '--radius', 0.27)
    (result,) = result if command == 'find' else [result]
    assert (result['radius'], result['measured_radius']) == pytest.approx((0.27, 0.3), abs=0.005)
    assert (np.abs(result['center'] - ball.center) < 3 * deviations(result)[:3]).all()
    (warning,) = result['warnings']
    assert warning in hyperfit(command, path, '--radius', 0.27)


def test_a_wrong_radius_in_a_real_scan_is_not_silent(hyperfit_json, data, manifest):
    name = 'lidar/elte_hall_l1_s1.xyz'
    (result,) = hyperfit_json('find', data / name, '--radius', 0.25)
    assert result['measured_radius'] == pytest.approx(manifest[name]['radius'], abs=0.015)
    assert 'not 0.25' in result['warnings'][0]
    error = np.subtract(result['center'], manifest[name]['center'])
    assert np.linalg.norm(error) < 3 * np.linalg.norm(deviations(result))


@pytest.mark.parametrize('seed', range(10))
def test_a_ball_is_found_in_a_cloud_that_was_moved_to_base_link(hyperfit_json, tmp_path, seed):
    rng, sensor = np.random.default_rng(seed), np.array([0.3, 0, 0.7])
    ball = sim.Sphere(rng.uniform((2.5, -2, -0.4), (4, 2, 0.3)), 0.15)
    scan = replace(sim.OS1_64, range_noise=0.02).scan([*sim.room(), *sim.on_stand(ball)], rng)
    np.save(tmp_path / 'scan.npy', scan.returns() + sensor)
    (result,) = hyperfit_json('find', tmp_path / 'scan.npy', '--radius', 0.15)
    assert result['center'] == pytest.approx(ball.center + sensor, abs=0.03)


def test_dual_returns_do_not_shrink_the_error_bars(hyperfit_json, saved):
    ball = sim.Sphere((2, 0.3, 0.1), 0.15)
    points = scanned(np.random.default_rng(0), [ball], ball.center, lidar=sim.VLP_16)
    single, dual = (hyperfit_json('fit', saved(np.repeat(points, k, axis=0))) for k in (1, 2))
    assert dual['center'] == pytest.approx(single['center'], abs=0.001)
    assert deviations(dual) == pytest.approx(deviations(single), rel=0.05)


def deviations(result):
    return np.sqrt(np.diag(result['covariance']))
