"""Moving targets, moving sensors, error bars and real scans."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import handheld, soak, tracking
from benchmarks.report import rms
from benchmarks.tracking_scenes import circle, driving, fitted, line, sines, still
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Box
from test.tracking.helpers import BAND, PLACE, SECTOR, cap, scene_of, tracker_of, worst_error


def test_balls_that_cross_before_a_turning_robot_are_followed_within_4_mm():
    steps = tracking.cross(0, BAND)
    sightings = [step for step in steps if step.visible >= tracking.SIGHTING]
    hidden = [step for step in steps if not step.visible]
    assert len(fitted(sightings)) >= 0.96 * len(sightings)
    assert len(hidden) >= 10
    assert not fitted(hidden)
    assert rms(step.fit_error for step in fitted(steps)) < 0.004


@pytest.mark.parametrize('speed', [3, -3])
def test_a_fast_ball_is_caught_and_fitted_nearly_as_well_as_a_still_one(speed):
    errors = []
    for path in (circle(4, 0.05), circle(4, speed, phase=np.pi - speed / 2)):
        steps = scene_of(path, BAND).play(tracker_of(), 40)['ball']
        assert all(step.track.fit for step in steps if step.visible > 40)
        errors.append(rms(step.fit_error for step in fitted(steps)))
    assert errors[1] < 1.5 * errors[0]


def test_the_smear_in_a_scan_that_revisits_the_ball_is_undone():
    lidar = sim.Lidar(4, 5000, (-15, 20), horizontal_fov=(-35, 35), scattered=True)
    tracker, rng, path = tracker_of(), np.random.default_rng(0), line((3, -1, 0), (0, 1, 0))
    for k in range(12):
        # Five passes in each cloud, as a rosette makes them.
        quick, ball = replace(lidar, columns=1000, period=0.02), sim.Sphere((0, 0, 0), 0.15)
        scans = [quick.scan([sim.Moving([ball], path)], rng, k / 10 + j / 50) for j in range(5)]
        times = np.concatenate([scan.times + j / 50 for j, scan in enumerate(scans)], axis=1)
        points = np.concatenate([scan.points for scan in scans], axis=1)
        track = tracker.update(points, k / 10, times=times)['ball']
    assert track.fit.center == pytest.approx(path(track.stamp), abs=0.006)
    assert track.fit.sigma_lateral < 0.008


def test_position_and_stamp_agree_when_point_times_are_negative():
    tracker, path = tracker_of(), line((3, -0.5, 0), (0, 1, 0))
    for scan in scene_of(path, BAND).scans(8):
        track = tracker.update(scan.points, scan.stamp + 0.1, times=scan.times - 0.1)['ball']
        assert track.stamp == pytest.approx(scan.stamp + 0.05, abs=0.004)
        assert track.fit.center == pytest.approx(path(track.stamp), abs=0.008)
    assert track.velocity == pytest.approx((0, 1, 0), abs=0.05)


def test_a_tracked_ball_costs_three_poses_within_the_sweep():
    scene, tracker, asked = scene_of(still((0, 4, 0)), BAND, pose=driving(1, 1)), tracker_of(), []
    assert worst_error(scene.play(tracker, 5)['ball']) < 0.01
    (scan,) = scene.scans(1, start=0.5)

    def pose(time):
        asked.append(time)
        return scene.pose(time)

    track = tracker.update(scan.points, 0.5, times=scan.times, sensor_pose=pose)['ball']
    assert track.fit.center == pytest.approx((0, 4, 0), abs=0.01)
    assert len(asked) == 3
    assert all(0.5 <= time <= 0.6 for time in asked)


@pytest.mark.parametrize('flat', [False, True])
def test_balls_against_the_sky_get_the_pose_of_their_own_time(flat):
    paths = {'a': still((-2, -3, 0)), 'b': still((0, 4, 0.1))}
    scene, tracker = scene_of(paths, BAND, fixed=[], pose=driving(1, 1)), tracker_of('a', 'b')
    for scan in scene.scans(6):
        kept = np.isfinite(scan.points[..., 0]) if flat else ...
        tracks = tracker.update(
            scan.points[kept], scan.stamp, times=scan.times[kept], sensor_pose=scene.pose
        )
        centers = sorted(track.fit.center.tolist() for track in tracks.values())
        np.testing.assert_allclose(centers, [path(0) for path in paths.values()], atol=0.01)


def test_a_ball_that_slips_onto_one_ring_gets_no_wrong_height():
    lidar = replace(sim.VLP_16, columns=100, horizontal_fov=(-10, 10))
    path = sines((6, 0, 0), (0.1, 0.3, 0.2), (0.2, 0.3, 0.25))
    stand = sim.Moving([sim.Cylinder((0, 0, -1.5), (0, 0, 0), 0.015)], path)
    tracker = tracker_of()
    tracker.seed(path(0))  # twenty points on two rings are too few for a search
    steps = scene_of(path, lidar, moving=[stand]).play(tracker, 80)['ball']
    assert any('one ring' in step.track.reason for step in steps)
    assert worst_error(steps) < 0.04


def test_a_tracking_frame_of_utm_size_costs_no_accuracy():
    shift, near, far = np.array([4e5, 5.5e6, 300]), tracker_of(), tracker_of()
    for k in range(5):
        expected = near.update(cap(k), k / 10)['ball'].center
        track = far.update(cap(k), k / 10, sensor_pose=sim.rigid(shift))['ball']
        np.testing.assert_allclose(track.center - shift, expected, atol=1e-4)


def test_two_sensors_out_of_order_keep_their_own_noise_and_origin():
    path, tracker = sines(PLACE, (0.2, 0.3, 0.1), (0.2, 0.3, 0.4)), tracker_of()
    mount = sim.rigid((3, -3, 0), sim.turned(np.pi / 2))
    noisy = scene_of(path).scans(15)
    quiet = scene_of(path, replace(SECTOR, range_noise=0.005), pose=lambda _: mount).scans(
        15, 1, 0.03
    )
    for first, second in zip(noisy, quiet, strict=True):
        # The second driver has already moved its cloud to the tracking frame.
        moved = second.points @ mount[:3, :3].T + mount[:3, 3]
        b = tracker.update(moved, second.stamp, times=second.times, sensor='b', origin=mount[:3, 3])
        a = tracker.update(first.points, first.stamp, times=first.times, sensor='a')
        for track in (a['ball'], b['ball']):
            assert track.center == pytest.approx(path(track.stamp), abs=0.008)
    assert a['ball'].fit.sigma_range == pytest.approx(0.02, rel=0.2)
    assert b['ball'].fit.sigma_range == pytest.approx(0.005, rel=0.2)


@pytest.mark.parametrize('motion', ['still', 'carried', 'waved, up to 2 m/s'])
def test_the_95_percent_region_of_a_track_holds_the_truth(motion):
    steps = [
        s for radius in (0.15, (0.1, 0.22)) for s in tracking.motion_steps(motion, radius, 16, 12)
    ]
    assert 0.9 <= np.mean([step.covered for step in fitted(steps)]) <= 0.995


def test_an_estimated_radius_settles_and_improves_the_centre():
    steps = fitted(tracking.motion_steps('carried', (0.1, 0.22), 2))
    assert steps[-1].track.radius == pytest.approx(0.15, abs=0.0015)
    assert rms(step.error for step in steps) < 0.9 * rms(step.fit_error for step in steps)


def test_a_long_run_neither_grows_nor_drifts():
    first, *_, last = soak.soak(3000, 3)
    assert last.objects - first.objects < 200
    assert last.error < 1.3 * first.error
    assert last.radius == pytest.approx(soak.RADIUS, abs=0.001)


@pytest.mark.parametrize('estimated', [False, True])
def test_every_real_scan_gives_its_sphere_in_the_first_cloud(data, manifest, estimated):
    scans = {name: entry for name, entry in manifest.items() if name.endswith('.xyz')}
    assert scans
    for name, entry in scans.items():
        nominal = entry['nominal_radius']
        radius = (0.7 * nominal, 1.4 * nominal) if estimated else nominal
        tracker = tracker_of(radius=radius, roi=Box(entry['roi_min'], entry['roi_max']))
        track = tracker.update(np.loadtxt(data / name, dtype=np.float32), 0.0)['ball']
        assert track.fit, (name, track.reason)
        error = np.linalg.norm(track.fit.center - entry['center'])
        assert error < (0.06 if 'elte' in name else 0.001), name


def test_a_real_ball_held_against_a_person_is_followed_and_the_head_is_not(data):
    tracks = handheld.follow(data, corrected=True, radius=handheld.NOMINAL)
    assert sum(bool(track.fit) for track in tracks) == len(handheld.on_ball(tracks)) >= 95
