"""The files in which tracker_node keeps what it has learned of each topic's sensor."""

from __future__ import annotations

import re
from pathlib import Path

from rclpy.node import Node

from hyperfit_ros.nodes.common.diagnostics import OK, WARN, Status
from hyperfit_ros.nodes.common.parameters import Values
from hyperfit_ros.nodes.common.storage import calibration_path
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.tracking import Tracker

_RELEARNED = 100
"""Scans after which a model that began anew is as good as any."""


class LidarFiles:
    """Only files that the user has named are loaded, since a sensor may have been swapped."""

    def __init__(self, node: Node, settings: Values) -> None:
        topics = [node.resolve_topic_name(topic) for topic in settings['topics']]
        names = settings['lidar_files'] or [''] * len(topics)
        if len(names) != len(topics):
            raise ValueError(f'lidar_files needs one entry for each of the {len(topics)} topics')
        self._paths: dict[str, Path] = {}
        self.models: dict[str, LidarModel] = {}
        for topic, name in zip(topics, names, strict=True):
            path = calibration_path(node, name)
            if not name:
                path = path.with_stem(path.stem + re.sub(r'\W', '.', topic))
            elif path.exists():
                self.models[topic] = LidarModel.load(path)
                node.get_logger().info(f'{topic} has the model in {path}')
            else:
                node.get_logger().info(f'{path} does not exist yet, so {topic} has no model')
            self._paths[topic] = path
        if len(set(self._paths.values())) < len(topics):
            raise ValueError(f'lidar_files names a file twice: {names}')

    def save(self, tracker: Tracker) -> str:
        """Save each model that has learned anything, and say what was done."""
        models = {topic: tracker.lidar(topic) for topic in self._paths}
        if not any(model.scans for model in models.values()):
            raise ValueError('nothing was saved: no target has been measured yet')
        lines = []
        for topic, model in models.items():
            if model.scans:
                model.save(self._paths[topic])
                lines.append(f'saved {topic} to {self._paths[topic]}')
            else:
                lines.append(f'{topic} has not measured a target yet')
        return '; '.join(lines)

    def statuses(self, tracker: Tracker) -> list[Status]:
        """Say how far each sensor is learned. One that had to begin anew warns for a while."""
        statuses = []
        for topic in self._paths:
            model = tracker.lidar(topic, fresh=False)
            rings, unvisited = len(model.elevations), len(model.unvisited)
            values = {'scans': model.scans, 'rings': rings, 'unvisited_rings': unvisited}
            message = f'learned from {model.scans} scans, on {rings - unvisited} of {rings} rings'
            warns = bool(model.warnings) and model.scans < _RELEARNED
            level, message = (WARN, model.warnings[0]) if warns else (OK, message)
            statuses.append(Status(f'sensor {topic}', level, message, values))
        return statuses
