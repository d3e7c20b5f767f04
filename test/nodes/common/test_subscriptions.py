import sys
import time

import pytest
from sensor_msgs.msg import PointCloud2

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics
from hyperfit_ros.nodes.common.messages import shifted
from hyperfit_ros.nodes.common.subscriptions import CloudInput


def cloud(stamp, size=0):
    message = PointCloud2()
    message.header.stamp = shifted(message.header.stamp, stamp)
    message.data.frombytes(bytes(size))
    return message


def trouble(ros, source, text):
    ros.wait(lambda: text in source.status().message, describe=lambda: source.status().message)
    return source.status()


def test_auto_follows_publishers_that_start_later(ros):
    received = []
    source = CloudInput(ros.node, 'points', received.append)
    for best_effort, name in [(True, 'best_effort'), (False, 'reliable')]:
        publisher = ros.publisher(PointCloud2, 'points', best_effort=best_effort)
        ros.wait(lambda name=name: source.status().values['reliability'] == name)
        ros.wait(publisher.get_subscription_count)
        received.clear()
        publisher.publish(cloud(1.0))
        ros.wait(lambda: received)
        ros.node.destroy_publisher(publisher)
    assert source.status().level == OK


def test_no_publisher_and_wrong_type_are_told_apart(ros):
    source = CloudInput(ros.node, 'points', print)
    assert trouble(ros, source, 'no publisher on /points').level == WARN
    code = (
        'import rclpy, sensor_msgs.msg as m; rclpy.init(); n = rclpy.create_node("imu");'
        'n.create_publisher(m.Imu, "points", 1); rclpy.spin(n)'
    )
    ros.run(sys.executable, '-c', code)
    status = trouble(ros, source, 'wrong message type')
    assert status.level == ERROR
    assert '/points carries sensor_msgs/msg/Imu' in status.message


def test_forced_reliability_that_cannot_match_is_named(ros):
    source = CloudInput(ros.node, 'points', print, reliability='reliable')
    ros.publisher(PointCloud2, 'points', best_effort=True, wait=False)
    assert trouble(ros, source, 'reliability mismatch').level == ERROR


def test_silent_publisher_points_to_the_transport_profile(ros):
    source = CloudInput(ros.node, 'points', print)
    ros.publisher(PointCloud2, 'points')
    assert 'fastdds_large_clouds.xml' in trouble(ros, source, 'nothing arrives').message


def test_withheld_clouds_are_reported_with_rate_and_gaps(ros):
    received = []
    source = CloudInput(ros.node, 'points', lambda message: received.append(len(message.data)))
    publisher = ros.publisher(PointCloud2, 'points', depth=1)
    for index in (i for i in range(13) if i % 3 != 2):
        received.clear()
        publisher.publish(cloud(100 + 0.1 * index, size=6_000_000))
        ros.wait(lambda: received)
    status = trouble(ros, source, 'clouds are being lost')
    assert (status.values['lost'], status.values['skipped']) == (4, 0)
    assert status.values['rate_hz'] == pytest.approx(6.67)


def test_restart_of_the_driver_is_not_counted_as_loss(ros):
    source = CloudInput(ros.node, 'points', lambda message: None)
    for start in (100, 110):
        publisher = ros.publisher(PointCloud2, 'points')
        for stamp in range(start, start + 3):
            before = source.received
            publisher.publish(cloud(float(stamp)))
            ros.wait(lambda before=before: source.received > before)
        ros.node.destroy_publisher(publisher)
        ros.wait(lambda: source.status().values['rate_hz'] == 0)
    assert (source.received, source.lost) == (6, 0)


@pytest.mark.parametrize('backlog', [3, 12])
def test_newest_cloud_wins_and_skips_are_counted(ros, backlog):
    stamps = []
    source = CloudInput(ros.node, 'points', lambda m: stamps.append(seconds(m.header.stamp)))
    publisher = ros.publisher(PointCloud2, 'points')
    for index in range(3 + backlog):
        publisher.publish(cloud(100.0 + index))
        if index < 3:
            ros.wait(lambda index=index: len(stamps) > index)
    ros.wait(lambda: len(stamps) > 3)
    assert stamps == [100, 101, 102, 102 + backlog]
    status = trouble(ros, source, 'overloaded')
    assert (status.values['skipped'], status.values['lost']) == (backlog - 1, 0)


def test_steady_stream_is_used_whole_until_the_node_stalls(ros):
    stamps, sent = [], []
    source = CloudInput(ros.node, 'points', lambda m: stamps.append(seconds(m.header.stamp)))
    publisher = ros.publisher(PointCloud2, 'points')
    for index in range(10):
        time.sleep(0.05)
        sent.append(time.monotonic())
        publisher.publish(cloud(sent[-1]))
        if not 4 <= index < 7:  # Meanwhile the node does not spin.
            ros.wait(lambda: source.received == len(sent))
    assert stamps == pytest.approx(sent[:4] + sent[7:], abs=1e-6)
    assert source.skipped == 3


def test_refusals_are_counted_and_each_reason_is_logged_once(ros, capfd):
    reasons = ['10 bytes short', 'no x field', '2,000 bytes short', 'no x field']

    def refuse(message):
        raise InputError(reasons.pop(0))

    source = CloudInput(ros.node, 'points', refuse, newest_only=False)
    publisher = ros.publisher(PointCloud2, 'points')
    for _ in range(4):
        publisher.publish(cloud(1.0))
    ros.wait(lambda: not reasons)
    Diagnostics(ros.node, lambda: [source.status()]).publish()
    assert trouble(ros, source, 'message refused: no x field').values['refused'] == 4
    log = capfd.readouterr().err
    assert (log.count('bytes short'), log.count('no x field')) == (1, 1)


def test_invalid_topic_name_is_a_clear_error(ros):
    with pytest.raises(ValueError, match='not a valid topic name'):
        CloudInput(ros.node, 'my points', print)
