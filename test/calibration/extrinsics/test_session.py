import numpy as np
import pytest

from hyperfit_ros import FitError
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.simulation import Sphere
from hyperfit_ros.simulation.rig import waved
from test.calibration.extrinsics.recording import record, waved_scans
from test.calibration.extrinsics.synthetic import assert_close


def collect(scans, radius=0.25, timed=True):
    session = ExtrinsicsSession(['points', 'points2'], radius)
    for mount, scan in scans:
        times = scan.times if timed else None
        session.add(mount.topic, scan.points, scan.stamp, times=times, frame=mount.frame)
    return session


@pytest.mark.parametrize('radius', [0.25, 0.2, 0.3, (0.2, 0.3)])
def test_the_ball_is_measured_whatever_its_nominal_radius(radius):
    result = collect(waved_scans(), radius).solve()
    assert_close(result.poses['points2'], slack=2)
    assert result.radius == pytest.approx(0.25, abs=0.001)
    assert any('nominal' in warning for warning in result.warnings) == (radius in (0.2, 0.3))
    for check in result.checks.values():
        assert check.range_noise == pytest.approx(0.02, rel=0.1)
        assert check.used > 70


def test_sweeps_without_point_times_give_the_same_pose():
    result = collect(waved_scans(), timed=False).solve()
    pose = result.poses['points2']
    assert_close(pose, late=-pose.time_offset, slack=2)
    assert 'no per-point times' in result.warnings[0]


def test_a_lamp_of_the_same_size_does_not_hold_the_tracker():
    def arriving(time):
        return waved(time) if time > 0.5 else np.array([-3.0, 0, 0])

    scans = record(10.0, path=arriving, clutter=[Sphere((2.0, 1.5, 0.1), 0.25)])
    result = collect(scans).solve()
    assert_close(result.poses['points2'], slack=3)


def test_a_bag_that_loops_keeps_the_whole_lap():
    once = collect(waved_scans()).solve()
    looped = collect([*waved_scans(), *waved_scans()[:40]]).solve()
    assert looped.checks['points2'].used == once.checks['points2'].used
    assert np.allclose(once.matrix('points2'), looped.matrix('points2'), atol=0.001)
    assert 'jumped back' in looped.warnings[0]


def test_a_cloud_sent_twice_counts_once():
    session = collect(each for each in waved_scans()[:20] for _ in range(2))
    assert len(session.recorders['points']) == len(collect(waved_scans()[:20]).recorders['points'])


def test_a_silent_sensor_is_named():
    with pytest.raises(FitError, match='view of points2.*no cloud has arrived'):
        collect(waved_scans()[::2]).solve()


def test_a_sensor_cannot_be_listed_twice():
    with pytest.raises(ValueError, match='different sensors'):
        ExtrinsicsSession(['a', 'a'], 0.25)


def test_a_ball_that_reappears_at_its_next_spot_is_taken_up_at_once():
    spots = [(2.2, 0.3, 0), (3.8, 0.5, 0.1), (3.5, -1.0, -0.3), (2.3, 1.0, 0.3)]
    result = collect(record(4.8, path=lambda time: np.array(spots[int(time / 1.2) % 4]))).solve()
    assert result.poses['points2'].time_offset is None
    assert_close(result.poses['points2'], slack=3)
    assert min(check.used for check in result.checks.values()) > 40


def test_a_ball_that_few_rings_hit_is_refitted_at_the_radius_that_the_other_sensor_measures():
    result = collect(record(radius=0.12), 0.13).solve()
    assert result.radius == pytest.approx(0.12, abs=0.002)
    assert_close(result.poses['points2'], slack=5)


def test_after_one_clock_steps_back_the_result_is_its_new_offset():
    def stepped(mount, scan):
        is_after = mount.topic == 'points2' and scan.stamp > 4.8
        return mount, scan._replace(stamp=scan.stamp - 2.0 * is_after)

    result = collect(stepped(*each) for each in waved_scans()).solve()
    assert_close(result.poses['points2'], late=0.037 - 2, slack=5)
    assert 'points2 jumped back by 1.9 s, 4.7 s into the run' in result.warnings[0]


def test_the_kind_of_a_clouds_sensor_is_told_from_its_shape():
    points = waved_scans()[0][1].returns()
    clouds = {'lidar': points, 'depth': points[:, [1, 2, 0]], 'scanner': points * (1, 1, 0)}
    session = ExtrinsicsSession(list(clouds), 0.25)
    for kind, cloud in clouds.items():
        session.add(kind, cloud, 0.0)
    assert [seen.kind for seen in session.sightings().values()] == list(clouds)
