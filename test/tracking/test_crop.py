import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import PointTimes
from hyperfit_ros.tracking.strided import ADDRESS, layout_of
from hyperfit_ros.tracking.sweep import Scratch, Sweep, gate


def sweep_of(points, times=None, pose=None, origin=(0, 0, 0)):
    return Sweep(points, 10.0, times, pose, '', origin, Scratch())


def within(points, center, reach):
    points = np.asarray(points, float).reshape(-1, 3)
    return points[np.linalg.norm(points - center, axis=1) <= reach]


def rows(points):
    return sorted(map(tuple, np.round(points, 9)))


@pytest.mark.parametrize('seed', range(24))
def test_any_layout_and_any_window_give_the_points_in_the_gate(seed):
    rng = np.random.default_rng(seed)
    shape = [(700,), (1, 700), (700, 1), (7, 100), (100, 7), (26, 26)][seed % 6]
    dtype = np.dtype(rng.choice(['<f4', '>f4', '<f8', '>f8']))
    record = {'names': ['p'], 'formats': [(dtype, 3)], 'offsets': [3], 'itemsize': 29}
    points = np.zeros(shape, record)['p']
    points[...] = rng.normal(size=(*shape, 3))
    points[rng.random(shape) < 0.1] = rng.choice([np.nan, np.inf, -np.inf])
    points = points[::-1] if seed % 5 == 0 else points
    assert layout_of(points)[ADDRESS] == points.ctypes.data
    window = (float(rng.integers(-5, 50)), float(rng.integers(0, 9)))
    (patch,) = sweep_of(points).cut([gate([0.2, 0.1, 0.0], 0.0, 1.0, 1.5, window=window)])
    assert rows(patch.points) == rows(within(points, (0.2, 0.1, 0), 1.5))


@pytest.mark.parametrize('order', ['rings', 'firings', 'flat firings', 'flat rings'])
def test_the_window_follows_a_ball_across_the_seam(order):
    lidar, rng = sim.Lidar(rings=16, columns=1024, vertical_fov=(-4, 4)), np.random.default_rng(0)
    window = (0.0, 0.0)
    for y in np.cumsum(rng.uniform(0, 0.3, 16)) - 1.0:
        points = lidar.scan([sim.Sphere((-3, y, 0), 0.15)], rng).points
        points = points.swapaxes(0, 1) if 'firings' in order else points
        points = points.reshape(-1, 3) if 'flat' in order else points
        (patch,) = sweep_of(points).cut([gate([-3, y, 0.0], 0.0, 0.15, 0.25, window=window)])
        assert rows(patch.points) == rows(within(points, (-3, y, 0), 0.25))
        window = patch.window
    assert (window[1] > 0) == (order != 'flat rings')


def test_the_window_in_a_flat_cloud_of_rings_takes_in_each_new_ring():
    lidar, rng = sim.Lidar(columns=256, horizontal_fov=(-45, 45)), np.random.default_rng(0)
    window = (0.0, 0.0)
    for z in np.linspace(0, 0.2, 20):
        points = lidar.scan([sim.Sphere((8, 0, z), 0.1)], rng).points.reshape(-1, 3)
        (patch,) = sweep_of(points).cut([gate([8.0, 0.0, z], 0.0, 0.1, 0.2, window=window)])
        assert rows(patch.points) == rows(within(points, (8, 0, z), 0.2))
        window = patch.window
    assert window[1] > 0


def test_overlapping_gates_share_no_point_and_lose_none():
    points = np.random.default_rng(0).normal(size=(3000, 3))
    centers = [[0.3, 0.0, 0.0], [-0.3, 0.1, 0.0], [2.0, 2.0, 0.0]]
    patches = sweep_of(points).cut([gate(center, 0.0, 0.3, 0.6) for center in centers])
    expected = np.unique(np.vstack([within(points, center, 0.6) for center in centers]), axis=0)
    assert rows(np.vstack([patch.points for patch in patches])) == rows(expected)


def test_missing_returns_are_dropped_before_the_pose_is_applied():
    origin = np.array([0.1, 0.2, 0.3])
    points = np.array([[0, 0, 0], origin, [0.5, 0, 0]], np.float32)
    sweep = sweep_of(points, pose=sim.rigid((1, 2, 3)), origin=origin)
    (patch,) = sweep.cut([gate([1.0, 2.0, 3.0], 0.0, 1.0, 1.0)])
    np.testing.assert_allclose(patch.points, [[1.5, 2, 3]])
    np.testing.assert_allclose(patch.origin, (1.1, 2.2, 3.3))


def test_points_of_a_moving_target_are_moved_to_one_time():
    times = np.linspace(-0.1, 0, 90)
    points = np.array([3.0, 0, 0]) + times[:, None] * (0, 3.0, 0)
    (patch,) = sweep_of(points, times).cut([gate([3.0, 0, 0], 0.0, 0.1, 0.1, (0, 3.0, 0))])
    assert patch.time == pytest.approx(9.95)
    np.testing.assert_allclose(patch.points, [(3, -0.15, 0)] * 90, atol=1e-9)


@pytest.mark.parametrize('may_join', [False, True])
def test_a_target_on_the_seam_is_seen_at_its_larger_sides_time(may_join):
    times = np.repeat([0.0, 0.1], [10, 30])
    sweep = sweep_of(np.tile([-3.0, 0, 0], (40, 1)), times)
    (patch,) = sweep.cut([gate([-3.0, 0, 0], 0.0, 0.1, 0.1, may_join=may_join)])
    assert patch.time == pytest.approx(10.1)
    assert len(patch.points) == (40 if may_join else 30)


def test_absolute_times_left_at_zero_in_missing_returns_do_not_stretch_the_sweep():
    points, raw = np.zeros((5000, 3)), np.zeros(5000)
    points[1000:1200], raw[1000:1200] = 1.0, np.linspace(10.02, 10.03, 200) * 1e9
    times = PointTimes(raw, 1e-9, 10e9)
    assert times.span() == pytest.approx((0.02, 0.03))
    assert sweep_of(points, times).middle == pytest.approx(10.025)
