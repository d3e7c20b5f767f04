"""Track targets: ros2 launch hyperfit_ros tracker.launch.py points:=/ouster/points radius:=0.15"""

from hyperfit_ros.nodes.common.launching import launch_node
from hyperfit_ros.nodes.tracker.settings import SETTINGS, TARGET_SETTINGS


def generate_launch_description():
    ball = {s.name.replace('.', '_'): s.under('targets.ball') for s in TARGET_SETTINGS}
    others = {setting.name: setting for setting in SETTINGS}
    return launch_node(
        'tracker_node', 'hyperfit_tracker', 'tracker', {'points': 'points'}, {**ball, **others}
    )
