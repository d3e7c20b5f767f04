"""Calibrate a rig from a moved ball: topics:=[/points,/camera/image_raw] radius:=0.25."""

from hyperfit_ros.nodes.common.launching import launch_node
from hyperfit_ros.nodes.lidar_calibration.settings import SETTINGS
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    settings = {setting.name: setting for setting in SETTINGS}
    return launch_node(
        'lidar_calibration_node', 'lidar_calibration', 'lidar_calibration', {}, settings
    )
