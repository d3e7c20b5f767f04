"""How well the tracker follows: crossings, speed, error bars, and ball sizes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from benchmarks import sensors
from benchmarks.report import rms, table
from benchmarks.tracking_scenes import (
    Scene,
    Step,
    circle,
    crossing,
    fitted,
    line,
    sines,
    still,
)
from hyperfit_ros import simulation as sim
from hyperfit_ros.tracking import Target, Tracker

RADIUS = 0.15
SIGHTING = 15
"""Rays on a ball from which it counts as seen; a whole ball at 4 m gets about 115."""
FORWARD = replace(
    sensors.OS1_128, rings=64, columns=128, vertical_fov=(-11.2, 11.2), horizontal_fov=(-22.5, 22.5)
)
"""A 128 x 1024 sensor's rays that can meet the balls of `MOTIONS`."""
LEVEL = replace(sensors.OS1_128, rings=32, vertical_fov=(-5.5, 5.5))

MOTIONS = {
    'still': lambda place: still(place),
    'steady, 0.1 m/s': lambda place: line(place - (0, 0.3, 0), (0.03, 0.1, 0)),
    'carried': lambda place: sines(place, (0.5, 0.6, 0.15), (0.13, 0.21, 0.3)),
    'waved, up to 2 m/s': lambda place: sines(place, (0.3, 0.5, 0.15), (0.6, 0.5, 0.9)),
}


def follow(scene: Scene, scans: int, seed: int, radius: object = None) -> list[Step]:
    tracker = Tracker([Target('ball', radius=radius or scene.radius)])
    return scene.play(tracker, scans, seed)['ball']


def cross(seed: int, lidar: sim.Lidar = sensors.OS1_128) -> list[Step]:
    """Run the crossing with no hints. Each name's truth is the ball that it first took."""
    scene = replace(crossing(), lidar=lidar)
    tracker = Tracker([Target(name, radius=RADIUS) for name in scene.paths])
    one, other = scene.play(tracker, 45, seed).values()
    if np.linalg.norm(fitted(one)[0].fit_error) > 1:
        swapped = zip(one + other, other + one, strict=True)
        return [truth._replace(track=step.track) for step, truth in swapped]
    return one + other


def crossings(runs: int) -> None:
    steps = [step for seed in range(runs) for step in cross(seed)]
    sightings = [step for step in steps if step.visible >= SIGHTING]
    hidden = [step for step in steps if not step.visible]
    row = [
        len(sightings),
        100 * len(fitted(sightings)) / len(sightings),
        1e3 * rms(step.fit_error for step in fitted(steps)),
        1e3 * rms(step.error for step in fitted(steps)),
        sum(int(np.linalg.norm(step.fit_error) > RADIUS) for step in fitted(steps)),
        f'{len(fitted(hidden))} in {len(hidden)}',
    ]
    header = ['Sightings', 'Reported, %', 'Fit, mm', 'Filtered, mm', 'Swaps', 'Fits while hidden']
    table('Two balls crossing before a turning robot', header, [row])


def fast_ball(runs: int) -> None:
    rng, rows = np.random.default_rng(0), []
    for name, path, scans in [
        ('still', lambda phase: circle(4, 0, 0.03 * phase, phase), 30),
        ('3 m/s, with the sweep', lambda phase: circle(4, 3, 0.03 * phase, phase), 90),
        ('3 m/s, against it', lambda phase: circle(4, -3, 0.03 * phase, phase), 90),
        ('3 m/s, over the seam', lambda phase: line((-4, phase / 20 - 1.5, 0), (0, 3, 0)), 10),
        (
            '3 m/s, back over the seam',
            lambda phase: line((-4, phase / 20 + 1.5, 0), (0, -3, 0)),
            10,
        ),
    ]:
        steps = []
        for seed in range(runs * 90 // scans):
            scene = Scene({'ball': path(rng.uniform(-3, 3))}, lidar=LEVEL)
            steps += [step for step in follow(scene, scans, seed) if step.visible >= SIGHTING]
        error = 1e3 * rms(step.fit_error for step in fitted(steps))
        reported = 100 * len(fitted(steps)) / len(steps)
        rows.append([name, len(steps), reported, error, error / (rows[0][3] if rows else error)])
    table('A fast ball at 4 m', ['Ball', 'Sightings', 'Reported, %', 'Fit, mm', 'Ratio'], rows)


def motion_steps(motion: str, radius: object, runs: int, scans: int = 60) -> list[Step]:
    rng, steps = np.random.default_rng(0), []
    for seed in range(runs):
        path = MOTIONS[motion](rng.uniform((3, -0.1, -0.1), (5, 0.1, 0.1)))
        stand = sim.Moving([sim.Cylinder((0, 0, -1), (0, 0, 0), 0.02)], path)
        steps += follow(Scene({'ball': path}, lidar=FORWARD, moving=[stand]), scans, seed, radius)
    return steps


def error_bars(runs: int) -> None:
    rows = []
    for radius, label in [(RADIUS, 'known'), ((0.1, 0.22), 'estimated')]:
        for motion in MOTIONS:
            steps = motion_steps(motion, radius, runs)
            seen = fitted(steps)
            errors = rms(step.fit_error for step in seen), rms(step.error for step in seen)
            covered = 100 * np.mean([step.covered for step in seen])
            reported = 100 * len(seen) / len(steps)
            rows.append([motion, label, reported, *np.multiply(1e3, errors), covered])
    header = ['Motion', 'Radius', 'Reported, %', 'Fit, mm', 'Filtered, mm', 'In 95% region, %']
    table('Error bars of filtered tracks', header, rows)


def ball_sizes(runs: int) -> None:
    lidars = {'16 rings': sensors.VLP_16, '64 rings': sensors.OS1_64, '128 rings': sensors.OS1_128}
    distances, rows = (2, 4, 6, 10, 15), []
    for name, lidar in lidars.items():
        sector = replace(lidar, columns=lidar.columns // 6, horizontal_fov=(-30, 30))
        for radius in (0.075, 0.15, 0.3):
            cells = [_suitability(sector, radius, distance, runs) for distance in distances]
            rows.append([name, f'{radius:g}', *cells])
    header = ['Sensor', 'Radius, m', *(f'{distance} m' for distance in distances)]
    table('Error of a fit in mm, and the share of scans that give one', header, rows)


def _suitability(lidar: sim.Lidar, radius: float, distance: float, runs: int) -> str:
    rng, steps = np.random.default_rng(0), []
    for seed in range(runs):
        path = sines(rng.normal((distance, 0, 0), 0.05), (0.1, 0.3, 0.2), (0.2, 0.3, 0.25))
        stand = sim.Moving([sim.Cylinder((0, 0, -1.5), (0, 0, 0), 0.015)], path)
        hall = sim.room((-5, -8, -1), (18, 8, 3))
        steps += follow(Scene({'ball': path}, radius, lidar, hall, [stand]), 25, seed)
    share = len(fitted(steps)) / len(steps)
    if share < 0.2:
        return '-'
    error = f'{1e3 * rms(step.fit_error for step in fitted(steps)):.1f}'
    return error if share == 1 else f'{error} ({share:.0%})'


def run(quick: bool) -> None:
    crossings(1 if quick else 5)
    fast_ball(1 if quick else 4)
    error_bars(2 if quick else 20)
    ball_sizes(1 if quick else 4)
