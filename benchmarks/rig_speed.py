"""How fast a rig is calibrated: one picture, a whole bag, and the live node."""

from __future__ import annotations

import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from benchmarks.processes import hyperfit
from benchmarks.report import side_by_side, table
from benchmarks.rig_real import HOUGH_SETTINGS, hough
from benchmarks.rig_runs import DECOYS
from hyperfit_ros.simulation.rig import CAMERAS, MOUNTS, Rig
from hyperfit_ros.vision import find_spheres_in_image, follow_sphere
from test.io.bag_writing import write_bag
from test.io.sensor_messages import rig_messages

CAMERA_RATE = 20.0


def pictures(rounds: int) -> None:
    rig, mount = Rig(clutter=DECOYS, cameras=CAMERAS), CAMERAS[0]
    image, camera = rig.shoot(0, 1.0, np.random.default_rng(0)).image, mount.camera.intrinsics
    near, off = (np.linalg.solve(mount.pose, [*rig.path(t), 1])[:3] for t in (1.005, 1.1))
    cv2.setNumThreads(1)
    calls = {
        'Search': lambda: find_spheres_in_image(image, camera, rig.radius),
        'Follow': lambda: follow_sphere(image, camera, rig.radius, near),
        'Follow after a jerk': lambda: follow_sphere(image, camera, rig.radius, off),
        'HoughCircles': lambda: hough(image, HOUGH_SETTINGS[13]),
    }
    timings = side_by_side(calls, rounds)
    peer = timings['HoughCircles'].median
    rows = [[name, 1e3 * each.median, each.median / peer] for name, each in timings.items()]
    table('A 960 x 600 colour picture, one thread', ['', 'Median, ms', 'Against Hough'], rows)


def bags(cases: list[tuple[float, bool]]) -> None:
    """Time the whole command, start-up included."""
    cameras = [m._replace(camera=replace(m.camera, period=1 / CAMERA_RATE)) for m in CAMERAS]
    rig, rows = Rig([MOUNTS[0].faulty()], clutter=DECOYS, cameras=cameras), []
    for duration, jpeg in cases:
        with tempfile.TemporaryDirectory() as folder:
            messages = rig_messages(rig.record(duration, np.random.default_rng(0)), jpeg)
            bag = write_bag(Path(folder, 'bag'), messages)
            size = sum(file.stat().st_size for file in bag.iterdir())
            seconds, megabytes, output = hyperfit('extrinsics', bag, '--radius', 0.25, rounds=3)
        assert 'could not be placed' not in output, output
        form = 'JPEG' if jpeg else 'raw'
        rows.append([form, duration, size / 1e6, duration / seconds, megabytes])
    table(
        f'`hyperfit extrinsics` on a 128-ring LIDAR and two cameras at {CAMERA_RATE:g} Hz',
        ['Pictures', 'Recorded, s', 'Bag, MB', 'Times real time', 'Peak memory, MB'],
        rows,
    )


def live(duration: float) -> None:
    """Publish two LIDARs' clouds at 10 Hz, with a driver's short queue, and count what is used."""
    from sensor_msgs.msg import PointCloud2

    from hyperfit_ros.nodes.common.processes import private_domain, use_large_cloud_profile
    from hyperfit_ros.nodes.sim.cloud_message import cloud_message
    from test.nodes.harness import Ros, values

    rig = Rig([mount.faulty(index) for index, mount in enumerate(MOUNTS[:2])])
    scans = [
        (mount, scan.points, scan.times[:1].copy(), scan.stamp)
        for mount, scan in rig.record(duration, np.random.default_rng(0))
    ]
    topics = [mount.topic for mount in rig.mounts]
    with private_domain(), tempfile.TemporaryDirectory() as folder:
        use_large_cloud_profile()  # as the manual asks of a driver of large clouds
        ros = Ros(Path(folder))
        try:
            ros.start('lidar_calibration_node', {'topics': topics, 'radius': rig.radius})
            publishers = {topic: ros.publisher(PointCloud2, topic, depth=5) for topic in topics}
            start = time.monotonic()
            for mount, points, times, stamp in scans:
                message = cloud_message(points, times, mount.layout, 100 + stamp, mount.frame)
                time.sleep(max(0.0, start + stamp - time.monotonic()))
                publishers[mount.topic].publish(message)
            ros.spin(1.0)
            counts = [values(ros.status('', f'ball in /{topic}')) for topic in topics]
        finally:
            ros.close()
    rows = [
        [mount.lidar.rings, len(scans) // 2, count['clouds'], count['sightings']]
        for mount, count in zip(rig.mounts, counts, strict=True)
    ]
    table('The live node', ['Rings', 'Published', 'Used', 'Sightings'], rows)


def run(quick: bool) -> None:
    pictures(5 if quick else 100)
    bags([(5.0, True)] if quick else [(30.0, False), (30.0, True), (90.0, True)])
    if find_spec('rclpy'):
        live(5.0 if quick else 30.0)
