"""The node saves what it has learned of its sensor, and starts from it."""

from dataclasses import replace

import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros import simulation as sim
from hyperfit_ros.nodes.common.diagnostics import ERROR
from hyperfit_ros.nodes.tracker.node import TrackerNode
from hyperfit_ros.sensors.lidar_model import LidarModel
from test.nodes.tracker.bench import BALL, LIDAR, NODE, Bench


def test_a_model_is_saved_and_loaded_again(ros, tmp_path):
    path = tmp_path / 'models' / 'front.yaml'
    bench = Bench(ros, {'lidar_files': [str(path)]})
    refused = ros.call(f'{NODE}/save_lidars')
    assert not refused.success and 'no target has been measured' in refused.message
    bench.show(count=3)
    assert ros.call(f'{NODE}/reset').success
    assert str(path) in ros.call(f'{NODE}/save_lidars').message
    assert (LidarModel.load(path).scans, len(LidarModel.load(path).elevations)) == (3, 128)
    ros.status('learned from 3 scans', 'sensor /points')
    again = ros.add(TrackerNode, {'targets.ball.radius': 0.15, 'lidar_files': [str(path)]})
    assert again.tracker.lidar('/points').scans == 3


def test_with_no_file_named_it_saves_under_ros_home(ros, tmp_path, monkeypatch):
    monkeypatch.setenv('ROS_HOME', str(tmp_path))
    Bench(ros).show()
    assert ros.call(f'{NODE}/save_lidars').success
    assert LidarModel.load(tmp_path / 'hyperfit_ros' / 'hyperfit_tracker.points.yaml').scans == 1


def test_clouds_from_another_sensor_than_the_models_are_refused(ros, tmp_path):
    tracker, path = hf.Tracker([hf.Target('ball', radius=0.15)]), tmp_path / 'lidar.yaml'
    other = replace(LIDAR, rings=48)
    tracker.update(other.scan([*sim.room(), BALL], np.random.default_rng(0)).points, 0.0)
    tracker.lidar().save(path)
    bench = Bench(ros, {'lidar_files': [str(path)]})
    assert bench.show() == []
    assert ros.status("another sensor's").level == ERROR


@pytest.mark.parametrize(
    ('files', 'words'),
    [(['a.yaml', 'b.yaml'], 'one entry for each'), ([__file__], 'not valid YAML')],
)
def test_bad_files_stop_the_node(ros, files, words):
    with pytest.raises(ValueError, match=words):
        ros.add(TrackerNode, {'targets.ball.radius': 0.15, 'lidar_files': files})
