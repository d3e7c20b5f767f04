import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hyperfit_ros as hf
from benchmarks.peers.least_squares import geometric_ellipsoid
from benchmarks.synthetic import ELLIPSOID_CASES, ellipsoid_case, ellipsoid_sample
from hyperfit_ros import simulation as sim
from hyperfit_ros.fitting.shell.ellipsoid_start import rdos
from test.fitting.clouds import ORIGIN, covered, rms, shell, zone


@pytest.mark.parametrize('case', ELLIPSOID_CASES)
def test_among_outliers_as_good_as_least_squares_on_the_true_inliers(case):
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        points, truth, inlier = ellipsoid_case(rng, *case)
        fits = hf.fit_ellipsoid(points), geometric_ellipsoid(points[inlier], 'linear', truth)
        errors.append([[f.center - truth.center, f.semi_axes - truth.semi_axes] for f in fits])
    for part in range(2):
        assert rms(np.array(errors)[:, 0, part]) < 1.3 * rms(np.array(errors)[:, 1, part])


@pytest.mark.parametrize('semi_axes', [(1, 3), (1, 2, 3), (1, 1.5, 2, 3)])
@pytest.mark.parametrize('known', [False, True])
def test_axes_ascend_in_a_proper_rotation(semi_axes, known):
    sample = ellipsoid_sample(np.random.default_rng(1), semi_axes, 400, 0.02, outliers=0.3)
    fit = hf.fit_ellipsoid(sample.points, semi_axes=semi_axes[::-1] if known else None)
    np.testing.assert_allclose(fit.semi_axes, semi_axes, atol=0 if known else 0.02)
    np.testing.assert_allclose(fit.shape, sample.truth.shape, atol=0.02)
    assert np.linalg.det(fit.rotation) == pytest.approx(1)


@pytest.mark.parametrize(('semi_axes', 'limit'), [(None, 0.01), ((0.15, 0.2, 0.3), 0.0025)])
def test_one_lidar_view(semi_axes, limit):
    rng, errors, hits = np.random.default_rng(2), [], []
    for _ in range(60):
        view = sim.ELLIPSOID_SCENE.view(rng)
        fit = hf.fit_ellipsoid(view.points, origin=ORIGIN, semi_axes=semi_axes)
        errors.append(fit.center - view.target.center)
        hits.append(covered(errors[-1], fit.covariance))
    assert np.median(np.linalg.norm(errors, axis=1)) < limit
    assert np.mean(hits) >= 0.9


def test_covariances_match_the_scatter_of_repeated_fits():
    rng, turn = np.random.default_rng(3), Rotation.from_rotvec([0.4, -0.7, 0.2]).as_matrix()
    first = hf.fit_ellipsoid(shell(rng, 300, (1, 1.3, 3)) @ turn.T)
    fits = [hf.fit_ellipsoid(shell(rng, 300, (1, 1.3, 3)) @ turn.T, init=first) for _ in range(200)]
    turns = Rotation.from_matrix([fit.rotation @ first.rotation.T for fit in fits]).as_rotvec()
    poses = np.column_stack([[f.center for f in fits], [f.semi_axes for f in fits], turns])
    shapes = np.array([[*f.center, *f.shape[np.triu_indices(3)]] for f in fits])
    for values, covariance in ((poses, first.covariance), (shapes, first.shape_covariance)):
        ratios = np.linalg.eigvals(np.linalg.solve(covariance, np.cov(values.T))).real
        assert 0.45 < ratios.min() < ratios.max() < 1.9


@pytest.mark.parametrize('semi_axes', [None, (1, 1, 2)])
def test_a_spheroids_spin_has_a_large_variance(semi_axes):
    fit = hf.fit_ellipsoid(shell(np.random.default_rng(4), 500, (1, 1, 2)), semi_axes=semi_axes)
    tilt_x, tilt_y, spin = np.diag(fit.covariance)[6:]
    assert spin > 1
    assert max(tilt_x, tilt_y) < 1e-3


@pytest.mark.parametrize(('low', 'high'), [(0, 1), (-0.34, 0.34)])
def test_partial_cover_gives_no_bias(low, high):
    rng = np.random.default_rng(5)
    fits = [hf.fit_ellipsoid(zone(rng, low, high, (0.9, 1, 1.4), 0.02)) for _ in range(20)]
    assert np.mean([fit.semi_axes[2] for fit in fits]) == pytest.approx(1.4, abs=0.03)


def test_rdos_marks_isolated_points():
    points = np.vstack([shell(np.random.default_rng(6), 500), [[0, 0, 0], [3, 0, 0]]])
    scores = rdos(points)[0]
    assert scores[-2:].min() > 2 > np.quantile(scores[:-2], 0.95)
