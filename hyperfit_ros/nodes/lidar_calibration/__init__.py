"""lidar_calibration_node: the poses and clock offsets between LIDARs, from a moved ball."""
