"""landmark_node: point clouds in, the robot's pose in a map of spheres out."""

from __future__ import annotations

import math
import time
from collections import ChainMap
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header

from hyperfit_ros.nodes.common import frames
from hyperfit_ros.nodes.common.cloud_feed import CloudFeed, PendingCloud
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import publisher, steady_timer, trigger
from hyperfit_ros.nodes.common.markers import MarkerPublisher
from hyperfit_ros.nodes.common.messages import point, quaternion, shifted
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters, Values
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.common.subscriptions import SILENCE
from hyperfit_ros.nodes.landmark.drawing import draw
from hyperfit_ros.nodes.landmark.map_frame import MapFrames
from hyperfit_ros.nodes.landmark.settings import SETTINGS
from hyperfit_ros.registration import Localizer, Location, Pose
from hyperfit_ros.warmup import warm_up

_NO_CLOUD = Location(0.0, reason='no usable cloud')


class LandmarkNode(ConfigurableNode):
    """Locates a robot by the mapped spheres that its LIDAR sees."""

    def __init__(self, **options: Any) -> None:
        super().__init__('hyperfit_landmark', **options)
        self.settings = settings = Parameters(self, SETTINGS)
        _check(settings, settings.unknown())
        self.localizer = Localizer(settings['map_file'], settings['radius'])
        warm_up(self.get_logger().info, shell=False)

        self._location, self._processed_at = _NO_CLOUD, -math.inf
        self._counts = {'clouds': 0, 'poses': 0}
        self._poses = publisher(self, PoseWithCovarianceStamped, '~/pose')
        self._markers = MarkerPublisher(self)
        self._tf = MapFrames(self, settings['map_frame']) if settings['publish_tf'] else None
        source = {'topics': ['points'], 'frame': settings['base_frame'], 'sensor_frames': None}
        values = ChainMap(source, settings)  # type: ignore[arg-type]
        lookup = self._tf or frames.Frames(self)
        if settings['base_frame']:
            lookup.listen()
        self._feed = CloudFeed(self, values, lookup, self._process, self._reset)
        trigger(self, '~/reset', self._reset)
        Diagnostics(self, self._statuses)
        steady_timer(self, 1.0, self._draw_while_idle)
        self.get_logger().info(f'ready: the map has {len(self.localizer.landmarks.names)} spheres')

    def _process(self, pending: PendingCloud) -> None:
        cloud, base = pending.cloud, pending.header.frame_id
        try:
            if frames.same_frame(base, self.settings['map_frame']):
                raise ValueError(
                    f"the cloud is in '{base}' already; it must be in the sensor's frame"
                )
            location = self.localizer.update(
                cloud.points,
                cloud.stamp,
                times=cloud.times,
                rings=cloud.rings,
                sensor_pose=pending.pose,
            )
            pose = _base_pose(location, pending)
        except (ValueError, ArithmeticError, frames.MissingTransform) as error:
            pending.source.refuse(str(error))
            return
        stamp = shifted(pending.header.stamp, location.stamp - cloud.stamp)
        header = Header(stamp=stamp, frame_id=self.settings['map_frame'])
        if pose:
            self._poses.publish(_message(header, pose))
            if self._tf:
                self._tf.attach(header, base, pose.matrix)
        self._location, self._processed_at = location, time.monotonic()
        self._counts['clouds'] += 1
        self._counts['poses'] += pose is not None
        self._draw(header, location, pose)

    def _reset(self) -> str:
        self.localizer.reset()
        self._location = _NO_CLOUD
        return 'the pose was forgotten'

    def _idle(self) -> bool:
        return time.monotonic() - self._processed_at > SILENCE

    def _draw(self, header: Header, location: Location, pose: Pose | None) -> None:
        if self._markers.wanted:
            self._markers.publish(header, draw(self.localizer.landmarks, location.residuals, pose))

    def _draw_while_idle(self) -> None:
        if self._idle():
            self._draw(Header(frame_id=self.settings['map_frame']), _NO_CLOUD, None)

    def _statuses(self) -> list[Status]:
        location = _NO_CLOUD if self._idle() else self._location
        values: dict[str, Any] = {**self._counts, 'spheres': location.spheres}
        for name, residual in location.residuals.items():
            values[f'residual_mm {name}'] = round(1000 * math.hypot(*residual), 2)
        level, message = (OK, 'located') if location.pose else (WARN, location.reason)
        if self._tf and self._tf.trouble:
            level, message = ERROR, f'TF is not broadcast: {self._tf.trouble}'
        pose = Status('pose', level, message, values)
        return [*self.settings.statuses(), *self._feed.statuses(), pose]


def _check(settings: Values, unknown: str) -> None:
    if not settings['map_file']:
        raise ValueError('; '.join(filter(None, ['the parameter map_file is required', unknown])))
    if frames.same_frame(settings['base_frame'], settings['map_frame']):
        raise ValueError('base_frame and map_frame must differ')
    if settings['publish_tf'] and frames.MISSING:
        raise ValueError(f'the parameter publish_tf is set, but {frames.MISSING}')


def _base_pose(location: Location, pending: PendingCloud) -> Pose | None:
    if location.pose is None or pending.pose is None:
        return location.pose
    T_base_cloud = pending.pose(location.stamp) if callable(pending.pose) else pending.pose
    return location.pose.of_frame(np.linalg.inv(T_base_cloud))


def _message(header: Header, pose: Pose) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=header)
    message.pose.pose.position = point(pose.translation)
    message.pose.pose.orientation = quaternion(pose.rotation)
    message.pose.covariance = pose.covariance.ravel().tolist()
    return message


def main() -> None:
    run(LandmarkNode)


if __name__ == '__main__':
    main()
