"""lidar_calibration_node: the poses and clock offsets in a rig, from a moved ball."""
