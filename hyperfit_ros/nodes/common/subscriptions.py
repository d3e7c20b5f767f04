"""Subscriptions that match their publisher's reliability, and say why nothing arrives."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import PointCloud2

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Status, gist
from hyperfit_ros.nodes.common.endpoints import steady_timer, subscription

POLL_PERIOD = 0.2
"""Seconds between looks at the publishers: the most that a change of reliability costs."""
SILENCE = 2.0
"""Seconds without a message before that is reported, and for which a refusal stays on show."""
LOSS_WINDOW = 50
"""Intervals between clouds from which the period and the share of lost clouds are taken."""
LOSS_SHARE = 0.1
"""Share of lost clouds that is worth a warning."""
_PROFILE_ADVICE = (
    'make the publisher reliable, or start it with FASTRTPS_DEFAULT_PROFILES_FILE set to '
    "hyperfit_ros's config/fastdds_large_clouds.xml"
)


def _type_name(kind: type) -> str:
    return f'{kind.__module__.split(".")[0]}/msg/{kind.__name__}'


class Input:
    """One subscribed topic. An InputError from `callback` refuses that message alone."""

    _silence_advice = ''
    _takes_latched = False

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        reliability: str = 'auto',
        depth: int = 10,
    ) -> None:
        self._node, self._kind, self._name, self._callback = node, kind, topic, callback
        self.alternatives: tuple[type, ...] = ()
        """Other types, to which it changes if that is what the topic carries."""
        self._automatic, self._depth = reliability == 'auto', depth
        self._best_effort, self._latched = reliability == 'best_effort', False
        try:
            self._subscription = self._subscribe()
        except InvalidTopicNameException:
            raise ValueError(f'{topic!r} is not a valid topic name') from None
        self.topic: str = self._subscription.topic_name
        """The name after namespaces and remapping."""
        self.received = 0
        self.refused = 0
        self._refusal, self._refused_at = '', -np.inf
        self._logged: set[str] = set()
        self._heard_at = self._publisher_since = time.monotonic()
        self._publishers: list[Any] = []
        steady_timer(node, POLL_PERIOD, self._match_publishers)

    def refuse(self, reason: str) -> None:
        """Count a message that could not be used, and log each reason once while refusals last."""
        if time.monotonic() - self._refused_at > SILENCE:
            self._logged.clear()
        self.refused += 1
        self._refusal, self._refused_at = f'message refused: {reason}', time.monotonic()
        if gist(reason) not in self._logged:
            self._logged.add(gist(reason))
            self._node.get_logger().error(f'input {self.topic}: {self._refusal}')

    def status(self) -> Status:
        """Report whether messages arrive, and if not, why."""
        level, message = self._trouble() or (OK, 'receiving' if self.received else 'connected')
        return Status(
            f'input {self.topic}', level, message, self._values(), logged=message == self._refusal
        )

    def _subscribe(self) -> Subscription:
        policy = ReliabilityPolicy.BEST_EFFORT if self._best_effort else ReliabilityPolicy.RELIABLE
        qos = QoSProfile(depth=self._depth, reliability=policy)
        if self._latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        return subscription(self._node, self._kind, self._name, self._receive, qos)

    def _offers_best_effort(self) -> list[bool]:
        return [
            info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
            for info in self._publishers
            if info.topic_type == _type_name(self._kind)
        ]

    def _match_publishers(self) -> None:
        # A reliable reader hears no best-effort writer, and a best-effort one loses large clouds.
        self._publishers = self._node.get_publishers_info_by_topic(self.topic)
        carried, kind = {info.topic_type for info in self._publishers}, self._kind
        self._kind = next((k for k in (kind, *self.alternatives) if _type_name(k) in carried), kind)
        offers = self._offers_best_effort()
        best_effort = any(offers) if self._automatic else self._best_effort
        latched = self._takes_latched and all(
            info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            for info in self._publishers
        )
        if not offers:
            self._publisher_since = time.monotonic()
        elif (best_effort, latched, self._kind) != (self._best_effort, self._latched, kind):
            self._best_effort, self._latched = best_effort, latched
            self._node.destroy_subscription(self._subscription)
            self._subscription = self._subscribe()

    def _receive(self, message: Any) -> None:
        self.received += 1
        self._heard_at = time.monotonic()
        try:
            self._callback(message)
        except InputError as error:
            self.refuse(str(error))

    def _trouble(self) -> tuple[bytes, str] | None:
        now, offers = time.monotonic(), self._offers_best_effort()
        if now - self._refused_at < SILENCE:
            return ERROR, self._refusal
        if self.received and now - self._heard_at < SILENCE:
            return None
        if not self._publishers:
            return WARN, f'no publisher on {self.topic}'
        if not offers:
            found = self._publishers[0].topic_type
            return (
                ERROR,
                f'wrong message type: {self.topic} carries {found}, not {_type_name(self._kind)}',
            )
        if all(offers) and not self._best_effort:
            return (
                ERROR,
                f'reliability mismatch: {self.topic} is best effort; set reliability to auto',
            )
        if now - self._publisher_since > SILENCE:
            return WARN, f'nothing arrives from the publisher on {self.topic}{self._silence_advice}'
        return None

    def _values(self) -> dict[str, Any]:
        return {
            'topic': self.topic,
            'reliability': 'best_effort' if self._best_effort else 'reliable',
            'received': self.received,
            'refused': self.refused,
        }


class StateInput(Input):
    """A topic whose last message holds until the next, so that a publisher may latch it."""

    _takes_latched = True

    def _trouble(self) -> tuple[bytes, str] | None:
        return None if self._latched and self.received > self.refused else super()._trouble()


class CloudInput(Input):
    """A topic of clouds, or of another stamped `kind`, which also counts those that go missing.

    With `newest_only`, clouds that queued up while the node was busy give way to the newest.
    rclpy cannot look into its queue, so a cloud is held until one spin of the executor brings no
    newer one. A cloud that comes on time has none behind it, and is spared that delay.
    """

    _silence_advice = f': it is paused, or its clouds are being lost; {_PROFILE_ADVICE}'

    def __init__(
        self,
        node: Node,
        topic: str,
        callback: Callable[[Any], None],
        reliability: str = 'auto',
        depth: int = 5,
        newest_only: bool = True,
        kind: type = PointCloud2,
    ) -> None:
        super().__init__(node, kind, topic, callback, reliability, depth)
        self._newest_only = newest_only
        self.skipped = 0
        self.lost = 0
        self._skipped_at = -np.inf
        self._stamp = np.inf
        self._intervals: deque[float] = deque(maxlen=LOSS_WINDOW)
        self._missing: deque[int] = deque(maxlen=LOSS_WINDOW)
        # A lag is the steady clock less a cloud's stamp. The usual one is that of the last cloud
        # which had none behind it, and a cloud within half a period of that is on time.
        self._usual_lag, self._lag_tolerance = np.inf, 0.0
        self._held: PointCloud2 | None = None
        self._held_stamps: list[float] = []
        self._held_before_spin = 0
        self._next_spin = node.create_guard_condition(self._after_spin)

    def skip(self, count: int = 1) -> None:
        """Count clouds that were passed over for a newer one."""
        self.skipped += count
        self._skipped_at = time.monotonic()

    def _receive(self, message: PointCloud2) -> None:
        stamp = seconds(message.header.stamp)
        lag = time.monotonic() - stamp
        on_time = abs(lag - self._usual_lag) < self._lag_tolerance
        if not self._newest_only or (on_time and not self._held_stamps):
            super()._receive(message)
            self._count_gap(stamp, overflowed=False)
            return
        self._held, self._usual_lag = message, lag
        self._held_stamps.append(stamp)
        if len(self._held_stamps) == self._depth:
            self._release()
        elif len(self._held_stamps) == 1:
            self._wait_one_spin()

    def _wait_one_spin(self) -> None:
        self._held_before_spin = len(self._held_stamps)
        self._next_spin.trigger()

    def _after_spin(self) -> None:
        """The executor serves subscriptions before guards, so a queued cloud is held by now."""
        if len(self._held_stamps) > self._held_before_spin:
            self._wait_one_spin()
        elif self._held_stamps:
            self._release()

    def _release(self) -> None:
        """Hand on the newest held cloud, and count the others as skipped."""
        message, stamps = self._held, self._held_stamps
        self._held, self._held_stamps = None, []
        if older := len(stamps) - 1:
            self.received += older
            self.skip(older)
        super()._receive(message)
        for stamp in stamps:
            self._count_gap(stamp, overflowed=1 < len(stamps) == self._depth)

    def _match_publishers(self) -> None:
        super()._match_publishers()
        if not self._publishers:  # The gap before a driver is started again is no loss.
            self._stamp = np.inf
            self._intervals.clear()
            self._missing.clear()

    def _period(self) -> float:
        """Return the lower quartile of the intervals, which lost clouds only lengthen."""
        return sorted(self._intervals)[len(self._intervals) // 4] if self._intervals else np.inf

    def _count_gap(self, stamp: float, overflowed: bool) -> None:
        interval, self._stamp = stamp - self._stamp, stamp
        if interval <= 0:
            return
        self._intervals.append(interval)
        period = self._period()
        self._lag_tolerance = period / 2
        missing = max(round(interval / period) - 1, 0)
        if overflowed:
            self.skip(missing)
        elif missing < LOSS_WINDOW:  # A longer gap is a pause.
            self.lost += missing
            self._missing.append(missing)

    def _trouble(self) -> tuple[bytes, str] | None:
        if trouble := super()._trouble():
            return trouble
        if time.monotonic() - self._skipped_at < SILENCE:
            return WARN, f'overloaded: {self.skipped} clouds skipped in favour of newer ones'
        missing, gaps = sum(self._missing), np.count_nonzero(self._missing)
        share = missing / max(missing + len(self._missing), 1)
        if gaps > 1 and share > LOSS_SHARE:
            return WARN, f'clouds are being lost on {self.topic} ({share:.0%}); {_PROFILE_ADVICE}'
        return None

    def _values(self) -> dict[str, Any]:
        rate = len(self._intervals) / sum(self._intervals) if self._intervals else 0.0
        counts = {'skipped': self.skipped, 'lost': self.lost, 'rate_hz': round(rate, 2)}
        return {**super()._values(), **counts}
