"""Things that are not the ball, sizes that are not as given, and easy slips in a call."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import hyperfit_ros as hf
from benchmarks import handheld, sensors
from hyperfit_ros import simulation as sim
from hyperfit_ros.simulation.clutter import placed_ball
from test.fitting.clouds import ORIGIN, covered, scanned, shell
from test.tracking.helpers import PLACE, RADIUS, SECTOR, cap, tracker_of

BALL = sim.Sphere(PLACE, RADIUS)


def cube(rng):
    return sim.on_stand(sim.Cuboid(PLACE, (0.22,) * 3, sim.random_rotation(rng)))


def bollard(rng):
    return [BALL, sim.Cylinder((*PLACE[:2], sim.FLOOR), PLACE, RADIUS)]


@pytest.mark.parametrize('other', [cube, bollard])
def test_a_ball_that_is_swapped_for_something_else_is_not_followed(other):
    for seed in range(10):
        rng, tracker = np.random.default_rng(seed), tracker_of()
        swapped = other(rng)
        for k in range(25):
            scan = SECTOR.scan([*sim.room(), *(sim.on_stand(BALL) if k < 10 else swapped)], rng)
            track = tracker.update(scan.points, k / 10)['ball']
            if not 10 <= k < 15:
                assert bool(track.fit) == (k < 10), (seed, k, track.reason)


def test_a_cube_is_refused_as_a_ball_of_a_given_radius():
    rng = np.random.default_rng(0)
    for _ in range(10):
        with pytest.raises(hf.FitError):
            hf.fit_sphere(scanned(rng, cube(rng), PLACE), origin=ORIGIN, radius=RADIUS)


def test_a_helmet_on_a_body_is_no_ball_and_a_ball_beside_it_is():
    rng, ball = np.random.default_rng(0), sim.Sphere((3, -1, 0), RADIUS)
    lidar = replace(sim.OS1_128, columns=256, horizontal_fov=(-45, 45))
    for _ in range(20):
        feet, yaw = (rng.uniform(2.5, 5), 0.5, sim.FLOOR), rng.uniform(0, 7)
        wearer = sim.person(feet, yaw, head=(0.15, 0.13, 0.135))
        points = lidar.scan([*sim.room(), *wearer, *sim.on_stand(ball)], rng).points
        (fit,) = hf.find_spheres(points, RADIUS)
        assert fit.center == pytest.approx(ball.center, abs=0.02)


def test_the_real_hand_held_sequence_as_filed_gives_no_fit_on_the_person(data):
    tracks = handheld.follow(data, corrected=False, radius=handheld.NOMINAL)
    assert sum(bool(track.fit) for track in tracks) == len(handheld.on_ball(tracks))


@pytest.mark.parametrize('origin', [ORIGIN, None])
@pytest.mark.parametrize('factor', [0.85, 0.9, 1.1, 1.2])
def test_a_given_radius_that_is_off_is_named_and_covered(factor, origin):
    rng, hits = np.random.default_rng(1), []
    for _ in range(10):
        points = scanned(rng, sim.on_stand(BALL), PLACE, 0.3)
        fit = hf.fit_sphere(points, origin=origin, radius=factor * RADIUS)
        assert fit.radius == factor * RADIUS
        assert fit.measured_radius == pytest.approx(RADIUS, abs=0.012)
        hits.append(covered(fit.center - PLACE, fit.covariance))
        assert not fit.warnings or f'{fit.measured_radius:.4g}' in fit.warnings[0]
    assert fit.warnings
    assert sum(hits) >= 8


def test_a_tracks_covariances_cover_a_given_radius_that_is_a_little_off():
    rng, tracker = np.random.default_rng(2), tracker_of(radius=1.05 * RADIUS)
    scans = (SECTOR.scan([*sim.room(), *sim.on_stand(BALL)], rng) for _ in range(40))
    tracks = [tracker.update(scan.points, k / 10)['ball'] for k, scan in enumerate(scans)][10:]
    assert np.mean([covered(t.fit.center - PLACE, t.fit.covariance) for t in tracks]) >= 0.9
    assert np.mean([covered(t.center - PLACE, t.covariance) for t in tracks]) >= 0.9


@pytest.mark.parametrize('origin', [ORIGIN, None])
def test_a_diameter_or_full_axes_are_refused(origin):
    rng = np.random.default_rng(3)
    points = scanned(rng, [BALL], PLACE, 0.3)
    with pytest.raises(hf.FitError, match='out of bounds'):
        hf.fit_sphere(points, origin=origin, radius=2 * RADIUS)
    egg = (
        sim.ELLIPSOID_SCENE.view(rng).points if origin else shell(rng, 400, (0.15, 0.2, 0.3), 0.005)
    )
    with pytest.raises(hf.FitError):
        hf.fit_ellipsoid(egg, origin=origin, semi_axes=(0.3, 0.4, 0.6))


def test_a_tight_crop_of_a_real_scan_without_an_origin_is_right(data, manifest):
    for name, entry in ((name, entry) for name, entry in manifest.items() if 'elte' in name):
        points = np.loadtxt(data / name)
        near = np.linalg.norm(points - entry['center'], axis=1) < 1.25 * entry['radius']
        assert np.linalg.norm(hf.fit_sphere(points[near]).center - entry['center']) < 0.012, name


def test_the_order_of_a_scans_points_does_not_matter():
    rng = np.random.default_rng(4)
    for _ in range(10):
        ball, scene = placed_ball(rng, RADIUS, rng.uniform(2, 4), 'held')
        points = sim.OS1_128.scan(scene, rng, window=sim.OS1_128.window(ball.center, 1)).returns()
        centers = [
            [hf.find_spheres(cloud, RADIUS)[0].center, tracker_of().update(cloud, 0)['ball'].center]
            for cloud in (points, rng.permutation(points))
        ]
        np.testing.assert_allclose(*centers, atol=1e-6)


def test_a_fourth_column_gets_a_warning():
    rng = np.random.default_rng(5)
    assert 'points[:, :3]' in hf.fit_sphere(shell(rng, 200, (1,) * 4)).warnings[0]
    assert hf.fit_sphere(shell(rng)).warnings == ()


def test_times_in_milliseconds_are_an_error():
    with pytest.raises(ValueError, match='seconds'):
        tracker_of().update(cap(), 0.0, times=np.linspace(0, 100, 200))


def test_a_mask_is_obeyed():
    both = np.vstack([cap(), cap(1, (2, -1, 0), 400)])
    points = np.ma.masked_array(both, np.repeat(np.arange(600) >= 200, 3))
    for center in (
        hf.fit_sphere(points).center,
        hf.fit_sphere(points, origin=ORIGIN).center,
        *(fit.center for fit in hf.find_spheres(points, RADIUS)),
        tracker_of().update(points, 0.0)['ball'].center,
    ):
        assert center == pytest.approx(PLACE, abs=0.01)


def test_threads_may_share_a_tracker_and_a_track_cannot_change_it():
    tracker, clouds = tracker_of(), [cap(k, count=200 + 100 * k) for k in range(8)]

    def feed(sensor):
        for k in range(100):
            track = tracker.update(clouds[k % 8], k / 1000, sensor=sensor)['ball']
            track.rotation[:] = track.center[:] = 0
        return track

    with ThreadPoolExecutor(2) as pool:
        for track in pool.map(feed, 'ab'):
            assert track.center == pytest.approx(PLACE, abs=0.005)
            np.testing.assert_array_equal(track.rotation, np.eye(3))


def test_dual_returns_give_the_error_bars_of_single_ones():
    points = scanned(np.random.default_rng(6), sim.on_stand(BALL), PLACE, 0.3)
    single, dual = (hf.fit_sphere(p, origin=ORIGIN) for p in (points, np.repeat(points, 2, axis=0)))
    np.testing.assert_allclose(dual.covariance.diagonal(), single.covariance.diagonal(), rtol=0.1)


def test_a_pillar_that_two_rings_cross_where_a_ball_would_is_seldom_taken_for_one():
    rng, found = np.random.default_rng(7), 0
    for unit in range(100):
        x = rng.uniform(5.5, 7.5)
        scene = [sim.ground(), sim.Cylinder((x, 0, sim.FLOOR), (x, 0, rng.uniform(-0.3, 2)), 0.25)]
        points = sensors.another_unit(sensors.VLP_16, unit).scan(scene, rng).points
        found += bool(hf.find_spheres(points, 0.25))
    assert found == 0
