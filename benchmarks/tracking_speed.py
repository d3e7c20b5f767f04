"""Time from a message's bytes to a tracked target's fit, beside PCL with a tight box.

Each contender gets a cloud that was simulated and packed just before its turn. That leaves the
processor's caches as cold as a node finds them.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks import sensors
from benchmarks.peers import pcl
from benchmarks.report import table
from benchmarks.tracking_scenes import Path3, Scene, sines
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.tracking import Target, Tracker

HERTZ = 0.625
"""Of the balls' swaying."""
WARM_UP = 10
BOX_RADII = 1.5
"""Half the side of PCL's box, which is centred on the true position."""
THRESHOLD = 0.03


class Case(NamedTuple):
    lidar: sim.Lidar
    layout: str
    order: str
    radius: float
    distance: float
    targets: int = 1


CASES = [
    Case(sensors.OS1_128, 'ouster', 'organised', 0.15, 4.0),
    Case(sensors.OS1_128, 'ouster', 'flat', 0.15, 4.0),
    Case(sensors.VLP_16, 'velodyne', 'organised', 0.25, 4.0),
    Case(sensors.VLP_16, 'velodyne', 'flat', 0.25, 4.0),
    Case(sensors.VLP_16, 'velodyne', 'shuffled', 0.25, 4.0),
    Case(sensors.VLP_16, 'velodyne', 'organised', 0.25, 2.5),
    Case(sensors.OS1_128, 'ouster', 'organised', 0.15, 4.0, 10),
]


def _paths(case: Case) -> dict[str, Path3]:
    angles = 0.3 + 0.55 * np.arange(case.targets)
    places = case.distance * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return {
        f'ball{k}': sines(place, (0.1, 0.1, 0.03), [HERTZ] * 3) for k, place in enumerate(places)
    }


def _message(case: Case, scan: sim.Sweep) -> Any:
    """Velodyne's rows are firings and Ouster's are rings. 'flat' keeps that order in one row."""
    points, times = scan.points, scan.times
    if case.layout == 'velodyne':
        points, times = points.swapaxes(0, 1), times.T
    if case.order != 'organised':
        points, times = points.reshape(-1, 3), times.ravel()
    if case.order == 'shuffled':
        order = np.random.default_rng(0).permutation(len(points))
        points, times = points[order], times[order]
    return plain_message(points, times, case.layout, scan.stamp)


def _boxes(case: Case, paths: Mapping[str, Path3], stamp: float) -> np.ndarray:
    centers = np.array([path(stamp + case.lidar.period / 2) for path in paths.values()])
    return centers[:, None] + BOX_RADII * case.radius * np.array([[-1], [1]])


def _messages(case: Case, count: int) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each new message, with PCL's boxes for it."""
    paths = _paths(case)
    stands = [sim.Moving([sim.Cylinder((0, 0, -1), (0, 0, 0), 0.02)], p) for p in paths.values()]
    for scan in Scene(paths, case.radius, case.lidar, moving=stands).scans(count):
        yield _message(case, scan), _boxes(case, paths, scan.stamp)


def _time_tracker(tracker: Tracker, message: Any) -> tuple[float, list[np.ndarray]]:
    start = time.perf_counter()
    cloud = view_cloud(message)
    tracks = tracker.update(cloud.points, cloud.stamp, times=cloud.times, rings=cloud.rings)
    centers = [track.fit.center for track in tracks.values() if track.fit]
    return time.perf_counter() - start, centers


def _time_pcl(case: Case, message: Any, boxes: np.ndarray) -> float:
    limits = (0.9 * case.radius, 1.1 * case.radius)
    return pcl.Pipeline(message).run(boxes, THRESHOLD, limits)[1]


def measure(case: Case, rounds: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return our seconds and PCL's for each scan, and the share of the targets that gave a fit."""
    tracker = Tracker([Target(name, radius=case.radius) for name in _paths(case)])
    ours, theirs, fits = [], [], []
    for_pcl = _messages(case, WARM_UP + rounds)
    for message, _ in _messages(case, WARM_UP + rounds):
        seconds, centers = _time_tracker(tracker, message)
        ours.append(seconds)
        fits.append(len(centers) / case.targets)
        theirs.append(_time_pcl(case, *next(for_pcl)) if pcl.available() else np.nan)
    return np.array(ours[WARM_UP:]), np.array(theirs[WARM_UP:]), float(np.mean(fits[WARM_UP:]))


def run(quick: bool) -> None:
    rows = []
    for case in CASES:
        *seconds, fitted = measure(case, 5 if quick else 500)
        ours, theirs = 1e6 * np.percentile(seconds, [50, 99], axis=1).T
        cloud = f'{case.lidar.rings * case.lidar.columns:,} {case.layout}, {case.order}'
        rows.append([cloud, case.targets, f'{fitted:.1%}', *ours, *theirs, *(theirs / ours)])
    header = ['Cloud', 'Targets', 'Fitted', 'Median, µs', '99%, µs']
    header += ['PCL median, µs', 'PCL 99%, µs', 'Speed-up', 'Speed-up at 99%']
    table("From a new message's bytes to each target's centre, with cold caches", header, rows)
