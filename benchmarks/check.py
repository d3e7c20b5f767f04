"""How often `hyperfit check` flags a rig that has moved, and one that has not."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.report import table
from benchmarks.rig_runs import narrowed, run_rig, varied
from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.calibration.extrinsics.check import check_extrinsics, saved_record
from hyperfit_ros.simulation.rig import MOUNTS, Rig, waved

CHANGES = {'None': (0.0, 0.0), '10 mm': (0.01, 0.0), '0.2°': (0.0, np.radians(0.2))}
RUNS_PER_RIG = 4


def displaced(saved: Extrinsics, metres: float, radians: float, rng) -> Extrinsics:
    """Moving the record is the same to a check as moving the sensor, and needs no new run."""
    way = rng.normal(size=3)
    way /= np.linalg.norm(way)
    ((name, pose),) = saved.poses.items()
    turn = Rotation.from_rotvec(radians * way) * Rotation.from_quat(pose.quaternion)
    moved = replace(pose, translation=pose.translation + metres * way, quaternion=turn.as_quat())
    return replace(saved, poses={name: moved})


def run(quick: bool) -> None:
    rng, counts = np.random.default_rng(0), {name: Counter() for name in CHANGES}
    for unit in range(1 if quick else 25):
        rig = varied(Rig([narrowed(mount) for mount in MOUNTS[:2]]), 100 + unit)
        seeds = range(RUNS_PER_RIG * unit, RUNS_PER_RIG * (unit + 1))
        rigs = [
            replace(rig, path=lambda time, seed=seed: waved(time + 13 * seed)) for seed in seeds
        ]
        results = [
            run_rig(each, 10.0, seed).solve() for each, seed in zip(rigs, seeds, strict=True)
        ]
        for result, saved in zip(results, results[-1:] + results[:-1], strict=True):
            for name, change in CHANGES.items():
                record = saved_record(displaced(saved, *change, rng), result.reference)
                counts[name].update(v.verdict for v in check_extrinsics(result, record).values())
    verdicts = ['moved', 'holds', 'unknown']
    rows = [[name, *(count[verdict] for verdict in verdicts)] for name, count in counts.items()]
    table('Checks of 10 s against another run of the same rig', ['Change', *verdicts], rows)
