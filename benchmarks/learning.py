"""What a tracker gains by learning its sensor, beside PCL, and whether it stays honest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.report import rms, table
from benchmarks.sensors import MIXES, faulty
from benchmarks.spheres import SCENES, pcl_error
from benchmarks.tracking_scenes import CHI2_95
from hyperfit_ros import Target, Track, Tracker
from hyperfit_ros import simulation as sim
from hyperfit_ros.calibration.intrinsics import calibrate_intrinsics
from hyperfit_ros.io.cloud import Cloud
from hyperfit_ros.io.recordings import read_clouds

LEARNING, JUDGED = 100, 25
"""Scans at 10 Hz."""
PCL_BOUNDS = (1.02, 1.1, 1.4)
"""PCL takes a range of radii. It gets whichever of these about the known one suits it best."""


class View(NamedTuple):
    points: np.ndarray
    ball: sim.Sphere


def carried(
    scene: sim.TargetScene, lidar: sim.Lidar, seed: int, scans: int, speed: float = 1.0
) -> Iterator[View]:
    """Yield bare points about a ball on a pole, which sways by a fifth of its distance."""
    rng = np.random.default_rng(seed)
    phases, reach = rng.uniform(0, 6, 3), np.array([0.2 * scene.distance, 0.8, 0.4])
    behind = [sim.Plane((1.2 * scene.distance + 2, 0, 0), (1, 0, 0)), sim.ground()]
    for index in range(scans):
        sway = reach * np.sin(np.array([0.07, 0.09, 0.13]) * speed * index + phases)
        ball = sim.Sphere(sway + (scene.distance, 0, 0), scene.radius)
        window = lidar.window(ball.center, 2.5 * scene.radius)
        yield View(lidar.scan([*behind, *sim.on_stand(ball)], rng, window=window).returns(), ball)


def follow(views: list[View], radius: object) -> list[tuple[Track, View]]:
    tracker = Tracker([Target('ball', radius=radius)])
    return [(tracker.update(view.points, k / 10)['ball'], view) for k, view in enumerate(views)]


class Figures(NamedTuple):
    error: float
    """RMS, in mm."""
    covered: float
    too_wide: float
    """The stated RMS error over the actual one."""


def figures(steps: list[tuple[Track, View]], filtered: bool = False) -> Figures:
    results = [(track if filtered else track.fit, view) for track, view in steps if track.fit]
    errors = np.array([result.center - view.ball.center for result, view in results])
    covariances = np.array([result.covariance[:3, :3] for result, _ in results])
    squares = (errors * np.linalg.solve(covariances, errors[..., None])[..., 0]).sum(axis=1)
    stated = np.sqrt(np.trace(covariances, axis1=1, axis2=2).mean())
    return Figures(1e3 * rms(errors), 100 * np.mean(squares < CHI2_95), stated / rms(errors))


def pcl_on(views: list[View], scene: sim.TargetScene) -> float:
    half, balls = scene.radius + scene.margin, [view.ball for view in views]
    crops = [v.points[(np.abs(v.points - v.ball.center) < half).all(axis=1)] for v in views]
    bounds = [(scene.radius / factor, scene.radius * factor) for factor in PCL_BOUNDS]
    return min(pcl_error([(crop, bound) for crop in crops], balls) for bound in bounds)


def after_learning(runs: int) -> None:
    rows = []
    for mix in MIXES:
        for name, scene in SCENES.items():
            known, free = [], []
            for seed in range(7000, 7000 + runs):
                views = list(
                    carried(scene, faulty(scene.lidar, seed, mix), seed, LEARNING + JUDGED)
                )
                known += follow(views, scene.radius)[LEARNING:]
                free += follow(views, (0.7 * scene.radius, 1.4 * scene.radius))[LEARNING:]
            ours, peer = figures(known), pcl_on([view for _, view in known], scene)
            rows.append(
                [mix, name, ours.error, peer, peer / ours.error, ours.covered, ours.too_wide]
                + [figures(known, filtered=True).covered, *figures(free)[:2]]
                + [sum(not track.fit for track, _ in known + free)]
            )
    table(
        f"RMS error of each scan's own fit in mm, after 10 s of a carried ball; {runs} units each",
        ['Sensor', 'Rings', 'Known radius', 'PCL', 'Lead', 'In the 95% region, %']
        + ['Stated over actual', 'Filtered, %', 'Free radius', 'In the 95% region, %', 'Missed'],
        rows,
    )


def still_ball(runs: int, scans: int) -> None:
    rows = []
    for name, scene in SCENES.items():
        known, free = [], []
        for seed in range(7000, 7000 + runs):
            views = list(carried(scene, faulty(scene.lidar, seed), seed, scans, speed=0.0))
            known += follow(views, scene.radius)[-JUDGED:]
            free += follow(views, (0.7 * scene.radius, 1.4 * scene.radius))[-JUDGED:]
        for radius, steps in (('known', known), ('free', free)):
            rows.append([name, radius, *figures(steps)[:2], *figures(steps, filtered=True)[:2]])
    table(
        f'A still ball before the faulty sensor, at the end of {scans} scans; {runs} units',
        ['Rings', 'Radius', 'Fit, mm', 'In the 95% region, %', 'Filtered, mm', 'In it, %'],
        rows,
    )


def real_hall(folder: Path) -> None:
    clouds = [cloud for _, cloud in read_clouds(folder / 'rig' / 'hall' / 'lidar')]
    rows = []
    for name, chosen in (('even', clouds), ('odd', clouds[1:] + clouds[:1])):
        stamped = [Cloud(cloud.points, None, float(k), '') for k, cloud in enumerate(chosen)]
        before, after, scans = calibrate_intrinsics(stamped, 0.3).held_out
        rows.append([name, scans, 1e3 * before, 1e3 * after])
    header = ['Learned from', 'Held-out scans', 'Before', 'After']
    table('Range residual in mm on the real hall scans', header, rows)


def run(quick: bool) -> None:
    after_learning(1 if quick else 24)
    still_ball(*((1, 30) if quick else (30, 1000)))
    if folder := os.environ.get('HYPERFIT_DATA'):
        real_hall(Path(folder))
