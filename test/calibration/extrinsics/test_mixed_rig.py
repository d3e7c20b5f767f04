"""Cameras and a 2-D scanner, from rendered pictures and ray-cast scans."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.rig_runs import DECOYS, SPARSE, collect, run_rig
from hyperfit_ros import FitError, calibrate_extrinsics
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.io.depth import depth_points
from hyperfit_ros.simulation import Sphere, room
from hyperfit_ros.simulation.rig import CAMERAS, SCANNER, Rig, waved
from test.calibration.extrinsics.recording import mixed_readings
from test.calibration.extrinsics.synthetic import assert_close

MOUNTS = (SPARSE, SCANNER, *CAMERAS)
LIDAR, SCAN, CAMERA, FISHEYE = (mount.topic for mount in MOUNTS)


@cache
def sightings():
    return collect(mixed_readings()[1], [mount.topic for mount in MOUNTS]).sightings()


def solve(*topics, radius=0.25):
    return calibrate_extrinsics({topic: sightings()[topic] for topic in topics}, radius)


def assert_placed(result, mount, slack):
    reference = next(each for each in MOUNTS if each.topic == result.reference)
    pose, late = np.linalg.solve(reference.pose, mount.pose), mount.lateness - reference.lateness
    assert_close(result.poses[mount.topic], pose, late, slack)


def test_every_kind_is_placed_in_spite_of_the_decoys():
    result = solve(LIDAR, SCAN, CAMERA, FISHEYE)
    for mount in MOUNTS[1:]:
        assert_placed(result, mount, slack=5)
    assert result.checks[CAMERA].used > 95
    assert result.checks[CAMERA].held_out[FISHEYE].pixels < 0.3
    assert not result.warnings


def test_cameras_alone_take_their_scale_from_the_radius():
    assert_placed(solve(FISHEYE, CAMERA), CAMERAS[0], slack=3)
    with pytest.raises(FitError, match='give its radius'):
        solve(FISHEYE, CAMERA, radius=None)


def test_with_a_lidar_a_wrong_radius_does_not_move_a_camera():
    seen = {LIDAR: sightings()[LIDAR], CAMERA: sightings()[CAMERA].with_radius(0.3)}
    assert_placed(calibrate_extrinsics(seen, 0.3), CAMERAS[0], slack=5)


def test_a_wrong_focal_length_is_named_and_kept_out_of_the_pose():
    seen = {topic: sightings()[topic] for topic in (LIDAR, CAMERA, FISHEYE)}
    seen[CAMERA] = replace(seen[CAMERA], centers=seen[CAMERA].centers * (1, 1, 1.02))
    result = calibrate_extrinsics(seen, 0.25)
    assert result.checks[CAMERA].focal_scale == pytest.approx(1.02, abs=0.003)
    assert 'focal length' in result.warnings[0]
    assert_placed(result, CAMERAS[0], slack=5)


def test_a_scanner_gives_way_as_the_reference():
    result = solve(SCAN, CAMERA)
    assert 'is a 2-D scanner, so the reference is' in result.warnings[0]
    assert_placed(result, SCANNER, slack=5)


def test_a_scanner_is_refused_if_the_ball_keeps_to_one_height():
    rig = Rig([SPARSE, SCANNER], path=lambda time: waved(time) * (1, 1, 0) + (0, 0, 0.1))
    with pytest.raises(FitError, match='cannot tell above from below'):
        run_rig(rig, 5.0, 0).solve()


def test_a_depth_camera_follows_a_waved_ball():
    mount, rng = mixed_readings()[0].cameras[0], np.random.default_rng(0)
    still = mount.camera.depth([*room(), *DECOYS], mount.pose)
    session = ExtrinsicsSession([CAMERA, 'depth'], 0.25)
    for time in np.arange(0, 6, 0.1):
        depth = np.fmin(still, mount.camera.depth([Sphere(waved(time), 0.25)], mount.pose))
        points = depth_points(depth + rng.normal(0, 0.004, depth.shape), mount.camera.intrinsics)
        session.add('depth', points, time + 5, kind='depth')
    result = calibrate_extrinsics({**session.sightings(), CAMERA: sightings()[CAMERA]}, 0.25)
    assert_close(result.poses['depth'], np.eye(4), 5 - mount.lateness, slack=3)
    assert result.checks['depth'].used > 55
