"""The parameters of mag_calibration_node."""

from hyperfit_ros.settings import RELIABILITY, Setting

CALIBRATION_FILE = Setting(
    'calibration_file',
    str,
    'File that is loaded at start and written by `~/save`; if unset, one under `ROS_HOME` '
    'named after the node.',
)
FIELD_STRENGTH = Setting(
    'field_strength',
    float,
    "The Earth's total field on site, to which new calibrations are scaled; if unset, the "
    "sensor's mean gain is kept.",
    unit='T',
    above=0,
)
SETTINGS = (CALIBRATION_FILE, FIELD_STRENGTH, RELIABILITY)
