"""Time from a message's bytes to a tracked target's fit, beside PCL with a tight box."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.peers import pcl
from benchmarks.report import table
from benchmarks.tracking_scenes import Path3, Scene, sines
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.tracking import Target, Tracker

PERIOD = 16
"""Scans after which the balls' paths repeat, so that a few messages serve a long run."""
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
    Case(sim.OS1_128, 'ouster', 'organised', 0.15, 4.0),
    Case(sim.OS1_128, 'ouster', 'flat', 0.15, 4.0),
    Case(sim.VLP_16, 'velodyne', 'organised', 0.25, 4.0),
    Case(sim.VLP_16, 'velodyne', 'flat', 0.25, 4.0),
    Case(sim.VLP_16, 'velodyne', 'shuffled', 0.25, 4.0),
    Case(sim.VLP_16, 'velodyne', 'organised', 0.25, 2.5),
    Case(sim.OS1_128, 'ouster', 'organised', 0.15, 4.0, 10),
]


def _paths(case: Case) -> dict[str, Path3]:
    hertz = [1 / (PERIOD * case.lidar.period)] * 3
    angles = 0.3 + 0.55 * np.arange(case.targets)
    places = case.distance * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return {f'ball{k}': sines(place, (0.1, 0.1, 0.03), hertz) for k, place in enumerate(places)}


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


def measure(case: Case, rounds: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return our seconds and PCL's for each scan, and the points per fit."""
    paths = _paths(case)
    stands = [sim.Moving([sim.Cylinder((0, 0, -1), (0, 0, 0), 0.02)], p) for p in paths.values()]
    scans = list(Scene(paths, case.radius, case.lidar, moving=stands).scans(PERIOD))
    messages = [_message(case, scan) for scan in scans]
    peers = [pcl.Pipeline(message) for message in messages] if pcl.available() else []
    boxes = [_boxes(case, paths, scan.stamp) for scan in scans]
    tracker = Tracker([Target(name, radius=case.radius) for name in paths])
    ours, theirs = [], []
    for index in range(WARM_UP + rounds):
        turn = index % PERIOD
        message, stamp = messages[turn], messages[turn].header.stamp
        stamp.sec, stamp.nanosec = divmod(index * 10**8, 10**9)
        start = time.perf_counter()
        cloud = view_cloud(message)
        tracks = tracker.update(cloud.points, cloud.stamp, times=cloud.times)
        ours.append(time.perf_counter() - start)
        assert index < WARM_UP or all(track.fit for track in tracks.values())
        limits = (0.9 * case.radius, 1.1 * case.radius)
        theirs.append(peers[turn].run(boxes[turn], THRESHOLD, limits)[1] if peers else np.nan)
    return np.array(ours[WARM_UP:]), np.array(theirs[WARM_UP:]), len(tracks['ball0'].fit.points)


def run(quick: bool) -> None:
    rows = []
    for case in CASES:
        *seconds, points = measure(case, 30 if quick else 1000)
        ours, theirs = 1e6 * np.percentile(seconds, [50, 99], axis=1).T
        cloud = f'{case.lidar.rings * case.lidar.columns:,} {case.layout}, {case.order}'
        rows.append([cloud, case.targets, points, *ours, *theirs, *(theirs / ours)])
    header = ['Cloud', 'Targets', 'Points per fit', 'Median, µs', '99%, µs']
    header += ['PCL median, µs', 'PCL 99%, µs', 'Speed-up', 'Speed-up at 99%']
    table('Tracker.update from the bytes of a message', header, rows)
