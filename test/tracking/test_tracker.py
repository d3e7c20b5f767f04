"""Arguments, time, ROIs and changes at run time."""

import numpy as np
import pytest

from hyperfit_ros import limits
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.io.layouts import LAYOUTS, plain_message
from hyperfit_ros.tracking import Box, Target, Tracker
from test.tracking.helpers import PLACE, RADIUS, SECTOR, cap, tracker_of


def room_with(*shapes, lidar=SECTOR, seed=0):
    return lidar.scan([*sim.room(), *shapes], np.random.default_rng(seed))


def following():
    tracker = tracker_of()
    for k in range(5):
        track = tracker.update(cap(k), 100 + k / 10)['ball']
    assert track.state == 'tracking'
    return tracker


@pytest.mark.parametrize('radius', [RADIUS, (0.1, 0.2)])
def test_a_cloud_of_the_ball_alone_gives_a_fit_at_once(radius):
    track = tracker_of(radius=radius).update(cap().tolist(), 1.0)['ball']
    assert (track.state, track.reason, track.stamp) == ('tracking', '', 1.0)
    assert track.center == pytest.approx(PLACE, abs=0.004)
    assert track.radius == pytest.approx(RADIUS, abs=0.003)
    assert track.covariance.shape == (7, 7)
    assert (track.covariance[6, 6] == 0) == (radius == RADIUS)


@pytest.mark.parametrize('seed', range(4))
def test_a_cloud_of_an_ellipsoid_alone_gives_a_fit_at_once(seed):
    rng = np.random.default_rng(seed)
    egg = sim.Ellipsoid(PLACE, (0.15, 0.2, 0.3), sim.random_rotation(rng))
    tracker = Tracker([Target('egg', semi_axes=(0.3, 0.15, 0.2))])
    track = tracker.update(SECTOR.scan([egg], rng).returns(), 0.0)['egg']
    assert track.center == pytest.approx(PLACE, abs=0.01)


@pytest.mark.parametrize('radius', [RADIUS, (0.1, 0.25)])
def test_a_cloud_of_a_box_alone_gives_nothing(radius):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        box = sim.Cuboid(PLACE, (0.25, 0.25, 0.25), sim.random_rotation(rng))
        points = SECTOR.scan([box], rng).returns()
        assert tracker_of(radius=radius).update(points, 0.0)['ball'].fit is None


@pytest.mark.parametrize('layout', LAYOUTS)
def test_every_drivers_bytes_are_tracked_in_place(layout):
    scan, tracker = room_with(sim.Sphere(PLACE, RADIUS)), tracker_of()
    for stamp in (1.7e9, 1.7e9 + 0.1):
        cloud = view_cloud(plain_message(scan.points, scan.times, layout, stamp))
        track = tracker.update(cloud.points, cloud.stamp, times=cloud.times)['ball']
        assert track.fit.center == pytest.approx(PLACE, abs=0.01)
        assert track.stamp - stamp == pytest.approx(0.0542 if cloud.times else 0, abs=1e-3)


def test_zeros_for_missing_returns_change_nothing_when_the_roi_covers_the_sensor():
    pose = sim.rigid((1, -2, 0.5), sim.turned(0.7))
    centers = []
    for points in (cap(), np.vstack([np.zeros((2500, 3)), cap(), np.zeros((2500, 3))])):
        tracker = tracker_of(roi=Box((-5, -5, -5), (5, 5, 5)))
        track = tracker.update(points, 0.0, sensor_pose=pose)['ball']
        assert track.counts['roi'] == 200
        centers.append(track.fit.center)
    np.testing.assert_allclose(centers[1], centers[0], atol=1e-9)
    np.testing.assert_allclose(centers[0], (pose @ (*PLACE, 1))[:3], atol=0.003)


def test_rows_that_are_not_finite_change_nothing():
    junk = np.repeat([[np.nan] * 3, [np.inf] * 3, [-np.inf, 0.2, 0.1], [3, np.nan, 0]], 50, axis=0)
    clean = following().update(cap(9), 100.5)['ball']
    dirty = following().update(np.vstack([junk, cap(9), junk]), 100.5)['ball']
    np.testing.assert_allclose(dirty.fit.center, clean.fit.center, atol=1e-12)


@pytest.mark.parametrize(
    'nothing', [[], np.empty((0, 3)), np.empty((16, 0, 3)), np.full((50, 3), np.nan)]
)
def test_a_cloud_without_points_says_so_and_leaves_the_track_intact(nothing):
    tracker = following()
    track = tracker.update(nothing, 100.5, times=np.zeros(np.shape(nothing)[:-1]))['ball']
    assert (track.state, track.fit) == ('coasting', None)
    assert 'no points' in track.reason
    after, undisturbed = (t.update(cap(9), 100.6)['ball'] for t in (tracker, following()))
    np.testing.assert_allclose(after.center, undisturbed.center, atol=1e-4)


@pytest.mark.parametrize(
    ('arguments', 'cause'),
    [
        ({'points': np.zeros((10, 2))}, 'shape'),
        ({'points': [['a', 'b', 'c']]}, 'real numbers'),
        ({'points': np.broadcast_to(1.0, (limits.MAX_CLOUD_POINTS + 1, 3))}, 'limit'),
        ({'stamp': np.nan}, 'stamp'),
        ({'times': np.zeros(7)}, 'times'),
        ({'times': np.full(200, 1.7e9)}, 'offsets'),
        ({'origin': (0, 0)}, 'origin'),
        ({'sensor_pose': np.eye(3)}, '4x4'),
        ({'sensor_pose': 2 * np.eye(4)}, 'rotation'),
        ({'sensor_pose': lambda t: np.full((4, 4), np.nan)}, 'rotation'),
    ],
)
def test_a_wrong_call_names_its_cause_and_changes_nothing(arguments, cause):
    tracker = following()
    with pytest.raises(ValueError, match=cause):
        tracker.update(**{'points': cap(), 'stamp': 100.5, **arguments})
    after, undisturbed = (t.update(cap(9), 100.5)['ball'] for t in (tracker, following()))
    np.testing.assert_array_equal(after.center, undisturbed.center)


@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('seed', range(4))
def test_damaged_clouds_in_any_order_give_finite_tracks(seed):
    rng, stamp = np.random.default_rng(seed), 0.0
    sizes = [{'radius': RADIUS}, {'radius': (0.1, 0.2)}, {'semi_axis_range': (0.1, 0.3)}]
    tracker = Tracker([Target(str(k), **size) for k, size in enumerate(sizes)])
    for _ in range(40):
        places = [np.add(PLACE, (0, k, 0)) for k in range(rng.integers(1, 4))]
        points = np.vstack([cap(rng, place, rng.choice([1, 8, 200, 200])) for place in places])
        times = rng.uniform(0, rng.choice([0, 0.1]), len(points))
        spoilt = rng.random(len(points)) < rng.choice([0, 0.1, 1], p=[0.5, 0.4, 0.1])
        points[spoilt] = rng.choice([np.nan, np.inf, 0, 3e38, 1e-40, 3.0])
        times[rng.random(len(times)) < 0.02] = np.nan
        stamp += rng.choice([0.1, 0.1, 0.1, 0.1, 0, 1e-6, -0.3, -5, 1.5])
        tracks = tracker.update(
            points.astype(np.float32), stamp, times=times, sensor=rng.choice(['a', 'b'])
        )
        for track in tracks.values():
            assert bool(track.fit) != bool(track.reason)
            if track.state != 'searching':
                assert np.isfinite([*track.center, *track.velocity, *track.covariance.flat]).all()
                assert np.linalg.eigvalsh(track.covariance).min() > -1e-9


def test_a_duplicate_is_skipped_and_a_jump_back_starts_afresh():
    tracker, elsewhere = tracker_of(), (2.0, -1.0, 0.0)
    tracker.update(cap(0), 100.0)
    second = tracker.update(cap(1), 100.1)['ball']
    again = tracker.update(cap(1), 100.1)['ball']
    assert (tracker.last_cloud, again.fit) == ('duplicate', None)
    np.testing.assert_array_equal(again.covariance, second.covariance)
    looped = tracker.update(cap(2, elsewhere), 90.0)['ball']
    assert (tracker.last_cloud, looped.stamp) == ('jump', 90.0)
    assert looped.center == pytest.approx(elsewhere, abs=0.004)
    assert np.abs(looped.velocity).max() < 1e-9
    assert tracker.update(cap(3, elsewhere), 90.1)['ball'].fit


def test_another_sensor_may_use_the_same_stamp_or_an_older_one():
    tracker = following()
    assert tracker.update(cap(7), 100.4, sensor='rear')['ball'].fit
    late = tracker.update(cap(8), 99.9, sensor='rear')['ball']
    assert (tracker.last_cloud, late.stamp, late.last_seen) == ('late', 99.9, 100.4)
    assert late.fit


def test_a_ball_just_outside_the_roi_is_explained_and_not_reported():
    tracker = tracker_of(roi=Box((2, 0.25, -0.5), (4, 1.5, 0.5)))
    track = tracker.update(room_with(sim.Sphere(PLACE, RADIUS)).points, 0.0)['ball']
    assert (track.state, track.fit, track.center) == ('searching', None, None)
    assert 'outside the ROI' in track.reason
    assert track.counts['cloud'] >= track.counts['returns'] > track.counts['roi'] > 0


def test_an_empty_roi_is_named():
    track = tracker_of(roi=Box((1, 1, 0), (2, 2, 1))).update(cap(), 0.0)['ball']
    assert 'ROI is empty' in track.reason
    assert track.counts == {'cloud': 200, 'returns': 200, 'roi': 0}


@pytest.mark.parametrize('seed', range(3))
def test_an_roi_without_a_ball_gives_nothing(seed):
    things = [
        sim.Cylinder((3, 0, -1), (3, 0, 2), RADIUS),
        sim.Cuboid((3, 1.2, -0.2), (0.3, 0.3, 0.3), sim.turned(0.7, 0.3)),
        *sim.person((3, -1.2, -1.4), np.pi + seed),
    ]
    points = room_with(*things, seed=seed).points
    for y in (0, 1.2, -1.2):
        for half in (0.25, 0.5):
            tracker = tracker_of(roi=Box((3 - half, y - half, -half), (3 + half, y + half, half)))
            track = tracker.update(points, 0.0)['ball']
            assert (track.state, track.fit) == ('searching', None)
            assert track.reason


def test_a_ball_that_one_ring_hits_gets_that_reason_and_no_height():
    ball = sim.Sphere((5, 0, 5 * np.tan(np.radians(1))), 0.1)
    points = room_with(ball, lidar=sim.VLP_16).points
    tracker = tracker_of(radius=0.1, roi=Box((4.5, -0.5, -0.4), (5.5, 0.5, 0.6)))
    track = tracker.update(points, 0.0)['ball']
    assert track.fit is None
    assert 'one ring' in track.reason


def test_a_new_roi_keeps_a_track_inside_it_and_ends_one_outside():
    tracker = following()
    tracker.set_targets([Target('ball', radius=RADIUS, roi=Box((2, -1, -1), (4, 1, 1)))])
    assert tracker.update([], 100.5)['ball'].state == 'coasting'
    tracker.set_targets([Target('ball', radius=RADIUS, roi=Box((5, -1, -1), (6, 1, 1)))])
    assert tracker.update(cap(), 100.6)['ball'].state == 'searching'


def test_a_bad_list_of_targets_is_refused_whole():
    tracker, ball = following(), Target('ball', radius=0.2)
    too_many = [Target(f'b{k}', radius=0.1) for k in range(limits.MAX_TARGETS + 1)]
    for targets in ([], [ball, ball], [ball, 'egg'], too_many):
        with pytest.raises(ValueError, match='(?i)target'):
            tracker.set_targets(targets)
    assert tracker.update(cap(), 100.5)['ball'].radius == RADIUS


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'radius': 0.1, 'semi_axes': (1, 2, 3)},
        {'radius': -1},
        {'radius': (0.2, 0.1)},
        {'radius': (0, np.inf)},
        {'semi_axes': (1, 2)},
        {'radius': 0.1, 'roi': ((0, 0, 0), (1, 1, 1))},
    ],
)
def test_a_bad_target_is_refused_by_name(options):
    with pytest.raises(ValueError, match='ball'):
        Target('ball', **options)


@pytest.mark.parametrize('upper', [(1, 1), (1, 0, 1), (1, np.nan, 1), 'abc'])
def test_a_bad_box_is_refused(upper):
    with pytest.raises(ValueError, match='corner'):
        Box((0, 0, 0), upper)


def test_a_seed_moves_the_target_to_the_ball_that_was_pointed_at():
    places = np.array([PLACE, (4.0, -1.0, 0.0)])
    points, tracker = room_with(*(sim.Sphere(p, RADIUS) for p in places)).points, tracker_of()
    for stamp, place in enumerate([*places, *places]):
        assert tracker.seed(place - (RADIUS, 0, 0)) == 'ball'
        assert tracker.update(points, stamp / 10)['ball'].center == pytest.approx(place, abs=0.01)
    with pytest.raises(ValueError, match='egg'):
        tracker.seed(PLACE, 'egg')
