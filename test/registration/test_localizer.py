import numpy as np
import pytest

from benchmarks import landmark_scenes as scenes
from benchmarks.landmarks import accuracy, locate
from benchmarks.sensors import OS1_64
from benchmarks.survey import UTM
from hyperfit_ros import InputError
from hyperfit_ros import simulation as sim
from hyperfit_ros.registration import Landmarks, Localizer
from hyperfit_ros.registration.rigid import transformed

CENTERS = scenes.layout(np.random.default_rng(0), 5)
PATH = scenes.arc(middle=0.5)


def follow(localizer, views, path=PATH):
    """Return a location for each list of the centres that are there in one cloud."""
    rng = np.random.default_rng(0)
    return [
        locate(localizer, OS1_64.scan(scenes.furnished(centers), rng, number / 10, path))
        for number, centers in enumerate(views)
    ]


def assert_at(location, truth):
    error = scenes.pose_error(location.pose, truth)
    assert np.linalg.norm(error[:3]) < 0.006 and np.degrees(np.linalg.norm(error[3:])) < 0.15


def test_driving_robot_is_located_with_honest_errors():
    poses, millimetres, degrees, coverage = accuracy(OS1_64, scenes.arc(), 3)
    assert poses == '95%' and millimetres < 3 and degrees < 0.05 and float(coverage[:-1]) >= 90


def test_still_sensor_is_located_in_its_first_cloud_in_a_far_map():
    (location,) = follow(Localizer(transformed(UTM, CENTERS), 0.15), [CENTERS], PATH(0.0))
    assert_at(location, UTM @ PATH(0.0))


def test_sensor_pose_serves_as_odometry_and_the_pose_stays_the_clouds():
    localizer, odom = Localizer(CENTERS, 0.15), sim.rigid((40, -7, 1), sim.turned(2.0))
    for scan in scenes.drive(OS1_64, CENTERS, PATH, 3, np.random.default_rng(0)):
        location = localizer.update(
            scan.points, scan.stamp, times=scan.times, sensor_pose=lambda t: odom @ PATH(t)
        )
        assert_at(location, PATH(location.stamp))


def test_says_what_too_few_spheres_leave_open_and_recovers():
    views = [CENTERS] * 3 + [CENTERS[:2], CENTERS[:1], CENTERS[:0]] + [CENTERS] * 3
    *_, two, one, none, _, _, last = follow(Localizer(CENTERS, 0.15), views)
    assert two.pose is one.pose is none.pose is None
    assert 'rotation about the line' in two.reason and 'rotation about it' in one.reason
    assert 'position and orientation' in none.reason
    assert_at(last, PATH(last.stamp))


def test_landmark_that_comes_into_view_is_taken_up_and_a_stray_ball_is_not():
    stray = [(0.5, 2.0, 0.0)]
    views = [[*CENTERS[:4], *stray]] * 2 + [[*CENTERS, *stray]] * 11
    locations = follow(Localizer(CENTERS, 0.15), views)
    assert [len(locations[k].residuals) for k in (1, -1)] == [4, 5] and locations[-1].spheres == 6
    for location in locations[1:]:
        assert_at(location, PATH(location.stamp))


def test_symmetric_part_gives_a_pose_only_while_it_is_followed():
    centers = np.array([(3, 2, 0), (-3, 2, 0), (-3, -2, 0), (3, -2, 0), (1, 3, 0.3)], float)
    fresh = follow(Localizer(centers, 0.15), [centers[:4]] * 3)[-1]
    assert fresh.pose is None and 'symmetric' in fresh.reason
    followed = follow(Localizer(centers, 0.15), [centers] * 3 + [centers[:4]] * 2)[-1]
    assert_at(followed, PATH(followed.stamp))


def test_landmark_that_was_moved_is_left_out():
    moved = CENTERS.copy()
    moved[1] += (0.0, 0.05, 0.0)
    last = follow(Localizer(CENTERS, 0.15), [moved] * 6)[-1]
    assert 'S2' not in last.residuals
    assert_at(last, PATH(last.stamp))


def test_rough_map_widens_the_covariance():
    rough = np.random.default_rng(0).normal(CENTERS, 0.008)
    exact, last = (follow(Localizer(each, 0.15), [CENTERS] * 5)[-1] for each in (CENTERS, rough))
    assert np.trace(last.pose.covariance) > 5 * np.trace(exact.pose.covariance)


def test_sizes_tell_apart_what_the_layout_does_not():
    centers, radii = (
        np.array([(3, 1, 0), (3, -1, 0), (-2, 0, 0)], float),
        np.array([0.15, 0.25, 0.15]),
    )
    scene = [*sim.room(), *map(sim.Sphere, centers, radii)]
    scan = OS1_64.scan(scene, np.random.default_rng(0))
    location = Localizer(Landmarks(tuple('abc'), centers, radii)).update(scan.points, 0.0)
    np.testing.assert_allclose(location.pose.matrix, np.eye(4), atol=0.01)


@pytest.mark.parametrize(
    ('centers', 'radius', 'cause'),
    [
        (CENTERS[:2], 0.15, 'needs three spheres'),
        (CENTERS, None, 'no radius'),
        (CENTERS, 150, 'overlap'),
        ([(0, 0, 0), (1, 0, 0), (3, 0, 0)], 0.15, 'in a row'),
        (np.arange(900).reshape(300, 3), 0.15, 'limit is 256'),
    ],
)
def test_map_that_can_give_no_pose_is_refused(centers, radius, cause):
    with pytest.raises(InputError, match=cause):
        Localizer(centers, radius)
