"""The tracker as users run it: in a process of its own."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Vector3Stamped

from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from test.nodes.harness import xyz
from test.nodes.tracker.bench import NODE, Bench, position


def errors_of(poses, truths):
    """The distance from each truth to its pose, where there is one."""
    stamps, errors = np.array([seconds(pose.header.stamp) for pose in poses]), []
    for truth in truths:
        gaps = np.abs(stamps - seconds(truth.header.stamp))
        if gaps.min() < 0.01:
            errors.append(np.linalg.norm(position(poses[gaps.argmin()]) - xyz(truth.pose.position)))
    return errors


def test_simulated_stream_gives_a_pose_per_cloud_and_ctrl_c_ends_cleanly(ros):
    tracker = ros.start('tracker_node', {'targets.ball.radius': 0.15})
    poses = ros.listen(PoseWithCovarianceStamped, f'{NODE}/ball/pose')
    truths = ros.listen(PoseStamped, '/hyperfit_sim/truth/ball', wait=False)
    simulator = ros.start('sim_node', {'rings': 64, 'mag_rate': 0})
    ros.wait(lambda: len(poses) > 3)
    for _ in range(4):  # A machine that stalls makes the node skip clouds, as it should.
        truths.clear()
        ros.wait(lambda: len(truths) > 43)
        if len(errors := errors_of(poses, truths[:40])) >= 38:
            break
    assert (simulator.stop(), tracker.stop()) == (0, 0)
    assert 'Traceback' not in tracker.log + simulator.log
    assert len(errors) >= 38
    assert np.sqrt(np.mean(np.square(errors))) < 0.01


@pytest.mark.parametrize(
    ('given', 'message'),
    [
        ({'targets.ball.radius': -1}, 'targets.ball.radius must be a number > 0'),
        ({'targets.ball.semi_axes': [1, 0.5, 2]}, 'Write all numbers of a list alike'),
    ],
)
def test_bad_parameter_ends_the_process_with_one_message(ros, given, message):
    process = ros.start('tracker_node', given)
    assert process.popen.wait(120) == 2
    (line,) = [line for line in process.log.splitlines() if '[FATAL]' in line]
    assert message in line and 'Traceback' not in process.log


@pytest.mark.parametrize('known', [True, False], ids=['known radius', 'radius range'])
def test_every_real_scan_gives_its_sphere(ros, data, manifest, known):
    bench = Bench(ros)
    sizes = bench.listen(Vector3Stamped, 'ball/semi_axes')
    scans = {name: entry for name, entry in manifest.items() if name.endswith('.xyz')}
    assert len(scans) >= 13
    for name, entry in scans.items():
        nominal, survey = entry['nominal_radius'], 'nist' in name
        size = {'radius': nominal} if known else {'radius_range': [0.8 * nominal, 1.2 * nominal]}
        target = {**size, 'roi.min': entry['roi_min'], 'roi.max': entry['roi_max']}
        assert ros.set_parameters(
            NODE, {f'targets.ball.{k}': v for k, v in target.items()}
        ).successful
        assert ros.call(f'{NODE}/reset').success
        bench.stamp += 0.1
        poses = bench.send(cloud_message(np.loadtxt(data / name), None, 'robosense', bench.stamp))
        assert poses, f'{name}: {ros.status("", "target ball").message}'
        assert np.linalg.norm(position(poses[0]) - entry['center']) < (0.001 if survey else 0.06), (
            name
        )
        assert sizes[-1].vector.x == pytest.approx(nominal, abs=3e-4 if survey else 0.045), name
