"""Where a node keeps its calibration."""

from __future__ import annotations

import os
from pathlib import Path

from rclpy.node import Node

from hyperfit_ros.nodes.common.diagnostics import full_name


def calibration_path(node: Node, given: str | None) -> Path:
    """Return the given file, or ROS_HOME/hyperfit_ros/<namespace>/<node name>.yaml."""
    home = os.environ.get('ROS_HOME') or '~/.ros'
    path = Path(given) if given else Path(home, 'hyperfit_ros', f'{full_name(node)}.yaml')
    return path.expanduser().absolute()
