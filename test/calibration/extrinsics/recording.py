"""Short ray-cast runs with a narrow view, which are quick to make."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.rig_runs import mixed_rig, narrowed, varied
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.simulation import rig

MOUNTS = tuple(map(narrowed, rig.MOUNTS[:2]))
TOPICS = ['/points', '/points2']


def record(duration=8.0, **scene):
    return list(rig.Rig(MOUNTS, **scene).record(duration, np.random.default_rng(0)))


@cache
def waved_scans():
    return record()


@cache
def mixed_readings():
    """Ten seconds of a faulty LIDAR, a 2-D scanner and two small cameras, among decoys."""
    full = mixed_rig()
    cameras = [mount._replace(camera=halved(mount.camera)) for mount in full.cameras]
    small = varied(replace(full, cameras=cameras), 0)
    return small, list(small.record(10.0, np.random.default_rng(0)))


def halved(camera):
    return replace(camera, width=480, height=300, focal_length=camera.focal_length / 2)


def messages(scans):
    """(topic, message) pairs in each sensor's own layout."""
    for mount, scan in scans:
        stamp = 1.7e9 + scan.stamp
        yield (
            f'/{mount.topic}',
            plain_message(scan.points, scan.times, mount.layout, stamp, mount.frame),
        )
