import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.simulation import clutter

TURN = sim.turned(0.7, 0.5, 0.2)
SOLIDS = [
    sim.Ellipsoid((3, 0, 0), (0.1, 0.3, 0.5), TURN),
    sim.Cylinder((2.7, -0.2, -0.1), (3.3, 0.2, 0.2), 0.2),
    sim.Cuboid((3, 0, 0), (0.3, 0.5, 0.7), TURN),
]


def rays_ahead():
    rays = (1, 0, 0) + np.random.default_rng(0).uniform(-0.25, 0.25, (3000, 3))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@pytest.mark.parametrize('shape', [*SOLIDS, sim.Plane((3, 0, 0), (-1, 0.4, 0.2))])
def test_normals_and_incidence_match_the_slope_of_the_range(shape):
    # Moving the origin by e changes the range by -(n . e) / (n . ray).
    rays, origin = rays_ahead(), np.zeros(3)
    ranges = shape.hit(origin, rays)
    cosines, hit = shape.incidence(origin, rays, ranges), np.isfinite(ranges)
    assert hit.sum() > 100 and not cosines[~hit].any()
    rays, ranges = rays[hit], ranges[hit]
    slope = np.column_stack([shape.hit(step, rays) - ranges for step in 1e-8 * np.eye(3)]) / 1e-8
    expected = 1 / np.linalg.norm(slope, axis=1)
    np.testing.assert_allclose(cosines[hit], expected, atol=1e-4)
    normals = shape.normals(ranges[:, None] * rays)
    np.testing.assert_allclose(normals, slope * expected[:, None], atol=1e-4)


@pytest.mark.parametrize('shape', SOLIDS)
def test_no_ray_that_passes_close_is_overlooked(shape):
    rays = rays_ahead()
    close = shape.may_pass_within(np.zeros(3), rays, 0.03)
    assert close.mean() < 0.5
    for shift in np.random.default_rng(1).standard_normal((30, 3)):
        assert close[np.isfinite(shape.hit(0.03 * shift / np.linalg.norm(shift), rays))].all()


def test_helmeted_people_have_large_heads_and_come_only_when_asked_for():
    scene = clutter.cluttered(np.random.default_rng(0), kinds=['helmeted'])
    heads = [shape for shape in scene if tuple(shape.semi_axes) == (0.15, 0.13, 0.135)]
    assert len(heads) == 12 and all(isinstance(head, sim.Ellipsoid) for head in heads)
    assert 'helmeted' not in clutter.EVERYDAY + clutter.DECOYS
