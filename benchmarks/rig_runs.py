"""Simulated calibration runs with their truth, which the benchmarks and the tests share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.simulation import Cylinder, Sphere
from hyperfit_ros.simulation.rig import CAMERAS, MOUNTS, SCANNER, CameraMount, Mount, Rig, waved

DECOYS = (Sphere((4.6, 1.9, 0.5), 0.25), Cylinder((5.0, -2.2, 1.0), (5.02, -2.21, 1.0), 0.3))
"""A lamp of the ball's own size, and a clock."""


def narrowed(mount: Mount) -> Mount:
    """The forward third of a LIDAR's view at the same resolution, which is quicker to cast."""
    columns = mount.lidar.columns // 3
    return mount._replace(lidar=replace(mount.lidar, horizontal_fov=(-60.0, 60.0), columns=columns))


SPARSE = narrowed(MOUNTS[1])._replace(pose=np.eye(4), start=0.0, lateness=0.0)
"""A 16-ring LIDAR as the reference."""


def mixed_rig() -> Rig:
    """A 16-ring LIDAR, a 2-D scanner, a distorted camera and a fisheye, among decoys."""
    return Rig([SPARSE, SCANNER], clutter=DECOYS, cameras=CAMERAS)


def varied(rig: Rig, seed: int) -> Rig:
    """The rig with other faulty units as its LIDARs, and another stretch of the ball's path."""
    mounts = [
        mount if mount.lidar.rings == 1 else mount.faulty(10 * seed + index)
        for index, mount in enumerate(rig.mounts)
    ]
    other = replace(rig, mounts=mounts, path=lambda time: waved(time + 47 * seed))
    vars(other)['_backdrops'] = rig._backdrops  # they take seconds to render, and are the same
    return other


def collect(readings: Iterable[tuple], topics: list[str], radius=0.25) -> ExtrinsicsSession:
    """Feed what `Rig.record` yields to a session of these topics."""
    session = ExtrinsicsSession(topics, radius)
    for mount, reading in readings:
        if isinstance(mount, CameraMount):
            camera = mount.camera.intrinsics
            session.add_picture(
                mount.topic, reading.image, camera, reading.stamp, frame=mount.frame
            )
        else:
            points, times, _, stamp, _, rings = reading
            session.add(mount.topic, points, stamp, times=times, rings=rings, frame=mount.frame)
    return session


def run_rig(rig: Rig, duration: float, seed: int) -> ExtrinsicsSession:
    topics = [mount.topic for mount in (*rig.mounts, *rig.cameras)]
    return collect(rig.record(duration, np.random.default_rng(seed)), topics, rig.radius)
