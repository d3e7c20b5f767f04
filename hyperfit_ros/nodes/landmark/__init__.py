"""landmark_node: a robot's pose from mapped spheres."""
