"""extrinsics_publisher: a saved calibration's joints as static TF."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage
from tf2_ros import StaticTransformBroadcaster

from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.extrinsics_publisher.settings import SETTINGS

_LISTENING = 2.0
"""Seconds in which other publishers of the same frames get to show themselves."""


class ExtrinsicsPublisher(ConfigurableNode):
    """A frame that has another parent already is not broadcast. Any later rival is reported."""

    def __init__(self, **options: Any) -> None:
        super().__init__('extrinsics_publisher', **options)
        self._settings = Parameters(self, SETTINGS)
        if not self._settings['calibration_file']:
            raise ValueError('set calibration_file to a file that a rig calibration has saved')
        self._transforms: dict[str, TransformStamped] = {}
        for name, pose in extrinsics_file.load(self._settings['calibration_file']).poses.items():
            own = {'parent': pose.parent_frame, 'child': pose.frame, **vars(pose)}
            transform = self._transform(pose.joint or own)
            if transform.child_frame_id in ('', transform.header.frame_id):
                raise ValueError(f'{name} has no frame of its own, so it cannot be broadcast')
            self._transforms.setdefault(transform.child_frame_id, transform)
        self._rivals: dict[str, str] = {}
        self._sent: set[str] | None = None
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(TFMessage, '/tf_static', self._listen, latched)
        self.create_subscription(TFMessage, '/tf', self._listen, 100)
        self._broadcaster = StaticTransformBroadcaster(self)
        self._timer = steady_timer(self, _LISTENING, self._broadcast)
        Diagnostics(self, self._statuses)

    def _transform(self, joint: dict[str, Any]) -> TransformStamped:
        message = TransformStamped(child_frame_id=joint['child'].lstrip('/'))
        message.header.frame_id = joint['parent'].lstrip('/')
        x, y, z = map(float, joint['translation'])
        message.transform.translation = Vector3(x=x, y=y, z=z)
        x, y, z, w = map(float, joint['quaternion'])
        message.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
        return message

    def _listen(self, message: TFMessage) -> None:
        for other in message.transforms:
            child, parent = other.child_frame_id.lstrip('/'), other.header.frame_id.lstrip('/')
            own = self._transforms.get(child)
            if own and (parent, other.transform) != (own.header.frame_id, own.transform):
                self._rivals[child] = parent

    def _broadcast(self) -> None:
        self._timer.cancel()
        self._sent = {
            child
            for child, transform in self._transforms.items()
            if self._rivals.get(child, transform.header.frame_id) == transform.header.frame_id
        }
        for child in self._sent:
            self._transforms[child].header.stamp = self.get_clock().now().to_msg()
        self._broadcaster.sendTransform([self._transforms[child] for child in self._sent])

    def _statuses(self) -> Iterator[Status]:
        yield from self._settings.statuses()
        for child, transform in self._transforms.items() if self._sent is not None else ():
            parent, rival = transform.header.frame_id, self._rivals.get(child)
            level, message = OK, f"broadcast under '{parent}'"
            if rival == parent:
                level = WARN
                message += ', but so is another pose, and the later one wins; remove that one'
            elif rival and child in (self._sent or ()):
                level, message = ERROR, f"{message}, and now has a second parent, '{rival}'"
            elif rival:
                level = ERROR
                message = (
                    f"not broadcast under '{parent}', since its parent is '{rival}'; "
                    'calibrate with TF or --urdf, so that the file names the joint above it'
                )
            yield Status(f'frame {child}', level, message)


def main() -> None:
    run(ExtrinsicsPublisher)


if __name__ == '__main__':
    main()
