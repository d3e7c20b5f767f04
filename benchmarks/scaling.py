"""Each command on an input of the usual size, and on one of ten times that."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import landmark_scenes as scenes
from benchmarks import sensors
from benchmarks.processes import hyperfit
from benchmarks.report import table
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.registration import Landmarks
from hyperfit_ros.simulation import imu
from hyperfit_ros.simulation.rig import MOUNTS, Rig
from test.io.bag_writing import write_bag
from test.io.flight_log_writing import axes, write_dataflash, write_ulog
from test.io.sensor_messages import EPOCH, rig_messages
from test.io.tf_messages import tf_message

Words = list[object]
_SMALL_RIG = Rig([MOUNTS[0]._replace(lidar=sensors.VLP_16, layout='velodyne'), MOUNTS[1].faulty(1)])


def _rng() -> np.random.Generator:
    return np.random.default_rng(15)


def _saved(path: Path, points: np.ndarray) -> Path:
    np.save(path, points)
    return path


def crop(folder: Path, scale: float) -> dict[str, Words]:
    rng, count = _rng(), round(100_000 * scale)
    directions = rng.normal(size=(count, 3))
    points = rng.normal(5 + directions / np.linalg.norm(directions, axis=1, keepdims=True), 0.01)
    np.savetxt(folder / 'points.csv', points, '%.5f', ',')
    return {'`fit`, a CSV of 100,000 points': ['fit', folder / 'points.csv']}


def scan(folder: Path, scale: float) -> dict[str, Words]:
    lidar = sim.Lidar(128, round(1024 * scale), (-22.5, 22.5), range_noise=0.01, faults=sim.FAULTY)
    points = lidar.scan(scenes.furnished(scenes.layout(_rng())), _rng()).points
    path = _saved(folder / 'scan.npy', points)
    return {'`find`, 131,072 points': ['find', path, '--radius', scenes.RADIUS]}


def survey(folder: Path, scale: float) -> dict[str, Words]:
    rng = _rng()
    centers, paths = scenes.layout(rng, 5, 4.0), []
    for number in range(max(round(2 * scale), 2)):
        station = sim.rigid((*rng.uniform(-1, 1, 2), 0.1), sim.turned(rng.uniform(-3, 3)))
        paths.append(_saved(folder / f'{number}.npy', scenes.survey(centers, station, rng)))
    return {'`register`, 2 survey scans': ['register', *paths, '--radius', scenes.SURVEY_RADIUS]}


def _with_odometry(messages: Iterable[tuple[str, object]], seconds: float) -> Iterator[tuple]:
    yield '/tf_static', tf_message([('lidar', 'lidar2', MOUNTS[1].pose)])
    for time in np.arange(-0.1, seconds + 0.3, 0.02):
        yield (
            '/tf',
            tf_message([('odom', 'lidar', sim.rigid((1, 2, 0), sim.turned(1)))], EPOCH + time),
        )
    yield from messages


def rig(folder: Path, scale: float) -> dict[str, Words]:
    seconds = 30 * scale
    messages = _with_odometry(rig_messages(_SMALL_RIG.record(seconds, _rng())), seconds)
    both = [write_bag(folder / 'rig', messages), '--radius', _SMALL_RIG.radius]
    one = [*both, '--topic', '/points']
    return {
        '`track`, 30 s of 16 rings': ['track', *one],
        '`track --frame`, with TF at 50 Hz': ['track', *one, '--frame', 'odom'],
        '`intrinsics`, the same': ['intrinsics', *one],
        '`extrinsics`, two such LIDARs': ['extrinsics', *both],
        '`check`, the same': ['check', *both],
    }


def drive(folder: Path, scale: float) -> dict[str, Words]:
    """A circle of 120 scans, which repeat."""
    rng, count = _rng(), round(300 * scale)
    centers = scenes.layout(rng, distance=4.0) + (0, 1.9, 0)
    scans = scenes.drive(sensors.VLP_16, centers, scenes.arc(middle=0.0), min(count, 120), rng)
    messages = (
        ('/points', plain_message(each.points, each.times, 'velodyne', EPOCH + number / 10))
        for number, each in enumerate(islice(cycle(scans), count))
    )
    Landmarks(tuple('abcd'), centers, np.full(4, scenes.RADIUS)).save(folder / 'map.csv')
    bag = write_bag(folder / 'drive', messages)
    return {'`locate`, 30 s of 16 rings': ['locate', bag, '--map', folder / 'map.csv']}


def flight(folder: Path, scale: float) -> dict[str, Words]:
    rng = _rng()
    log = imu.Vehicle().record(imu.flight(rng), 600 * scale, rng)
    gauss = 0.5 * log.samples / log.vehicle.magnetometer.field_strength
    stamps, gyro_stamps = 1e6 * (1 + log.times), 1e6 * (1 + log.gyro_times)
    rows = np.column_stack([log.times, gauss, log.gyro[::4]])
    np.savetxt(folder / 'log.csv', rows, '%.5f', ',', header='time,mx,my,mz,gx,gy,gz', comments='')
    compass = {'TimeUS': stamps, 'I': 0, **axes('Mag{}', 1000 * gauss), **axes('Ofs{}', [0, 0, 0])}
    gyro = {'TimeUS': gyro_stamps, 'I': 0, **axes('Gyr{}', log.gyro)}
    write_dataflash(folder / 'log.bin', {}, {'MAG': compass, 'IMU': gyro})
    compass = {'timestamp': stamps, 'device_id': 1, **axes('{}', gauss, 'xyz')}
    gyro = {'timestamp': gyro_stamps, **axes('gyro_rad[{}]', log.gyro, '012')}
    write_ulog(folder / 'log.ulg', {}, {'sensor_mag': compass, 'sensor_combined': gyro})
    return {
        '`mag`, 10 minutes with a gyro, CSV': ['mag', folder / 'log.csv'],
        '`mag`, the same from ArduPilot': ['mag', folder / 'log.bin'],
        '`mag`, the same from PX4': ['mag', folder / 'log.ulg'],
    }


INPUTS: list[Callable[[Path, float], dict[str, Words]]] = [crop, scan, survey, rig, drive, flight]


def run(quick: bool) -> None:
    rows: dict[str, list[object]] = {}
    for write in INPUTS:
        for scale in (0.3, 1) if quick else (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                for name, words in write(Path(folder), scale).items():
                    seconds, megabytes, _ = hyperfit(*words, rounds=1 if quick else 3)
                    rows.setdefault(name, [name]).extend([seconds, megabytes])
    header = ['Command and usual input', 'Seconds', 'Peak MB', 'Ten times: seconds', 'Peak MB']
    table('Start-up included', header, rows.values())
