import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.jit import new
from hyperfit_ros.sensors.crop import GATE, HIT, WINDOW
from hyperfit_ros.sensors.patch import PATCH, RAY
from hyperfit_ros.sensors.point_times import PointTimes
from hyperfit_ros.sensors.scan import Scan
from test.kernels import run_crop


def cut(points, center, reach, window=None, *, velocity=0.0, may_join=True, **options):
    """Return the ends of the gate's rays, relative to the sensor, and their time."""
    scan, gate, patch = Scan(points, **options), new(GATE), new(PATCH)
    scan.check_times()
    gate['center'], gate['velocity'], gate['may_join'] = center, velocity, may_join
    gate['radius'], gate['reach'] = 1.0, reach
    hits, rays = np.zeros(scan.size, HIT), np.zeros(scan.size, RAY)
    run_crop(scan.record, gate, new(WINDOW) if window is None else window, hits, patch, rays)
    ends = np.column_stack([rays[axis] * rays['range'] for axis in 'xyz'])[: patch['count']]
    return ends @ patch['frame'].T, gate['offset']


def passing(points, center, reach):
    """Return the points whose rays pass within reach of a place."""
    points = np.asarray(points, float).reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
    aside = np.linalg.norm(np.cross(points, center), axis=1) / np.linalg.norm(points, axis=1)
    return points[(aside < reach) & (points @ center > 0)]


def share_read(window):
    return (
        window['rows']['count'] * window['columns']['count'] / window['size']
        if window['period']
        else 1.0
    )


def rows(points):
    return sorted(map(tuple, np.round(points, 7)))


@pytest.mark.parametrize('seed', range(24))
def test_any_layout_and_any_window_give_the_rays_in_the_gate(seed):
    rng = np.random.default_rng(seed)
    shape = [(700,), (1, 700), (700, 1), (7, 100), (100, 7), (26, 26)][seed % 6]
    dtype = np.dtype(rng.choice(['<f4', '>f4', '<f8', '>f8']))
    record = {'names': ['p'], 'formats': [(dtype, 3)], 'offsets': [3], 'itemsize': 29}
    points = np.zeros(shape, record)['p']
    points[...] = rng.normal(size=(*shape, 3))
    points[rng.random(shape) < 0.1] = rng.choice([np.nan, np.inf, -np.inf])
    points = points[::-1] if seed % 5 == 0 else points
    scan, window = Scan(points), new(WINDOW)
    assert scan.record['points']['address'] == points.ctypes.data
    window['size'], window['period'] = scan.size, shape[1] if scan.record['rows'] > 1 else 16
    window['rows'] = rng.integers(0, 7), rng.integers(0, 5)
    window['columns'] = 0, window['period']
    ends, _ = cut(points, (2, 1, 0), 1.5, window)
    assert rows(ends) == rows(passing(points, (2, 1, 0), 1.5))


@pytest.mark.parametrize('order', ['rings', 'firings', 'flat firings', 'flat rings'])
def test_the_window_follows_a_ball_across_the_seam(order):
    lidar, rng = sim.Lidar(rings=16, columns=1024, vertical_fov=(-4, 4)), np.random.default_rng(0)
    window = new(WINDOW)
    for y in np.cumsum(rng.uniform(0, 0.3, 16)) - 1.0:
        points = lidar.scan([sim.Sphere((-3, y, 0), 0.15)], rng).points
        points = points.swapaxes(0, 1) if 'firings' in order else points
        points = points.reshape(-1, 3) if 'flat' in order else points
        ends, _ = cut(points, (-3, y, 0), 0.25, window)
        assert rows(ends) == rows(passing(points, (-3, y, 0), 0.25))
    assert share_read(window) < 0.2


def test_the_window_in_a_flat_cloud_of_rings_takes_in_each_new_ring():
    lidar, rng = sim.Lidar(columns=256, horizontal_fov=(-45, 45)), np.random.default_rng(0)
    window = new(WINDOW)
    for z in np.linspace(0, 0.2, 20):
        points = lidar.scan([sim.Sphere((8, 0, z), 0.1)], rng).points.reshape(-1, 3)
        ends, _ = cut(points, (8, 0, z), 0.2, window)
        assert rows(ends) == rows(passing(points, (8, 0, z), 0.2))
    assert share_read(window) < 0.5


def test_zeros_and_points_at_the_origin_are_missing_returns():
    origin = np.array([-1.1, 0.2, 0.3])
    points = np.array([[0, 0, 0], origin, [0.5, 0, 0]], np.float32)
    ends, _ = cut(points, -origin, 1.0, origin=origin)
    np.testing.assert_allclose(ends + origin, [[0.5, 0, 0]], atol=1e-9)


def test_points_of_a_moving_target_are_moved_to_one_time():
    times = np.linspace(-0.1, 0, 90)
    points = np.array([3.0, 0, 0]) + times[:, None] * (0, 3.0, 0)
    ends, time = cut(points, (3, 0, 0), 0.1, velocity=(0, 3.0, 0), times=times)
    assert time == pytest.approx(-0.05)
    np.testing.assert_allclose(ends, [(3, -0.15, 0)] * 90, atol=2e-4)


@pytest.mark.parametrize('may_join', [False, True])
def test_a_target_on_the_seam_is_seen_at_its_larger_sides_time(may_join):
    points, times = np.tile([-3.0, 0, 0], (40, 1)), np.repeat([0.0, 0.1], [10, 30])
    ends, time = cut(points, (-3, 0, 0), 0.1, may_join=may_join, times=times)
    assert time == pytest.approx(0.1)
    assert len(ends) == (40 if may_join else 30)


def test_absolute_times_left_at_zero_in_missing_returns_do_not_stretch_the_sweep():
    points, raw = np.zeros((5000, 3)), np.zeros(5000)
    points[1000:1200], raw[1000:1200] = 1.0, np.linspace(10.02, 10.03, 200) * 1e9
    times = PointTimes(raw, 1e-9, 10e9)
    assert times.span() == pytest.approx((0.02, 0.03))
    assert Scan(points, times=times).check_times() == pytest.approx((0.02, 0.03))


@pytest.mark.parametrize('turn', range(2, 60, 3))
def test_the_window_keeps_all_staggered_rings_of_a_turning_sensor(turn):
    lidar, rng = sim.Lidar(rings=32, columns=2048, vertical_fov=(-2, 2)), np.random.default_rng(0)
    points = lidar.scan([sim.Sphere((16, 0, 0), 0.15)], rng).points
    points = np.stack([np.roll(ring, 12 * (k % 4), axis=0) for k, ring in enumerate(points)])
    window = new(WINDOW)
    for scan in range(4):
        ends, _ = cut(np.roll(points, scan * turn, axis=1), (16, 0, 0), 0.15, window)
        assert rows(ends) == rows(passing(points, (16, 0, 0), 0.15))
