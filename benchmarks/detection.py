"""Detection in whole scans: what is found, what is wrongly found, and how long it takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks import sensors
from benchmarks.report import table
from hyperfit_ros import simulation as sim
from hyperfit_ros.fitting import Size
from hyperfit_ros.simulation.clutter import DECOYS, SUPPORTS, cluttered, placed_ball
from hyperfit_ros.tracking.detection import search

ORIGIN = np.zeros(3)
BALL = Size.of(radius=0.15)
UPRIGHT = ('person', 'person', 'dummy', 'pillar', 'pillar')
AXES = (0.15, 0.2, 0.3)
# With this field of view the sensor sees the floor from 1.5 m on.
LOOKING_DOWN = replace(sensors.OS1_128, vertical_fov=(-35.0, 10.0))

Case = Callable[[np.random.Generator], tuple[sim.Shape, list[sim.Shape]]]


def ball(radius: float, nearest: float, farthest: float, support: str = 'stand') -> Case:
    return lambda rng: placed_ball(rng, radius, rng.uniform(nearest, farthest), support)


def ellipsoid(on_floor: bool) -> Case:
    def place(rng: np.random.Generator) -> tuple[sim.Shape, list[sim.Shape]]:
        sphere, scene = placed_ball(
            rng, max(AXES), rng.uniform(2, 5), 'floor' if on_floor else 'stand'
        )
        target = sim.Ellipsoid(sphere.center, AXES, sim.random_rotation(rng))
        if on_floor:
            target.center[2] = sim.FLOOR + np.linalg.norm(target.rotation[2] * AXES)
        return target, [target if shape is sphere else shape for shape in scene]

    return place


def timed(points: np.ndarray, size: Size, milliseconds: list[float]) -> list:
    """Search, and note the processor time: it is all on one thread."""
    start = time.thread_time()
    fits = search(points, ORIGIN, size).fits
    milliseconds.append(1e3 * (time.thread_time() - start))
    return fits


def with_target(name: str, lidar: sim.Lidar, size: Size, case: Case, scans: int) -> list:
    rng, found, others, times = np.random.default_rng(41), 0, 0, []
    for _ in range(scans):
        target, scene = case(rng)
        fits = timed(lidar.scan(scene, rng).points, size, times)
        right = [np.linalg.norm(fit.center - target.center) < target.reach / 3 for fit in fits]
        found, others = found + any(right[:1]), others + right.count(False)
    return [name, f'{found} of {scans}', others, *np.percentile(times, [50, 99])]


def without(name: str, lidar: sim.Lidar, size: Size, scans: int, **clutter: tuple) -> list:
    rng, times = np.random.default_rng(43), []
    scenes = (
        cluttered(rng, np.sqrt(size.smallest * size.largest), **clutter) for _ in range(scans)
    )
    wrong = sum(bool(timed(lidar.scan(scene, rng).points, size, times)) for scene in scenes)
    return [name, f'{wrong} of {scans}', *np.percentile(times, [50, 99])]


def run(quick: bool) -> None:
    many, some = (2, 1) if quick else (250, 40)
    known, bounded = Size.of(semi_axes=AXES), Size.of(semi_axis_range=(0.1, 0.4))
    large, small = Size.of(radius=0.25), Size.of(radius=0.0725)
    # Untimed, to load the kernels.
    with_target('', sensors.OS1_128, BALL, ball(0.15, 3, 3), 1)

    dense = sensors.OS1_128
    cases = [('r 0.15 m, stand, 2-6 m', dense, BALL, ball(0.15, 2, 6), many)]
    for support in SUPPORTS[1:]:
        lidar = LOOKING_DOWN if support == 'floor' else dense
        cases.append((f'r 0.15 m, {support}, 2-6 m', lidar, BALL, ball(0.15, 2, 6, support), some))
    cases += [
        ('r 0.15 m, 8-10 m', dense, BALL, ball(0.15, 8, 10), some),
        ('r 0.0725 m, 2-3 m', dense, small, ball(0.0725, 2, 3), some),
        ('r 0.25 m, 2-5 m, 16 rings', sensors.VLP_16, large, ball(0.25, 2, 5), some),
        ('r 0.25 m, 2-4 m, scattered rays', sensors.MID_360, large, ball(0.25, 2, 4), some),
        ('ellipsoid, known axes, stand, 2-5 m', dense, known, ellipsoid(False), some),
        ('ellipsoid, axes 0.1-0.4 m, stand', dense, bounded, ellipsoid(False), some),
        ('ellipsoid, known axes, floor', LOOKING_DOWN, known, ellipsoid(True), some),
    ]
    header = ['Target', 'Found first', 'Other detections', 'Median ms', '99th percentile ms']
    table('Beside a person and a pillar', header, (with_target(*case) for case in cases))
    table(
        'Scenes without a target',
        ['Search', 'Scans with a detection', 'Median ms', '99th percentile ms'],
        [
            without('r 0.15 m', dense, BALL, 2 * many),
            without('r 0.15 m, only people and pillars', dense, BALL, 2 * many, kinds=UPRIGHT),
            without('r 0.1 m, the size of a head', dense, Size.of(radius=0.1), 2 * some),
            without('r 0.25 m, 16 rings', sensors.VLP_16, large, 2 * some),
            without('ellipsoid, known axes', dense, known, some),
            without('r 0.15 m, among decoys', dense, BALL, some, kinds=DECOYS),
        ],
    )
