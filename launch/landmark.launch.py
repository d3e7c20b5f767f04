"""Locate a robot: ros2 launch hyperfit_ros landmark.launch.py map_file:=spheres.csv radius:=0.15"""

from hyperfit_ros.nodes.common.launching import launch_node
from hyperfit_ros.nodes.landmark.settings import SETTINGS


def generate_launch_description():
    settings = {setting.name: setting for setting in SETTINGS}
    return launch_node(
        'landmark_node', 'hyperfit_landmark', 'landmark', {'points': 'points'}, settings
    )
