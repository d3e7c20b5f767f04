"""tracker_node: point clouds in, the poses of spheres and ellipsoids out."""

from __future__ import annotations

import math
import re
import time
from importlib import import_module
from typing import Any

from geometry_msgs.msg import PointStamped
from std_msgs.msg import Header

from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.nodes.common import frames
from hyperfit_ros.nodes.common.cloud_feed import CloudFeed, PendingCloud
from hyperfit_ros.nodes.common.diagnostics import OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer, subscription, trigger
from hyperfit_ros.nodes.common.messages import shifted
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters, Values
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.common.subscriptions import SILENCE
from hyperfit_ros.nodes.tracker.drawing import TrackMarkers
from hyperfit_ros.nodes.tracker.lidars import LidarFiles
from hyperfit_ros.nodes.tracker.settings import SETTINGS, TARGET_SETTINGS, target_settings
from hyperfit_ros.nodes.tracker.topics import TargetTopics
from hyperfit_ros.tracking import Box, Target, Track, Tracker
from hyperfit_ros.warmup import warm_up

CLICK_PATIENCE = 3.0
"""Seconds for which a clicked point waits for its transform."""


class TrackerNode(ConfigurableNode):
    """Fits and tracks targets in point clouds."""

    def __init__(self, **options: Any) -> None:
        super().__init__('hyperfit_tracker', **options)
        self.settings = settings = Parameters(self, SETTINGS)
        _check(settings)
        names = settings['target_names']
        settings.declare(setting for name in names for setting in target_settings(name))
        self._lidars = lidars = LidarFiles(self, settings)
        try:
            self.tracker = Tracker(_targets(settings), lidars.models)
        except ValueError as error:
            raise ValueError('; '.join(filter(None, [str(error), settings.unknown()]))) from None
        settings.on_change(lambda values: self.tracker.set_targets(_targets(values)))
        warm_up(self.get_logger().info, shell=False)

        self._tracks: dict[str, Track] = {}
        self._click: tuple[PointStamped, float] | None = None
        self._processed_at = self._duplicate_at = -math.inf
        self._stream: dict[str, float] = {'clouds': 0, 'duplicates': 0, 'late': 0}
        self._topics = {n: TargetTopics(self, n, settings['tf_prefix'] + n) for n in names}
        self._extras = [*filter(None, map(self._optional_topic, ('detections', 'inliers')))]
        self._markers = TrackMarkers(self)
        self._frames = frames.Frames(self)
        if settings['frame'] or settings['sensor_frames']:
            self._frames.listen()
        trigger(self, '~/reset', self._reset)
        trigger(self, '~/save_lidars', lambda: lidars.save(self.tracker))
        subscription(self, PointStamped, '/clicked_point', self._on_click)
        self._feed = CloudFeed(self, settings, self._frames, self._process, self._reset)
        Diagnostics(self, self._statuses)
        steady_timer(self, 1.0, self._draw_while_idle)
        sought = ', '.join(
            f'{target.name} (size {target.size} m)' for target in self.tracker.targets
        )
        self.get_logger().info(f'ready: looking for {sought}')

    def _optional_topic(self, name: str) -> Any:
        try:
            return import_module(f'hyperfit_ros.nodes.tracker.{name}').Topic(self)
        except ModuleNotFoundError as error:
            self.get_logger().info(f'~/{name} is off: {error.name} is not installed')
            return None

    def _process(self, pending: PendingCloud) -> None:
        cloud, header, start = pending.cloud, pending.header, time.monotonic()
        self._seed_from_click()
        try:
            tracks = self.tracker.update(
                cloud.points,
                cloud.stamp,
                times=cloud.times,
                rings=cloud.rings,
                sensor_pose=pending.pose,
                sensor=pending.source.topic,
                origin=pending.origin,
            )
        except (ValueError, ArithmeticError, frames.MissingTransform) as error:
            pending.source.refuse(str(error))
            return
        if self.tracker.last_cloud == 'duplicate':
            self._stream['duplicates'] += 1
            self._duplicate_at = start
            return
        seen = []
        for name, track in tracks.items():
            if track.fit is not None and track.stamp is not None:
                stamp = shifted(header.stamp, track.stamp - cloud.stamp)
                self._topics[name].publish_pose(stamp, header.frame_id, track.fit)
                seen.append((name, track.fit, self._topics[name].measurement))
        self._tracks, self._processed_at = tracks, time.monotonic()
        for name, fit, _ in seen:
            self._topics[name].publish_rest(tracks[name], fit)
            if self.settings['publish_tf']:
                self._broadcast(tracks[name], pending)
        for topic in self._extras:
            topic.publish(header, seen)
        self._markers.publish(header, self.tracker.targets, tracks)
        self._count(pending, start)

    def _count(self, pending: PendingCloud, start: float) -> None:
        stream = self._stream
        stream['clouds'] += 1
        stream['late'] += self.tracker.last_cloud == 'late'
        stream['processing_ms'] = round(1e3 * (self._processed_at - start), 3)
        stream['latency_ms'] = round(1e3 * (self._processed_at - pending.received_at), 3)
        age = seconds(self.get_clock().now().to_msg()) - pending.cloud.stamp
        stream['stamp_age_ms'] = round(1e3 * age, 1)

    def _broadcast(self, track: Track, pending: PendingCloud) -> None:
        topics = self._topics[track.name]
        child = topics.child_frame
        if any(frames.same_frame(child, f) for f in (pending.cloud.frame_id, self._feed.frame)):
            self.get_logger().error(f"TF frame '{child}' is taken; set tf_prefix", once=True)
        else:
            self._frames.broadcast(topics.measurement.header, child, topics.filtered_pose(track))

    def _on_click(self, message: PointStamped) -> None:
        self._click = message, time.monotonic()

    def _seed_from_click(self) -> None:
        if self._click is None:
            return
        (message, clicked_at), frame = self._click, self._feed.frame
        try:
            pose = self._frames.pose(frame, message.header.frame_id or frame)
            self.tracker.seed(pose[:3] @ (message.point.x, message.point.y, message.point.z, 1.0))
        except (ValueError, frames.MissingTransform) as error:
            if not isinstance(error, ValueError) and time.monotonic() - clicked_at < CLICK_PATIENCE:
                return
            self.get_logger().warning(f'clicked point ignored: {error}')
        self._click = None

    def _reset(self) -> str:
        self.tracker.reset()
        self._tracks = {}
        return 'the tracks were reset'

    def _idle(self) -> bool:
        return time.monotonic() - self._processed_at > SILENCE

    def _draw_while_idle(self) -> None:
        if self._idle() and self._feed.frame:
            self._markers.publish(Header(frame_id=self._feed.frame), self.tracker.targets, {})

    def _statuses(self) -> list[Status]:
        stream = Status('stream', OK, 'idle' if self._idle() else 'running', self._stream)
        if time.monotonic() - self._duplicate_at < SILENCE:
            stream = Status(
                'stream', WARN, 'clouds with a repeated stamp are skipped', self._stream
            )
        targets = [self._target_status(name) for name in self._topics]
        lidars = self._lidars.statuses(self.tracker)
        return [*self.settings.statuses(), *self._feed.statuses(), stream, *targets, *lidars]

    def _target_status(self, name: str) -> Status:
        track = self._tracks.get(name)
        if track is None or self._idle():
            track = Track(name, 'searching', 'no usable cloud', {})
        warning = '; '.join(track.fit.warnings) if track.fit else ''
        level = OK if track.state == 'tracking' and not warning else WARN
        message = ': '.join(filter(None, [track.state, track.reason or warning]))
        values = {'state': track.state, 'reason': track.reason, 'warning': warning, **track.counts}
        return Status(f'target {name}', level, message, values)


def _check(settings: Values) -> None:
    """Refuse settings that contradict each other, or that this installation cannot serve."""
    names, topics = settings['target_names'], settings['topics']
    if len(names) > MAX_TARGETS:
        raise ValueError(f'target_names has {len(names)} names; the limit is {MAX_TARGETS}')
    for name in names:
        if not re.fullmatch(r'[A-Za-z_]\w*', name, re.ASCII):
            raise ValueError(f'target name {name!r} must be a letter, then letters, digits or _')
    for key in ('target_names', 'topics'):
        if len(set(settings[key])) < len(settings[key]):
            raise ValueError(f'{key} lists a name twice: {settings[key]}')
    if len(topics) > 1 and not settings['frame']:
        raise ValueError('several topics need a common frame; set the parameter frame')
    if settings['sensor_frames'] and len(settings['sensor_frames']) != len(topics):
        raise ValueError(f'sensor_frames needs one entry for each of the {len(topics)} topics')
    # Several topics must name their frame even when they all share it, which takes no TF.
    needing_tf = ['sensor_frames', 'publish_tf', *(['frame'] if len(topics) == 1 else [])]
    for key in needing_tf:
        if settings[key] and frames.MISSING:
            raise ValueError(f'the parameter {key} is set, but {frames.MISSING}')


def _targets(values: Values) -> list[Target]:
    return [_target(name, values) for name in values['target_names']]


def _target(name: str, values: Values) -> Target:
    own = {s.name: values[f'targets.{name}.{s.name}'] for s in TARGET_SETTINGS}
    lower, upper = own.pop('roi.min'), own.pop('roi.max')
    sizes = {key: value for key, value in own.items() if value is not None}
    if len(sizes) != 1:
        raise ValueError(
            f'targets.{name} needs exactly one of {", ".join(own)}; '
            f'got {" and ".join(sizes) or "none"}'
        )
    try:
        roi = Box(lower or [-math.inf] * 3, upper or [math.inf] * 3) if lower or upper else None
    except ValueError as error:
        raise ValueError(f'targets.{name}.roi: {error}') from None
    return Target(
        name, roi=roi, **{key.replace('radius_range', 'radius'): sizes[key] for key in sizes}
    )


def main() -> None:
    run(TrackerNode)


if __name__ == '__main__':
    main()
