"""The parameters of lidar_calibration_node. Importing this needs no ROS."""

from dataclasses import replace

from hyperfit_ros import settings
from hyperfit_ros.settings import NOMINAL_RADIUS, RELIABILITY, Setting

TOPICS = replace(
    settings.CALIBRATION_TOPICS,
    meaning='Two or more topics of clouds, images or laser scans; the first is the reference.',
)
RADIUS_RANGE = replace(settings.RADIUS_RANGE, live=False)
CALIBRATION_FILE = Setting(
    'calibration_file',
    str,
    'Where `~/save` writes; by default a file under `ROS_HOME` named after the node.',
    default='',
)
SETTINGS = (TOPICS, NOMINAL_RADIUS, RADIUS_RANGE, RELIABILITY, CALIBRATION_FILE)
