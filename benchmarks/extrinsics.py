"""LIDAR calibration on ray-cast scans: errors beside reported uncertainty, and bag throughput."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.report import rms, table
from hyperfit_ros.calibration.extrinsics import CalibratedPose, calibrate_extrinsics
from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.simulation.rig import MOUNTS, Mount, Rig, waved
from test.io.bag_writing import write_bag

DURATION = 30.0
SPOTS = np.array([waved(time) for time in np.arange(6) * 2.6])
UNITS = np.array([1e3, 180 / np.pi, 1e3])


def calibrations(seed: int) -> dict[str, tuple[CalibratedPose, Mount]]:
    """Calibrate one run in several ways. Each seed starts elsewhere on the path."""
    rng = np.random.default_rng(seed)
    reference, sparse, hanging = (mount.topic for mount in MOUNTS)
    pair = [reference, sparse]
    three = ExtrinsicsSession([*pair, hanging], 0.25)
    large, small, timeless, resting = (
        ExtrinsicsSession(pair, radius) for radius in (0.275, 0.225, 0.25, 0.25)
    )
    for mount, scan in Rig(MOUNTS, path=lambda time: waved(time + 47 * seed)).record(DURATION, rng):
        three.add(mount.topic, scan.points, scan.stamp, times=scan.times)
        if mount.topic in pair:
            large.add(mount.topic, scan.points, scan.stamp, times=scan.times)
            small.add(mount.topic, scan.points, scan.stamp, times=scan.times)
            timeless.add(mount.topic, scan.points, scan.stamp)
    spots = SPOTS + rng.uniform(-0.05, 0.05, SPOTS.shape)
    for mount, scan in Rig(path=lambda time: spots[int(time // 2) % 6]).record(12.0, rng):
        resting.add(mount.topic, scan.points, scan.stamp, times=scan.times)

    two = calibrate_extrinsics({name: three.sightings()[name] for name in pair})
    poses = three.solve().poses
    return {
        '128 and 16 rings': (two.poses[sparse], MOUNTS[1]),
        'three sensors: the 16-ring': (poses[sparse], MOUNTS[1]),
        'three sensors: an upside-down 64-ring': (poses[hanging], MOUNTS[2]),
        'nominal radius 10% large': (large.solve().poses[sparse], MOUNTS[1]),
        'nominal radius 10% small': (small.solve().poses[sparse], MOUNTS[1]),
        'no per-point times': (timeless.solve().poses[sparse], MOUNTS[1]),
        'six resting spots, 2 s each': (resting.solve().poses[sparse], MOUNTS[1]),
    }


def accuracy(runs: int) -> None:
    cases = defaultdict(list)
    for seed in range(runs):
        for case, (pose, mount) in calibrations(seed).items():
            error = pose.difference(mount.pose, -mount.lateness)
            sizes = [np.linalg.norm(part) for part in np.split(error, [3, 6])]
            cases[case].append([sizes, deviations(pose.covariance), [pose.held_out_residual] * 3])
    rows = []
    for case, results in cases.items():
        errors, reported, residuals = np.transpose(results, (1, 2, 0))
        cells = [
            f'{rms(error):.2g} / {error.max():.2g} ({rms(sigma):.2g})'
            for error, sigma in zip(errors * UNITS[:, None], reported * UNITS[:, None], strict=True)
        ]
        if case.startswith(('no per-point', 'six resting')):  # no true offset to compare with
            cells[2] = ''
        rows.append([case, *cells, 1e3 * rms(residuals[0])])
    table(
        f'LIDAR calibration, {runs} runs: RMS / worst error (reported deviation)',
        ['Case', 'Translation, mm', 'Rotation, deg', 'Clock, ms', 'Held-out residual, mm'],
        rows,
    )


def throughput(durations: tuple[float, ...]) -> None:
    """Time the whole command, start-up included, on bags of full scans."""
    rows = []
    for duration in durations:
        scans = Rig().record(duration, np.random.default_rng(0))
        messages = (
            (mount.topic, plain_message(scan.points, scan.times, mount.layout, 100 + scan.stamp))
            for mount, scan in scans
        )
        with tempfile.TemporaryDirectory() as folder:
            bag = write_bag(Path(folder, 'bag'), messages)
            size = sum(file.stat().st_size for file in bag.iterdir())
            seconds, memory = min(_run_command(bag) for _ in range(2))
        rows.append([duration, size / 1e6, seconds, duration / seconds, memory / 1e6])
    table(
        '`hyperfit extrinsics` on an MCAP bag of a 128-ring and a 16-ring LIDAR at 10 Hz',
        ['Recorded, s', 'Bag, MB', 'Command, s', 'Times real time', 'Peak memory, MB'],
        rows,
    )


def _run_command(bag: Path) -> tuple[float, int]:
    """Return the seconds that the command took, and its own peak memory in bytes."""
    # A child's rusage would start from this process's peak; its VmHWM does not.
    script = (
        'import atexit, runpy;'
        'atexit.register(lambda: print(open("/proc/self/status").read()));'
        'runpy.run_module("hyperfit_ros.cli", run_name="__main__")'
    )
    arguments = ['extrinsics', bag, '--topics', 'points', 'points2', '--radius', '0.25']
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, '-c', script, *arguments], text=True)
    return time.perf_counter() - start, 1024 * int(output.split('VmHWM:')[1].split()[0])


def run(quick: bool) -> None:
    accuracy(1 if quick else 10)
    throughput((5.0,) if quick else (10.0, DURATION))
