from dataclasses import replace

import numpy as np
import pytest

from hyperfit_ros import FitError, calibrate_extrinsics
from hyperfit_ros.simulation import random_rotation, rigid
from hyperfit_ros.simulation.rig import waved
from test.calibration.extrinsics.synthetic import HANGING, SIDE, assert_close, observe, pair

SPOTS = np.array(
    [[2.2, -0.8, 0], [3.8, -0.7, 0.3], [3.6, 1.0, -0.3], [2.3, 0.9, 0.2], [3.0, 0.0, -0.4]]
)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def solve(sightings):
    return calibrate_extrinsics(sightings).poses['b']


def circle(t):
    return np.array([3 + 0.7 * np.cos(t), 0.7 * np.sin(t), 0])


def resting(t):
    return SPOTS[int(t // 6) % len(SPOTS)]


@pytest.mark.parametrize('late', [0.0, 0.037, -0.31, 7.3, -5 * 3600.123, 1.7e9])
def test_finds_any_clock_offset_and_any_pose(late):
    rng = np.random.default_rng(int(abs(late) * 1000))
    pose = rigid(rng.uniform(-1, 1, 3), random_rotation(rng))
    found = solve(pair(rng, late=late, pose=pose))
    assert found.time_offset is not None
    assert_close(found, pose, late, slack=1.5)


def test_covariance_matches_the_errors(rng):
    squares = []
    for _ in range(12):
        found = solve(pair(rng))
        miss = found.difference(SIDE, -0.037)
        squares.append(miss**2 / np.diag(found.covariance))
    assert 0.55 < np.sqrt(np.mean(squares)) < 1.2


def test_covariance_grows_with_errors_that_persist(rng):
    squares = []
    for _ in range(6):
        seen = pair(rng)
        drift = np.repeat(rng.normal(0, 0.002, (20, 3)), 15, axis=0)
        found = solve({**seen, 'b': replace(seen['b'], centers=seen['b'].centers + drift)})
        miss = found.difference(SIDE, -0.037)
        squares.append(miss @ np.linalg.solve(found.covariance, miss))
    assert np.mean(squares) / 7 < 2


def test_held_out_residual_is_the_size_of_the_noise(rng):
    assert 0.0017 < solve(pair(rng)).held_out_residual < 0.0026


def test_sensors_of_different_rates(rng):
    seen = {'a': observe(rng, times=np.arange(0, 30, 0.5))}
    seen['b'] = observe(rng, SIDE, late=0.037, times=np.arange(0, 30, 0.05))
    assert_close(solve(seen), slack=2)


def test_a_sensor_that_shares_no_view_with_the_reference_is_placed_through_another(rng):
    times = np.arange(0, 40, 0.1)
    seen = {
        'a': observe(rng, times=times[:190]),
        'c': observe(rng, HANGING, late=-900.0, times=times[210:] + 0.02),
        'b': observe(rng, SIDE, late=0.037, times=times + 0.05),
    }
    poses = calibrate_extrinsics(seen).poses
    assert_close(poses['b'], slack=1.5)
    assert_close(poses['c'], HANGING, -900.0, slack=2)


def test_wrong_detections_are_rejected_and_counted(rng):
    seen = pair(rng, late=3600.0)
    for name, stretch in (('a', slice(200, 240)), ('b', slice(0, 60))):
        centers = seen[name].centers.copy()
        centers[stretch] = (4, 2, 0.5) + rng.normal(0, 0.001, centers[stretch].shape)
        centers[rng.choice(300, 30)] += rng.normal(0, 0.5, (30, 3))
        centers[rng.choice(300, 15)] += (0.02, 0.02, 0)
        seen[name] = replace(seen[name], centers=centers)
    result = calibrate_extrinsics(seen)
    assert_close(result.poses['b'], late=3600.0, slack=1.5)
    assert result.checks['b'].rejected > 80


def test_a_path_that_repeats_is_matched_to_the_right_lap(rng):
    def eight(t):
        return np.array([3 + 0.7 * np.sin(2.4 * t), 0.9 * np.sin(1.2 * t), 0.2 * np.cos(1.2 * t)])

    for late in (0.037, 4000.0):
        assert_close(solve(pair(rng, eight, late)), late=late)


def test_a_level_path_is_not_mirrored(rng):
    assert_close(solve(pair(rng, lambda t: waved(t) * (1, 1, 0), pose=HANGING)), HANGING)


def test_a_range_offset_is_reported_and_kept_out_of_the_pose(rng):
    seen = {'a': observe(rng), 'b': observe(rng, SIDE, late=0.037, range_offset=0.02)}
    result = calibrate_extrinsics(seen)
    assert_close(result.poses['b'], slack=2)
    assert result.checks['b'].range_offset == pytest.approx(0.02, abs=0.003)


def test_a_wrong_nominal_radius_is_named_and_changes_nothing(rng):
    seen = pair(rng)
    right, wrong = calibrate_extrinsics(seen, 0.25), calibrate_extrinsics(seen, 0.275)
    assert not right.warnings
    assert '-9% off' in wrong.warnings[0]
    assert np.array_equal(right.matrix('b'), wrong.matrix('b'))


@pytest.mark.parametrize('late', [0.037, 5000.0])
def test_resting_spots_give_the_pose_and_no_clock_offset(rng, late):
    found = solve(pair(rng, resting, late))
    assert found.time_offset is None
    assert found.covariance[6, 6] > 1e3
    assert_close(found, slack=2)


def test_resting_spots_give_the_offset_too_if_the_ball_is_seen_between_them(rng):
    def carried(t):
        share = np.clip(t % 6 - 4, 0, 2) / 2
        return resting(t) + (resting(t + 6) - resting(t)) * share**2 * (3 - 2 * share)

    found = solve(pair(rng, carried))
    assert found.time_offset is not None
    assert_close(found, slack=2)


@pytest.mark.parametrize(
    ('path', 'cause'),
    [
        (lambda t: SPOTS[0], 'stayed still'),
        (lambda t: SPOTS[int(t > 15)], 'straight line'),
        (lambda t: SPOTS[0] + np.sin(t) * np.array([0.2, 1, 0.1]), 'straight line'),
        (circle, 'circle'),
        (lambda t: circle(t / 5), 'circle'),
        (lambda t: circle(t) + (0, 0, 0.03 * t), 'helix'),
    ],
)
@pytest.mark.parametrize('noise', [0.001, 0.004])
def test_a_path_that_determines_too_little_is_refused(rng, path, cause, noise):
    with pytest.raises(FitError, match=cause):
        solve(pair(rng, path, noise=noise))


def test_a_circle_at_changing_speed_is_enough(rng):
    assert_close(solve(pair(rng, lambda t: circle(t + 0.5 * np.sin(0.7 * t)))), slack=3)


def test_sensors_that_followed_different_things_are_refused(rng):
    other = observe(rng, SIDE, lambda t: waved(0.8 * t + 50)[[0, 2, 1]])
    with pytest.raises(FitError, match='a and b agree on only'):
        solve({'a': observe(rng), 'b': other})


def test_a_sensor_that_hardly_saw_the_ball_is_named(rng):
    seen = pair(rng)
    for count in (0, 1, 5):
        with pytest.raises(FitError, match='seen .* times in the view of b'):
            solve({**seen, 'b': seen['b'].select(np.arange(count))})


def test_wrong_calls_are_told_from_refused_data(rng):
    seen = observe(rng)
    with pytest.raises(ValueError, match='two or more'):
        calibrate_extrinsics({'a': seen})
    with pytest.raises(ValueError, match='centers must be finite'):
        replace(seen, centers=seen.centers * np.nan)
    with pytest.raises(ValueError, match='times must increase'):
        replace(seen, times=seen.times[::-1])


def test_a_circle_seen_in_scraps_is_not_taken_for_resting_spots(rng):
    for _ in range(5):
        times = np.arange(0, 20, 0.1)
        seen = {
            'a': observe(rng, None, circle, times=times[rng.random(200) < 0.7]),
            'b': observe(rng, SIDE, circle, 0.4, times[rng.random(200) < 0.3] + 0.03),
        }
        with pytest.raises(FitError):
            solve(seen)


def test_sensors_that_never_saw_the_ball_together_are_refused(rng):
    times = np.arange(0, 10, 0.1)
    seen = {'a': observe(rng, times=times), 'b': observe(rng, SIDE, times=times + 90)}
    with pytest.raises(FitError, match='agree on only 0'):
        solve({name: replace(each, span=(0, 100)) for name, each in seen.items()})
