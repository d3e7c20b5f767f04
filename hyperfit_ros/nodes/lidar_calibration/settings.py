"""The parameters of lidar_calibration_node. Importing this needs no ROS."""

from dataclasses import replace

from hyperfit_ros import settings
from hyperfit_ros.settings import ANY_LENGTH, RELIABILITY, Setting

TOPICS = Setting(
    'topics', str, 'Two or more cloud topics; the first is the reference.', length=ANY_LENGTH
)
RADIUS = replace(
    settings.RADIUS, meaning='Nominal radius of the ball, which is then measured.', live=False
)
RADIUS_RANGE = replace(settings.RADIUS_RANGE, live=False)
CALIBRATION_FILE = Setting(
    'calibration_file',
    str,
    'Where `~/save` writes; by default a file under `ROS_HOME` named after the node.',
    default='',
)
SETTINGS = (TOPICS, RADIUS, RADIUS_RANGE, RELIABILITY, CALIBRATION_FILE)
