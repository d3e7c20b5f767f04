"""The demos: which nodes run, and how their output compares with the truth."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from click import echo

from hyperfit_ros.cli import demo_plots
from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.nodes.demo.session import Session
from hyperfit_ros.simulation.magnetometer import Magnetometer
from hyperfit_ros.simulation.rig import CAMERAS, MOUNTS, CameraMount, Mount, Rig

TARGETS = {'ball': ('radius', 0.15), 'ellipsoid': ('semi_axes', [0.15, 0.2, 0.3])}
_SAME_STAMP = 0.01  # Seconds between the stamps of an estimate and of its truth.
_MAG_SAMPLES = 150
_CALIBRATION = 'extrinsics.yaml'


def tracking(nodes: Session, duration: int, plot: Path) -> None:
    """Track the room's two targets while the magnetometer is tumbled."""
    sizes = {f'targets.{name}.{key}': size for name, (key, size) in TARGETS.items()}
    nodes.start('tracker_node', {'target_names': [*TARGETS], **sizes})
    nodes.start('mag_calibration_node', {'calibration_file': str(nodes.folder / 'mag.yaml')})
    for name in TARGETS:
        nodes.record(name, f'/hyperfit_tracker/{name}/pose', 'estimate')
        nodes.record(f'true {name}', f'/hyperfit_sim/truth/{name}', 'truth')
    nodes.record('raw', '/imu/mag', 'field')
    nodes.record('calibrated', '/imu/mag_calibrated', 'field')
    nodes.record('true field', '/hyperfit_sim/truth/mag', 'field')
    _start_simulator(nodes, 'hyperfit_tracker', {})
    echo('A faulty 128-ring LIDAR with 20 mm of range noise. The tracker knows only the sizes.\n')
    nodes.wait(lambda: all(nodes.series[name] for name in TARGETS), 'a target was not found')

    echo(f'time  {"target":<9}  {"estimate (m)":<22}  {"truth (m)":<22}  error (mm)')
    saved = False
    for second in range(1, duration + 1):
        nodes.pause(1.0)
        for name in TARGETS:
            _, estimates, truths = _pairs(nodes, name, f'true {name}')
            for estimate, truth in zip(estimates[-1:], truths[-1:], strict=True):
                error = 1e3 * np.linalg.norm(estimate - truth)
                echo(f'{second:2d} s  {name:<9}  {_xyz(estimate)}  {_xyz(truth)}  {error:6.1f}')
        saved = saved or _save_magnetometer(nodes)
    while not saved:
        nodes.wait(lambda: _says(nodes, 'good enough'), 'the magnetometer was not calibrated')
        saved = _save_magnetometer(nodes)
    nodes.wait(lambda: len(nodes.series['calibrated']) > _MAG_SAMPLES, 'no calibrated samples came')

    echo()
    tracks = {name: _pairs(nodes, name, f'true {name}') for name in TARGETS}
    for name, (stamps, estimates, truths) in tracks.items():
        error = 1e3 * _rms(np.linalg.norm(estimates - truths, axis=1))
        first, last = stamps[0] - _SAME_STAMP, stamps[-1] + _SAME_STAMP
        scans = sum(first < row[0] < last for row in nodes.series[f'true {name}'])
        echo(f'{name}: seen in {len(stamps)} of {scans} scans, RMS error {error:.1f} mm')
    _report_magnetometer(nodes)
    raw, calibrated = np.array(nodes.series['raw']), np.array(nodes.series['calibrated'])
    demo_plots.tracking(plot, nodes.snapshot('/points'), tracks, raw, calibrated)


def _save_magnetometer(nodes: Session) -> bool:
    """Save the calibration if the node calls it good enough, and say whether it did."""
    if good := _says(nodes, 'good enough'):
        nodes.call('/mag_calibration/save')
        echo('      The magnetometer has been turned enough: its calibration now applies.')
    return good


def _report_magnetometer(nodes: Session) -> None:
    errors = []
    for key in ('raw', 'calibrated'):
        _, fields, truths = _pairs(nodes, key, 'true field', 1e-4)
        sines = np.linalg.norm(np.cross(fields, truths), axis=1)
        errors.append(np.degrees(_rms(np.arctan2(sines, (fields * truths).sum(axis=1)))))
    noise = np.degrees(np.sqrt(2) * Magnetometer.noise)
    echo(
        f'magnetometer: direction error {errors[0]:.1f} deg raw, {errors[1]:.2f} deg calibrated '
        f'(noise alone gives {noise:.2f} deg)'
    )


def two_lidars(nodes: Session, duration: int, plot: Path) -> None:
    """Find the second LIDAR's pose and clock offset from a waved ball."""
    _start_calibration(nodes, MOUNTS[1], {'scene': 'rig'})
    echo('A ball is waved before a 128-ring and a 16-ring LIDAR, whose clocks differ.\n')
    first, second = (nodes.snapshot(f'/{mount.topic}') for mount in MOUNTS[:2])
    demo_plots.two_lidars(plot, first, second, _calibrate(nodes, MOUNTS[1], duration))


def rig(nodes: Session, duration: int, plot: Path) -> None:
    """Find a camera's pose and clock offset against a LIDAR from a waved ball."""
    mount = CAMERAS[0]
    _start_calibration(nodes, mount, {'scene': 'camera', 'rings': 64})
    echo('A ball is waved before a 64-ring LIDAR and a distorted camera, whose clocks differ.\n')
    pose = _calibrate(nodes, mount, duration)
    points, image = nodes.cloud_and_picture(f'/{MOUNTS[0].topic}', f'/{mount.topic}')
    demo_plots.rig(plot, points, image, mount.camera.intrinsics, pose)


def _start_calibration(
    nodes: Session, other: Mount | CameraMount, scene: dict[str, object]
) -> None:
    settings = {'topics': [MOUNTS[0].topic, other.topic], 'radius': Rig.radius}
    file = {'calibration_file': str(nodes.folder / _CALIBRATION)}
    nodes.start('lidar_calibration_node', {**settings, **file})
    _start_simulator(nodes, 'lidar_calibration', {**scene, 'mag_rate': 0})


def _calibrate(nodes: Session, other: Mount | CameraMount, duration: int) -> np.ndarray:
    """Show the node's progress, have it save, and compare. Return the pose that it found."""
    ball = f'lidar_calibration: ball in /{other.topic}'
    nodes.wait(lambda: nodes.statuses.get(ball) == 'tracking', 'the ball was not found')
    for elapsed in range(1, duration + 1):
        nodes.pause(1.0)
        echo(f'{elapsed:2d} s  {nodes.statuses.get("lidar_calibration: calibration", "")}')
    nodes.wait(lambda: _says(nodes, 'good enough', 'usable'), 'the sensors were not calibrated')
    nodes.call('/lidar_calibration/save')

    found = extrinsics_file.load(nodes.folder / _CALIBRATION).poses[f'/{other.topic}']
    miss = found.difference(other.pose, -other.lateness)
    clock = 'unobserved' if found.time_offset is None else f'{1e3 * found.time_offset:.2f} ms'
    shift, turn = np.linalg.norm(miss[:3]), np.linalg.norm(miss[3:6])
    echo(f'\nestimate  {_xyz(found.translation)} m, clock offset {clock}')
    echo(f'truth     {_xyz(other.pose[:3, 3])} m, clock offset {-1e3 * other.lateness:.2f} ms')
    echo(f'error     {1e3 * shift:.1f} mm, {np.degrees(turn):.3f} deg')
    return found.matrix


def _start_simulator(nodes: Session, listener: str, parameters: dict[str, object]) -> None:
    echo('Starting the nodes...')
    nodes.wait(lambda: any(listener in name for name in nodes.statuses), f'{listener} is silent')
    nodes.start('sim_node', parameters)


def _says(nodes: Session, *verdicts: str) -> bool:
    return any(message.startswith(verdicts) for message in nodes.statuses.values())


def _pairs(
    nodes: Session, key: str, truth_key: str, tolerance: float = _SAME_STAMP
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the stamps, values and true values of the rows whose truth has arrived."""
    rows, truths = np.array(nodes.series[key]), np.array(nodes.series[truth_key]).reshape(-1, 4)
    after = np.searchsorted(truths[:, 0], rows[:, 0] - tolerance)
    matched = np.append(truths[:, 0], np.inf)[after] < rows[:, 0] + tolerance
    return rows[matched, 0], rows[matched, 1:], truths[after[matched], 1:]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _xyz(point: np.ndarray) -> str:
    return '{:6.3f} {:7.3f} {:7.3f}'.format(*point)
