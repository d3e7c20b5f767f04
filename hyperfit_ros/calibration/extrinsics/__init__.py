"""Poses and clock offsets between the sensors of a rig, from one ball moved before them."""

from hyperfit_ros.calibration.extrinsics.result import CalibratedPose, Extrinsics, SensorCheck
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solve import calibrate_extrinsics

__all__ = ['CalibratedPose', 'Extrinsics', 'SensorCheck', 'Sightings', 'calibrate_extrinsics']
