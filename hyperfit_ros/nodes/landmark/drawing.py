"""The markers of landmark_node."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
from visualization_msgs.msg import Marker

from hyperfit_ros.nodes.common import markers
from hyperfit_ros.registration import Landmarks, Pose

_AXIS_LENGTH, _AXIS_WIDTH = 0.5, 0.02


def draw(landmarks: Landmarks, used: Collection[str], pose: Pose | None) -> Iterator[Marker]:
    """Draw each landmark with its name, in green if it is in use, and the axes of the pose."""
    for index, (name, center, radius) in enumerate(zip(*landmarks, strict=True)):
        color = markers.GREEN if name in used else markers.AMBER
        yield markers.ellipsoid('landmarks', index, center, radius, color)
        yield markers.label(
            'names', index, center + (0, 0, 2 * radius), name, markers.WHITE, radius
        )
    if pose:
        tips = pose.apply(_AXIS_LENGTH * np.eye(3))
        for index, color in enumerate((markers.RED, markers.GREEN, markers.BLUE)):
            yield markers.arrow('pose', index, pose.translation, tips[index], color, _AXIS_WIDTH)
