"""The parameters of lidar_calibration_node. Importing this needs no ROS."""

from dataclasses import replace

from hyperfit_ros import settings
from hyperfit_ros.settings import CALIBRATION_TOPICS, NOMINAL_RADIUS, RELIABILITY, Setting

RADIUS_RANGE = replace(settings.RADIUS_RANGE, live=False)
CALIBRATION_FILE = Setting(
    'calibration_file',
    str,
    'Where `~/save` writes; by default a file under `ROS_HOME` named after the node.',
    default='',
)
SETTINGS = (CALIBRATION_TOPICS, NOMINAL_RADIUS, RADIUS_RANGE, RELIABILITY, CALIBRATION_FILE)
