# Parameters of mag_calibration_node. The key /** fits any node name and namespace.
/**:
  ros__parameters:
    # auto matches the publisher; reliable and best_effort insist.
    reliability: auto

    # Loaded at start and written by ~/save. By default
    # $ROS_HOME/hyperfit_ros/<namespace>/<node name>.yaml.
    # calibration_file: /etc/robot/magnetometer.yaml

    # The Earth's total field on site, in tesla, to which new calibrations are scaled.
    # Headings do not depend on it.
    # field_strength: 4.9e-05
