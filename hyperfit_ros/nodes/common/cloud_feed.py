"""Clouds from one or more topics, each handed on with its sensor's pose once TF covers it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import cast

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from hyperfit_ros.errors import InputError
from hyperfit_ros.io import readings
from hyperfit_ros.io.cloud import Cloud, view_cloud
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer
from hyperfit_ros.nodes.common.frames import Frames, MissingTransform
from hyperfit_ros.nodes.common.intrinsics import Intrinsics
from hyperfit_ros.nodes.common.parameters import Values
from hyperfit_ros.nodes.common.subscriptions import SILENCE, CloudInput
from hyperfit_ros.sensors.poses import SensorPose
from hyperfit_ros.tracking.stamps import LATE_LIMIT

RETRY_PERIOD = 0.005
"""Seconds between tries while a cloud waits for TF."""


@dataclass(eq=False)
class PendingCloud:
    """One cloud on its way to the tracker."""

    cloud: Cloud
    header: Header
    """The cloud's stamp, with the tracking frame."""
    source: CloudInput
    sensor_frame: str
    received_at: float = field(default_factory=time.monotonic)
    pose: SensorPose = None
    origin: np.ndarray | tuple[float, ...] = (0.0, 0.0, 0.0)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last point."""
        first, last = (0.0, 0.0) if self.cloud.times is None else self.cloud.times.span()
        return self.cloud.stamp + first, self.cloud.stamp + last


class CloudFeed:
    """Calls `process` for each usable cloud, and `restart` when earlier ones no longer apply."""

    def __init__(
        self,
        node: Node,
        values: Values,
        frames: Frames,
        process: Callable[[PendingCloud], None],
        restart: Callable[[], object],
    ) -> None:
        self._values, self._frames, self._process, self._restart = values, frames, process, restart
        self.frame: str = values['frame']
        """The tracking frame. Unless it was set, it is that of the latest cloud."""
        self._held: list[PendingCloud] = []
        self._newest = -math.inf
        self._jumps, self._restarted_at, self._restart_cause = 0, -math.inf, ''
        self._dropped, self._dropped_at, self._missing = 0, -math.inf, ''
        self._retry = steady_timer(node, RETRY_PERIOD, self._release)
        self._retry.cancel()
        self._sensor_frames = values['sensor_frames'] or [''] * len(values['topics'])
        self._inputs = [
            CloudInput(node, topic, partial(self._receive, index), values['reliability'])
            for index, topic in enumerate(values['topics'])
        ]
        for source in self._inputs:
            source.alternatives = Image, PointCloud2
        self._intrinsics = cache(partial(Intrinsics, node))

    def statuses(self) -> list[Status]:
        """Report on each topic, on TF and on time."""
        now = time.monotonic()
        level, message = OK, 'in order'
        if now - self._dropped_at < SILENCE:
            level, message = ERROR, self._missing
        elif now - self._restarted_at < SILENCE:
            level, message = WARN, f'{self._restart_cause}, so the tracks were reset'
        counts = {'frame': self.frame, 'dropped_for_tf': self._dropped, 'time_jumps': self._jumps}
        inputs = [source.status() for source in self._inputs]
        return [*inputs, Status('frames and time', level, message, counts)]

    def _read(self, topic: str, message: PointCloud2 | Image) -> Cloud | None:
        """Return None for a depth image whose intrinsics may yet come."""
        if not isinstance(message, Image):
            return view_cloud(message)
        if readings.kind_of('sensor_msgs/msg/Image', message, topic) != 'depth':
            raise InputError(f'expected a depth image, got the encoding {message.encoding!r}')
        camera = self._intrinsics(topic).for_image()
        return cast(Cloud, readings.read_message('depth', message, camera)) if camera else None

    def _receive(self, index: int, message: PointCloud2 | Image) -> None:
        source = self._inputs[index]
        if (cloud := self._read(source.topic, message)) is None:
            return
        frame = self._values['frame'] or cloud.frame_id
        jumped = cloud.stamp < self._newest - LATE_LIMIT
        if not _has_points(cloud.points):
            source.refuse('the cloud has no points: it is empty, or none is finite')
            if jumped or frame != self.frame:  # Such a cloud is no reason to drop the tracks.
                return
        if frame and not cloud.frame_id:
            raise InputError(f"the cloud has no frame_id, so it cannot be placed in '{frame}'")
        if jumped:
            self._jumps += 1
            self._frames.clear()
            self._start_again('time jumped back')
        elif frame != self.frame and self._newest > -math.inf:
            self._start_again(f"the cloud's frame changed from '{self.frame}' to '{frame}'")
        self._newest, self.frame = max(self._newest, cloud.stamp), frame
        header = Header(stamp=message.header.stamp, frame_id=frame)
        self._held.append(PendingCloud(cloud, header, source, self._sensor_frames[index]))
        self._release()
        if self._held:
            self._retry.reset()

    def _start_again(self, cause: str) -> None:
        self._restart_cause, self._restarted_at = cause, time.monotonic()
        self._newest = -math.inf
        self._held.clear()
        self._restart()

    def _release(self) -> None:
        """Hand on the clouds that TF covers, and drop those that have waited too long."""
        for pending in list(self._held):
            overdue = time.monotonic() - pending.received_at > self._values['tf_timeout']
            try:
                self._place(pending)
            except MissingTransform as error:
                if overdue:
                    self._held.remove(pending)
                    self._dropped, self._dropped_at = self._dropped + 1, time.monotonic()
                    self._missing = str(error)
                continue
            self._held.remove(pending)
            if overdue and any(newer.source is pending.source for newer in self._held):
                pending.source.skip()
            else:
                self._process(pending)
        if not self._held:
            self._retry.cancel()

    def _place(self, pending: PendingCloud) -> None:
        own_frame = pending.cloud.frame_id
        pending.pose = self._frames.sweep(self.frame, own_frame, lambda: pending.span)
        if pending.sensor_frame:
            sensor = self._frames.pose(own_frame, pending.sensor_frame, pending.cloud.stamp)
            pending.origin = sensor[:3, 3]


def _has_points(points: np.ndarray) -> bool:
    """Whether any point is finite. A thin sample nearly always settles it."""
    sample = points[:: len(points) // 16 + 1]
    if points.ndim == 3:
        sample = sample[:, :: points.shape[1] // 4 + 1]
    return bool(np.isfinite(sample).any() or np.isfinite(points).all(axis=-1).any())
