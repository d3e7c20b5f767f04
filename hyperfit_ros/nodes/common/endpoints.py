"""Publishers, subscriptions, timers and services, made the same way on every distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from rclpy.timer import Timer
from std_srvs.srv import Trigger

try:
    from rclpy import event_handler as events
except ImportError:  # Humble
    from rclpy import qos_event as events  # type: ignore[no-redef]


def publisher(node: Node, kind: type, topic: str, qos: QoSProfile | int = 10) -> Publisher:
    """Create a publisher without rclpy's default event handlers, which slow every spin."""
    quiet = events.PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(kind, topic, qos, event_callbacks=quiet)


def subscription(
    node: Node, kind: type, topic: str, callback: Callable[[Any], None], qos: QoSProfile | int = 10
) -> Subscription:
    """Create a subscription without rclpy's default event handlers."""
    quiet = events.SubscriptionEventCallbacks(use_default_callbacks=False)
    return node.create_subscription(kind, topic, callback, qos, event_callbacks=quiet)


def steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Timer:
    """Create a timer that keeps running while simulated time is paused."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def trigger(node: Node, name: str, action: Callable[[], str]) -> None:
    """Serve a Trigger that answers with what `action` returns, or with the error it raises."""

    def serve(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            response.message, response.success = action(), True
            node.get_logger().info(response.message)
        except (ValueError, OSError) as error:
            response.message, response.success = str(error), False
            node.get_logger().warning(response.message)
        return response

    node.create_service(Trigger, name, serve)
