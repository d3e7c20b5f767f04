from functools import partial

import numpy as np
import pytest

from hyperfit_ros import FitError, calibrate_magnetometer
from hyperfit_ros.simulation.magnetometer import drive, scatter, tumble
from test.calibration.magnetometer.runs import FIELD, error, record

STEP = 9e-6 * np.array([0.6, 0.64, 0.48])


@pytest.mark.parametrize('noise', [0.003, 0.03])
@pytest.mark.parametrize('motion', [tumble, scatter])
def test_a_step_during_half_the_run_is_not_averaged_in(motion, noise):
    log = record(motion, noise=noise).log
    log[750:] += STEP
    with pytest.raises(FitError, match='field changed during the run'):
        calibrate_magnetometer(log)


@pytest.mark.parametrize('step', [STEP, [9e-6, 0, 0]])
def test_a_step_while_a_vehicle_circles_is_named(step):
    log = record(partial(drive, turns=4)).log
    log[750:] += step
    with pytest.raises(FitError, match='field changed during the run'):
        calibrate_magnetometer(log)


def test_a_motor_that_goes_on_and_off_is_not_averaged_in():
    log = record(scatter).log
    log[np.arange(1500) // 125 % 2 == 1] += STEP
    with pytest.raises(FitError, match='field changed during the run'):
        calibrate_magnetometer(log)


@pytest.mark.parametrize('motion', [tumble, scatter])
def test_a_disturbance_is_left_out_and_reported(motion):
    run = record(motion)
    run.log[400:700] += STEP
    found = calibrate_magnetometer(run.log)
    np.testing.assert_allclose(found.disturbed, [(400, 699)], atol=25)
    assert 'disturbed' in found.warnings[0]
    assert error(run, found) < 0.2


@pytest.mark.parametrize('seed', range(3))
def test_a_burst_does_not_turn_a_ring_into_a_sphere(seed):
    run = record(drive, seed=seed, disturbed=0.15, bursts=1, strength=0.5)
    found = calibrate_magnetometer(run.log)
    assert found.model == 'planar'
    assert found.strength(run.moving).std() < 0.025 * found.field_strength


def test_the_faint_end_of_a_disturbance_is_left_out_with_it():
    run = record()
    outwards = run.log - run.sensor.offset
    run.log[400:500] += 0.3 * outwards[400:500]
    run.log[530:600] += 0.02 * outwards[530:600]
    used = calibrate_magnetometer(run.log).used
    assert not np.isin(np.r_[400:500, 535:595], used).any()
    assert len(used) > 1100


def test_a_slow_wander_widens_the_error_bars_and_is_not_refused():
    run = record(noise=0.003)
    steady = calibrate_magnetometer(run.log)
    wander = 0.02 * FIELD * np.sin(np.outer(np.linspace(0, 1, 1500), [31, 47, 71]))
    found = calibrate_magnetometer(run.log + wander)
    assert found.direction_error_deg > 10 * steady.direction_error_deg
    assert error(run, found) < 3 * found.direction_error_deg


@pytest.mark.parametrize('size', [0.06, 0.2, 0.6])
@pytest.mark.parametrize('motion', [tumble, scatter, partial(drive, turns=8)])
def test_after_the_iron_moved_the_new_calibration_is_the_result(motion, size):
    run = record(motion, 2000, noise=0.005)
    run.log[:1500] += size * FIELD * np.array([0.6, 0.8, 0])
    found = calibrate_magnetometer(run.log)
    assert any('the iron changed at about row 1,' in warning for warning in found.warnings)
    assert sum(found.counts.values()) == 2000 and found.used.min() >= 1450
    assert found.strength(run.moving).std() < 0.015 * found.field_strength


def test_too_little_after_the_iron_moved_is_refused():
    run = record(partial(tumble, turns=8))
    run.log[1380:] += 0.5 * FIELD * np.array([0.6, 0, 0.8])
    with pytest.raises(FitError, match='iron changed at about row 1,3.*no calibration'):
        calibrate_magnetometer(run.log)


def test_a_stronger_field_at_the_end_is_not_taken_for_other_iron():
    run = record()
    run.log[1200:] += 0.2 * (run.log[1200:] - run.sensor.offset)
    found = calibrate_magnetometer(run.log)
    assert 'outdated' not in found.counts and error(run, found) < 0.2


@pytest.mark.parametrize('change', [np.repeat([0, 9e-6], 750), 6e-6 * np.sin(np.arange(1500) / 99)])
def test_a_ring_whose_height_alone_changes_is_still_centred(change):
    run = record(partial(drive, turns=6), axis_ratio=1)
    run.log[:, 2] += change
    found = calibrate_magnetometer(run.log)
    assert found.model == 'planar' and any('along the turning axis' in w for w in found.warnings)
    np.testing.assert_allclose(found.offset[:2], run.sensor.offset[:2], atol=0.005 * FIELD)
