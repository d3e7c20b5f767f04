from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.motion_data import WALKS, broad, walk
from hyperfit_ros import FitError
from hyperfit_ros.io.flight_logs import read_flight_log


@pytest.mark.parametrize(('seconds', 'margin'), [(np.inf, 0.3), (30, 0.4)])
@pytest.mark.parametrize('name', WALKS)
def test_a_walk_comes_near_the_floor_and_states_its_error(data, manifest, name, seconds, margin):
    trial, floor = walk(data, name), manifest[f'motion/walk_{name}.npz']['heading_floor_deg']
    found = [trial.calibrate(seconds)]
    assert trial.error_of(found[0]) < floor + margin and 0.02 < found[0].delay < 0.04
    with suppress(FitError):
        found.append(trial.calibrate(seconds, gyro=False))
    for each in found:
        assert trial.error_of(each) < np.hypot(floor, 3 * each.heading_error_deg)


def test_an_attached_magnet_is_calibrated_and_its_removal_is_noticed(data):
    trial = broad(data)
    found = trial.calibrate()
    assert trial.error_of(found, found.delay) < 4
    whole = broad(data, (0, np.inf)).calibrate()
    assert 'iron changed' in whole.warnings[-1] and np.linalg.norm(whole.offset) < 2


def test_a_real_flights_halves_agree_and_its_inner_compass_follows_the_current(data):
    outer, inner, _ = read_flight_log(data / 'motion/arducopter.bin')
    for log in (outer, inner):
        halves = zip(np.array_split(log.samples, 2), np.array_split(log.times, 2), strict=True)
        a, b = (replace(log, samples=samples, times=times).calibrate() for samples, times in halves)
        deviations = np.sqrt((a.covariance + b.covariance).diagonal()[:3])
        assert np.all(np.abs(a.offset - b.offset) < 3 * deviations)
    found = inner.calibrate()
    assert np.abs(found.motor / found.motor_error).max() > 5
    assert np.linalg.norm(found.motor) > 10 * np.linalg.norm(outer.calibrate().motor)


def test_a_real_px4_log_gives_one_result_and_one_reason(data):
    outer, inner = read_flight_log(data / 'motion/px4.ulg')
    np.testing.assert_allclose(outer.calibrate().offset, outer.slot.vector('OFF'), atol=0.04)
    with pytest.raises(FitError, match='motors add'):
        inner.calibrate()
