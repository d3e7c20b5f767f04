"""The parameters of mag_calibration_node."""

from hyperfit_ros.settings import FIELD_STRENGTH, RELIABILITY, Setting

CALIBRATION_FILE = Setting(
    'calibration_file',
    str,
    'File that is loaded at start and written by `~/save`; if unset, one under `ROS_HOME` '
    'named after the node.',
)
SETTINGS = (CALIBRATION_FILE, FIELD_STRENGTH, RELIABILITY)
