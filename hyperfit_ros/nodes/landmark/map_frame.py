"""Broadcast the map as the parent of a robot's whole TF tree, as REP 105 asks."""

from __future__ import annotations

from collections import deque

import numpy as np
import yaml
from geometry_msgs.msg import Pose
from rclpy.node import Node
from std_msgs.msg import Header

from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.endpoints import steady_timer
from hyperfit_ros.nodes.common.frames import Frames, MissingTransform
from hyperfit_ros.nodes.common.messages import point, quaternion

_SURVEY_PERIOD = 1.0
"""Seconds between looks at the tree. Nothing is broadcast before the first."""
_WAITING = 10
"""Poses that wait for odometry to reach their time."""


class MapFrames(Frames):
    """Attaches the map to the root above the base, such as `odom`, so no frame has two parents."""

    def __init__(self, node: Node, map_frame: str) -> None:
        super().__init__(node)
        self._map_frame = map_frame.lstrip('/')
        self._parents: dict[str, str] | None = None
        self._waiting: deque[tuple[Header, np.ndarray]] = deque(maxlen=_WAITING)
        self.trouble = ''
        """Why the poses are not reaching TF."""
        self.listen()
        steady_timer(node, _SURVEY_PERIOD, self._survey)

    def clear(self) -> None:
        super().clear()
        self._waiting.clear()

    def attach(self, header: Header, base: str, T_map_base: np.ndarray) -> None:
        """Broadcast the newest pose whose time TF covers."""
        if self._parents is None:
            return
        root = base.lstrip('/')
        for _ in self._parents:  # which ends even if the tree has a loop
            root = self._parents.get(root, root)
        self._waiting.append((header, T_map_base))
        for header, T_map_base in reversed(self._waiting):
            try:
                matrix = T_map_base @ self.pose(base, root, seconds(header.stamp))
            except MissingTransform as error:
                self.trouble = str(error) if len(self._waiting) == _WAITING else ''
                continue
            pose = Pose(position=point(matrix[:3, 3]), orientation=quaternion(matrix[:3, :3]))
            self.broadcast(header, root, pose)
            self.trouble = ''
            while self._waiting.popleft()[0] is not header:
                pass
            return

    def _survey(self) -> None:
        """Note each frame's parent, unless that is the map."""
        frames = yaml.load(self._buffer.all_frames_as_yaml(), yaml.BaseLoader) or {}
        parents = {name: frame['parent'] for name, frame in frames.items()}
        others = {name: parent for name, parent in parents.items() if parent != self._map_frame}
        self._parents = (self._parents or {}) | others
