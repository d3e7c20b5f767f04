import numpy as np
import pytest
from scipy.stats import chi2

import hyperfit_ros as hf
from benchmarks.landmark_scenes import pose_error, scattered
from benchmarks.survey import UTM
from hyperfit_ros import simulation as sim
from hyperfit_ros.registration import register_scans, register_spheres

CENTERS = scattered(np.random.default_rng(1), 12, 12.0)
STATION = sim.rigid((4, -2, 0.3), sim.turned(2.0, 0.1, -0.05))


def fits(centers, station, rng):
    """Fit 300 points all round each sphere, with 0.3 mm of noise, in the station's frame."""
    directions = rng.normal(size=(300, 3))
    shell = 0.0725 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    local = (centers - station[:3, 3]) @ station[:3, :3]
    return [hf.fit_sphere(rng.normal(center + shell, 3e-4), radius=0.0725) for center in local]


def test_errors_are_as_large_as_the_covariance_says():
    rng, distances = np.random.default_rng(0), []
    (fit,) = fits(np.zeros((1, 3)), np.eye(4), rng)

    def measured(station):
        """Move one fit to each sphere, with an error drawn from its covariance."""
        errors = rng.multivariate_normal(np.zeros(3), fit.covariance[:3, :3], 5)
        local = (CENTERS[:5] - station[:3, 3]) @ station[:3, :3]
        return [fit.moved(sim.rigid(center - fit.center)) for center in local + errors]

    for _ in range(200):
        pose = register_spheres(measured(np.eye(4)), measured(STATION)[::-1])
        error = pose_error(pose, STATION)
        distances.append(error @ np.linalg.solve(pose.covariance, error))
    assert 5.2 < np.mean(distances) < 6.8
    assert 0.9 < np.mean(np.less(distances, chi2.ppf(0.95, 6))) < 0.99


def test_map_coordinates_cost_no_precision():
    rng = np.random.default_rng(0)
    first, other = fits(CENTERS[:5], np.eye(4), rng), fits(CENTERS[:5], STATION, rng)
    local = register_spheres(first, other)
    far = register_spheres(*([fit.moved(UTM) for fit in each] for each in (first, other)))
    np.testing.assert_allclose(np.linalg.inv(UTM) @ far.matrix @ UTM, local.matrix, atol=1e-7)


def test_scan_that_shares_nothing_with_the_first_is_reached_through_another():
    rng = np.random.default_rng(0)
    far = sim.rigid((-5, 1, 0), sim.turned(-1.0))
    network = register_scans(
        {
            'a': fits(CENTERS[:5], np.eye(4), rng),
            'c': fits(CENTERS[5:], far, rng),
            'b': fits(CENTERS[1:9], STATION, rng),
        }
    )
    np.testing.assert_allclose(network.scans['c'].matrix, far, atol=3e-4)
    np.testing.assert_allclose(network.landmarks.centers, CENTERS, atol=5e-4)
    assert np.isnan(network.scans['c'].residuals[:, 0]).tolist() == [False] * 4 + [True] * 3


def test_third_scan_tightens_the_second():
    rng = np.random.default_rng(0)
    scans = {'a': fits(CENTERS[:8], np.eye(4), rng), 'b': fits(CENTERS[5:], STATION, rng)}
    alone = register_scans(scans).scans['b']
    together = register_scans(scans | {'c': fits(CENTERS, np.eye(4), rng)}).scans['b']
    assert np.trace(together.covariance) < 0.7 * np.trace(alone.covariance)


@pytest.mark.parametrize('shift', [0.004, 0.05])
def test_sphere_that_was_bumped_is_named_and_left_out(shift):
    rng, bumped = np.random.default_rng(0), CENTERS[:5].copy()
    bumped[2, 0] += shift
    network = register_scans(
        {'a': fits(CENTERS[:5], np.eye(4), rng), 'b': fits(bumped, STATION, rng)}
    )
    np.testing.assert_allclose(network.scans['b'].matrix, STATION, atol=1e-4)
    assert len(network.warnings) == 1 and network.warnings[0].startswith('b: S3 has moved by')


@pytest.mark.parametrize(('count', 'cause'), [(0, 'no sphere'), (2, 'rotation about the line')])
def test_too_few_spheres_are_refused(count, cause):
    rng = np.random.default_rng(0)
    with pytest.raises(hf.FitError, match=cause):
        register_spheres(fits(CENTERS[:5], np.eye(4), rng), fits(CENTERS[:count], STATION, rng))
