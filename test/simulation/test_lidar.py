from dataclasses import replace

import numpy as np
import pytest

from hyperfit_ros import simulation as sim

EXACT = sim.Lidar(64, 512, range_noise=0, mixed_returns=0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_returns_lie_on_each_kind_of_shape(rng):
    turn = sim.turned(0.4, 0.3, 0.2)
    scene = [
        sim.Ellipsoid((3, 0, 0), (0.2, 0.3, 0.5), turn, label=1),
        sim.Cylinder((0, 3, -5), (0, 3, 5), 0.3, label=2),
        sim.Cuboid((-3, 0, 0), (1, 1, 1), turn, label=3),
        sim.ground(),
    ]
    scan = EXACT.scan(scene, rng)
    floor, egg, pillar, box = (scan.points[scan.labels == label] for label in range(4))
    assert min(map(len, (floor, egg, pillar, box))) > 100
    assert floor[:, 2] == pytest.approx(-1, abs=1e-4)
    unit = (egg - (3, 0, 0)) @ turn / (0.2, 0.3, 0.5)
    assert np.linalg.norm(unit, axis=1) == pytest.approx(1, abs=1e-4)
    assert np.hypot(pillar[:, 0], pillar[:, 1] - 3) == pytest.approx(0.3, abs=1e-4)
    assert np.abs((box + (3, 0, 0)) @ turn).max(axis=1) == pytest.approx(0.5, abs=1e-4)
    assert np.isnan(scan.points[scan.labels == sim.NO_RETURN]).all()


def test_each_point_sees_sensor_and_target_at_its_own_time(rng):
    def pose(t):
        return sim.rigid((t - 5, 0, 0), sim.turned(0.5 * (t - 5)))

    ball = sim.Moving([sim.Sphere((0, 0, 0), 0.3, sim.BALL)], lambda t: (-3, 3 * (t - 5), 0))
    scan = EXACT.scan([ball], rng, 5.0, pose)
    seen = scan.labels == sim.BALL
    assert np.ptp(scan.times[seen]) > 0.09
    for point, time in zip(scan.points[seen], 5 + scan.times[seen], strict=True):
        offset = (pose(time) @ [*point, 1])[:3] - ball.position(time)
        assert np.linalg.norm(offset) == pytest.approx(0.3, abs=1e-4)


def test_background_and_window_change_no_point(rng):
    demo = sim.demo_room()
    whole = EXACT.scan([*demo.still, demo.ball], rng)
    window = EXACT.window(demo.ball.position(0.05), 0.3)
    part = EXACT.scan([demo.ball], rng, window=window, background=EXACT.background(demo.still, rng))
    assert np.array_equal(part.points, whole.points[:, window])
    assert (part.labels == sim.BALL).sum() == (whole.labels == sim.BALL).sum() > 0


def test_mixed_returns_form_a_skirt_behind_the_rim(rng):
    scene = [sim.Sphere((3, 0, 0), 0.3), sim.Plane((6, 0, 0), (1, 0, 0))]
    scan = replace(sim.OS1_128, range_noise=0).scan(scene, rng)
    x, y, z = scan.points[scan.mixed].T
    assert len(x) > 10
    assert np.hypot(y, z) / x == pytest.approx(0.1, abs=0.012)
    assert x.min() > 2.8 and 3.3 < x.max() < 3.55


@pytest.mark.parametrize(('index', 'count'), [(0, 76), (2, 49)])
def test_named_scenes_put_the_expected_points_on_the_ball(rng, index, count):
    scene = sim.SPHERE_SCENES[index]
    scene = replace(scene, lidar=replace(scene.lidar, mixed_returns=0))
    counts = [scene.view(rng).on_target.sum() for _ in range(20)]
    assert np.mean(counts) == pytest.approx(count, rel=0.05)
