"""Sizes past which input is refused at once."""

MAX_CLOUD_POINTS = 20_000_000
"""Points in one message or one call to the tracker; a 128 x 2048 scan has 262,144."""

MAX_FILE_BYTES = 2 * 1024**3
"""Size of a point file or a text log, which is read whole. Bags are streamed and have no limit."""

MAX_TARGETS = 256
"""Targets in one tracker."""

MAX_SIGHTINGS = 18_000
"""Sightings kept per sensor in a calibration run: the newest half hour at 10 Hz."""

MAX_MAGNETOMETER_SAMPLES = 20_000_000
"""Samples in one magnetometer calibration: 14 hours at 400 Hz."""

MAX_PICTURE_PIXELS = 50_000_000
"""Pixels in one picture or depth image."""
