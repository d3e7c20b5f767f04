from dataclasses import replace

import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros import simulation as sim
from hyperfit_ros.fitting import Size
from hyperfit_ros.simulation.clutter import SUPPORTS, cluttered, placed_ball
from hyperfit_ros.tracking.detection import search

ORIGIN = np.zeros(3)
AHEAD = replace(sim.OS1_128, columns=256, horizontal_fov=(-45, 45))
AXES = (0.15, 0.2, 0.3)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def around(ball, scene, rng, lidar=sim.OS1_128):
    return lidar.scan(scene, rng, window=lidar.window(ball.center, 1.5)).points


def assert_only(fits, *centers, within=0.02):
    assert len(fits) == len(centers)
    for center in centers:
        assert min(np.linalg.norm(fit.center - center) for fit in fits) < within


@pytest.mark.parametrize('support', SUPPORTS)
def test_a_ball_is_found_beside_a_person_and_a_pillar_however_it_is_carried(rng, support):
    for distance in (3, 4, 5):
        ball, scene = placed_ball(rng, 0.15, distance, support)
        assert_only(hf.find_spheres(around(ball, scene, rng), 0.15), ball.center)


@pytest.mark.parametrize(
    ('lidar', 'radius', 'distance'),
    [
        (sim.VLP_16, 0.25, 3),
        (sim.MID_360, 0.25, 3),
        (sim.OS1_64, 0.15, 3),
        (sim.OS1_128, 0.0725, 2),
        (replace(sim.OS1_128, range_noise=0, mixed_returns=0), 0.15, 4),
        (sim.Lidar(400, 4000, range_noise=0.002, beam_width=0.02), 0.3, 2),
    ],
)
def test_any_ray_pattern_will_do(rng, lidar, radius, distance):
    ball, scene = placed_ball(rng, radius, distance)
    assert_only(hf.find_spheres(around(ball, scene, rng, lidar), radius), ball.center, within=0.03)


def test_order_attitude_and_place_of_the_sensor_do_not_matter(rng):
    ball, scene = placed_ball(rng, 0.15, 4)
    points = rng.permutation(sim.OS1_128.scan(scene, rng).returns())
    x, y, _ = ball.center
    overhead = sim.turned(0, -np.pi / 2) @ sim.turned(-np.arctan2(y, x))
    behind = sim.turned(np.pi - np.arctan2(y, x))
    for turn in (overhead, behind, sim.random_rotation(rng)):
        origin = np.array([5e5, 5e6, 100])
        fits = hf.find_spheres(points @ turn.T + origin, 0.15, origin=origin)
        assert_only(fits, turn @ ball.center + origin)


@pytest.mark.parametrize('scale', [1e-6, 1e6])
def test_units_do_not_matter(rng, scale):
    view = sim.SPHERE_SCENES[1].view(rng)
    fits = hf.find_spheres(scale * view.points, scale * 0.25)
    assert_only(fits, scale * view.target.center, within=scale * 0.02)


@pytest.mark.parametrize('scene', sim.SPHERE_SCENES, ids=lambda scene: scene.name)
def test_a_cloud_that_is_already_cropped_gives_its_ball(rng, scene):
    found = [len(hf.find_spheres(scene.view(rng).points, scene.radius)) for _ in range(20)]
    assert found.count(1) >= 17


def test_a_ball_against_the_sky_is_found(rng):
    ball = sim.Sphere((4, 0, 0.6), 0.15)
    scene = [sim.ground(), *sim.on_stand(ball), sim.Cylinder((4, 0.5, -1), (4, 0.5, 3), 0.15)]
    assert_only(hf.find_spheres(AHEAD.scan(scene, rng).points, 0.15), ball.center)


def test_a_ball_that_is_nearly_half_hidden_is_found(rng):
    ball = sim.Sphere((3, 0, 0), 0.15)
    scene = [*sim.room(), ball, sim.Cuboid((2, 0.215, 0), (0.05, 0.4, 2))]
    assert_only(hf.find_spheres(AHEAD.scan(scene, rng).points, 0.15), ball.center)


def test_a_range_finds_balls_of_each_size_in_it_even_if_they_touch(rng):
    balls = [sim.Sphere((3, y, 0), r) for y, r in ((-1, 0.35), (0, 0.15), (0.3, 0.15), (1.5, 0.6))]
    fits = hf.find_spheres(AHEAD.scan([*sim.room(), *balls], rng).points, (0.12, 0.4))
    assert_only(fits, *(ball.center for ball in balls[:3]))
    assert sorted(fit.radius for fit in fits) == pytest.approx([0.15, 0.15, 0.35], abs=0.01)


@pytest.mark.parametrize(('nominal', 'count'), [(0.18, 0), (0.225, 1), (0.275, 1), (0.35, 0)])
def test_a_nominal_radius_may_be_a_tenth_off_but_not_a_third(rng, nominal, count):
    points = AHEAD.scan([*sim.room(), *sim.on_stand(sim.Sphere((3, 0, 0), 0.25))], rng).points
    assert [fit.radius for fit in hf.find_spheres(points, nominal)] == [nominal] * count


@pytest.mark.parametrize('size', [Size.of(semi_axes=AXES), Size.of(semi_axis_range=(0.1, 0.4))])
def test_an_ellipsoid_is_found_at_any_attitude(rng, size):
    for _ in range(5):
        target = sim.Ellipsoid((3, 0.3, 0), AXES, sim.random_rotation(rng))
        scene = [*sim.demo_room().still, *sim.on_stand(target)]
        fits = search(AHEAD.scan(scene, rng).points, ORIGIN, size).fits
        assert_only(fits, target.center, within=0.04)
        assert fits[0].semi_axes == pytest.approx(AXES, abs=0.04)


@pytest.mark.parametrize('lidar', [sim.OS1_128, sim.VLP_16])
def test_clutter_gives_nothing(rng, lidar):
    for _ in range(12):
        assert hf.find_spheres(lidar.scan(cluttered(rng), rng).points, 0.15) == []


def test_heads_are_not_balls_but_a_ball_of_their_size_is(rng):
    for yaw in np.linspace(0, np.pi, 6):
        balls = [sim.Sphere((2.5, -1, 0), 0.1), sim.Sphere((2.9, 1, sim.FLOOR + 0.1), 0.1)]
        scene = [
            *sim.room(),
            *sim.person((3, 0, sim.FLOOR), yaw),
            *sim.on_stand(balls[0]),
            balls[1],
        ]
        fits = hf.find_spheres(replace(AHEAD, range_noise=0.01).scan(scene, rng).points, 0.1)
        assert_only(fits, *(ball.center for ball in balls))


def test_a_true_sphere_on_a_body_is_refused_as_a_head(rng):
    dummy = [sim.Sphere((3, 0, 0.6), 0.1), sim.Cylinder((3, 0, -1), (3, 0, 0.48), 0.2)]
    found = search(AHEAD.scan([*sim.room(), *dummy], rng).points, ORIGIN, Size.of(radius=0.1))
    assert found.fits == [] and 'head' in found.reason


@pytest.mark.parametrize(
    'thing', [sim.Cuboid((3, 0, 0), (0.1, 0.6, 0.6)), sim.Cylinder((3, 0, -3), (3, 0, 3), 0.15)]
)
def test_a_wall_patch_or_a_pole_gives_nothing_within_radius_bounds(rng, thing):
    for _ in range(10):
        assert hf.find_spheres(AHEAD.scan([thing], rng).points, (0.1, 0.2)) == []


def test_a_ball_is_found_among_four_times_as_many_floor_points_and_the_floor_alone_is_not(rng):
    ball = sim.Sphere((3, 0, sim.FLOOR + 0.15), 0.15, sim.BALL)
    scan = AHEAD.scan([sim.ground(), ball], rng)
    near = np.abs(scan.points - ball.center).max(axis=-1) < 0.75
    assert np.mean(scan.labels[near] != sim.BALL) > 0.8
    assert_only(hf.find_spheres(scan.points[near], 0.15), ball.center)
    assert hf.find_spheres(AHEAD.scan([sim.ground()], rng).points[near], 0.15) == []


def test_points_sampled_without_regard_to_sight_give_the_ball_without_an_origin(rng):
    center, directions = np.array([3, 0, -0.85]), rng.normal(size=(400, 3))
    ball = center + 0.15 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    floor = rng.uniform((2, -1, -1), (4, 1, -1), (1600, 3))
    points = np.vstack([ball, floor]) + rng.normal(0, 0.005, (2000, 3))
    assert_only(hf.find_spheres(points, 0.15, origin=None), center)


@pytest.mark.parametrize('surroundings', [[], sim.room()])
def test_a_ball_that_one_ring_crosses_is_named_and_not_placed(rng, surroundings):
    ball = sim.Sphere((5, 0, 5 * np.tan(np.radians(1))), 0.1)
    found = search(sim.VLP_16.scan([*surroundings, ball], rng).points, ORIGIN, Size.of(radius=0.1))
    assert found.fits == []
    assert 'one ring' in found.reason


def test_keep_and_limit_choose_among_balls(rng):
    balls = [sim.Sphere((3, y, 0), 0.15) for y in (-1, 1)]
    points, size = AHEAD.scan([*sim.room(), *balls], rng).points, Size.of(radius=0.15)
    found = search(points, ORIGIN, size, keep=lambda centers: centers[:, 1] > 0)
    assert_only(found.fits, balls[1].center)
    assert found.reason == ''
    assert (found.counts['points'], found.counts['accepted']) == (128 * 256, 1)
    assert len(search(points, ORIGIN, size, limit=1).fits) == 1


def test_missing_returns_and_foreign_layouts_change_nothing(rng):
    points = sim.SPHERE_SCENES[0].view(rng).points.astype('f4')
    junk = np.repeat([[0, 0, 0], [np.nan, 0, 0], [np.inf, 1, -np.inf], [3e38] * 3], 500, axis=0)
    padded = np.zeros((len(points) + len(junk), 7), '>f4')
    padded[:, 1:4] = np.vstack([junk, points])
    clean, dirty = hf.find_spheres(points, 0.15), hf.find_spheres(padded[:, 1:4], 0.15)
    assert_only(dirty, clean[0].center, within=1e-9)


@pytest.mark.parametrize(
    ('points', 'words'),
    [
        ([], 'no points'),
        (np.full((4, 5, 3), np.nan), 'no points'),
        ([[1, 2, 3]], 'too few points'),
        (np.ones((5000, 3)), ''),
        (np.outer(np.arange(5000.0), (0, 0, 1)), ''),
        (np.random.default_rng(0).normal(size=(20_000, 3)), ''),
    ],
)
def test_degenerate_clouds_give_a_reason_and_no_ball(points, words):
    for size in (Size.of(radius=0.15), Size.of(radius=(0, np.inf)), Size.of(semi_axes=AXES)):
        found = search(points, ORIGIN, size)
        assert found.fits == [] and found.reason and words in found.reason


@pytest.mark.parametrize(
    ('points', 'radius', 'origin', 'words'),
    [
        (np.ones((9, 2)), 0.1, ORIGIN, 'shape'),
        (np.ones((9, 3)), -0.1, ORIGIN, 'radius'),
        (np.ones((9, 3)), 0.1, (0, np.nan, 0), 'origin'),
    ],
)
def test_a_wrong_call_is_named(points, radius, origin, words):
    with pytest.raises(ValueError, match=words):
        hf.find_spheres(points, radius, origin=origin)
