import time
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseWithCovarianceStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from hyperfit_ros import simulation as sim
from hyperfit_ros.io.layouts import LAYOUTS, Layout
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN
from hyperfit_ros.nodes.common.messages import point
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from test.nodes.harness import values, xyz
from test.nodes.tracker.bench import BALL, CENTER, NODE, Bench, position

OTHER = sim.Sphere((3.5, -1.0, 0.0), 0.15)
EGG = sim.Ellipsoid((2.5, -0.8, 0.1), (0.15, 0.2, 0.3), sim.turned(0.7, 0.4))
TWO_BALLS = {'target_names': ['ball', 'other'], 'targets.other.radius': 0.15}


@pytest.fixture
def bench(ros):
    return Bench(ros)


def rotation(message):
    q = message.pose.pose.orientation
    return Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()


def test_four_topics_share_the_time_at_which_the_ball_was_seen(bench):
    sizes = bench.listen(Vector3Stamped, 'ball/semi_axes')
    fits = bench.listen(DiagnosticArray, 'ball/fit')
    odometry = bench.listen(Odometry, 'ball/odometry')
    ball = sim.Moving([sim.Sphere((0, 0, 0), 0.15)], lambda t: (3.0, t - 100.5, 0.0))
    (pose,) = bench.show([ball], 8)

    seen_at = seconds(pose.header.stamp)
    assert 0.04 < seen_at - bench.stamp < 0.07
    assert position(pose) == pytest.approx(ball.position(seen_at), abs=0.005)
    assert pose.header == sizes[-1].header == fits[-1].header == odometry[-1].header
    assert (pose.header.frame_id, odometry[-1].child_frame_id) == ('lidar', 'ball')
    assert xyz(sizes[-1].vector) == pytest.approx([0.15] * 3)
    assert xyz(odometry[-1].twist.twist.linear) == pytest.approx((0, 1, 0), abs=0.1)
    variances = np.diag(pose.pose.covariance.reshape(6, 6))
    assert (variances[:3] > 0).all() and (variances[:3] < 0.003**2).all()
    assert (variances[3:] > 100).all()
    fit = values(fits[-1].status[0])
    assert float(fit['sigma_range']) == pytest.approx(0.005, rel=0.3)
    assert {'radius', 'radius_sigma', 'inliers', 'mu_x', 'kappa'} <= set(fit)


def test_cloud_without_point_times_keeps_its_stamp_to_the_nanosecond(bench):
    for step in range(3):
        cloud = bench.cloud(layout='robosense', stamp=1_800_000_000.0 + step / 10)
        cloud.header.stamp.nanosec += 123
        poses = bench.send(cloud)
    assert poses[0].header == cloud.header


def test_every_layout_gives_the_ball(bench):
    doubles = Layout(25, 'x:f8@1 y:f8@9 z:f8@17')
    bench.show(count=2)
    for layout in [*LAYOUTS.values(), doubles, replace(LAYOUTS['ouster'], big_endian=True)]:
        (pose,) = bench.show(layout=layout)
        assert position(pose) == pytest.approx(CENTER, abs=0.005), layout


def test_ellipsoid_has_an_orientation_and_a_twist_in_its_own_frame(ros):
    bench = Bench(ros, {'targets.ball.radius': '', 'targets.ball.semi_axes': [0.15, 0.2, 0.3]})
    odometry, drawn = bench.listen(Odometry, 'ball/odometry'), bench.listen(MarkerArray, 'markers')
    body = sim.Ellipsoid((0, 0, 0), EGG.semi_axes, EGG.rotation)
    (pose,) = bench.show([sim.Moving([body], lambda t: (2.5, 0.5 * (t - 100), 0.0))], 8)
    assert np.abs(rotation(pose).T @ EGG.rotation) == pytest.approx(np.eye(3), abs=0.08)
    assert np.diag(pose.pose.covariance.reshape(6, 6)).max() < 0.01
    velocity = rotation(odometry[-1]) @ xyz(odometry[-1].twist.twist.linear)
    assert velocity == pytest.approx((0, 0.5, 0), abs=0.1)
    shape = next(marker for marker in drawn[-1].markers if marker.id == 0)
    assert xyz(shape.scale) == pytest.approx((0.3, 0.4, 0.6))
    assert shape.pose.orientation.w == pytest.approx(pose.pose.pose.orientation.w)


def truncated(cloud):
    cloud.data = cloud.data[:1000]
    return cloud


def without_z(cloud):
    cloud.fields = [field for field in cloud.fields if field.name != 'z']
    return cloud


@pytest.mark.parametrize(
    ('damage', 'reason'),
    [
        (truncated, 'truncated'),
        (without_z, 'one field named z'),
        (lambda cloud: PointCloud2(), 'no points'),
        (
            lambda cloud: cloud_message(np.full((99, 3), np.nan), None, 'gazebo', 100.45),
            'no points',
        ),
    ],
)
def test_bad_cloud_gets_one_message_and_the_track_survives(bench, capfd, damage, reason):
    bench.show(count=3)
    assert bench.send(damage(bench.cloud())) == []
    assert bench.ros.status(reason, 'input /points').level == ERROR
    assert capfd.readouterr().err.count('message refused') == 1
    (pose,) = bench.show()
    assert position(pose) == pytest.approx(CENTER, abs=0.005)
    assert values(bench.ros.status('', 'frames and time'))['time_jumps'] == '0'


def test_non_finite_rows_do_not_change_the_fit(bench):
    bench.show(count=3)
    points = bench.scan().points.reshape(-1, 3)
    spoiled = np.vstack([points, np.repeat([np.nan, np.inf, -np.inf, 0.0], 900).reshape(-1, 3)])
    (clean,) = bench.send(cloud_message(points, None, 'robosense', 100.4))
    (pose,) = bench.send(cloud_message(spoiled, None, 'robosense', 100.5))
    assert position(pose) == pytest.approx(position(clean), abs=2e-4)


def test_duplicate_is_skipped_and_a_looping_bag_resets_the_tracks(bench):
    bench.show(count=3)
    assert bench.show(stamp=bench.stamp) == []
    assert values(bench.ros.status('repeated stamp'))['duplicates'] == '1'
    bench.show([OTHER], stamp=90.0)
    (pose,) = bench.show([OTHER], 2)
    assert position(pose) == pytest.approx(OTHER.center, abs=0.005)
    assert values(bench.ros.status('time jumped back'))['time_jumps'] == '1'


def test_change_of_the_clouds_frame_is_named_and_starts_again(bench):
    bench.show(count=3)
    (pose,) = bench.show([OTHER], frame='other')
    assert pose.header.frame_id == 'other'
    assert position(pose) == pytest.approx(OTHER.center, abs=0.005)
    bench.ros.status("frame changed from 'lidar' to 'other'")


def test_withheld_clouds_do_not_distort_the_velocity(bench):
    odometry = bench.listen(Odometry, 'ball/odometry')
    ball = sim.Moving([sim.Sphere((0, 0, 0), 0.15)], lambda t: (3.0, t - 100.5, 0.0))
    for index in (i for i in range(13) if i % 3 != 2):
        bench.show([ball], stamp=100 + index / 10)
    assert odometry[-1].twist.twist.linear.y == pytest.approx(1, abs=0.1)
    assert values(bench.ros.status('clouds are being lost'))['lost'] == '4'


def test_slow_fitting_stays_on_the_newest_cloud(bench, monkeypatch):
    bench.show(count=3)
    clouds, update = [bench.cloud() for _ in range(15)], bench.node.tracker.update
    sent = []

    def slow_update(points, stamp, **options):
        assert stamp == pytest.approx(seconds(sent[-1].header.stamp))
        for _ in range(min(3, len(clouds))):  # These arrive while the node is busy.
            sent.append(clouds.pop(0))
            bench.publisher.publish(sent[-1])
        time.sleep(0.02)
        return update(points, stamp, **options)

    monkeypatch.setattr(bench.node.tracker, 'update', slow_update)
    sent.append(clouds.pop(0))
    bench.publisher.publish(sent[-1])
    bench.ros.wait(lambda: seconds(bench.poses[-1].header.stamp) > bench.stamp)
    assert values(bench.ros.status('overloaded'))['skipped'] == '9'


def test_ball_outside_the_roi_is_explained_and_the_roi_is_drawn(ros):
    roi = {'targets.ball.roi.min': [2, 1, 0], 'targets.ball.roi.max': [4, 2, 1]}
    bench = Bench(ros, roi)
    drawn = bench.listen(MarkerArray, 'markers')
    assert bench.show(count=3) == []
    (box,) = drawn[-1].markers
    corners = np.array([xyz(end) for end in box.points])
    assert (corners.min(axis=0).tolist(), corners.max(axis=0).tolist()) == ([2, 1, 0], [4, 2, 1])
    status = values(ros.status('searching', 'target ball'))
    assert 'ROI' in status['reason']
    assert sum(count.isdigit() for count in status.values()) >= 2

    assert ros.set_parameters(NODE, {'targets.ball.roi.min': [2.0, -1.0, -0.5]}).successful
    assert position(bench.show(count=3)[0]) == pytest.approx(CENTER, abs=0.005)
    assert ros.status('tracking', 'target ball').level == OK


def test_a_wrong_radius_is_a_warning_in_the_diagnostics(ros):
    bench = Bench(ros, {'targets.ball.radius': 0.135})
    assert bench.show(count=5)
    status = ros.status('not 0.135', 'target ball')
    assert (status.level, values(status)['state']) == (WARN, 'tracking')
    assert 'measure the radius as 0.1' in values(status)['warning']


def test_markers_keep_their_ids_and_vanish_with_their_target(ros):
    bench = Bench(ros, TWO_BALLS)
    drawn = bench.listen(MarkerArray, 'markers')
    bench.show([BALL, OTHER], 5)
    shown = {(marker.ns, marker.id) for marker in drawn[-1].markers}
    assert shown == {(marker.ns, marker.id) for marker in drawn[-2].markers}
    assert len(shown) == len(drawn[-1].markers) == 8
    for marker in drawn[-1].markers:
        assert seconds(marker.lifetime) > 0
        assert (xyz(marker.scale) > 0).all() and np.isfinite(xyz(marker.pose.position)).all()
    shapes = [marker for marker in drawn[-1].markers if marker.id == 0]
    assert [marker.scale.x for marker in shapes] == pytest.approx([0.3, 0.3])
    lost = min(shapes, key=lambda marker: marker.pose.position.y).ns

    for _ in range(12):
        bench.show([BALL], stamp=bench.stamp + 0.5)
    deleted = [m for array in drawn for m in array.markers if m.action == Marker.DELETE]
    assert sorted((m.ns, m.id) for m in deleted) == sorted(key for key in shown if key[0] == lost)


def test_clicked_point_chooses_between_equal_balls(bench):
    clicks = bench.ros.publisher(PointStamped, '/clicked_point')
    bench.show([BALL, OTHER], 3)
    for ball in (OTHER, BALL):
        click = PointStamped(point=point(ball.center - (0.15, 0, 0)))
        click.header.frame_id = 'lidar'
        clicks.publish(click)
        bench.ros.drain()
        (pose,) = bench.show([BALL, OTHER], 3)
        assert position(pose) == pytest.approx(ball.center, abs=0.005)


def test_reset_service_drops_the_tracks(bench):
    bench.show(count=3)
    assert bench.ros.call(f'{NODE}/reset').success
    bench.show([])
    assert values(bench.ros.status('', 'target ball'))['state'] == 'searching'


def test_two_topics_in_one_frame_feed_one_track_out_of_order(ros):
    bench = Bench(ros, {'topics': ['left', 'right'], 'frame': 'lidar'}, topic='left')
    right = ros.publisher(PointCloud2, 'right')
    bench.show(count=3)
    for stamp in (100.3, 100.25 + 0.1):
        bench.show(stamp=stamp + 0.1)
        (pose,) = bench.send(bench.cloud(stamp=stamp), right)
        assert position(pose) == pytest.approx(CENTER, abs=0.005)
    assert bench.send(bench.cloud(frame='elsewhere'), right) == []
    assert "from 'elsewhere' to 'lidar'" in ros.status('missing TF').message


def test_detections_and_inliers_hold_all_of_a_scans_measurements(ros):
    detections = pytest.importorskip('vision_msgs.msg').Detection3DArray
    read_points = pytest.importorskip('sensor_msgs_py.point_cloud2').read_points
    bench = Bench(ros, TWO_BALLS)
    found, inliers = bench.listen(detections, 'detections'), bench.listen(PointCloud2, 'inliers')
    others = bench.listen(PoseWithCovarianceStamped, 'other/pose')
    bench.show([BALL, OTHER], 4)
    bench.send(cloud := bench.cloud([BALL, OTHER]))

    assert found[-1].header == inliers[-1].header == cloud.header
    assert [one.id for one in found[-1].detections] == ['ball', 'other']
    for one, pose in zip(found[-1].detections, (bench.poses[-1], others[-1]), strict=True):
        assert one.bbox.center == one.results[0].pose.pose == pose.pose.pose
        assert xyz(one.bbox.size) == pytest.approx([0.3] * 3)
    rows = np.array(read_points(inliers[-1]).tolist())
    on_target = rows[rows[:, 3] > 0.9, None, :3]
    distances = np.linalg.norm(on_target - [BALL.center, OTHER.center], axis=-1).min(axis=1)
    assert len(distances) > 200 and np.abs(distances - 0.15).max() < 0.03
    bench.show([])
    assert found[-1].detections == [] and inliers[-1].width == 0


def test_large_inlier_cloud_is_quick_and_built_only_for_a_subscriber(ros):
    pytest.importorskip('sensor_msgs_py')
    from hyperfit_ros.nodes.tracker.inliers import Topic

    topic, header = Topic(ros.node), PointCloud2().header
    topic.publish(header, [('ball', None, None)])  # Would raise if it were read.
    received = ros.listen(PointCloud2, '~/inliers')
    fit = type('Fit', (), {'points': np.ones((100_000, 3)), 'weights': np.ones(100_000)})
    start = time.thread_time()
    topic.publish(header, [('ball', fit, None)])
    assert time.thread_time() - start < 1
    assert ros.wait(lambda: received)[0].width == 100_000
