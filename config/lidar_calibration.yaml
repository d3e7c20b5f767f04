/**:
  ros__parameters:
    # Two or more topics of PointCloud2, Image, CompressedImage or LaserScan, each in its sensor's
    # own frame. The first is the reference. An image's intrinsics are on the sibling camera_info.
    topics: [points, points2]

    # The ball's nominal radius in metres. A LIDAR measures it, from 0.7 to 1.4 times this.
    radius: 0.25
    # Or, in its place, the least and the greatest radius:
    # radius_range: [0.2, 0.4]

    # auto matches each publisher; or reliable, or best_effort.
    reliability: auto

    # Where ~/save writes. Unset, it is a file under ROS_HOME named after the node.
    # calibration_file: ~/extrinsics.yaml
