import math
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import BatteryState, Imu, MagneticField
from visualization_msgs.msg import MarkerArray

from hyperfit_ros import calibrate_magnetometer
from hyperfit_ros.io import mag_file
from hyperfit_ros.nodes.common.diagnostics import ERROR, WARN
from hyperfit_ros.nodes.common.messages import vector
from hyperfit_ros.nodes.mag_calibration.node import MagCalibrationNode
from hyperfit_ros.simulation.imu import rover
from hyperfit_ros.simulation.magnetometer import drive, scatter
from test.calibration.magnetometer.runs import FIELD, MOTOR, cap, record, travel
from test.nodes.harness import values

RUN = record(count=500)
COVARIANCE = np.diag([1e-12, 2e-12, 3e-12])


def message(sample, number=0):
    made = MagneticField(
        magnetic_field=vector(sample), magnetic_field_covariance=COVARIANCE.ravel()
    )
    made.header.frame_id, made.header.stamp.sec = 'imu', number
    return made


def fields(messages):
    return np.array([[getattr(m.magnetic_field, axis) for axis in 'xyz'] for m in messages])


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'mag.yaml'


def start(ros, path, calibrated_on=None):
    """Run the node in this process. Return a function that has it take samples."""
    if calibrated_on is not None:
        mag_file.save(path, calibrate_magnetometer(calibrated_on))
    node = ros.add(MagCalibrationNode, {'calibration_file': str(path)})
    publisher = ros.publisher(MagneticField, 'imu/mag', depth=1000)

    def feed(samples):
        total = node._input.received + len(samples)
        for sample in samples:
            publisher.publish(message(sample))
        ros.wait(lambda: node._input.received == total)

    return feed


def test_collect_save_restart_and_correct_at_400_hz_without_loss(ros, tmp_path):
    first = ros.start('mag_calibration_node')
    publisher = ros.publisher(MagneticField, 'imu/mag', depth=1000)
    corrected = ros.listen(MagneticField, 'imu/mag_calibrated')
    for sample in RUN.log:
        publisher.publish(message(sample))
    ros.status('good enough', 'calibration')
    assert ros.call('mag_calibration/save').success
    assert not corrected
    assert first.stop() == 0 and 'good enough' in first.log
    saved = mag_file.load(tmp_path / 'ros_home/hyperfit_ros/mag_calibration.yaml')

    ros.start('mag_calibration_node')
    ros.status('applying the full model')
    ros.wait(publisher.get_subscription_count)
    assert ros.call('mag_calibration/start').success
    run, begun = record(count=1400), time.monotonic()
    for number, sample in enumerate(run.log):
        ros.wait(lambda due=begun + number / 400: time.monotonic() >= due)
        publisher.publish(message(sample, number))
    ros.wait(lambda: corrected and corrected[-1].header.stamp.sec == 1399)
    assert [m.header.stamp.sec for m in corrected] == list(range(1400))
    assert values(ros.status('good enough', 'calibration'))['samples'] == '1400'
    assert corrected[0].header.frame_id == 'imu'
    np.testing.assert_allclose(fields(corrected), FIELD * run.directions, atol=0.06 * FIELD)
    np.testing.assert_allclose(fields(corrected), saved.apply(run.log), rtol=1e-9)
    expected = saved.matrix @ COVARIANCE @ saved.matrix.T
    np.testing.assert_allclose(corrected[0].magnetic_field_covariance, expected.ravel())


def test_a_refused_run_is_drawn_and_never_replaces_a_good_file(ros, path):
    feed = start(ros, path, RUN.log)
    good, drawn = path.read_bytes(), ros.listen(MarkerArray, 'mag_calibration/markers')
    assert 'call ~/start' in ros.call('mag_calibration/save').message
    ros.call('mag_calibration/start')
    feed(record(partial(scatter, z=cap(30)), 300).log)
    answer = ros.call('mag_calibration/save')
    assert not answer.success and 'turn' in answer.message
    assert path.read_bytes() == good

    feed(RUN.log)
    shown = ros.wait(lambda: drawn and len(drawn[-1].markers) == 6 and drawn[-1].markers)
    assert {'ellipsoid', 'coverage', 'missing'} < {marker.ns for marker in shown}
    assert {marker.header.frame_id for marker in shown} == {'imu'}
    assert ros.call('mag_calibration/reset').success
    assert 'too few samples' in ros.call('mag_calibration/save').message
    assert path.read_bytes() == good


def test_a_damaged_file_is_an_error_and_is_left_alone(ros, path):
    path.write_text('kind: magnetometer\nversion: 1\nmodel: full\noffset: [1, 2')
    damaged, feed = path.read_bytes(), start(ros, path)
    assert ros.status('left alone').level == ERROR
    ros.call('mag_calibration/start')
    feed(RUN.log)
    assert not ros.call('mag_calibration/save').success
    assert path.read_bytes() == damaged
    path.unlink()
    assert ros.call('mag_calibration/save').success


def test_gauss_is_calibrated_with_a_warning(ros, path):
    start(ros, path)(RUN.log * 1e4)
    assert ros.call('mag_calibration/save').success
    assert 'probably gauss' in ros.status('cannot be tesla').message


def test_a_field_that_stops_matching_is_reported(ros, path):
    start(ros, path, RUN.log)(RUN.log + 0.2 * FIELD)
    assert ros.status('does not match').level == WARN


def test_a_calibration_in_another_unit_is_not_applied(ros, path):
    feed = start(ros, path, RUN.log * 1e6)
    corrected = ros.listen(MagneticField, 'imu/mag_calibrated')
    feed(RUN.log[:20])
    assert ros.status('its unit is not that of this sensor').level == ERROR
    assert not corrected


def test_failed_readings_are_not_passed_on_but_two_axes_are(ros, path):
    log = record(drive, 200).log * [1, 1, math.nan]
    feed = start(ros, path, log)
    corrected = ros.listen(MagneticField, 'imu/mag_calibrated')
    feed([(math.nan, 1, 1), (0, 0, 0), (math.inf, 0, 0), log[0]])
    ros.wait(lambda: corrected)
    expected = [*mag_file.load(path).apply(log[0, :2]), math.nan]
    np.testing.assert_allclose(fields(corrected), [expected])


@pytest.mark.parametrize('bumps', [0, 4])
def test_a_rover_gets_its_heading_from_driving_with_gyro_and_current(ros, path, bumps):
    log = travel(partial(rover, bumps=bumps, turning=0.3), 40, rate=25, motor=MOTOR, delay=0.03)
    node = ros.add(MagCalibrationNode, {'calibration_file': str(path)})
    topics = {MagneticField: 'imu/mag', Imu: 'imu/data_raw', BatteryState: 'battery_state'}
    mag, imu, battery = (ros.publisher(kind, topic, depth=1000) for kind, topic in topics.items())
    corrected = ros.listen(MagneticField, 'imu/mag_calibrated')

    def send(publisher, into, made, seconds):
        total = into.received + 1
        made.header.stamp.sec, made.header.stamp.nanosec = divmod(round(1e9 * (9 + seconds)), 10**9)
        publisher.publish(made)
        ros.wait(lambda: into.received == total)

    def drive_through(samples, rows):
        for row in rows:
            send(battery, node._aids[1], BatteryState(current=-log.current[row]), log.times[row])
            send(mag, node._input, message(samples[row]), log.times[row])

    for seconds, rates in zip(log.gyro_times[::8], log.gyro[::8], strict=True):
        send(imu, node._aids[0], Imu(angular_velocity=vector(rates)), seconds)
    drive_through(log.samples, range(1000))
    assert ros.call('mag_calibration/save').success
    assert mag_file.load(path).delay == pytest.approx(0.03, abs=0.01)

    drive_through(log.noiseless, range(0, 1000, 10))
    ros.wait(lambda: len(corrected) == 100)
    x, y, _ = Rotation.from_euler('ZYX', log.angles[::10]).apply(fields(corrected)).T
    assert np.degrees(np.sqrt(np.mean(np.arctan2(y, x) ** 2))) < 0.3


def test_a_motor_term_without_a_current_is_reported(ros, path):
    mag_file.save(path, replace(calibrate_magnetometer(RUN.log), motor=MOTOR))
    start(ros, path)(RUN.log[:3])
    assert ros.status('needs a current', 'correction').level == WARN
