from functools import partial

import numpy as np
import pytest

from hyperfit_ros import FitError, calibrate_magnetometer
from hyperfit_ros.simulation.imu import flight, rover
from hyperfit_ros.simulation.magnetometer import Magnetometer
from test.calibration.magnetometer.runs import FIELD, MOTOR, travel, turned


def calibrate(log, **changes):
    return calibrate_magnetometer(log.samples, **log.aids | changes)


@pytest.mark.parametrize('mount', [turned(90), turned(roll=180), turned(37, 20, 100)])
def test_a_gentle_flight_gives_iron_mounting_delay_bias_and_motor(mount):
    log = travel(mount=mount, delay=0.04, motor=MOTOR)
    found = calibrate(log, current=log.current)
    assert found.model == 'full' and sum(found.counts.values()) == len(log.samples)
    assert log.heading_error(found, found.rotation) < min(0.3, 3 * found.heading_error_deg)
    np.testing.assert_array_equal(found.matrix, found.matrix.T)
    assert np.linalg.det(found.matrix) == pytest.approx(1)
    np.testing.assert_allclose(found.rotation, mount, atol=0.005)
    np.testing.assert_allclose(found.gyro_bias, log.vehicle.gyro_bias, atol=0.001)
    np.testing.assert_allclose(found.motor, MOTOR, atol=1e-8)
    assert found.delay == pytest.approx(0.04, abs=0.002)


def test_a_current_that_lags_as_the_samples_do_not_leaves_the_delay_right():
    log = travel(delay=0.04, motor=MOTOR)
    found = calibrate(log, current=np.interp(log.times + 0.04, log.times, log.current))
    assert found.delay == pytest.approx(0.04, abs=0.002)


@pytest.mark.parametrize(('bumps', 'model'), [(0, 'planar'), (1, 'full'), (4, 'full')])
@pytest.mark.parametrize('seed', range(2))
def test_a_rovers_corrected_field_gives_its_heading(bumps, model, seed):
    log = travel(partial(rover, bumps=bumps), seed=seed, delay=0.02)
    found = calibrate(log)
    assert found.model == model
    assert log.heading_error(found) < min(0.3, 3 * found.heading_error_deg)


def test_turning_about_one_axis_leaves_out_what_it_hides():
    found = calibrate(travel(lambda _: lambda times: np.outer(times, [0.3, 0, 0])))
    assert found.rotation is None and found.delay is None and found.motor is None
    assert abs(found.unobserved_axis[2]) > 0.99 and found.covariance[2, 2] > FIELD**2
    assert 'the mounting rotation, the delay' in found.warnings[0]


def test_offsets_scatter_as_the_covariance_says():
    scores = []
    for seed in range(10):
        log = travel(seconds=30, seed=seed, rate=10, mount=turned(20, 10))
        found = calibrate(log)
        miss = found.offset - log.vehicle.magnetometer.offset
        scores.append(miss / np.sqrt(found.covariance.diagonal()[:3]))
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_a_gyro_improves_a_tumble():
    log = travel(partial(flight, tilt=150), rate=5)
    assert calibrate(log).heading_error_deg < calibrate_magnetometer(log.samples).heading_error_deg


@pytest.mark.parametrize(('factors', 'remark'), [([57.3] * 3, 'degrees'), ([-1, 1, 1], 'mirror')])
def test_a_gyro_in_degrees_or_mirrored_is_recognised(factors, remark):
    log = travel(seconds=40)
    found = calibrate(log, gyro=log.gyro * factors)
    assert log.heading_error(found) < 0.3 and remark in found.warnings[-1]
    assert np.linalg.det(found.rotation) == pytest.approx(np.sign(factors[0]))
    np.testing.assert_allclose(found.gyro_bias, np.sign(factors) * log.vehicle.gyro_bias, atol=1e-3)


@pytest.mark.parametrize('fault', ['shuffled', 'dead', 'another clock', 'unstamped'])
def test_a_useless_gyro_costs_nothing_and_is_named(fault):
    log = travel(partial(flight, tilt=150), rate=20)
    changes = {
        'shuffled': {'gyro': np.random.default_rng(0).permutation(log.gyro)},
        'dead': {'gyro': 0 * log.gyro},
        'another clock': {'gyro_times': log.gyro_times + 1e9},
        'unstamped': {'times': 0 * log.times, 'gyro_times': 0 * log.gyro_times},
    }
    found = calibrate(log, **changes[fault])
    assert 'gyro was not used' in found.warnings[-1] and found.rotation is None
    np.testing.assert_array_equal(found.offset, calibrate_magnetometer(log.samples).offset)


def test_gaps_wild_rows_and_a_disturbance_need_no_editing():
    log, rng = travel(seconds=80), np.random.default_rng(0)
    log.gyro[2000:3000] = np.nan
    log.samples[2000:2600] += 0.3 * FIELD * np.array([0.6, 0, 0.8])
    log.samples[rng.choice(4000, 30)] = rng.normal(0, 20 * FIELD, (30, 3))
    found = calibrate(log, times=log.times + 1.7e9, gyro_times=log.gyro_times + 1.7e9)
    np.testing.assert_allclose(found.disturbed, [(2000, 2599)], atol=60)
    assert log.heading_error(found) < 0.3


@pytest.mark.parametrize('path', [flight, rover])
def test_after_the_iron_moved_the_new_calibration_is_the_result(path):
    log = travel(path, 120, rate=10)
    log.samples[:900] += 0.15 * FIELD * np.array([0.6, 0.8, 0])
    found = calibrate(log)
    assert 'the iron changed' in found.warnings[-1] and log.heading_error(found) < 0.5


def test_a_sensor_at_rest_is_refused():
    with pytest.raises(FitError, match='hardly turned'):
        calibrate(travel(lambda _: lambda times: np.outer(times, [0, 0, 0]), 20))


@pytest.mark.parametrize(
    ('changes', 'words'),
    [
        ({'times': None}, 'needs times'),
        ({'times': [0, 1]}, 'one per sample'),
        ({'gyro_times': None}, 'gyro of shape'),
        ({'gyro': None}, 'without gyro'),
        ({'current': 3.0}, 'current of shape'),
    ],
)
def test_a_wrong_call_is_named(changes, words):
    with pytest.raises(ValueError, match=words):
        calibrate(travel(seconds=2), **changes)


def test_a_step_during_half_of_a_drive_is_not_averaged_in():
    log = travel(rover, 120, seed=1, rate=10)
    log.samples[:600] += 0.2 * FIELD * np.array([0.6, 0.8, 0])
    try:
        said = calibrate(log).warnings[-1]
    except FitError as refusal:
        said = str(refusal)
    assert 'iron changed' in said


def test_a_shaking_gyro_feigns_no_tilt():
    log = travel(rover, sensor=Magnetometer(noise=1e-4), gyro_noise=0.05)
    found = calibrate(log)
    assert found.model == 'planar' and found.delay is not None
    assert log.heading_error(found) < 0.3 and np.linalg.cond(found.matrix) < 1.4


def test_a_short_arc_is_refused_with_the_way_to_turn():
    with pytest.raises(FitError, match="full circle about the sensor's z axis"):
        calibrate(travel(lambda _: lambda times: np.outer(np.sin(times), [0.3, 0, 0]), 20))
