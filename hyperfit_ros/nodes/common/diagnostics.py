"""Publish a node's state on /diagnostics once a second, and log each new trouble once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from hyperfit_ros.nodes.common.endpoints import publisher, steady_timer

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
PERIOD = 1.0
"""Seconds between reports, as REP 107 asks."""


@dataclass(frozen=True)
class Status:
    """The state of one part of a node."""

    name: str
    level: bytes
    message: str
    values: Mapping[str, Any] = field(default_factory=dict)
    logged: bool = False
    """Whether the message is in the log already."""

    def to_message(self, owner: str) -> DiagnosticStatus:
        """Return this as a message named '<owner>: <name>'."""
        return DiagnosticStatus(
            level=self.level,
            name=f'{owner}: {self.name}',
            message=self.message,
            hardware_id=owner,
            values=[KeyValue(key=key, value=_text(value)) for key, value in self.values.items()],
        )


def _text(value: Any) -> str:
    return f'{value:.9g}' if isinstance(value, float) else str(value)


def gist(message: str) -> str:
    """Return a message without its numbers, which alone do not make it a new trouble."""
    return re.sub(r'[-+\d.,]+', '', message)


def full_name(node: Node) -> str:
    """Return the node's name with its namespace, which keeps two instances apart."""
    return f'{node.get_namespace()}/{node.get_name()}'.lstrip('/')


class Diagnostics:
    """Reports what `collect` returns, on a steady clock, so that silence is reported too."""

    def __init__(self, node: Node, collect: Callable[[], Iterable[Status]]) -> None:
        self._node = node
        self._collect = collect
        self._troubles: dict[str, set[str]] = defaultdict(set)
        self._publisher = publisher(node, DiagnosticArray, '/diagnostics')
        steady_timer(node, PERIOD, self.publish)

    def publish(self) -> None:
        """Report now."""
        statuses = list(self._collect())
        message = DiagnosticArray(status=[s.to_message(full_name(self._node)) for s in statuses])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        for status in statuses:
            self._log(status)

    def _log(self, status: Status) -> None:
        known = self._troubles[status.name]
        if status.level == OK:
            news = bool(known)
            known.clear()
        else:
            news = gist(status.message) not in known
            known.add(gist(status.message))
        if not news or status.logged:
            return
        line, logger = f'{status.name}: {status.message}', self._node.get_logger()
        if status.level == OK:
            logger.info(line)
        elif status.level == WARN:
            logger.warning(line)
        else:
            logger.error(line)
