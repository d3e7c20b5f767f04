"""Calibrate and correct a magnetometer: `mag_calibration.launch.py mag:=/imu/mag`."""

from launch.launch_description import LaunchDescription

from hyperfit_ros.nodes.common.launching import launch_node
from hyperfit_ros.nodes.mag_calibration.settings import SETTINGS


def generate_launch_description() -> LaunchDescription:
    return launch_node(
        'mag_calibration_node',
        'mag_calibration',
        'mag_calibration',
        topics={
            'mag': 'imu/mag',
            'mag_calibrated': 'imu/mag_calibrated',
            'imu': 'imu/data_raw',
            'battery': 'battery_state',
        },
        settings={setting.name: setting for setting in SETTINGS},
    )
