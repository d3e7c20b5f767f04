"""sim_node: simulated scans, pictures and magnetometer data, with their truth."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, MagneticField, PointCloud2
from std_msgs.msg import Header

from hyperfit_ros import simulation as sim
from hyperfit_ros.io.readings import info_topic
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.endpoints import publisher
from hyperfit_ros.nodes.common.messages import point, quaternion, shifted, vector
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from hyperfit_ros.nodes.sim.image_messages import camera_info, image_message
from hyperfit_ros.nodes.sim.settings import SETTINGS
from hyperfit_ros.simulation.magnetometer import Magnetometer, tumble_at
from hyperfit_ros.simulation.rig import CAMERAS, MOUNTS, Mount, Rig

MAG_QUEUE = 200


class SimNode(ConfigurableNode):
    """Publishes a ray-cast scene in step with the node's clock."""

    def __init__(self, **options: Any) -> None:
        super().__init__('hyperfit_sim', **options)
        settings = Parameters(self, SETTINGS)
        if settings.unknown():
            self.get_logger().warning(settings.unknown())
        self._rng = np.random.default_rng(settings['seed'])
        self._period = 1 / settings['rate']
        self._start: Time | None = None
        self._set_up_scene(settings)

        best_effort = settings['best_effort']
        policy = ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE
        qos = QoSProfile(depth=5, reliability=policy)
        self._clouds = [publisher(self, PointCloud2, mount.topic, qos) for mount in self._mounts]
        self._pictures = [
            (
                publisher(self, Image, each.topic, qos),
                publisher(self, CameraInfo, info_topic(each.topic), qos),
            )
            for each in self._cameras
        ]
        self._others = {each.frame: each.pose for each in (*self._mounts[1:], *self._cameras)}
        names = [*self._bodies, *self._others]
        self._truth = {name: publisher(self, PoseStamped, f'~/truth/{name}') for name in names}
        self._sweep = self._sample = -1
        self.create_timer(self._period, self._publish_scans)
        self._mag_rate = settings['mag_rate']
        if self._mag_rate:
            self._magnetometer = Magnetometer()
            self._mag = publisher(self, MagneticField, 'imu/mag', MAG_QUEUE)
            self._mag_truth = publisher(self, MagneticField, '~/truth/mag', MAG_QUEUE)
            self.create_timer(1 / self._mag_rate, self._publish_mag)

    def _set_up_scene(self, settings: Parameters) -> None:
        def configured(index: int, **changes: Any) -> Mount:
            changes.update(period=self._period, range_noise=settings['range_noise'])
            mount = MOUNTS[index].faulty(index) if settings['faults'] else MOUNTS[index]
            return mount._replace(lidar=replace(mount.lidar, **changes))

        first = configured(0, rings=settings['rings'], columns=settings['columns'])
        self._mounts = [first._replace(layout=settings['layout'])]
        size = {'radius': settings['radius']} if settings['radius'] else {}
        self._cameras = CAMERAS[:1] if settings['scene'] == 'camera' else ()
        if settings['scene'] != 'room':
            self._mounts += [configured(1)] if settings['scene'] == 'rig' else []
            rig = Rig(self._mounts, cameras=self._cameras, **size)
            self._shoot = partial(rig.shoot, rng=self._rng)
            for index in range(len(self._cameras)):
                self._shoot(index, 0.0)  # renders the room, which takes too long for a timer
            self._bodies = {'ball': (sim.BALL, sim.Moving([], rig.path))}
            self._scan = partial(rig.scan, rng=self._rng)
        else:
            still, ball, ellipsoid = sim.demo_room(
                semi_axes=tuple(sorted(settings['semi_axes'])), **size
            )
            background = first.lidar.background(still, self._rng)
            self._bodies = {'ball': (sim.BALL, ball), 'ellipsoid': (sim.ELLIPSOID, ellipsoid)}
            cast = partial(first.lidar.scan, [ball, ellipsoid], self._rng, background=background)
            self._scan = lambda _, time: cast(time)  # type: ignore[assignment]

    def _elapsed(self) -> float:
        """Return the scene's time, which starts again if the clock jumps back."""
        now = self.get_clock().now().to_msg()
        if self._start is None or seconds(now) < seconds(self._start):
            self._start, self._sweep, self._sample = now, -1, -1
        return seconds(now) - seconds(self._start)

    def _header(self, time: float, frame: str) -> Header:
        assert self._start is not None
        return Header(stamp=shifted(self._start, time), frame_id=frame)

    def _publish_scans(self) -> None:
        # The newest sweep that is over. Stamps keep to a grid, as those of a real sensor do.
        sweep = round(self._elapsed() / self._period) - 1
        if sweep <= self._sweep:
            return
        self._sweep = sweep
        for index, mount in enumerate(self._mounts):
            time = sweep * self._period - (-mount.start % self._period)
            scan = self._scan(index, time)
            stamp = seconds(self._header(scan.stamp, '').stamp)
            if index == 0:
                self._publish_truth(scan, mount.frame)
            message = cloud_message(
                scan.points, scan.times, mount.layout, stamp, mount.frame, scan.rings
            )
            self._clouds[index].publish(message)
        for index, (each, (images, infos)) in enumerate(
            zip(self._cameras, self._pictures, strict=True)
        ):
            shot = self._shoot(index, sweep * self._period + each.start)
            header = self._header(shot.stamp, each.frame)
            infos.publish(camera_info(each.camera.intrinsics, header))
            images.publish(image_message(shot.image, header))

    def _publish_truth(self, scan: sim.Sweep, frame: str) -> None:
        """Publish each body's pose at the time the sweep crossed it, and each other sensor's."""
        poses = {name: (scan.stamp, pose) for name, pose in self._others.items()}
        for name, (label, body) in self._bodies.items():
            offsets = scan.times[scan.labels == label]
            time = scan.stamp + (float(offsets.mean()) if offsets.size else 0.0)
            poses[name] = time, body.pose(time)
        for name, (time, matrix) in poses.items():
            pose = Pose(position=point(matrix[:3, 3]), orientation=quaternion(matrix[:3, :3]))
            self._truth[name].publish(PoseStamped(header=self._header(time, frame), pose=pose))

    def _publish_mag(self) -> None:
        # Samples that fell due while a scan was cast are made up for.
        due = int(self._elapsed() * self._mag_rate)
        for sample in range(max(self._sample + 1, due - MAG_QUEUE // 2), due + 1):
            self._publish_field(sample / self._mag_rate)
        self._sample = due

    def _publish_field(self, time: float) -> None:
        header, direction = self._header(time, 'imu'), tumble_at(time)
        raw = self._magnetometer.read(direction, self._rng)
        self._mag.publish(MagneticField(header=header, magnetic_field=vector(raw)))
        if self._mag_truth.get_subscription_count():
            field = vector(self._magnetometer.field_strength * direction)
            self._mag_truth.publish(MagneticField(header=header, magnetic_field=field))


def main() -> None:
    run(SimNode)


if __name__ == '__main__':
    main()
