"""Point cloud messages, files, bags and saved calibrations."""
