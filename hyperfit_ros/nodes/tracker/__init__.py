"""tracker_node: point clouds in, the poses of spheres and ellipsoids out."""
