import numpy as np
import pytest

from hyperfit_ros.jit import new
from hyperfit_ros.tracking.history import predict
from hyperfit_ros.tracking.motion import REPORT, SIZE, STEP
from hyperfit_ros.tracking.table import HISTORY, TRACK, UPDATE
from test.kernels import take_in

NOISE = np.diag([0.003, 0.002, 0.002]) ** 2


class Filter:
    """One track's filter, after measurements of (time, values, covariance)."""

    def __init__(self, measurements):
        self.track, self.history, self.work = new(TRACK), np.zeros(HISTORY, STEP), new(UPDATE)
        self.track['shape']['axes'] = 0.15
        seen = self.work['observation']
        for time, values, covariance in measurements:
            n = len(values)
            seen['time'], seen['count'] = time, n
            seen['values'][:n], seen['noise'][:n, :n] = values, covariance
            take_in(self.track, self.history, self.work)
        newest = self.history[self.track['slots'][self.track['steps'] - 1]]
        self.mean, self.covariance = newest['means'][REPORT], newest['covariances'][REPORT]


def along(path, times):
    rng = np.random.default_rng(0)
    return [(t, rng.multivariate_normal(path(t), NOISE), NOISE) for t in times]


def test_a_late_measurement_gives_what_it_would_have_given_on_time():
    ordered = along(lambda t: (np.sin(t), t, 0), np.arange(40) / 10)
    shuffled = [ordered[k] for k in [*range(30), 33, 30, 32, 31, 39, *range(34, 39)]]
    np.testing.assert_array_equal(Filter(shuffled).mean, Filter(ordered).mean)


def test_a_measurement_from_before_the_first_leaves_no_lasting_trace():
    ordered = along(lambda t: (np.sin(t), t, 0), np.arange(40) / 10)
    swapped = [ordered[1], ordered[0], *ordered[2:]]
    assert Filter(swapped).mean == pytest.approx(Filter(ordered).mean, abs=1e-5)


def test_a_prediction_goes_on_along_the_path_and_leaves_the_filter_alone():
    motion = Filter(along(lambda t: (t, 0, 0), np.arange(10) / 10))
    before = motion.history.tobytes()
    predict(motion.track, motion.history, 1.1, motion.work)
    assert motion.work['step']['means'][REPORT, :3] == pytest.approx((1.1, 0, 0), abs=0.02)
    assert motion.history.tobytes() == before


def test_two_sightings_give_the_velocity():
    motion = Filter(along(lambda t: (3, 3 * t, 0), [0.0, 0.1]))
    assert motion.mean[3:6] == pytest.approx((0, 3, 0), abs=0.2)


def test_the_size_is_the_weighted_mean_of_its_measurements():
    rng = np.random.default_rng(0)
    radii, deviations = rng.normal(0.15, 0.003, 50), rng.uniform(0.002, 0.004, 50)
    motion = Filter(
        [
            (k / 10, np.array([3, 0, 0, radius]), np.eye(4) * deviation**2)
            for k, (radius, deviation) in enumerate(zip(radii, deviations, strict=True))
        ]
    )
    weights = deviations**-2
    assert motion.mean[SIZE] == pytest.approx(np.average(radii, weights=weights), abs=1e-5)


def test_noise_free_measurements_at_one_instant_stay_finite():
    exact = (5.0, np.array([4e5, 5e6, 10.0]), np.zeros((3, 3)))
    estimate = Filter([exact] * 20)
    assert np.isfinite(estimate.covariance).all()
    assert estimate.mean[:3] == pytest.approx(exact[1], abs=1e-6)
