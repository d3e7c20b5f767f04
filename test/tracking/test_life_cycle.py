"""Scoring, coasting, dropping and finding again, among look-alikes and occluders."""

import numpy as np
import pytest

from benchmarks.tracking_scenes import fitted, line, still
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Box, Target, Tracker, life_cycle
from test.tracking.helpers import PLACE, RADIUS, SECTOR, cap, scene_of, tracker_of, worst_error


def states(tracker, clouds):
    return [tracker.update(cloud, k / 10)['ball'].state for k, cloud in enumerate(clouds)]


def test_a_settled_track_coasts_then_drops_then_is_found_again():
    seen = states(tracker_of(), [cap(k) for k in range(5)] + [[]] * 25 + [cap(9, (2, 1, 0))])
    assert seen[:23] == ['tracking'] * 5 + ['coasting'] * 18
    assert seen[26:] == ['searching'] * 4 + ['tracking']


def test_a_slow_scanner_builds_one_track():
    tracker = tracker_of()
    for k in range(6):
        track = tracker.update(cap(k, (3, 0.4 * k, 0)), 2.0 * k)['ball']
    assert track.velocity == pytest.approx((0, 0.2, 0), abs=0.02)


def test_a_single_sighting_is_soon_forgotten():
    assert states(tracker_of(), [cap()] + [[]] * 7)[-1] == 'searching'


@pytest.mark.parametrize(
    'impostor',
    [sim.Cuboid(PLACE, (0.22,) * 3), sim.Cylinder((3, 0.2, -1.2), (3, 0.2, 0.25), 0.12)],
    ids=['cube', 'bollard'],
)
def test_a_track_whose_score_stays_low_gives_no_fit_and_is_dropped(impostor):
    tracker = tracker_of()
    assert len(fitted(scene_of(still(PLACE)).play(tracker, 10)['ball'])) == 10
    scans = scene_of({}, fixed=[*sim.room(), impostor]).scans(30, start=1.0)
    tracks = [tracker.update(s.points, s.stamp, times=s.times)['ball'] for s in scans]
    assert not any(track.fit for track in tracks[5:])
    assert tracks[-1].state == 'searching'


@pytest.mark.parametrize(
    'occluder',
    [
        [sim.Cylinder((2.68, 0, -1), (2.68, 0, 2), RADIUS)],
        [sim.Cuboid((2.68, 0, 0), (0.04, 0.7, 2))],
        sim.person((2.65, 0, -1.2), np.pi),
    ],
    ids=['pillar', 'board', 'person'],
)
@pytest.mark.parametrize('radius', [RADIUS, (0.1, 0.2)])
def test_a_ball_that_passes_close_behind_something_is_not_mistaken_for_it(occluder, radius):
    scene = scene_of(line((3, -0.9, 0), (0, 0.5, 0)), fixed=[*sim.room(), *occluder])
    steps = scene.play(tracker_of(radius=radius), 36)['ball']
    assert any(step.visible < 5 for step in steps)
    assert not any(step.track.fit for step in steps if step.visible == 0)
    assert all(step.track.fit for step in steps if step.visible > 80)
    assert all(step.track.state != 'searching' for step in steps)
    assert any('hidden' in step.track.reason for step in steps)
    assert worst_error(steps) < 0.04


def test_a_hidden_ball_is_not_exchanged_for_a_like_one_nearby():
    screen = sim.Moving([sim.Cuboid((0, 0, 0), (0.05, 0.8, 2))], line((2, -0.9, 0), (0, 0.4, 0)))
    paths = {'ball': still((3, 0, 0)), 'other': still((3, 0.9, 0))}
    tracker = tracker_of()
    tracker.seed((2.85, 0, 0))
    steps = scene_of(paths, moving=[screen]).play(tracker, 38)['ball']
    assert sum(step.visible == 0 for step in steps) >= 12
    assert steps[-1].track.fit
    assert worst_error(steps) < 0.04


def test_a_ball_that_jumps_in_plain_view_is_found_at_once():
    steps = scene_of(lambda t: np.array([3, -1 if t < 1 else 1, 0])).play(tracker_of(), 14)['ball']
    assert len(fitted(steps)) >= 13
    assert worst_error(steps) < 0.02


@pytest.mark.parametrize('gap', [0.31, 0.8])
def test_equal_balls_that_cross_keep_their_names_and_share_no_points(gap):
    paths = {'a': line((3, -0.8, 0), (0, 0.8, 0)), 'b': line((3 + gap, 0.8, 0), (0, -0.8, 0))}
    tracker = tracker_of('a', 'b')
    for name, path in paths.items():
        tracker.seed(path(0), name)
    steps = scene_of(paths).play(tracker, 20)
    for a, b in zip(steps['a'], steps['b'], strict=True):
        assert a.track.fit
        assert b.track.fit or b.visible < 40
        if b.track.fit:
            mine, theirs = (s.track.fit.points[s.track.fit.weights > 0.5] for s in (a, b))
            assert np.linalg.norm(mine[:, None] - theirs, axis=2).min() > 0.003
    assert worst_error(steps['a'] + steps['b']) < 0.03


def test_two_equal_targets_do_not_both_take_one_ball():
    tracker = tracker_of('a', 'b')
    for k in range(5):
        tracks = tracker.update(cap(k), k / 10)
        assert [track.state for track in tracks.values()] == ['tracking', 'searching']
    assert tracks['b'].reason


def test_a_target_with_an_roi_gets_the_ball_in_it():
    roi = Box((2.5, 0, -1), (3.5, 1, 1))
    tracker = Tracker([Target('any', radius=RADIUS), Target('boxed', radius=RADIUS, roi=roi)])
    tracks = tracker.update(np.vstack([cap(), cap(1, (4, -1, 0), 100)]), 0.0)
    assert tracks['boxed'].center == pytest.approx(PLACE, abs=0.01)
    assert tracks['any'].center == pytest.approx((4, -1, 0), abs=0.01)


def test_a_ball_that_leaves_its_roi_is_never_reported_outside():
    roi = Box((2, -1, -1), (4, 0.3, 1))
    steps = scene_of(line((3, -0.5, 0), (0, 0.8, 0))).play(tracker_of(roi=roi), 18)['ball']
    assert len(fitted(steps)) >= 9
    for track in (step.track for step in steps):
        assert track.center is None or track.center in roi
        assert track.fit is None or track.fit.center in roi
    assert steps[-1].track.state == 'searching'


def test_absent_targets_take_turns_and_do_not_starve_a_present_one(monkeypatch):
    searched, detect = [], life_cycle.detect

    def counted(searcher, size, *arguments):
        searched.append(size.smallest)
        return detect(searcher, size, *arguments)

    monkeypatch.setattr(life_cycle, 'detect', counted)
    absent = [Target(f'absent{k}', radius=0.3 + k / 20) for k in range(6)]
    tracker = Tracker([Target('ball', radius=RADIUS), *absent])
    scene = scene_of(still(PLACE))
    assert len(fitted(scene.play(tracker, 5)['ball'])) == 5
    searched.clear()
    assert len(fitted(scene.play(tracker, 6, start=0.5)['ball'])) == 6
    assert sorted(searched) == [target.radius for target in absent]


def test_a_sensor_that_cannot_see_the_target_does_not_interrupt_its_track():
    tracker = tracker_of()
    for k in range(5):
        assert tracker.update(cap(k), k / 10, sensor='front')['ball'].fit
        track = tracker.update(cap(k, (-3, 0, 0)), k / 10 + 0.05, sensor='rear')['ball']
        assert (track.state, track.fit) == ('tracking', None)


@pytest.mark.parametrize('size', [{'semi_axes': (0.15, 0.2, 0.3)}, {'semi_axis_range': (0.1, 0.4)}])
def test_a_turning_ellipsoid_keeps_its_axes_order_and_sign(size):
    egg = sim.Moving(
        [sim.Ellipsoid((0, 0, 0), (0.15, 0.2, 0.3))],
        line((2.5, -0.5, 0), (0, 0.4, 0)),
        lambda t: sim.turned(0.4 + 0.8 * t, 0.5, 0.3),
    )
    tracker, rng, tracks = Tracker([Target('egg', **size)]), np.random.default_rng(0), []
    for k in range(25):
        scan = SECTOR.scan([*sim.room(), egg], rng, k / 10)
        tracks.append(tracker.update(scan.points, scan.stamp, times=scan.times)['egg'])
    assert all(track.fit for track in tracks)
    for before, track in zip(tracks, tracks[1:], strict=False):
        assert np.all((before.rotation * track.rotation).sum(axis=0) > 0.7)
        assert track.center == pytest.approx(egg.position(track.stamp), abs=0.03)
    assert track.radius is None
    assert track.covariance.shape == (9, 9)
    assert track.semi_axes == pytest.approx((0.15, 0.2, 0.3), abs=0.008)
