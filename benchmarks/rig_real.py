"""The ball in real pictures, beside OpenCV's HoughCircles, and the two real rigs."""

from __future__ import annotations

import json
import os
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import hyperfit_ros as hf
from benchmarks.report import rms, table
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.io.readings import add_reading
from hyperfit_ros.io.recordings import open_recording

TOLERANCES = {'kinects': 1.5, 'hall': 3.0}
HOUGH_SETTINGS = [
    *(
        (cv2.HOUGH_GRADIENT_ALT, *each)
        for each in product((1, 1.5), (60, 150, 300), (0.5, 0.75, 0.9))
    ),
    *((cv2.HOUGH_GRADIENT, *each) for each in product((1, 2), (100, 200), (30, 60))),
]


def ours(image: np.ndarray, camera: hf.Camera) -> np.ndarray | None:
    found = hf.find_spheres_in_image(image, camera, 0.2)
    return found[0].pixel if found else None


def hough(image: np.ndarray, setting: tuple) -> np.ndarray | None:
    """It is told the range of sizes, which ours is not."""
    method, resolution, edge, votes = setting
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (0, 0), 1.5)
    sizes = {'minRadius': len(grey) // 20, 'maxRadius': len(grey) // 3}
    found = cv2.HoughCircles(grey, method, resolution, 20, param1=edge, param2=votes, **sizes)
    return None if found is None else found[0, 0, :2]


def score(find, pictures: list[tuple]) -> list:
    """Return the shares that come first and that are within tolerance, and the milliseconds."""
    first, close, seconds = [], [], []
    for image, camera, (u, v, angle), tolerance in pictures:
        start = time.process_time()
        pixel = find(image, camera)
        seconds.append(time.process_time() - start)
        miss = np.inf if pixel is None else np.linalg.norm(pixel - (u, v))
        first.append(miss < angle * camera.focal_length / 2)
        close.append(miss < tolerance)
    return [100 * np.mean(first), 100 * np.mean(close), 1e3 * np.median(seconds)]


def detection(rigs: Path, step: int) -> None:
    labels, rows = json.loads((rigs / 'outlines.json').read_text()), []
    for rig, tolerance in TOLERANCES.items():
        names = [name for name in labels if name.startswith(f'{rig}/')][::step]
        cameras = {path.parent: hf.Camera.load(path) for path in rigs.glob('*/*/camera.yaml')}
        pictures = [
            (cv2.imread(str(rigs / name)), cameras[(rigs / name).parent], labels[name], tolerance)
            for name in names
        ]
        sample = pictures[:: 1 + len(pictures) // 20]
        finders = [
            lambda image, _, s=setting: hough(image, s) for setting in HOUGH_SETTINGS[::step]
        ]
        best = max(finders, key=lambda find: score(find, sample)[:2])
        rows.append([rig, len(pictures), 'find_spheres_in_image', *score(ours, pictures)])
        rows.append([rig, len(pictures), 'HoughCircles', *score(best, pictures)])
    table(
        f'Real pictures; HoughCircles at the best of {len(HOUGH_SETTINGS)} settings for each set',
        ['Set', 'Pictures', 'Method', 'Ball first, %', 'Within tolerance, %', 'CPU ms'],
        rows,
    )


def record(path: Path, names: list[str], radius: float) -> dict:
    session = ExtrinsicsSession(names, radius, counted=True)
    with open_recording(path) as recording:
        for name, reading in recording.readings(names):
            add_reading(session, name, recording.kind(name), reading)
    return session.sightings()


def part(seen: dict, keep) -> dict:
    return {name: replace(each.select(keep(each.times)), span=None) for name, each in seen.items()}


def hall(rigs: Path) -> None:
    """Solve without each spot, and project it with the pose alone, as a user would."""
    names = ['lidar', 'camera_a', 'camera_b']
    seen, misses = record(rigs / 'hall', names, 0.3), {}
    pairs = [(source, camera) for source in names for camera in names[1:] if source != camera]
    for index, spot in enumerate(seen['lidar'].times):
        result = hf.calibrate_extrinsics(part(seen, lambda times, s=spot: times != s), 0.3)
        for source, camera in pairs:
            center = seen[source].with_radius(result.checks[source].radius).centers[index]
            moved = np.linalg.solve(result.matrix(camera), result.matrix(source) @ [*center, 1])
            pixels = seen[camera].camera.project([moved[:3], seen[camera].centers[index]])
            misses.setdefault((source, camera), []).append(pixels[0] - pixels[1])
    checks = hf.calibrate_extrinsics(seen, 0.3).checks
    table(
        'The hall: RMS held-out error in pixels',
        ['From', 'Into', 'As reported', 'With the pose alone'],
        [[a, b, checks[b].held_out[a].pixels, rms(misses[a, b])] for a, b in pairs],
    )


def kinects(rigs: Path) -> None:
    seen = record(rigs / 'kinects', ['depth1', 'depth2', 'colour1', 'colour2'], 0.203)
    result, rows = hf.calibrate_extrinsics(seen, 0.203), []
    for depth, colour in (('depth1', 'colour1'), ('depth2', 'colour2')):
        between = np.linalg.solve(result.matrix(depth), result.matrix(colour))
        turn = np.degrees(Rotation.from_matrix(between[:3, :3]).magnitude())
        distances = 1e3 * result.residuals[depth].distances
        rows += [
            [f'{colour} from {depth}: mm', 1e3 * np.linalg.norm(between[:3, 3])],
            [f'{colour} from {depth}: deg', turn],
            [f'{depth}: scale error, %', 100 * (result.checks[depth].depth_scale - 1)],
            [f'{depth} against all others: held-out RMS, mm', rms(distances)],
        ]
    pair = result.checks['depth2'].held_out['depth1'].distance
    rows.append(['depth2 against depth1 alone: held-out RMS, mm', 1e3 * pair])
    first, second = (
        hf.calibrate_extrinsics(part(seen, keep), 0.203).poses
        for keep in (lambda times: times < 50, lambda times: times >= 50)
    )
    for name, pose in first.items():
        difference = pose.difference(second[name].matrix, 0.0)[:6]
        deviations = np.sqrt(np.diag(pose.covariance + second[name].covariance))[:6]
        rows.append(
            [f'{name}: the halves differ by, deviations', max(abs(difference) / deviations)]
        )
    table('The Kinects', ['Figure', 'Value'], rows)


def run(quick: bool) -> None:
    if not os.environ.get('HYPERFIT_DATA'):
        print('Skipped: set HYPERFIT_DATA to the folder of real scans and pictures.')
        return
    rigs = Path(os.environ['HYPERFIT_DATA'], 'rig')
    cv2.setNumThreads(1)
    detection(rigs, 16 if quick else 1)
    hall(rigs)
    kinects(rigs)
