"""Run the demo's nodes as processes, and record what they publish."""

from __future__ import annotations

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image, MagneticField, PointCloud2
from std_srvs.srv import Trigger

from hyperfit_ros.errors import FitError
from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.processes import (
    private_domain,
    start_node,
    stop_node,
    use_large_cloud_profile,
)

PATIENCE = 60.0
"""Seconds to wait for a node, whose kernels are already compiled."""
_SCAN_PERIOD = 0.1


class Session:
    """A node that listens to the others. Nothing is received except inside `wait`."""

    def __init__(self, node: Node, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        """A temporary folder for the nodes' logs and calibration files."""
        self.series: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        """Rows of stamp, x, y, z, by the key given to `record`."""
        self.statuses: dict[str, str] = {}
        """The latest diagnostic messages, by name."""
        self._node, self._cleanup = node, cleanup
        self._processes: dict[str, Popen[bytes]] = {}
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        cleanup.callback(self._executor.shutdown)
        node.create_subscription(DiagnosticArray, '/diagnostics', self._on_diagnostics, 10)

    def start(self, executable: str, parameters: Mapping[str, Any]) -> None:
        """Start a node, which ends with the session."""
        with (self.folder / f'{executable}.log').open('wb') as log:
            self._processes[executable] = start_node(executable, parameters, output=log)
        self._cleanup.callback(stop_node, self._processes[executable])

    def record(self, key: str, topic: str, kind: str) -> None:
        """Collect a topic of the kind 'estimate', 'truth' or 'field' in `series[key]`."""
        message_type, part = _KINDS[kind]

        def keep(message: Any) -> None:
            at = part(message)
            self.series[key].append((seconds(message.header.stamp), at.x, at.y, at.z))

        self._node.create_subscription(message_type, topic, keep, 200)

    def snapshot(self, topic: str) -> np.ndarray:
        """Return the (n, 3) finite points of the next cloud."""
        return _returns(self._next({topic: PointCloud2})[0])

    def cloud_and_picture(self, cloud: str, image: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the points of a cloud, and the picture that was published with it."""
        from hyperfit_ros.io.pictures import pixels_of

        scan, picture = self._next({cloud: PointCloud2, image: Image})
        return _returns(scan), pixels_of(picture)

    def _next(self, kinds: Mapping[str, type]) -> list[Any]:
        """Return one message of each topic, all stamped within a scan period."""
        latest: dict[str, Any] = {}

        def keep(topic: str) -> Callable[[Any], None]:
            return lambda message: latest.update({topic: message})

        def are_together() -> bool:
            stamps = [
                seconds(message.header.stamp) for message in map(latest.get, kinds) if message
            ]
            return len(stamps) == len(kinds) and 0 <= stamps[-1] - stamps[0] < _SCAN_PERIOD

        readers = [
            self._node.create_subscription(kind, topic, keep(topic), 1)
            for topic, kind in kinds.items()
        ]
        self.wait(are_together, f'nothing came on {" and ".join(kinds)}')
        for reader in readers:
            self._node.destroy_subscription(reader)
        return [latest[topic] for topic in kinds]

    def call(self, service: str) -> str:
        """Call a Trigger service and return its message."""
        client = self._node.create_client(Trigger, service)
        self.wait(client.service_is_ready, f'{service} is not served')
        answer = client.call_async(Trigger.Request())
        self.wait(answer.done, f'{service} did not answer')
        response: Any = answer.result()
        if not response.success:
            raise FitError(f'{service} refused: {response.message}')
        return str(response.message)

    def pause(self, duration: float) -> None:
        """Keep receiving for a while."""
        end = time.monotonic() + duration
        self.wait(lambda: time.monotonic() > end, '')

    def wait(self, condition: Callable[[], object], failure: str) -> None:
        """Receive until `condition()` holds. Raise OSError if a node ends or it takes too long."""
        end = time.monotonic() + PATIENCE
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise OSError(f'{name} ended:\n{(self.folder / f"{name}.log").read_text()}')
            if time.monotonic() > end:
                states = [f'{name}: {message}' for name, message in self.statuses.items()]
                raise OSError('\n'.join([failure, *states]))
            self._executor.spin_once(timeout_sec=0.05)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.statuses.update({status.name: status.message for status in message.status})


def _returns(message: PointCloud2) -> np.ndarray:
    points = view_cloud(message).points.reshape(-1, 3)
    return points[np.isfinite(points).all(axis=1)]


_KINDS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    'estimate': (PoseWithCovarianceStamped, lambda message: message.pose.pose.position),
    'truth': (PoseStamped, lambda message: message.pose.position),
    'field': (MagneticField, lambda message: message.magnetic_field),
}


@contextmanager
def session() -> Iterator[Session]:
    """Open a ROS domain on this machine alone, and stop every node in it afterwards."""
    with ExitStack() as cleanup:
        cleanup.enter_context(private_domain())
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        context = rclpy.Context()
        rclpy.init(args=[], context=context)
        cleanup.callback(context.try_shutdown)
        node = rclpy.create_node('hyperfit_demo', context=context)
        cleanup.callback(node.destroy_node)
        use_large_cloud_profile()
        yield Session(node, folder, cleanup)
