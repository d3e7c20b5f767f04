# Parameters of extrinsics_publisher.
/**:
  ros__parameters:
    # A file from `hyperfit extrinsics --output`, or from the calibration node's ~/save.
    calibration_file: ''
