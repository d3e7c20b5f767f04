"""Short ray-cast runs with a narrow view, which are quick to make."""

from dataclasses import replace
from functools import cache

import numpy as np

from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.simulation import rig


def narrowed(mount):
    """The forward third of a sensor's view, at the same resolution."""
    columns = mount.lidar.columns // 3
    lidar = replace(mount.lidar, horizontal_fov=(-60.0, 60.0), columns=columns)
    return mount._replace(lidar=lidar)


MOUNTS = tuple(map(narrowed, rig.MOUNTS[:2]))
TOPICS = ['/points', '/points2']


def record(duration=8.0, **scene):
    return list(rig.Rig(MOUNTS, **scene).record(duration, np.random.default_rng(0)))


@cache
def waved_scans():
    return record()


def messages(scans):
    """(topic, message) pairs in each sensor's own layout."""
    for mount, scan in scans:
        stamp = 1.7e9 + scan.stamp
        yield (
            f'/{mount.topic}',
            plain_message(scan.points, scan.times, mount.layout, stamp, mount.frame),
        )
