import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking.detection.rays import DEPTH, INDEX, X, Y, rays_around, sort_rays


@pytest.mark.parametrize(
    'center', [(3, 1, 0.5), (-4, 0.01, 0), (-4, -0.01, 1), (0, 0, 3), (0.1, 0, -3), (0.6, 0.1, 0)]
)
def test_the_index_gives_exactly_the_rays_that_pass_a_shape(center):
    rng = np.random.default_rng(0)
    points, center = rng.normal(0, 4, (30_000, 3)), np.array(center, float)
    turn = sim.random_rotation(rng)
    shape = turn * (0.2, 0.3, 0.4) @ turn.T
    rays = sort_rays(points, np.zeros(3))
    seen = rays_around(rays, center, shape, 1.4, 10**6)
    sources = rays.sources[seen[:, INDEX].astype(int)]

    ends, middle = points @ np.linalg.inv(shape), center @ np.linalg.inv(shape)
    lengths = np.linalg.norm(ends, axis=1)
    closest = ends @ middle / lengths
    aside = np.sqrt(middle @ middle - closest**2)
    assert sorted(sources) == np.flatnonzero((aside < 1.4) & (closest > 0)).tolist()
    assert np.hypot(seen[:, X], seen[:, Y]) == pytest.approx(aside[sources], abs=1e-4)
    assert seen[:, DEPTH] == pytest.approx((lengths - closest)[sources], abs=1e-4)


def test_rays_are_thinned_evenly_to_the_room_that_is_given():
    points = sim.OS1_128.scan([sim.Sphere((1, 0, 0), 0.3)], np.random.default_rng(0)).points
    seen = rays_around(sort_rays(points, np.zeros(3)), np.eye(3)[0], 0.3 * np.eye(3), 1.0, 300)
    assert 150 < len(seen) <= 300
    assert np.abs(seen[:, :DEPTH].mean(axis=0)).max() < 0.05
