from functools import partial

import numpy as np

from hyperfit_ros import calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer import live
from hyperfit_ros.simulation.imu import rover
from hyperfit_ros.simulation.magnetometer import drive, spoil, tumble
from test.calibration.magnetometer.runs import FIELD, cap, error, record, travel


def feed(run, samples):
    for sample in samples.tolist():
        run.add(sample)
    return run.refit(run.snapshot())


def test_a_long_rest_does_not_push_the_tumble_out_of_memory(monkeypatch):
    monkeypatch.setattr(live, 'CAPACITY', 3000)
    recorded, run = record(parked=30_000), live.Run()
    feed(run, recorded.moving)
    outcome = feed(run, recorded.log[:30_000])
    assert len(run.snapshot().samples) <= 3000
    assert outcome.good_enough and error(recorded, outcome.calibration) < 0.2


def test_disturbances_do_not_pile_up_in_a_long_run(monkeypatch):
    monkeypatch.setattr(live, 'CAPACITY', 3000)
    recorded, run, rng = record(), live.Run(), np.random.default_rng(1)
    for _ in range(15):
        moving = recorded.sensor.read(tumble(2000, rng), rng)
        log = spoil(moving, recorded.sensor, rng, wild=20, disturbed=0.15)[0]
        found = feed(run, log).calibration
        assert error(recorded, found) < 0.2
    assert found.counts['used'] > 0.65 * len(run.snapshot().samples)


def test_the_verdict_says_how_to_go_on_and_when_to_stop():
    run = live.Run()
    assert not run.outcome.good_enough
    assert '-z axis' in feed(run, record(partial(tumble, z=cap(80))).log).verdict()
    assert feed(run, record().log).verdict().startswith('good enough: full')


def test_a_vehicle_needs_two_circles():
    log, run = record(partial(drive, turns=2)).log, live.Run()
    assert not feed(run, log[:750]).good_enough
    assert feed(run, log[750:]).good_enough


def test_the_monitor_notices_a_changed_field_and_its_return():
    log = record().log
    monitor = live.FieldMonitor(calibrate_magnetometer(log))
    for shift, matches in [(0, True), (0.2 * FIELD, False), (0, True)]:
        for sample in log[::5] + shift:
            monitor.add(sample)
        assert (monitor.mismatch() is None) == matches


def test_with_a_gyro_the_verdict_asks_only_for_the_circle_that_is_missing():
    log, run = travel(partial(rover, bumps=4)), live.Run()
    for time, rates in zip(log.gyro_times, log.gyro.tolist(), strict=True):
        run.add_gyro(time, rates)
    verdicts = []
    for rows in (range(500), range(500, 3000)):
        for row in rows:
            run.add(log.samples[row], log.times[row])
        verdicts.append(run.refit(run.snapshot()).verdict())
    assert verdicts[0].endswith("full circle about the sensor's z axis")
    assert verdicts[1].startswith('good enough: full')
    assert log.heading_error(run.outcome.calibration) < 0.3
