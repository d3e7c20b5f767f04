import numpy as np
import pytest

from hyperfit_ros.fitting import Size
from hyperfit_ros.tracking.motion import Motion

NOISE = np.diag([0.003, 0.002, 0.002]) ** 2


def measured(time, values, covariance):
    values.flags.writeable = covariance.flags.writeable = False
    return time, values, covariance


def run(measurements):
    size = Size.of(radius=0.15 if len(measurements[0][1]) == 3 else (0.1, 0.2))
    motion = Motion(measurements[0], size)
    for measurement in measurements[1:]:
        motion.correct(measurement)
    return motion


def along(path, times):
    rng = np.random.default_rng(0)
    return [measured(t, rng.multivariate_normal(path(t), NOISE), NOISE) for t in times]


def test_a_late_measurement_gives_what_it_would_have_given_on_time():
    ordered = along(lambda t: (np.sin(t), t, 0), np.arange(40) / 10)
    shuffled = [ordered[k] for k in [1, 0, *range(2, 30), 33, 30, 32, 31, 39, *range(34, 39)]]
    assert run(shuffled).newest.mean == run(ordered).newest.mean


def test_supposing_a_measurement_leaves_the_filter_alone():
    first, second, third = along(lambda t: (t, 0, 0), [0.0, 0.1, 0.2])
    motion = run([first, second])
    before = motion.newest
    supposed = motion.supposing(third)
    assert motion.newest is before
    assert supposed.mean == motion.correct(third).mean


def test_two_sightings_give_the_velocity():
    motion = run(along(lambda t: (3, 3 * t, 0), [0.0, 0.1]))
    assert motion.newest.mean[3:6] == pytest.approx((0, 3, 0), abs=0.2)


def test_the_size_is_the_weighted_mean_of_its_measurements():
    rng = np.random.default_rng(0)
    radii, deviations = rng.normal(0.15, 0.003, 50), rng.uniform(0.002, 0.004, 50)
    motion = run(
        [
            measured(k / 10, np.array([3, 0, 0, radius]), np.eye(4) * deviation**2)
            for k, (radius, deviation) in enumerate(zip(radii, deviations, strict=True))
        ]
    )
    weights = deviations**-2
    assert motion.newest.mean[6] == pytest.approx(np.average(radii, weights=weights), abs=1e-5)


def test_noise_free_measurements_at_one_instant_stay_finite():
    exact = measured(5.0, np.array([4e5, 5e6, 10.0]), np.zeros((3, 3)))
    estimate = run([exact] * 20).newest
    assert np.isfinite(estimate.covariance).all()
    assert estimate.mean[:3] == pytest.approx(exact[1], abs=1e-6)
