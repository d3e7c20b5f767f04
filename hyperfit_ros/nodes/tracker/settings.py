"""The parameters of tracker_node. This module imports no ROS."""

from hyperfit_ros.settings import (
    ANY_LENGTH,
    RADIUS,
    RADIUS_RANGE,
    RELIABILITY,
    ROI_MAX,
    ROI_MIN,
    SEMI_AXES,
    SEMI_AXIS_RANGE,
    Setting,
)

FRAME = Setting(
    'frame',
    str,
    "Frame of the ROIs and the results. Unset, it is the cloud's own. Several topics need it.",
    default='',
)
PUBLISH_TF = Setting(
    'publish_tf', bool, "Broadcast each target's filtered pose as a TF frame.", default=False
)
LIDAR_FILES = Setting(
    'lidar_files',
    str,
    "Each topic's sensor model, in order. It is loaded at start if it exists, and written by "
    '`~/save_lidars`.',
    length=ANY_LENGTH,
)
SETTINGS = (
    Setting(
        'topics',
        str,
        'Topics of point clouds or depth images. All feed the same tracks.',
        default=['points'],
        length=ANY_LENGTH,
    ),
    RELIABILITY,
    FRAME,
    Setting(
        'sensor_frames',
        str,
        "For clouds that a driver has moved to another frame: each topic's sensor frame, in order.",
        length=ANY_LENGTH,
    ),
    LIDAR_FILES,
    Setting(
        'tf_timeout',
        float,
        'How long a cloud is held for its transform.',
        default=0.5,
        unit='s',
        above=0,
        at_most=5,
        live=True,
    ),
    PUBLISH_TF,
    Setting('tf_prefix', str, "Text before a target's name in its frame id.", default=''),
    Setting('target_names', str, 'The targets to track.', default=['ball'], length=ANY_LENGTH),
)
TARGET_SETTINGS = (RADIUS, RADIUS_RANGE, SEMI_AXES, SEMI_AXIS_RANGE, ROI_MIN, ROI_MAX)


def target_settings(name: str) -> list[Setting]:
    """Return the parameters of one target."""
    return [setting.under(f'targets.{name}') for setting in TARGET_SETTINGS]
