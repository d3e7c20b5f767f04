"""The command line as a user meets it: start-up, file readers, bags and the first compile."""

from __future__ import annotations

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import laspy
import numpy as np
import trimesh
from pypcd4 import Encoding, PointCloud

from benchmarks import sensors
from benchmarks.processes import hyperfit, python
from benchmarks.report import side_by_side, table
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.io.point_files import read_points
from hyperfit_ros.simulation.scenes import demo_room
from test.io.bag_writing import STORAGES, write_bag

FIRST_FIT = """
import sys
import numpy as np
import hyperfit_ros as hf
tracker = hf.Tracker([hf.Target('ball', radius=0.15)])
print(tracker.update(np.load(sys.argv[1]), 0.0)['ball'].fit.center)
"""


def write_formats(folder: Path, points: np.ndarray) -> list[Path]:
    folder.mkdir()
    for encoding in (Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED):
        PointCloud.from_xyz_points(points).save(folder / f'{encoding.value}.pcd', encoding)
    trimesh.PointCloud(points).export(folder / 'binary.ply')
    header = laspy.LasHeader(point_format=0)
    header.scales = np.full(3, 1e-4)
    las = laspy.LasData(header)
    las.xyz = points
    las.write(folder / 'points.las')
    np.save(folder / 'points.npy', points)
    np.pad(points, ((0, 0), (0, 1))).astype('<f4').tofile(folder / 'kitti.bin')
    np.savetxt(folder / 'spaces.xyz', points, '%.5f')
    text = (folder / 'spaces.xyz').read_text().replace(' ', ';').replace('.', ',')
    (folder / 'decimal_commas.csv').write_text('x;y;z\n' + text)
    return sorted(folder.iterdir())


def files(folder: Path, quick: bool) -> None:
    rng, rounds = np.random.default_rng(0), 1 if quick else 5
    count = 10_000 if quick else 1_000_000
    small = write_formats(folder / 'small', sim.SPHERE_SCENES[0].view(rng).points)
    large = write_formats(folder / 'large', rng.normal(size=(count, 3)))
    reads = side_by_side({path.name: partial(read_points, path) for path in large}, rounds)
    commands = {path.name: partial(hyperfit, 'fit', path) for path in small}
    if quick:
        commands = dict(list(commands.items())[:2])
    rows = [
        [name, fit.median, reads[name].median]
        for name, fit in side_by_side(commands, rounds).items()
    ]
    table(
        'Seconds by file format', ['File', '`hyperfit fit`, small', f'Read {count:,} points'], rows
    )

    np.save(folder / 'scan.npy', next(room_scans(1)).points)
    commands = {
        'python -c pass': partial(python, 'pass'),
        'hyperfit --help': partial(hyperfit, '--help'),
        'hyperfit find, 128 x 1024': partial(
            hyperfit, 'find', folder / 'scan.npy', '--radius', 0.15
        ),
    }
    rows = [[name, timing.median] for name, timing in side_by_side(commands, rounds).items()]
    table('Other commands', ['Command', 'Seconds'], rows)


def room_scans(count: int):
    rng, room = np.random.default_rng(1), demo_room()
    background = sensors.OS1_128.background(room.still, rng)
    for index in range(count):
        yield sensors.OS1_128.scan([room.ball], rng, stamp=100 + index / 10, background=background)


def bags(folder: Path, quick: bool) -> None:
    cases = [('mcap', 10)] if quick else list(product(STORAGES, (100, 600)))
    rows = []
    for storage, count in cases:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            clouds = (
                plain_message(s.points, s.times, 'ouster', s.stamp) for s in room_scans(count)
            )
            bag = write_bag(Path(scratch, 'run'), (('/points', cloud) for cloud in clouds), storage)
            seconds, megabytes, _ = hyperfit('track', bag, '--radius', 0.15, rounds=5)
        rows.append([storage, count / 10, seconds, count / 10 / seconds, megabytes])
    table(
        '`hyperfit track` on 128 x 1024 clouds of 48 bytes a point at 10 Hz, start-up included',
        ['Storage', 'Recorded (s)', 'Taken (s)', 'Times real time', 'Peak memory (MB)'],
        rows,
    )


def first_start(folder: Path, quick: bool) -> None:
    """Time a new process with an empty kernel cache, and again with the cache that it left."""
    np.save(folder / 'first.npy', next(room_scans(1)).points)
    warm_up = 'from hyperfit_ros.warmup import warm_up; warm_up({})'
    jobs = {
        "A sphere tracker's first fit": FIRST_FIT,
        "The tracker node's kernels": warm_up.format('shell=False'),
        "The magnetometer node's kernels": warm_up.format('tracking=False'),
        'Every kernel': warm_up.format(''),
    }
    rows = []
    for name, code in list(jobs.items())[: 1 if quick else None]:
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            start = partial(python, code, folder / 'first.npy')
            rows.append([name, *(start(NUMBA_CACHE_DIR=cache).seconds for _ in range(2))])
    table('Seconds from the start of Python', ['Until', 'Empty kernel cache', 'Filled'], rows)


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        files(Path(name), quick)
        bags(Path(name), quick)
        first_start(Path(name), quick)
