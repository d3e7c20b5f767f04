from dataclasses import replace

import numpy as np
import pytest

import hyperfit_ros as hf
from benchmarks.synthetic import directions
from hyperfit_ros import simulation as sim
from test.fitting.clouds import ORIGIN, covered, rms, scanned, shell, zone


@pytest.mark.parametrize('d', [2, 3, 4, 7])
def test_any_dimension_with_outliers(d):
    rng = np.random.default_rng(d)
    points = np.vstack([3 + shell(rng, 300, (2,) * d), rng.uniform(0, 6, (100, d))])
    fit = hf.fit_sphere(points)
    np.testing.assert_allclose([*fit.center, fit.radius], [3] * d + [2], atol=0.015)
    assert fit.sigma_range == fit.sigma_lateral == pytest.approx(0.02, rel=0.2)
    assert fit.weights[:300].mean() > 0.95 > 0.15 > fit.weights[300:].mean()


def test_exact_points_give_the_exact_sphere():
    fit = hf.fit_sphere(1 + shell(np.random.default_rng(0), 12, noise=0))
    np.testing.assert_allclose([*fit.center, fit.radius], 1, atol=1e-9)


@pytest.mark.parametrize('given', [{}, {'mu': (0, 3, 0)}, {'kappa': 3}])
def test_what_is_not_given_of_the_prior_is_estimated(given):
    rng = np.random.default_rng(1)
    points = directions(rng, 2000, 3, np.array([0, 3.0, 0])) + rng.normal(0, 0.1, (2000, 3))
    fit = hf.fit_sphere(points, **given)
    assert fit.kappa == pytest.approx(3, rel=0.1)
    assert fit.mu[1] > 0.995
    assert fit.radius == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize('options', [{}, {'kappa': 3}, {'noise': 'isotropic'}, {'robust': False}])
def test_mu_points_at_the_sensor(options):
    scene = replace(sim.SPHERE_SCENES[1], stand=False, lidar=replace(sim.VLP_16, mixed_returns=0))
    view = scene.view(np.random.default_rng(2))
    fit = hf.fit_sphere(view.points, origin=ORIGIN, **options)
    np.testing.assert_allclose(fit.mu, -fit.center / np.linalg.norm(fit.center), atol=1e-3)
    assert np.linalg.norm(fit.center - view.target.center) < 0.015
    assert (fit.sigma_lateral == fit.sigma_range) == bool({'noise', 'kappa'} & set(options))


@pytest.mark.parametrize(('index', 'limit'), [(0, 0.0058), (1, 0.004), (2, 0.006)])
def test_an_ideal_sensor_pays_little_for_the_faults_of_others(index, limit):
    rng, scene = np.random.default_rng(3), sim.SPHERE_SCENES[index]
    views = [scene.view(rng) for _ in range(150)]
    fits = [hf.fit_sphere(view.points, origin=ORIGIN) for view in views]
    errors = [fit.center - view.target.center for fit, view in zip(fits, views, strict=True)]
    assert rms(errors) < limit
    assert np.mean([covered(e, f.covariance) for e, f in zip(errors, fits, strict=True)]) > 0.95
    assert np.mean([fit.sigma_range for fit in fits]) == pytest.approx(0.02, rel=0.07)


def test_lateral_noise_is_measured_apart_from_range_noise():
    lidar = replace(sim.OS1_128, range_noise=0.001, lateral_noise=0.004, mixed_returns=0)
    points = scanned(np.random.default_rng(4), [sim.Sphere((2, 0, 0), 0.2)], (2, 0, 0), lidar=lidar)
    fit = hf.fit_sphere(points, origin=ORIGIN)
    assert (fit.sigma_range, fit.sigma_lateral) == pytest.approx((0.001, 0.004), rel=0.3)


def test_a_half_hidden_ball_is_not_drawn_to_its_visible_side():
    rng, errors = np.random.default_rng(5), []
    for _ in range(40):
        view = sim.SPHERE_SCENES[1].view(rng)
        x, y, _ = view.target.center
        visible = view.points[view.points[:, 1] / view.points[:, 0] > y / x]
        errors.append(hf.fit_sphere(visible, origin=ORIGIN).center - view.target.center)
    assert abs(np.mean(errors, axis=0)[1]) < 0.005


@pytest.mark.parametrize('radius', [None, 0.15, (0.1, 0.2)])
@pytest.mark.parametrize('origin', [ORIGIN, None])
def test_a_ball_on_a_floor_and_then_the_floor_alone(radius, origin):
    rng, center = np.random.default_rng(6), np.array([2.8, 0, sim.FLOOR + 0.15])
    points = scanned(rng, [sim.ground(), sim.Sphere(center, 0.15)], center, half=1.2)
    assert np.mean(points[:, 2] < sim.FLOOR + 0.03) > 0.8
    fit = hf.fit_sphere(points, origin=origin, radius=radius)
    assert np.linalg.norm(fit.center - center) < 0.02
    with pytest.raises(hf.FitError, match='plane'):
        hf.fit_sphere(scanned(rng, [sim.ground()], center, half=1.2), origin=origin, radius=radius)


def test_a_band_is_not_dragged_by_a_prior_that_it_denies():
    rng = np.random.default_rng(7)
    fits = [hf.fit_sphere(zone(rng, 0.3, 0.6, (1, 1, 1), 0.03)) for _ in range(20)]
    assert abs(np.mean([fit.center[2] for fit in fits])) < 0.01


def test_a_known_radius_is_kept_and_has_no_variance():
    fit = hf.fit_sphere(shell(np.random.default_rng(8)), radius=1.01)
    assert fit.radius == 1.01
    assert not fit.covariance[3].any()


def test_init_saves_passes_and_is_dropped_when_the_ball_has_gone():
    view = sim.SPHERE_SCENES[0].view(np.random.default_rng(9))
    cold = hf.fit_sphere(view.points, origin=ORIGIN)
    warm = hf.fit_sphere(view.points, origin=ORIGIN, init=cold)
    np.testing.assert_allclose(warm.center, cold.center, atol=0.002)
    turned = hf.fit_sphere(view.points[:, [1, 0, 2]], origin=ORIGIN, init=cold)
    np.testing.assert_allclose(turned.center, cold.center[[1, 0, 2]], atol=1e-6)
    points = shell(np.random.default_rng(9), noise=0.1)
    first = hf.fit_sphere(points)
    assert hf.fit_sphere(points, init=first).iterations < first.iterations


def test_a_trackers_pooled_noise_is_steadier_than_one_scans_and_follows_a_change():
    rng, tracker = np.random.default_rng(10), hf.Tracker([hf.Target('ball', radius=0.15)])
    ball, pooled, alone = sim.Sphere((5, 0, 0), 0.15), [], []
    for k, noise in enumerate([0.02] * 40 + [0.01] * 40):
        lidar = replace(sim.OS1_128, range_noise=noise)
        points = scanned(rng, sim.on_stand(ball), ball.center, lidar=lidar)
        pooled.append(tracker.update(points, k / 10)['ball'].fit.sigma_range)
        alone.append(hf.fit_sphere(points, origin=ORIGIN, radius=0.15).sigma_range)
    assert np.std(pooled[10:40]) < 0.6 * np.std(alone[10:40])
    assert (pooled[39], pooled[-1]) == pytest.approx((0.02, 0.01), rel=0.1)


@pytest.mark.parametrize('origin', [ORIGIN, None])
def test_every_real_scan_gives_its_ball(data, manifest, origin):
    scans = {name: entry for name, entry in manifest.items() if name.endswith('.xyz')}
    assert scans
    for name, entry in scans.items():
        points = np.loadtxt(data / name)
        roi = hf.Box(entry['roi_min'], entry['roi_max'])
        fit = hf.fit_sphere(points[roi.contains(points)], origin=origin)
        assert np.linalg.norm(fit.center - entry['center']) < 0.11 * entry['radius'], name
        if 'nist' in name:
            assert fit.radius == pytest.approx(0.05, abs=0.0003), name
