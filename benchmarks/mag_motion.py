"""Gyro-aided magnetometer calibration: simulated vehicles, speed, and real logs beside peers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.motion_data import WALKS, Trial, broad, walk
from benchmarks.peers.magnetometer import MAGYC_METHODS, magfit, magyc
from benchmarks.report import IMAGES, rms, side_by_side, table
from hyperfit_ros import FitError, calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer.autopilots import ArduPilotSlot
from hyperfit_ros.calibration.magnetometer.compass import CompassLog
from hyperfit_ros.cli import mag_plot
from hyperfit_ros.cli.common import picture
from hyperfit_ros.cli.mag_report import Result
from hyperfit_ros.io.flight_logs import read_flight_log
from hyperfit_ros.simulation.imu import Vehicle, flight, rover
from hyperfit_ros.simulation.magnetometer import Magnetometer

MOTOR = np.array([0.3e-6, -0.2e-6, 0.5e-6])


def simulated(runs: int) -> None:
    rows = []
    for name, path, angles in [
        ('Flight, compass yawed by 90°', flight, (90, 0, 0)),
        ('Flight, compass rolled by 180°', flight, (0, 0, 180)),
        ('Level rover', rover, (0, 0, 0)),
        ('Rover on ±4° of bumps', partial(rover, bumps=4), (0, 0, 0)),
    ]:
        mount, results = Rotation.from_euler('ZYX', angles, degrees=True).as_matrix(), []
        for seed in range(runs):
            rng = np.random.default_rng([6, seed])
            log = Vehicle(Magnetometer.random(rng), mount, 0.04, MOTOR).record(path(rng), 120, rng)
            found = calibrate_magnetometer(log.samples, **log.aids, current=log.current)
            error = log.heading_error(found, found.rotation if path is flight else np.eye(3))
            results.append([error, found.heading_error_deg, 1e3 * abs((found.delay or 0) - 0.04)])
        errors, stated, delays = np.transpose(results)
        rows.append([name, rms(errors), errors.max(), rms(stated), rms(delays), delays.max()])
    header = ['Run', 'Heading error (°)', 'Worst', 'Stated', 'Delay error (ms)', 'Worst']
    table(f'Two simulated minutes, RMS of {runs} runs', header, rows)


def speed(minutes: list[int]) -> None:
    calls = {}
    for length in minutes:
        rng = np.random.default_rng(7)
        log = Vehicle(motor=MOTOR).record(flight(rng), 60 * length, rng, rate=100)
        calls[str(length)] = partial(
            calibrate_magnetometer, log.samples, **log.aids, current=log.current
        )
    rows = [[name, each.median] for name, each in side_by_side(calls, rounds=3).items()]
    table('A flight at 100 Hz, with its gyro at 200 Hz', ['Minutes', 'Seconds to fit'], rows)


def _errors(trial: Trial) -> Iterator[object]:
    for options in ({}, {'seconds': 30}, {'gyro': False}):
        try:
            found = trial.calibrate(**options)
        except FitError:
            yield 'refused'
        else:
            yield f'{trial.error_of(found):.2f} ({found.heading_error_deg:.1f})'
    fields = (magyc(trial, method) for method in MAGYC_METHODS)
    yield from ('not run' if each is None else trial.heading_error(each) for each in fields)


def walks(data: Path) -> None:
    rows = [[name, *_errors(walk(data, name))] for name in WALKS]
    trial = broad(data)
    rows.append(['BROAD', *_errors(trial)])
    found = trial.calibrate()
    rows.append(['BROAD, delay removed', trial.error_of(found, found.delay), *[''] * 5])
    header = ['Trial', 'hyperfit', 'From 30 s', 'No gyro', *MAGYC_METHODS]
    table('RMS heading error against motion capture (and the stated error), degrees', header, rows)


def _as_flown_with(log: CompassLog, parameters: dict[str, float]) -> CompassLog:
    """Return the log as ArduPilot would have corrected it with other parameters."""
    slot, zeros = ArduPilotSlot(log.instance, parameters), np.zeros(3)
    gain = np.linalg.inv(slot.raw(np.eye(3), zeros, zeros))
    return replace(log, flown=(log.samples + slot.vector('OFS')) @ gain)


def real_flight(data: Path, with_figure: bool) -> None:
    path, rows, results = data / 'motion/arducopter.bin', [], []
    for log in read_flight_log(path):
        found = log.calibrate()
        results.append(Result(log, found, residuals=log.heading_residuals(found)))
        halves = zip(np.array_split(log.samples, 2), np.array_split(log.times, 2), strict=True)
        a, b = (replace(log, samples=samples, times=times).calibrate() for samples, times in halves)
        apart = np.abs(a.offset - b.offset) / np.sqrt((a.covariance + b.covariance).diagonal()[:3])
        peer = 'not run'
        if parameters := magfit(path, log.instance):
            peer = _as_flown_with(log, parameters).heading_residuals(found).rms()['before']
        before, after = results[-1].residuals.rms().values()
        rows.append([log.instance, before, after, peer, np.linalg.norm(found.motor), apart.max()])
    header = ['Compass', 'As flown', 'hyperfit', 'MAGFit', 'Motor (mG/A)', 'Halves apart (σ)']
    table('ArduCopter: RMS heading residual against the gyro, degrees', header, rows)
    if with_figure:
        with picture(IMAGES / 'magnetometer-flight.png', mag_plot.size(results[1:2])) as figure:
            mag_plot.draw_results(figure, results[1:2])


def run(quick: bool) -> None:
    simulated(1 if quick else 30)
    speed([1] if quick else [1, 10, 100])
    if quick or not (folder := os.environ.get('HYPERFIT_DATA')):
        print('\nThe real logs are left out: they need a full run, with HYPERFIT_DATA set.')
        return
    walks(Path(folder))
    real_flight(Path(folder), with_figure=True)
