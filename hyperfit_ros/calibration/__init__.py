"""Magnetometer and LIDAR calibration."""
