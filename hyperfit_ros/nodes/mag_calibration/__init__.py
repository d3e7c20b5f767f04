"""mag_calibration_node: calibrates a magnetometer and publishes the corrected field."""
