"""Cold fits beside PCL: ray-cast scans from sensors with faults, then real scans."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.handheld import CHIN, handheld_frames
from benchmarks.peers import pcl
from benchmarks.report import rms, table
from benchmarks.sensors import MIXES, faulty
from benchmarks.trials import answered, attempts, center_coverage
from hyperfit_ros import Box, find_spheres, fit_ellipsoid, fit_sphere
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.point_files import read_points

SCENES = {'128 rings': sim.SPHERE_SCENES[0], '16 rings': sim.SPHERE_SCENES[1]}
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


def pcl_error(cases: list, truths: list) -> float:
    """Return PCL's RMS centre error in mm at its best threshold."""
    if not pcl.available():
        return np.nan
    trials = (attempts(partial(theirs, limit), cases) for limit in THRESHOLDS)
    return min(center_error(answered(fits, truths)) for fits in trials)


def views_of(scene: sim.TargetScene, mix: str, runs: int) -> list[sim.Crop]:
    """Each view is taken by another unit of the sensor."""
    rng = np.random.default_rng(2000)
    units = (faulty(scene.lidar, 5000 + run, mix) for run in range(runs))
    return [replace(scene, lidar=lidar).view(rng) for lidar in units]


def ray_cast(runs: int) -> None:
    rows = []
    for mix in MIXES:
        for name, scene in SCENES.items():
            views, rng = views_of(scene, mix, runs), np.random.default_rng(0)
            truths = [view.target for view in views]
            cases = [(view.points, random_bounds(rng, scene.radius)) for view in views]
            free = answered(attempts(ours, cases), truths)
            known = answered(attempts(ours, [(v.points, scene.radius) for v in views]), truths)
            peer = pcl_error(cases, truths)
            rows.append(
                [mix, name, center_error(free), peer, peer / center_error(free)]
                + [center_coverage(free), center_error(known), center_coverage(known)]
                + [2 * runs - len(free) - len(known)]
            )
    table(
        f'RMS centre error in mm of a ball on a stand, {runs} runs',
        ['Sensor', 'Rings', 'Free radius', 'PCL', 'Lead', 'In the 95% region']
        + ['Known radius', 'In the 95% region', 'Refused'],
        rows,
    )


def ellipsoids(runs: int) -> None:
    rows = []
    for mix in MIXES:
        for name, scene in SCENES.items():
            views = views_of(replace(sim.ELLIPSOID_SCENE, lidar=scene.lidar), mix, runs)
            rows.append([mix, name])
            for axes in (None, sim.ELLIPSOID_SCENE.semi_axes):
                fit = partial(fit_ellipsoid, origin=(0, 0, 0), semi_axes=axes)
                fits = attempts(fit, [view.points for view in views])
                pairs = answered(fits, [view.target for view in views])
                rows[-1] += [center_error(pairs), center_coverage(pairs), runs - len(pairs)]
    table(
        f'RMS centre error in mm of an ellipsoid on a stand, {runs} runs',
        ['Sensor', 'Rings', 'Free axes', 'In the 95% region', 'Refused']
        + ['Known axes', 'In the 95% region', 'Refused'],
        rows,
    )


def hard_view(kind: str, scene: sim.TargetScene, run: int) -> tuple[np.ndarray, sim.Sphere]:
    """Return the points near a ball that is on a chair, is held, or is scanned ten times."""
    rng, lidar = np.random.default_rng(run), faulty(scene.lidar, 5000 + run)
    ball = sim.Sphere((scene.distance, 0, 0) + rng.uniform(-0.1, 0.1, 3), scene.radius)
    things = sim.on_stand(ball)
    if kind == 'on a chair':
        feet = ball.center - (0, 0, ball.radius + 0.47)
        things = [ball, *sim.chair(feet, np.pi + rng.uniform(-1, 1))]
    elif kind == 'in two hands':
        feet = ball.center + (ball.radius + 0.25, 0, -1.15)
        things = [ball, *sim.person(feet, np.pi + rng.uniform(-0.3, 0.3), holding=ball)]
    things = [*sim.room((-7, -6, -1.3)), *things]
    window = lidar.window(ball.center, 2 * ball.radius)
    scans = [lidar.scan(things, rng, window=window) for _ in range(10 if 'ten' in kind else 1)]
    points = np.vstack([scan.returns() for scan in scans])
    return points[(np.abs(points - ball.center) < ball.radius + scene.margin).all(axis=1)], ball


def hard_views(runs: int) -> None:
    rows = []
    for kind in ('on a chair', 'in two hands', 'ten scans stacked'):
        for name, scene in SCENES.items():
            clouds, truths = zip(*(hard_view(kind, scene, run) for run in range(runs)), strict=True)
            rows.append([kind, name])
            for radius in ((0.6 * scene.radius, 1.6 * scene.radius), scene.radius):
                pairs = answered(attempts(ours, [(cloud, radius) for cloud in clouds]), truths)
                rows[-1] += [center_error(pairs), center_coverage(pairs), runs - len(pairs)]
    table(
        f'RMS centre error in mm on the faulty sensor, {runs} runs',
        ['Ball', 'Rings', 'Free radius', 'In the 95% region', 'Refused']
        + ['Known radius', 'In the 95% region', 'Refused'],
        rows,
    )


def stated(fits: list) -> float:
    """The RMS of the radius's stated deviation, in mm."""
    return 1000 * rms(np.sqrt(fit.covariance[3, 3]) for fit in fits if fit)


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
        peer = np.nan
        if pcl.available():
            peer = min(
                np.median([radius_spread(attempts(partial(theirs, limit), c)) for c in trials])
                for limit in thresholds
            )
        spread = np.median([radius_spread(trial) for trial in fits])
        rows.append([name, len(clouds), spread, stated(sum(fits, [])), peer])
    spots = [read_points(path).points for path in sorted(folder.glob('rig/hall/lidar/*'))]
    carried = [points for points, _ in handheld_frames(folder, corrected=True)]
    for name, clouds, radius, ceiling in (
        ('rig/hall', spots, (0.24, 0.36), np.inf),
        ('psu_handheld', carried, (0.12, 0.19), CHIN),
    ):
        found = ([f for f in find_spheres(c, radius) if f.center[2] < ceiling] for c in clouds)
        fits = [balls[0] for balls in found if balls]
        rows.append([name, len(fits), radius_spread(fits), stated(fits), np.nan])
    table(
        f'Spread of the radius over real scans of one ball in mm, median of {shuffles} shuffles',
        ['Set', 'Scans', 'Spread', 'Stated deviation', "PCL's spread"],
        rows,
    )


def run(quick: bool) -> None:
    print(
        f'\nPCL {pcl.version()}' if pcl.available() else '\nPCL is left out: it needs libpcl-dev.'
    )
    ray_cast(10 if quick else 400)
    ellipsoids(3 if quick else 150)
    hard_views(5 if quick else 200)
    if folder := os.environ.get('HYPERFIT_DATA'):
        real_scans(Path(folder), 3 if quick else 31)
    else:
        print('\nReal scans are left out: set HYPERFIT_DATA.')
