"""Calibration runs that go wrong: a knock, a clock step, single clouds, and a blind sensor."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.report import rms, table
from benchmarks.rig_runs import collect, narrowed, varied
from hyperfit_ros import FitError
from hyperfit_ros.calibration.extrinsics import calibrate_extrinsics
from hyperfit_ros.simulation import random_rotation, rigid, turned
from hyperfit_ros.simulation.rig import MOUNTS, Rig

DURATION = 30.0
PAIR = Rig([narrowed(MOUNTS[2])._replace(pose=np.eye(4), lateness=0.0), narrowed(MOUNTS[1])])
TOPICS = [mount.topic for mount in PAIR.mounts]


def changed_runs(seed: int) -> Iterator[tuple]:
    """Yield each kind of change with its session, its time and the sensor as it is afterwards."""
    rng, rig = np.random.default_rng(seed), varied(PAIR, seed)
    first, second = rig.mounts
    readings = list(rig.record(DURATION, rng))
    axes = random_rotation(rng)
    turn = axes @ turned(np.radians(rng.uniform(1, 5))) @ axes.T
    knocked = second._replace(pose=second.pose @ rigid(rotation=turn))
    step = rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.02), np.log(5.0)))
    stepped = second._replace(lateness=second.lateness + step)
    cases = ('knocked by 1-5 deg', knocked, rng.uniform(0.7, 0.85)), ('clock step', stepped, 0.6)
    for case, after, share in cases:
        later, time = replace(rig, mounts=[first, after]), share * DURATION
        run = (
            (after, later.scan(1, scan.stamp - second.lateness, rng))
            if mount is second and scan.stamp > time
            else (mount, scan)
            for mount, scan in readings
        )
        yield case, collect(run, TOPICS), time, after
    blind = collect(readings, [*TOPICS, 'blind'])
    empty = replace(rig, path=lambda _: (-9, 0, 0))
    for time in np.arange(DURATION):
        blind.add('blind', empty.scan(1, time, rng).points, time)
    yield 'a third sensor never sees the ball', blind, None, second


def still_run(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    spots = rng.uniform((2, -1, -0.3), (4, 1, 0.3), (rng.integers(8, 21), 3))
    rig = replace(varied(PAIR, seed), path=lambda time: spots[round(time / 5)])
    run = (
        (mount, rig.scan(index, 5.0 * spot + mount.start, rng))
        for spot in range(len(spots))
        for index, mount in enumerate(rig.mounts)
    )
    return 'one cloud pair at each of 8-20 spots', collect(run, TOPICS), None, rig.mounts[1]


def judge(session, time: float | None, mount) -> list[float]:
    """Return the error in metres, radians and deviations, and that of the time of the change."""
    try:
        result = calibrate_extrinsics(session.sightings(), 0.25)
    except FitError:
        return [np.nan] * 4
    pose = result.poses[mount.topic]
    error = pose.difference(mount.pose, -mount.lateness)
    named = re.search(r'(\S+) s into the run', ' '.join(result.warnings))
    delay = abs(float(named[1]) - (time or np.inf)) if named else np.nan
    worst = np.max(abs(error) / np.sqrt(np.diag(pose.covariance)))
    return [np.linalg.norm(error[:3]), np.linalg.norm(error[3:6]), worst, delay]


def run(quick: bool) -> None:
    runs, cases = 1 if quick else 20, {}
    for seed in range(runs):
        for case, *rest in (*changed_runs(seed), still_run(seed)):
            cases.setdefault(case, []).append(judge(*rest))
    rows = []
    for case, results in cases.items():
        solved = np.array([row for row in results if np.isfinite(row[0])]).reshape(-1, 4)
        shift, turn, worst, delays = solved.T
        named = delays[~np.isnan(delays)]
        errors = [1e3 * rms(shift), np.degrees(rms(turn)), worst.max(initial=0)]
        rows.append([case, len(solved), *errors, len(named), named.max(initial=0)])
    table(
        f'Faulty 64-ring and 16-ring LIDARs, {runs} runs, against the rig as it ends up',
        ['Case', 'Solved', 'RMS, mm', 'RMS, deg', 'Worst, deviations', 'Named', 'Time off by, s'],
        rows,
    )
