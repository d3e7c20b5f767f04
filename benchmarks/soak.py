"""100,000 scans through one tracker: memory must stay flat and the estimates must not drift."""

from __future__ import annotations

import gc
import resource
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.report import rms, table
from benchmarks.sensors import faulty
from benchmarks.tracking_scenes import Scene, Step, sines
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Target, Tracker

RADIUS = 0.15
PERIOD = 100
"""Scans after which the ball's path repeats. Each pass gets new noise."""
GAP_EVERY, GAP = 1000, 30
"""The ball is taken away so often, and for so many scans, that its track ends and starts again."""
EPOCH = 1.8e9


class Stretch(NamedTuple):
    scans: int
    fits: int
    error: float
    radius: float
    noise: float
    objects: int
    """Blocks that Python has allocated."""
    peak: float
    """Of the process's resident memory, in MB."""


def soak(scans: int, parts: int) -> Iterator[Stretch]:
    """Track a ball of unknown radius, and report on each of `parts` equal stretches."""
    path = sines((3, 0, 0), (0.5, 0.4, 0.1), (0.1, 0.2, 0.3))
    lidar = faulty(sim.Lidar(40, 80, (-7, 7), horizontal_fov=(-14, 14)))
    clean = list(Scene({'ball': path}, RADIUS, replace(lidar, range_noise=0)).scans(PERIOD))
    rng, tracker = np.random.default_rng(0), Tracker([Target('ball', radius=(0.1, 0.2))])
    empty, rays = lidar.scan(sim.room(), rng), lidar.directions
    figures = np.empty((scans // parts, 3))
    for part in range(parts):
        figures[:] = np.nan
        for row, index in enumerate(range(part * len(figures), (part + 1) * len(figures))):
            scan = empty if index % GAP_EVERY in range(500, 500 + GAP) else clean[index % PERIOD]
            points = scan.points + rng.normal(0, lidar.range_noise, (*scan.times.shape, 1)) * rays
            track = tracker.update(points, EPOCH + index / 10, times=scan.times)['ball']
            if track.fit:
                error = Step(track, lambda time: path(time - EPOCH), 0).error
                figures[row] = np.linalg.norm(error), track.radius, track.fit.sigma_range
        seen = figures[np.isfinite(figures[:, 0])]
        gc.collect()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        means = seen[:, 1:].mean(axis=0)
        yield Stretch(index + 1, len(seen), rms(seen[:, 0]), *means, sys.getallocatedblocks(), peak)


def run(quick: bool) -> None:
    rows = [
        [s.scans, s.fits, 1e3 * s.error, f'{1e3 * s.radius:.2f}', 1e3 * s.noise, s.objects, s.peak]
        for s in soak(5000 if quick else 100_000, 5)
    ]
    header = ['Scans', 'Fits', 'Error, mm', 'Radius, mm', 'Noise, mm', 'Python blocks', 'Peak, MB']
    table('A long run, by fifths', header, rows)
