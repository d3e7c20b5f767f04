# Parameters of tracker_node. Copy this file, and pass yours as params_file:=...
# Lengths are metres. docs/reference.md lists every parameter.
/**:
  ros__parameters:
    # Several topics feed the same tracks, and then need a frame.
    topics: [points]

    # auto matches the publisher. The others are reliable and best_effort.
    reliability: auto

    # The frame of the ROIs and the results. Empty means the cloud's own. On a moving robot, use
    # a fixed one such as odom: the sensor's pose then comes from TF.
    frame: ''

    # If a driver has moved its cloud out of the sensor's frame, name that frame for each topic.
    # sensor_frames: [os_lidar]

    # What has been learned of each topic's sensor. ~/save_lidars writes these files.
    # lidar_files: [~/lidar.yaml]

    # Seconds for which a cloud is held until TF covers it.
    tf_timeout: 0.5

    # Broadcast each target as the TF frame <tf_prefix><name>.
    publish_tf: false
    tf_prefix: ''

    target_names: [ball]
    targets:
      ball:
        # Exactly one of these four. Sizes and ROIs can be changed while the node runs.
        radius: 0.15
        # radius_range: [0.1, 0.2]
        # semi_axes: [0.15, 0.2, 0.3]
        # semi_axis_range: [0.1, 0.4]

        # Optional: report the target only inside this box. Write every number of a list
        # with a decimal point, since ROS refuses lists of mixed types.
        # roi:
        #   min: [0.5, -2.0, -1.0]
        #   max: [6.0, 2.0, 1.5]
