"""A driving robot located by spheres: errors, coverage, wrong matches and speed."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.stats import chi2

import hyperfit_ros as hf
from benchmarks import landmark_scenes as scenes
from benchmarks import sensors
from benchmarks.report import rms, side_by_side, table
from hyperfit_ros import simulation as sim
from hyperfit_ros.registration import Localizer
from hyperfit_ros.registration.landmarks import numbered
from hyperfit_ros.registration.matching import Spheres, match_spheres

CLOUDS = 20
DRIVES = {
    '64 rings': (sensors.OS1_64, scenes.arc()),
    '128 rings': (sensors.OS1_128, scenes.arc()),
    '16 rings': (sensors.VLP_16, scenes.arc()),
    '64 rings, mix A': (sensors.faulty(sim.OS1_64, mix='mix A'), scenes.arc()),
    '64 rings, mix B': (sensors.faulty(sim.OS1_64, mix='mix B'), scenes.arc()),
    '64 rings, swerving': (sensors.OS1_64, scenes.arc(swerve=0.1)),
    '64 rings, still': (sensors.OS1_64, scenes.arc(0.0, 0.0)),
}
NOISE = 0.002
"""Of each coordinate in the matching trials: about that of a fit at 3 m."""


def run(quick: bool) -> None:
    runs = 1 if quick else 30
    table(
        f'Four spheres at 3 m, from 1 m/s and 30°/s: {runs} drives of {CLOUDS} clouds',
        ['Sensor', 'Poses', 'RMS, mm', 'RMS, degrees', 'In the 95% region'],
        ([name, *accuracy(lidar, path, runs)] for name, (lidar, path) in DRIVES.items()),
    )
    layouts = 10 if quick else 1000
    table(
        f'Matching without a first pose, in {layouts:,} layouts each',
        ['Mapped', 'Of those, seen', 'Unmapped balls', 'Right', 'Refused', 'Wrong', 'Longest, ms'],
        (
            [*case, *matches(*case, layouts)]
            for case in ((4, 4, 0), (4, 3, 1), (30, 4, 2), (30, 2, 4), (30, 30, 0))
        ),
    )
    table(
        f'The first pose from the scans of a drive, in {layouts:,} layouts',
        ['Right', 'None within 3 clouds', 'Wrong'],
        [first_poses(layouts)],
    )
    speed(30 if quick else 300)


def locate(localizer: Localizer | hf.Tracker, scan: sim.Sweep):
    return localizer.update(scan.points, scan.stamp, times=scan.times, rings=scan.rings)


def accuracy(lidar: sim.Lidar, path: scenes.Path, runs: int) -> list:
    """Each drive has a layout and a unit of the sensor of its own, and starts knowing neither."""
    errors, inside = [], []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        centers = scenes.layout(rng)
        localizer = Localizer(centers, scenes.RADIUS)
        for scan in scenes.drive(sensors.another_unit(lidar, seed), centers, path, CLOUDS, rng):
            location = locate(localizer, scan)
            if location.pose:
                errors.append(error := scenes.pose_error(location.pose, path(location.stamp)))
                distance = error @ np.linalg.solve(location.pose.covariance, error)
                inside.append(distance < chi2.ppf(0.95, 6))
    shifts, turns = np.hsplit(np.array(errors), 2)
    share = f'{len(errors) / (runs * CLOUDS):.0%}'
    return [share, 1000 * rms(shifts), np.degrees(rms(turns)), f'{np.mean(inside):.1%}']


def matches(mapped: int, seen: int, strangers: int, layouts: int) -> list:
    """Match noisy centres from any attitude, with about 7 m² of floor to a sphere."""
    verdicts, longest = Counter(), 0.0
    for seed in range(layouts):
        rng = np.random.default_rng(seed)
        centers = scenes.scattered(rng, mapped + strangers, 2.7 * (mapped + strangers) ** 0.5)
        truth = rng.permutation([*range(seen), *range(mapped, mapped + strangers)])
        measured = rng.normal(centers[truth], NOISE) @ sim.random_rotation(rng) + rng.normal(size=3)
        start = time.process_time()
        try:
            match = match_spheres(
                spheres(measured, NOISE), spheres(centers[:mapped], 0.0), numbered(mapped)
            )
            verdicts['right' if (truth[match.seen] == match.known).all() else 'wrong'] += 1
        except hf.FitError:
            verdicts['refused'] += 1
        longest = max(longest, time.process_time() - start)
    return [verdicts['right'], verdicts['refused'], verdicts['wrong'], 1000 * longest]


def spheres(centers: np.ndarray, deviation: float) -> Spheres:
    covariances = np.tile(deviation**2 * np.eye(3), (len(centers), 1, 1))
    return Spheres(centers, covariances, np.full(len(centers), scenes.RADIUS))


def first_poses(layouts: int) -> list[int]:
    verdicts, path = Counter(), scenes.arc(middle=0.0)
    for seed in range(layouts):
        rng = np.random.default_rng(seed)
        centers = scenes.layout(rng)
        localizer = Localizer(centers, scenes.RADIUS)
        scans = scenes.drive(sensors.another_unit(sensors.OS1_64, seed), centers, path, 3, rng)
        first = next((each for scan in scans if (each := locate(localizer, scan)).pose), None)
        if first is None:
            verdicts['none'] += 1
        else:  # A wrong match is off by tens of degrees.
            turn = np.linalg.norm(scenes.pose_error(first.pose, path(first.stamp))[3:])
            verdicts['right' if turn < np.radians(2) else 'wrong'] += 1
    return [verdicts['right'], verdicts['none'], verdicts['wrong']]


def speed(rounds: int) -> None:
    """Time updates on a circle of 1.9 m radius, whose 120 scans repeat, amid the spheres."""
    rng, path = np.random.default_rng(0), scenes.arc(middle=0.0)
    centers = scenes.layout(rng, distance=4.0) + (0, 1.9, 0)
    scans = list(scenes.drive(sensors.OS1_64, centers, path, min(rounds + 1, 120), rng))

    def updates(taker: Localizer | hf.Tracker) -> Iterator[object]:
        return (locate(taker, scans[k % len(scans)]._replace(stamp=k / 10)) for k in count())

    takers = {
        'Localizer': Localizer(centers, scenes.RADIUS),
        'Tracker alone': hf.Tracker([hf.Target(name, radius=scenes.RADIUS) for name in 'abcd']),
    }
    timings = side_by_side({name: updates(each).__next__ for name, each in takers.items()}, rounds)
    table(
        'An update with four spheres, 64 x 1024 rays',
        ['', 'Median, ms', '99th percentile, ms', 'Against the tracker'],
        (
            [name, 1e3 * t.median, 1e3 * t.p99, t.median / timings['Tracker alone'].median]
            for name, t in timings.items()
        ),
    )
