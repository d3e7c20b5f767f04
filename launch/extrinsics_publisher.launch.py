"""Broadcast a saved rig calibration as static TF: calibration_file:=extrinsics.yaml."""

from hyperfit_ros.nodes.common.launching import launch_node
from hyperfit_ros.nodes.extrinsics_publisher.settings import SETTINGS


def generate_launch_description():
    name = 'extrinsics_publisher'
    return launch_node(name, name, name, {}, {setting.name: setting for setting in SETTINGS})
