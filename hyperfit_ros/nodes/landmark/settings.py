"""The parameters of landmark_node. This module imports no ROS."""

from dataclasses import replace

from hyperfit_ros.nodes.tracker.settings import SETTINGS as TRACKER_SETTINGS
from hyperfit_ros.settings import RADIUS, RELIABILITY, Setting

SETTINGS = (
    Setting('map_file', str, 'The map of spheres. It is required.', default=''),
    replace(RADIUS, meaning='Radius of the spheres that have none in the map.', live=False),
    Setting('map_frame', str, 'Frame of the map and the pose.', default='map'),
    Setting('base_frame', str, "The frame to locate. Unset, it is the cloud's own.", default=''),
    Setting('publish_tf', bool, "Broadcast the map above the robot's TF tree.", default=False),
    RELIABILITY,
    next(setting for setting in TRACKER_SETTINGS if setting.name == 'tf_timeout'),
)
