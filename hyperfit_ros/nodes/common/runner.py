"""Run a node as a process: start, spin, and stop cleanly."""

from __future__ import annotations

import gc
import signal
from collections.abc import Callable

import rclpy
from rclpy.logging import get_logger
from rclpy.node import Node

from hyperfit_ros.errors import InputError
from hyperfit_ros.interrupts import interrupt
from hyperfit_ros.io.memory import keep_freed_memory


def _init() -> None:
    try:
        rclpy.init()
    except RuntimeError as error:
        hint = ' Write all numbers of a list alike, as in [1.0, 0.5].' * ('same type' in str(error))
        raise ValueError(f'ROS could not start: {error}.{hint}') from None


def run(create: Callable[[], Node]) -> None:
    """Spin the node that `create` makes. Ctrl-C and SIGTERM end it with status 0.

    An InputError at start-up ends it with one message and status 1, any other ValueError with 2.
    """
    node = None
    stopping = False

    def stop(*_: object) -> None:
        # rclpy's own handler wakes the executor. Only a start-up is cut short, never a callback.
        nonlocal stopping
        first, stopping = not stopping, True
        if first and node is None:
            interrupt()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    keep_freed_memory()
    try:
        _init()
        node = create()
        gc.freeze()  # A full collection of Numba's objects takes longer than a scan period.
        if not stopping:
            rclpy.spin(node)
    except BaseException as error:
        if stopping:
            return
        if node is None and isinstance(error, ValueError):
            get_logger('hyperfit_ros').fatal(str(error))
            raise SystemExit(1 if isinstance(error, InputError) else 2) from None
        raise
    finally:
        stopping = True
        if node is not None:
            node.destroy_node()
        rclpy.try_shutdown()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
