"""A comparison is only fair if the peers work."""

import numpy as np
import pytest

from benchmarks import synthetic
from benchmarks.peers import least_squares, lesouple, zhao


@pytest.mark.parametrize('dimension', [2, 3])
@pytest.mark.parametrize(
    'fit', [lesouple.fit_sphere, least_squares.algebraic_sphere, least_squares.geometric_sphere]
)
def test_sphere_peers_recover_the_truth(fit, dimension):
    points, truth, _ = synthetic.lesouple_sample(np.random.default_rng(1), dimension, 1e-4)
    found = fit(points)
    np.testing.assert_allclose(
        [*found.center, found.radius], [*truth.center, truth.radius], atol=0.01
    )


@pytest.mark.parametrize(
    ('fit', 'outliers', 'tolerance'),
    [
        (least_squares.algebraic_ellipsoid, 0, 0.05),
        (least_squares.geometric_ellipsoid, 0, 0.02),
        (lambda points: least_squares.geometric_ellipsoid(points, 'huber'), 0.05, 0.03),
        (lambda points: least_squares.geometric_ellipsoid(points, 'tukey'), 0.15, 0.02),
        (zhao.fit_ellipsoid, 0.5, 0.08),
    ],
)
def test_ellipsoid_peers_recover_the_truth(fit, outliers, tolerance):
    points, truth, _ = synthetic.ellipsoid_case(np.random.default_rng(1), 3, 0.03, outliers)
    found = fit(points)
    np.testing.assert_allclose(found.center, truth.center, atol=tolerance)
    np.testing.assert_allclose(found.shape, truth.shape, atol=tolerance)


def test_distances_to_an_ellipsoid_match_a_dense_search():
    points, truth, _ = synthetic.ellipsoid_case(np.random.default_rng(2), 3, 0.5, 0.5, count=10)
    surface = truth.center + zhao.grid(100_000) @ truth.shape
    nearest = [np.linalg.norm(surface - point, axis=1).min() for point in points]
    distances, _, _ = least_squares.nearest_on_ellipsoid(points, truth.center, truth.shape)
    np.testing.assert_allclose(np.abs(distances), nearest, atol=0.01)
