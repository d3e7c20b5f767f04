import json
import subprocess
import sys

import numpy as np
import pytest

from hyperfit_ros.io import calibration_file, extrinsics_file
from test.calibration.extrinsics.recording import MOUNTS, TOPICS, messages, record, waved_scans
from test.io.bag_writing import write_bag


def extrinsics(bag, *options, topics=TOPICS):
    words = [bag, '--topics', *topics, '--radius', '0.25', *options]
    command = [sys.executable, '-m', 'hyperfit_ros.cli', 'extrinsics', *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp('rig') / 'bag', messages(waved_scans()), 'ros1')


def test_json_maps_each_other_topic_to_its_pose_and_the_file_agrees(bag, tmp_path):
    output, plot = tmp_path / 'e.yaml', tmp_path / 'e.png'
    found = json.loads(extrinsics(bag, '--json', '--output', output, '--plot', plot).stdout)
    assert list(found) == ['/points2']
    pose = found['/points2']
    assert pose['translation'] == pytest.approx(MOUNTS[1].pose[:3, 3], abs=0.003)
    assert pose['time_offset'] == pytest.approx(-0.037, abs=0.001)
    assert np.shape(pose['covariance']) == (7, 7)
    saved = calibration_file.load(output, extrinsics_file.KIND)
    assert saved['poses']['/points2']['quaternion'] == pose['quaternion']
    assert plot.stat().st_size > 10_000


def test_the_first_topic_is_the_reference(bag):
    report = extrinsics(bag, topics=TOPICS[::-1]).stdout
    assert '--frame-id lidar2 --child-frame-id lidar' in report
    assert '+0.03' in report


def test_a_refused_run_says_how_to_move_and_keeps_the_old_file(tmp_path):
    still = record(3.0, path=lambda time: np.array([3.0, 0, 0]))
    output = tmp_path / 'e.yaml'
    output.write_text('old')
    done = extrinsics(write_bag(tmp_path / 'bag', messages(still)), '--output', output)
    assert done.returncode == 1
    assert 'stayed still' in done.stderr and 'wave the ball' in done.stderr
    assert output.read_text() == 'old'


@pytest.mark.parametrize(
    ('topics', 'status'), [(['/points'], 2), (['points', '/points'], 2), (['/points', '/x'], 1)]
)
def test_wrong_topics_list_the_right_ones(bag, topics, status):
    done = extrinsics(bag, topics=topics)
    assert done.returncode == status
    assert '/points, /points2' in done.stderr
