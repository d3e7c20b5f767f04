"""Rig calibration on simulated sensors: errors beside the stated deviations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.report import rms, table
from benchmarks.rig_runs import collect, mixed_rig, narrowed, run_rig, varied
from hyperfit_ros.calibration.extrinsics import CalibratedPose, calibrate_extrinsics
from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.simulation.rig import CAMERAS, MOUNTS, SCANNER, CameraMount, Mount, Rig

DURATION = 30.0
UNITS_PER_PATH = 5
UNITS = np.array([1e3, 180 / np.pi, 1e3])
MIXED = {'Distorted camera': CAMERAS[0], 'Fisheye': CAMERAS[1], '2-D scanner': SCANNER}

Case = tuple[str, CalibratedPose | None, Mount | CameraMount]


def mixed_runs(runs: int) -> Iterator[dict]:
    """Yield each run's sightings.

    Rendering is slow and the LIDAR's errors are the largest. So each run has a LIDAR of its own,
    and several in a row share a path with its pictures and 2-D scans.
    """
    mixed = mixed_rig()
    for seed in range(runs):
        path, unit = divmod(seed, UNITS_PER_PATH)
        rig = varied(mixed, path)
        if unit == 0:
            seen = run_rig(rig, DURATION, seed).sightings()
        else:
            lidar = replace(rig, mounts=[rig.mounts[0].faulty(10 * path + unit)], cameras=())
            scans = lidar.record(DURATION, np.random.default_rng(seed))
            topic = lidar.mounts[0].topic
            seen = seen | {topic: collect(scans, list(seen)).sightings()[topic]}
        yield seen


def mixed_cases(runs: Iterable[dict]) -> Iterator[Case]:
    for seen in runs:
        poses = calibrate_extrinsics(seen, Rig.radius).poses
        yield from ((case, poses.get(mount.topic), mount) for case, mount in MIXED.items())


def lidar_cases(runs: int) -> Iterator[Case]:
    reference, sparse, hanging = (mount.topic for mount in MOUNTS)
    for seed in range(runs):
        rig = varied(Rig([narrowed(mount) for mount in MOUNTS]), seed)
        scans = list(rig.record(DURATION, np.random.default_rng(seed)))
        seen = collect(scans, [reference, sparse, hanging]).sightings()
        two = calibrate_extrinsics({name: seen[name] for name in (reference, sparse)})
        yield '16-ring LIDAR', two.poses.get(sparse), MOUNTS[1]
        yield 'A third, upside down', calibrate_extrinsics(seen).poses.get(hanging), MOUNTS[2]


def report(title: str, cases: Iterable[Case]) -> None:
    results = defaultdict(list)
    for case, pose, mount in cases:
        results[case].append(
            pose and (pose.difference(mount.pose, -mount.lateness), pose.covariance)
        )
    rows = []
    for case, runs in results.items():
        errors, covariances = map(np.array, zip(*filter(None, runs), strict=True))
        sizes = [np.linalg.norm(part, axis=1) for part in np.split(errors, [3, 6], axis=1)]
        stated = np.transpose([deviations(covariance) for covariance in covariances])
        cells = [
            f'{unit * rms(size):.2g} / {unit * size.max():.2g} ({unit * rms(sigma):.2g})'
            for size, sigma, unit in zip(sizes, stated, UNITS, strict=True)
        ]
        worst = np.max(abs(errors) / np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)))
        rows.append([case, f'{len(errors)} of {len(runs)}', *cells, worst])
    table(
        f'{title}: RMS / worst error (stated deviation)',
        [
            'Sensor',
            'Placed',
            'Translation, mm',
            'Rotation, deg',
            'Clock, ms',
            'Worst axis, deviations',
        ],
        rows,
    )


def run(quick: bool) -> None:
    report('Against a faulty 16-ring LIDAR', mixed_cases(mixed_runs(1 if quick else 200)))
    report('Against a faulty 128-ring LIDAR', lidar_cases(1 if quick else 10))
