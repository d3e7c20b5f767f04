from functools import partial

import numpy as np
import pytest

from hyperfit_ros import FitError, calibrate_magnetometer
from hyperfit_ros.simulation.imu import flight, rover
from hyperfit_ros.simulation.magnetometer import Magnetometer, drive, scatter, tumble
from test.calibration.magnetometer.runs import FIELD, MOTOR, band, cap, error, record, travel


def still(count, rng):
    return np.tile(scatter(1, rng), (count, 1))


def circles(axes, count, rng):
    return np.vstack([np.roll(drive(count // axes, rng, dip=0), k, axis=1) for k in range(axes)])


@pytest.mark.parametrize('step', [1e-9, 0.01, 0.02, 0.04])
def test_a_stationary_log_is_refused_however_coarse(step):
    log = np.round(record(still, wild=30).log / (step * FIELD))
    with pytest.raises(FitError, match='turn'):
        calibrate_magnetometer(log)


@pytest.mark.parametrize('log', [[], np.ones((500, 3)), np.full((50, 3), np.nan), np.eye(3)])
def test_too_few_readings_are_refused(log):
    with pytest.raises(FitError, match='too few samples'):
        calibrate_magnetometer(log)


def test_a_straight_line_is_refused():
    with pytest.raises(FitError, match='turn'):
        calibrate_magnetometer(np.outer(np.arange(100), [1, 2, 3]))


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize('motion', [tumble, scatter])
def test_a_small_cap_is_refused_with_the_way_to_turn(motion, seed):
    log = record(partial(motion, z=cap(30)), seed=seed).log
    with pytest.raises(FitError, match='too little coverage.*(-z axis|over about its x and y)'):
        calibrate_magnetometer(log)


def test_a_quarter_circle_is_refused():
    with pytest.raises(FitError, match='full circles'):
        calibrate_magnetometer(record(partial(drive, turns=0.25)).log)


@pytest.mark.parametrize('seed', range(3))
def test_a_noisy_band_gives_a_positive_definite_matrix(seed):
    found = calibrate_magnetometer(record(partial(scatter, z=band(10)), seed=seed, noise=0.03).log)
    assert found.model == 'planar'
    assert np.linalg.eigvalsh(found.matrix)[0] > 0.8
    assert np.isfinite(found.covariance).all()


def test_two_circles_give_the_offset_and_admit_the_soft_iron():
    run = record(partial(circles, 2), axis_ratio=1.08)
    found = calibrate_magnetometer(run.log)
    assert found.model == 'offset'
    np.testing.assert_array_equal(found.matrix, np.eye(3))
    np.testing.assert_allclose(found.offset, run.sensor.offset, atol=0.01 * FIELD)
    assert error(run, found) < found.direction_error_deg
    assert 'soft iron' in found.warnings[0]


@pytest.mark.parametrize('motion', [partial(circles, 3), partial(tumble, z=(0, 1))])
def test_three_circles_or_a_hemisphere_give_the_full_model(motion):
    run = record(motion)
    found = calibrate_magnetometer(run.log)
    assert found.model == 'full' and error(run, found) < 0.5


@pytest.mark.parametrize('seed', range(3))
def test_a_short_tumble_after_many_circles_gives_the_full_model(seed):
    def motion(count, rng):
        return np.vstack([drive(count, rng, dip=40), tumble(count // 4, rng, turns=8)])

    run = record(motion, seed=seed, axis_ratio=1.5)
    found = calibrate_magnetometer(run.log)
    assert found.model == 'full' and error(run, found) < 0.4


def test_any_zone_gives_a_refusal_or_an_error_within_its_bars():
    answered = 0
    for seed, rng in enumerate(map(np.random.default_rng, range(20))):
        motion = partial((tumble, scatter)[seed % 2], z=np.sort(rng.uniform(-1, 1, 2)))
        run = record(motion, 600, seed, rng.uniform(1, 1.5), rng.uniform(0.002, 0.04), wild=5)
        try:
            found = calibrate_magnetometer(run.log)
        except FitError:
            continue
        if found.model != 'planar':
            answered += 1
            assert error(run, found) < 3.5 * found.direction_error_deg
    assert answered >= 5


@pytest.mark.parametrize(('length', 'decimals'), [(1, 2), (1, 6), (50, 4)])
def test_samples_that_were_normalised_are_named(length, decimals):
    log = record().log
    log = np.round(length * log / np.linalg.norm(log, axis=1, keepdims=True), decimals)
    with pytest.raises(FitError, match='already normalised'):
        calibrate_magnetometer(log)


@pytest.mark.parametrize('bumps', [0, 4])
def test_a_rover_without_a_gyro_has_the_heading_error_that_it_states(bumps):
    stretch = np.array([[1, 0, 0.03], [0, 1, -0.04], [0.03, -0.04, 1]])
    log = travel(partial(rover, bumps=bumps), sensor=Magnetometer(matrix=stretch, noise=0.005))
    found = calibrate_magnetometer(log.samples)
    assert found.model == 'planar' and (bumps or found.heading_error_deg < 0.3)
    assert log.heading_error(found) < 1.5 * found.heading_error_deg


@pytest.mark.parametrize('path', [rover, partial(flight, tilt=120)])
def test_a_logged_current_gives_the_motor_term_without_a_gyro(path):
    log = travel(path, motor=MOTOR)
    found = calibrate_magnetometer(log.samples, current=log.current)
    np.testing.assert_allclose(found.motor, MOTOR, atol=2e-8)
    assert log.heading_error(found) < min(0.3, 3 * found.heading_error_deg)


@pytest.mark.parametrize('seed', range(3))
def test_error_bars_allow_for_a_current_that_was_not_logged(seed):
    log = travel(partial(flight, tilt=120), 120, seed, motor=MOTOR / 5)
    found = calibrate_magnetometer(log.samples)
    assert 1 < log.heading_error(found) < 3 * found.heading_error_deg


def test_a_steady_current_gives_no_motor_term_and_says_so():
    found = calibrate_magnetometer(record().log, current=np.full(1500, 3.0))
    assert found.motor is None and 'no motor term' in found.warnings[-1]
