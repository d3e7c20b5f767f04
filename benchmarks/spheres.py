"""Cold sphere fits with an estimated radius, beside PCL: ray-cast scenes, then real scans."""

from __future__ import annotations

import json
import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers import pcl
from benchmarks.report import rms, table
from benchmarks.trials import answered, attempts, center_coverage
from hyperfit_ros import Box, fit_sphere
from hyperfit_ros.io.point_files import read_points
from hyperfit_ros.simulation import SPHERE_SCENES

THRESHOLDS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06)
REAL_SETS = {
    'elte_hall': THRESHOLDS,
    'elte_room': THRESHOLDS,
    'nist_tls': (0.0002, 0.0005, 0.001, 0.002, 0.004),
}
"""The inlier thresholds that PCL may choose from, by the start of the files' names."""


def random_bounds(rng: np.random.Generator, radius: float) -> tuple[float, float]:
    """Bounds whose middle does not give the radius away."""
    return radius * rng.uniform(0.5, 0.8), radius * rng.uniform(1.2, 2.0)


def ours(case: tuple[np.ndarray, tuple[float, float] | None]):
    return fit_sphere(case[0], origin=(0, 0, 0), radius=case[1])


def theirs(threshold: float, case: tuple[np.ndarray, tuple[float, float]]):
    return pcl.fit_sphere(case[0], threshold, case[1])


def center_error(pairs: list) -> float:
    return 1000 * rms(fit.center - truth.center for fit, truth in pairs)


def ray_cast(runs: int) -> None:
    rows, leads = [], []
    for seed, scene in enumerate(SPHERE_SCENES):
        rng = np.random.default_rng(1000 + seed)
        views = [scene.view(rng) for _ in range(runs)]
        truths = [view.target for view in views]
        cases = [(view.points, random_bounds(rng, scene.radius)) for view in views]
        bounded = answered(attempts(ours, cases), truths)
        free = answered(attempts(ours, [(view.points, None) for view in views]), truths)
        peer, threshold = np.nan, np.nan
        if pcl.available():
            peer, threshold = min(
                (center_error(answered(attempts(partial(theirs, limit), cases), truths)), limit)
                for limit in THRESHOLDS
            )
        leads.append(peer / center_error(bounded))
        bias = 1000 * np.mean([fit.radius - truth.radius for fit, truth in bounded])
        rows.append(
            [scene.name, center_error(bounded), peer, 1000 * threshold, leads[-1], bias]
            + [center_coverage(bounded), runs - len(bounded), center_error(free), runs - len(free)]
        )
    table(
        f'RMS centre error in mm, with a stand and mixed returns, {runs} runs; '
        f'mean lead {np.mean(leads):.2f}',
        ['Scene', 'hyperfit', 'PCL', 'Its best threshold', 'Lead', 'Radius bias']
        + ['In the 95% region', 'Refused', 'Without bounds', 'Refused'],
        rows,
    )


def radius_spread(fits: list) -> float:
    """The standard deviation over one set's scans in mm; infinite if a scan has no fit."""
    return np.inf if None in fits else 1000 * np.std([fit.radius for fit in fits], ddof=1)


def real_scans(folder: Path, shuffles: int) -> None:
    manifest = json.loads((folder / 'manifest.json').read_text())
    rows = []
    for name, thresholds in REAL_SETS.items():
        scans = {path: entry for path, entry in manifest.items() if f'/{name}' in path}
        clouds = []
        for path, entry in scans.items():
            points = read_points(folder / path).points
            clouds.append(points[Box(entry['roi_min'], entry['roi_max']).contains(points)])
        rng = np.random.default_rng(0)
        trials = []
        for _ in range(shuffles):
            bounds = random_bounds(rng, entry['nominal_radius'])
            trials.append([(rng.permutation(points), bounds) for points in clouds])
        fits = [attempts(ours, cases) for cases in trials]
        peer, threshold = np.nan, np.nan
        if pcl.available():
            peer, threshold = min(
                (
                    np.median([radius_spread(attempts(partial(theirs, limit), c)) for c in trials]),
                    limit,
                )
                for limit in thresholds
            )
        radii = [fit.radius for trial in fits for fit in trial if fit]
        spread = np.median([radius_spread(trial) for trial in fits])
        refused = shuffles * len(clouds) - len(radii)
        rows.append(
            [
                name,
                len(clouds),
                f'{1000 * np.mean(radii):.2f}',
                spread,
                peer,
                1000 * threshold,
                refused,
            ]
        )
    table(
        f'Spread of the radius over real scans of one ball in mm, median of {shuffles} shuffles',
        ['Set', 'Scans', 'Mean radius', 'hyperfit', 'PCL', 'Its best threshold', 'Refused'],
        rows,
    )


def run(quick: bool) -> None:
    print(
        f'\nPCL {pcl.version()}' if pcl.available() else '\nPCL is left out: it needs libpcl-dev.'
    )
    ray_cast(20 if quick else 500)
    if folder := os.environ.get('HYPERFIT_DATA'):
        real_scans(Path(folder), 3 if quick else 31)
    else:
        print('\nReal scans are left out: set HYPERFIT_DATA.')
