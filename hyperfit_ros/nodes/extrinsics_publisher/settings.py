"""The parameters of extrinsics_publisher. This module imports no ROS."""

from hyperfit_ros.settings import Setting

SETTINGS = (
    Setting('calibration_file', str, 'The rig calibration whose joints are broadcast.', default=''),
)
