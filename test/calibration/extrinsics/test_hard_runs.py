"""Runs in which the rig changes, the ball only stands, or a sensor sees nothing."""

import re
from dataclasses import replace

import numpy as np
import pytest

from hyperfit_ros import FitError, calibrate_extrinsics
from hyperfit_ros.simulation import rigid, turned
from hyperfit_ros.simulation.rig import waved
from test.calibration.extrinsics.synthetic import HANGING, SIDE, assert_close, joined, observe, pair

TIMES = np.arange(0.03, 30, 0.1)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def changed(rng, time, pose=SIDE, late=0.037, before=SIDE, was_late=0.037):
    early = observe(rng, before, late=was_late, times=TIMES[time > TIMES])
    return joined(early, observe(rng, pose, late=late, times=TIMES[time <= TIMES]))


def when(text):
    return float(re.search(r'(\S+) s into the run', text)[1])


@pytest.mark.parametrize(
    ('angles', 'time'),
    [((1, 0, 0), 21), ((0, 5, 0), 25.5), ((0, 0, 1), 23), ((2, 0, 0), 15), ((0, -1, 0), 6)],
)
def test_a_knock_is_named_and_the_result_is_the_new_pose(rng, angles, time):
    knocked = SIDE @ rigid(rotation=turned(*np.radians(angles)))
    result = calibrate_extrinsics({'a': observe(rng), 'b': changed(rng, time, knocked)})
    assert_close(result.poses['b'], knocked, slack=4)
    assert f'it turned by {np.linalg.norm(angles):.1f} deg' in result.warnings[0]
    assert when(result.warnings[0]) == pytest.approx(time, abs=0.5)


@pytest.mark.parametrize('step', [0.02, -0.05, 0.3, 4.0, 3600.0])
def test_a_clock_step_is_named_and_the_result_is_the_new_offset(rng, step):
    result = calibrate_extrinsics({'a': observe(rng), 'b': changed(rng, 18, late=0.037 + step)})
    assert_close(result.poses['b'], late=0.037 + step, slack=2)
    named = float(re.search(r'clock step by (\S+)', result.warnings[0])[1])
    assert named == pytest.approx(step, abs=0.002)
    assert 'turned' not in result.warnings[0]
    assert when(result.warnings[0]) == pytest.approx(18, abs=0.5)


def test_of_three_sensors_the_knocked_reference_is_named(rng):
    knock = rigid(rotation=turned(np.radians(2)))
    first = changed(rng, 22, knock, 0.0, np.eye(4), 0.0)
    seen = {'a': first, 'b': observe(rng, SIDE, late=0.037), 'c': observe(rng, HANGING)}
    result = calibrate_extrinsics(seen)
    assert result.warnings[0].startswith('a changed against the other sensors')
    assert_close(result.poses['b'], np.linalg.solve(knock, SIDE), slack=3)


def test_a_knock_in_the_last_second_is_refused(rng):
    seen = {'a': observe(rng), 'b': changed(rng, 29, SIDE @ rigid(rotation=turned(0.05)))}
    with pytest.raises(FitError, match='b changed against a 28.9 s .* knocked'):
        calibrate_extrinsics(seen)


@pytest.mark.parametrize(
    ('count', 'period', 'late'), [(8, 7.0, 0.03), (20, 0.1, 0.0), (12, 2.0, 900)]
)
def test_one_pair_of_clouds_for_each_still_pose_is_enough(rng, count, period, late):
    spots = rng.uniform((2, -1, -0.4), (4, 1, 0.4), (count, 3))
    times = period * (np.arange(count) + rng.uniform(-0.2, 0.2, count))
    seen = pair(rng, lambda time: spots[round(time / period)], late, times=times)
    result = calibrate_extrinsics(seen)
    assert result.poses['b'].time_offset is None
    assert_close(result.poses['b'], slack=4)
    assert result.checks['b'].used == count


@pytest.mark.parametrize('blind', ['a', 'c'])
def test_a_sensor_that_never_sees_the_ball_leaves_the_others_solved(rng, blind):
    seen = dict(zip(sorted({'a', 'b', 'c'} - {blind}), pair(rng).values(), strict=True))
    seen[blind] = observe(rng).select(np.arange(0))
    result = calibrate_extrinsics(dict(sorted(seen.items())))
    assert_close(*result.poses.values())
    assert list(result.unplaced) == [blind] and 'seen 0 times' in result.unplaced[blind]
    assert any('reference is b instead' in each for each in result.warnings) == (blind == 'a')


def test_a_sensor_that_follows_something_else_leaves_the_others_solved(rng):
    stray = observe(rng, HANGING, lambda time: waved(0.8 * time + 50)[[0, 2, 1]])
    result = calibrate_extrinsics({**pair(rng), 'c': stray})
    assert_close(result.poses['b'])
    assert 'agree on only' in result.unplaced['c']


def test_a_depth_scale_is_named_and_kept_out_of_the_pose(rng):
    seen = pair(rng)
    scaled = replace(seen['b'], centers=1.05 * seen['b'].centers, kind='depth')
    result = calibrate_extrinsics({**seen, 'b': scaled})
    assert_close(result.poses['b'], slack=3)
    assert 'depth scale error of +5.' in result.warnings[0]


def test_stamps_that_jitter_are_measured(rng):
    seen = pair(rng)
    shaken = replace(seen['b'], times=seen['b'].times + rng.uniform(-0.02, 0.02, 300))
    result = calibrate_extrinsics({**seen, 'b': shaken})
    assert_close(result.poses['b'], slack=3)
    assert result.checks['b'].time_jitter == pytest.approx(0.04 / 12**0.5, rel=0.2)


def test_following_the_guidance_gains_more_than_going_on_as_before(rng):
    def narrow(time):
        return (3, 0, 0) + (waved(time) - (3, 0, 0)) * (0.3, 0.3, 0.5)

    def uncertainty(goal):
        def path(time):
            return narrow(time) + (goal - (3, 0, 0)) * np.clip(time - 24, 0, 2) / 2

        return np.trace(calibrate_extrinsics(pair(rng, path)).poses['b'].covariance[3:6, 3:6])

    guidance = calibrate_extrinsics(pair(rng, narrow)).guidance
    assert re.search(r'\d m (further|to the|higher|lower)', guidance.text)
    assert uncertainty(guidance.place) < 0.7 * uncertainty(np.array([3.0, 0, 0]))
