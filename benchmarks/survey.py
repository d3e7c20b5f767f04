"""Two survey scans, registered by five spheres and by small_gicp's ICP if it is installed."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.stats import chi2

from benchmarks import landmark_scenes as scenes
from benchmarks.report import rms, table
from hyperfit_ros import simulation as sim
from hyperfit_ros.cli.viewpoint import find_from
from hyperfit_ros.fitting import Size
from hyperfit_ros.registration import Pose, register_spheres
from hyperfit_ros.registration.rigid import transformed

UTM = sim.rigid((512_345.678, 5_412_345.678, 312.5), sim.turned(0.7))
NEAR_TRUTH = sim.rigid((0.05, 0, 0), sim.turned(np.radians(1)))
ICP_VOXEL = 0.05


def run(quick: bool) -> None:
    results = defaultdict(list)
    for seed in range(1 if quick else 20):
        rng = np.random.default_rng(seed)
        centers = scenes.layout(rng, 5, 4.0)
        truth = sim.rigid((1.5, -1.0, 0.2), sim.turned(rng.uniform(-3, 3), 0.02, -0.01))
        first, other = (scenes.survey(centers, station, rng) for station in (np.eye(4), truth))
        methods: dict[str, Callable[[], Pose]] = {
            'Spheres': partial(by_spheres, first, other),
            'Spheres, first scan in UTM': partial(in_utm, first, other, np.eye(4)),
            'Spheres, both in UTM': partial(in_utm, first, other, UTM),
        }
        if find_spec('small_gicp'):
            methods['GICP from 50 mm and 1° off'] = partial(icp, first, other, truth @ NEAR_TRUTH)
            methods['GICP without a first pose'] = partial(icp, first, other, np.eye(4))
        places = transformed(np.linalg.inv(truth), centers)
        for name, method in methods.items():
            start = time.process_time()
            pose = method()
            seconds, error = time.process_time() - start, scenes.pose_error(pose, truth)
            distance = error @ np.linalg.solve(pose.covariance, error)
            results[name].append((rms(pose.apply(places) - centers), error, distance, seconds))
    table(
        'Two scans with 0.3 mm of noise; RMS errors',
        ['Method', 'At the spheres, mm', 'At the scanner, mm', 'Degrees', 'In the 95% region', 's'],
        (row(name, *zip(*values, strict=True)) for name, values in results.items()),
    )


def row(name: str, misses: tuple, errors: tuple, distances: tuple, seconds: tuple) -> list:
    shifts, turns = np.hsplit(np.array(errors), 2)
    figures = 1000 * rms(misses), 1000 * rms(shifts), np.degrees(rms(turns))
    inside = f'{np.mean(np.less(distances, chi2.ppf(0.95, 6))):.0%}'
    return [name, *figures, '-' if np.isnan(distances).all() else inside, np.median(seconds)]


def by_spheres(*scans: np.ndarray) -> Pose:
    """Register as the command does, which is not told where the scanner stood."""
    size = Size.of(radius=scenes.SURVEY_RADIUS)
    found = (find_from(points, None, size, np.zeros(3), False)[0] for points in scans)
    return register_spheres(*([result.fit for result in results] for results in found))


def in_utm(first: np.ndarray, other: np.ndarray, other_frame: np.ndarray) -> Pose:
    """Register in map coordinates, and return the pose between the scanners' own frames."""
    pose = by_spheres(transformed(UTM, first), transformed(other_frame, other))
    pose, back = pose.of_frame(other_frame), np.linalg.inv(UTM)
    turn = np.kron(np.eye(2), back[:3, :3])
    return Pose(back @ pose.matrix, turn @ pose.covariance @ turn.T)


def icp(first: np.ndarray, other: np.ndarray, start: np.ndarray) -> Pose:
    import small_gicp

    result = small_gicp.align(
        first, other, start, 'GICP', downsampling_resolution=ICP_VOXEL, max_iterations=50
    )
    return Pose(result.T_target_source, np.full((6, 6), np.nan))
