import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros import simulation as sim
from test.fitting.clouds import ORIGIN, scanned, shell, zone

CENTER = np.array([4.0, 0.1, 0.0])
NOT_BALLS = {
    'plane': sim.Plane(CENTER, (0.9, 0.4, 0)),
    'pole': sim.Cylinder(CENTER - (0, 0, 2), CENTER + (0, 0, 2), 0.15),
}


@pytest.mark.parametrize('cause', NOT_BALLS)
@pytest.mark.parametrize('radius', [None, 0.15, (0.1, 0.2)])
def test_a_wall_and_a_pole_are_named(cause, radius):
    rng = np.random.default_rng(0)
    for _ in range(5):
        with pytest.raises(hf.FitError, match=cause):
            hf.fit_sphere(scanned(rng, [NOT_BALLS[cause]], CENTER), origin=ORIGIN, radius=radius)


@pytest.mark.parametrize('stand', [False, True])
def test_one_ring_gives_no_confident_height(stand):
    ball = sim.Sphere((5, 0, 0.07), 0.1)
    scene = sim.on_stand(ball) if stand else [ball]
    points = scanned(np.random.default_rng(1), scene, ball.center, 0.25, sim.VLP_16)
    with pytest.raises(hf.FitError, match='one ring'):
        hf.fit_sphere(points, origin=ORIGIN, radius=0.1)


@pytest.mark.parametrize('radius', [(0.1, 0.2), (0.3, 0.5), 0.12])
def test_a_radius_out_of_bounds(radius):
    view = sim.SPHERE_SCENES[1].view(np.random.default_rng(2))
    with pytest.raises(hf.FitError, match='out of bounds|past the rim'):
        hf.fit_sphere(view.points, origin=ORIGIN, radius=radius)


@pytest.mark.parametrize('fit', [hf.fit_sphere, hf.fit_ellipsoid])
@pytest.mark.parametrize(
    ('points', 'cause'),
    [
        ([], 'no points'),
        (np.full((50, 3), np.nan), 'no points'),
        (np.eye(3), 'too few points: 3'),
        (np.ones((50, 3)), 'coincide'),
        (np.outer(np.arange(50), (1, 2, 3)), 'plane'),
        (np.random.default_rng(3).uniform(-1, 1, (500, 3)), 'surface|clutter'),
        (np.random.default_rng(3).normal(size=(500, 3)), 'surface|clutter'),
        (zone(np.random.default_rng(3), 0, 0, (1, 1, 1), 0.01), 'ring'),
    ],
)
def test_no_shape_at_all(fit, points, cause):
    with pytest.raises(hf.FitError, match=cause):
        fit(points)


def test_what_does_not_determine_an_ellipsoid():
    rng = np.random.default_rng(4)
    tube = np.column_stack([shell(rng, 600, (1, 1.5), 0.01), rng.uniform(-2, 2, 600)])
    sheet = rng.uniform(-1, 1, (600, 3)) * (1, 1, 0.01)
    caps = [zone(rng, low, 1, (0.9, 1, 1.2), 0.01) for low in (0.87, 0.9, 0.97)]
    for points, cause in ((tube, 'cylinder'), (sheet, 'plane'), *((cap, 'cap') for cap in caps)):
        with pytest.raises(hf.FitError, match=cause):
            hf.fit_ellipsoid(points)


def test_semi_axes_out_of_bounds():
    with pytest.raises(hf.FitError, match='out of bounds'):
        hf.fit_ellipsoid(shell(np.random.default_rng(5), 500, (1, 2, 3)), semi_axis_range=(1, 2.5))
