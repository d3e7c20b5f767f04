# The targets in sim_node's room.
/**:
  ros__parameters:
    target_names: [ball, ellipsoid]
    targets:
      ball:
        radius: 0.15
      ellipsoid:
        semi_axes: [0.15, 0.2, 0.3]
