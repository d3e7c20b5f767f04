"""Magnetometer calibration beside the usual methods: accuracy, error bars, speed and a soak."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.peers.least_squares import algebraic_ellipsoid, geometric_ellipsoid
from benchmarks.report import IMAGES, rms, side_by_side, table
from hyperfit_ros import calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer.live import Run
from hyperfit_ros.cli.common import picture
from hyperfit_ros.cli.mag_plot import draw
from hyperfit_ros.simulation.magnetometer import Magnetometer, scatter, spoil, tumble

Answer = tuple[np.ndarray, np.ndarray]
"""Offset and matrix."""

TWO_THIRDS = (-1 / 3, 1)
FAULTS = {'parked': 10_000, 'wild': 20, 'disturbed': 0.15}


def hyperfit(samples: np.ndarray) -> Answer:
    calibration = calibrate_magnetometer(samples)
    return calibration.offset, calibration.matrix


def min_max(samples: np.ndarray) -> Answer:
    """Centre and scale each axis by its extremes."""
    return (samples.max(axis=0) + samples.min(axis=0)) / 2, np.diag(1 / np.ptp(samples, axis=0))


def algebraic(samples: np.ndarray) -> Answer:
    fit = algebraic_ellipsoid(samples)
    return fit.center, np.linalg.inv(fit.shape)


def geometric(samples: np.ndarray) -> Answer:
    scale = samples.std(axis=0).max()  # SciPy's tolerances do not suit tesla.
    fit = geometric_ellipsoid(samples / scale)
    return fit.center * scale, np.linalg.inv(fit.shape)


def accuracy(runs: int) -> None:
    rows = []
    for name, motion, faults in [
        ('Tumble, clean', tumble, {}),
        ('Tumble, disturbed only', tumble, {'disturbed': 0.15}),
        ('Tumble, faults', tumble, FAULTS),
        ('Two-thirds tumble, clean', partial(tumble, z=TWO_THIRDS), {}),
        ('Two-thirds tumble, faults', partial(tumble, z=TWO_THIRDS), FAULTS),
        ('Random directions, faults', scatter, FAULTS),
        ('Two-thirds random, faults', partial(scatter, z=TWO_THIRDS), FAULTS),
    ]:
        errors = []
        for seed in range(runs):
            rng = np.random.default_rng([1, seed])
            sensor = Magnetometer.random(rng)
            moving = sensor.read(motion(3000, rng), rng)
            log, clean = spoil(moving, sensor, rng, **faults)
            answers = hyperfit(log), geometric(moving[clean]), algebraic(log), min_max(log)
            errors.append([sensor.direction_error(*answer) for answer in answers])
        ours, ideal, *others = map(rms, np.transpose(errors))
        rows.append([name, ours, ideal, ours / ideal, *others])
    header = ['Run', 'hyperfit', 'Least squares on clean samples', 'Ratio', 'Algebraic', 'Min/max']
    table(f'Direction error in degrees, RMS of {runs} runs', header, rows)


def error_bars(runs: int) -> None:
    chi_squared_95 = 7.815  # three degrees of freedom
    rows = []
    for name, count, zone, noise, faults in [
        ('200 samples, 1% noise', 200, (-1, 1), 0.01, {}),
        ('3,000 samples, 6% noise', 3000, (-1, 1), 0.06, {}),
        ('Two-thirds, 1% noise, faults', 3000, TWO_THIRDS, 0.01, FAULTS),
        ('Hemisphere, 3% noise', 3000, (0, 1), 0.03, {}),
    ]:
        actual, expected, inside = [], [], []
        for seed in range(runs):
            rng = np.random.default_rng([2, seed])
            sensor = Magnetometer.random(rng, noise=noise)
            log = spoil(sensor.read(tumble(count, rng, zone), rng), sensor, rng, **faults)[0]
            found = calibrate_magnetometer(log)
            miss = found.offset - sensor.offset
            inside.append(miss @ np.linalg.solve(found.covariance[:3, :3], miss) < chi_squared_95)
            actual.append(sensor.direction_error(found.offset, found.matrix))
            expected.append(found.direction_error_deg)
        rows.append([name, rms(actual), rms(expected), f'{np.mean(inside):.0%}'])
    header = ['Tumble', 'Actual error (°)', 'Expected error (°)', 'Offset within its 95% region']
    table(f'Error bars, {runs} runs', header, rows)


def speed(counts: list[int]) -> None:
    methods: list[Callable[[np.ndarray], Answer]] = [hyperfit, geometric, algebraic, min_max]
    rows = []
    for count in counts:
        rng = np.random.default_rng(3)
        samples = Magnetometer().read(tumble(count, rng), rng)
        calls = {method.__name__: partial(method, samples) for method in methods}
        timings = side_by_side(calls, rounds=1 + 10_000 // (count + 1000))
        rows.append([count, *(1e3 * timing.median for timing in timings.values())])
    header = ['Samples', 'hyperfit', 'SciPy least squares', 'Algebraic', 'Min/max']
    table('Milliseconds per calibration of a clean tumble', header, rows)


def soak(count: int, piece: int = 20_000) -> None:
    """Feed the node's collector tumbles, rests, wild rows and disturbances, with refits."""
    rng = np.random.default_rng(4)
    sensor, live, rows = Magnetometer(), Run(), []
    tracemalloc.start()
    for number in range(1, count // piece + 1):
        moving = sensor.read(tumble(piece // 2, rng), rng)
        log = spoil(moving, sensor, rng, parked=piece // 2, wild=20, disturbed=0.15)[0]
        for part in np.split(log, 2):
            for sample in part:
                live.add(sample)
            found = live.refit(live.snapshot()).calibration
        if number % max(count // piece // 5, 1) == 0:
            error = sensor.direction_error(found.offset, found.matrix)
            held = tracemalloc.get_traced_memory()[0] / 1e6
            rows.append([live.received, error, found.direction_error_deg, held])
    tracemalloc.stop()
    table('Soak', ['Samples', 'Actual error (°)', 'Expected error (°)', 'Memory (MB)'], rows)


def figure() -> None:
    rng = np.random.default_rng(5)
    sensor = Magnetometer.random(rng, axis_ratio=1.6)
    moving = sensor.read(tumble(3000, rng), rng)
    log = spoil(moving, sensor, rng, parked=1000, wild=20, disturbed=0.15)[0]
    with picture(IMAGES / 'magnetometer.png', (10, 5.5)) as drawing:
        draw(drawing, log, calibrate_magnetometer(log))


def run(quick: bool) -> None:
    accuracy(2 if quick else 30)
    error_bars(2 if quick else 60)
    speed([300] if quick else [300, 10_000, 1_000_000])
    soak(40_000 if quick else 1_000_000)
    if not quick:
        figure()
