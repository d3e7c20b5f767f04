"""A sensor's topic, whose message type is taken from its publisher."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import sensor_msgs.msg
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name

from hyperfit_ros.io import readings
from hyperfit_ros.nodes.common.diagnostics import ERROR, WARN, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer
from hyperfit_ros.nodes.common.intrinsics import Intrinsics
from hyperfit_ros.nodes.common.subscriptions import CloudInput, Input

_QUEUE = 50  # messages. Every one counts here, and they wait while `~/save` solves.
_POLL_PERIOD = 0.05  # s between looks for a first publisher, whose messages are lost until then


class SensorInput:
    """Hands each reading that is `wanted` to `callback`, with the topic and the sensor's kind."""

    def __init__(
        self,
        node: Node,
        topic: str,
        wanted: Callable[[str, float], bool],
        callback: Callable[[str, str, readings.Reading], None],
        reliability: str,
    ) -> None:
        try:
            validate_topic_name(topic)
        except InvalidTopicNameException:
            raise ValueError(f'{topic!r} is not a valid topic name') from None
        self.topic: str = node.resolve_topic_name(topic)
        self.readings = 0
        """Messages that were not refused."""
        self._node, self._name, self._reliability = node, topic, reliability
        self._wanted, self._callback = wanted, callback
        self._type = ''
        self._inputs: list[Input] = []
        self._intrinsics: Intrinsics | None = None
        self._timer = steady_timer(node, _POLL_PERIOD, self._subscribe)

    @property
    def obstacle(self) -> str:
        """Why an image topic's messages cannot be used."""
        return self._intrinsics.obstacle if self._intrinsics else ''

    def statuses(self) -> Iterator[Status]:
        name = f'input {self.topic}'
        yield from (source.status() for source in self._inputs)
        if not self._type:
            yield Status(name, WARN, f'no publisher on {self.topic}')
        elif not self._inputs:
            known = ', '.join(kind.rpartition('/')[2] for kind in readings.MESSAGE_KINDS)
            wrong = f'wrong message type: {self.topic} carries {self._type}, not one of {known}'
            yield Status(name, ERROR, wrong)

    def _subscribe(self) -> None:
        types = [info.topic_type for info in self._node.get_publishers_info_by_topic(self.topic)]
        self._type = max(types, key=readings.MESSAGE_KINDS.__contains__, default='')
        if self._type not in readings.MESSAGE_KINDS:
            return
        self._timer.cancel()
        kind = getattr(sensor_msgs.msg, self._type.rpartition('/')[2])
        node, reliability = self._node, self._reliability
        self._inputs = [
            CloudInput(node, self._name, self._receive, reliability, _QUEUE, False, kind)
        ]
        if readings.MESSAGE_KINDS[self._type] == 'camera':
            self._intrinsics = Intrinsics(node, self.topic)
            self._inputs.append(self._intrinsics.input)

    def _receive(self, message: Any) -> None:
        camera = self._intrinsics.for_image() if self._intrinsics else None
        if self.obstacle:
            return
        if self._wanted(self.topic, readings.stamp_of(message)):
            kind = readings.kind_of(self._type, message, self.topic)
            self._callback(self.topic, kind, readings.read_message(kind, message, camera))
        self.readings += 1
