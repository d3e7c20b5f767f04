"""Hard- and soft-iron calibration of a magnetometer from its samples alone."""

from hyperfit_ros.calibration.magnetometer.calibrate import calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer.exports import export
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration

__all__ = ['MagnetometerCalibration', 'calibrate_magnetometer', 'export']
