import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.jit import new
from hyperfit_ros.sensors.patch import PATCH, RAY
from hyperfit_ros.sensors.ray_index import gather, index_rays
from hyperfit_ros.sensors.scan import Scan


def rays_around(points, center, radius, reach, most):
    """Return the patch, and its rays."""
    scan, patch = Scan(points), new(PATCH)
    rays = np.zeros(scan.size, RAY)
    gather(index_rays(scan), tuple(map(float, center)), radius, reach, most, patch, rays)
    return patch, rays[: patch['count']]


@pytest.mark.parametrize(
    'center', [(3, 1, 0.5), (-4, 0.01, 0), (-4, -0.01, 1), (0, 0, 3), (0.1, 0, -3), (0.6, 0.1, 0)]
)
def test_the_index_gives_exactly_the_rays_that_pass_a_place(center):
    rng = np.random.default_rng(0)
    points, center = rng.normal(0, 4, (30_000, 3)), np.array(center, float)
    patch, rays = rays_around(points, center, 0.3, 0.42, 10**6)

    closest = points @ center / np.linalg.norm(points, axis=1)
    aside = np.sqrt(center @ center - closest**2)
    assert sorted(rays['source']) == np.flatnonzero((aside < 0.42) & (closest > 0)).tolist()
    ends = np.column_stack([rays[axis] * rays['range'] for axis in 'xyz'])
    np.testing.assert_allclose(0.3 * ends @ patch['frame'].T, points[rays['source']], atol=1e-9)
    sines = np.hypot(rays['x'], rays['y'])
    assert np.linalg.norm(center) * sines == pytest.approx(aside[rays['source']], abs=1e-9)


def test_rays_are_thinned_evenly_to_about_the_number_asked_for():
    points = sim.OS1_128.scan([sim.Sphere((1, 0, 0), 0.3)], np.random.default_rng(0)).points
    patch, rays = rays_around(points, (1, 0, 0), 0.3, 0.3, 300)
    assert 300 / 2 < len(rays) <= 2 * 300
    assert np.abs([rays['x'].mean(), rays['y'].mean()]).max() * patch['distance'] < 0.05
