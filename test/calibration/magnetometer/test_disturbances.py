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


@pytest.mark.parametrize('step', [STEP, [9e-6, 0, 0], [0, 0, 9e-6]])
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
