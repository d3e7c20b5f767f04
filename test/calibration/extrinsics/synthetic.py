"""Sightings drawn from a noise model, for tests of the solver that need no ray casting."""

import numpy as np

from hyperfit_ros.calibration.extrinsics import Sightings
from hyperfit_ros.simulation.rig import MOUNTS, waved

RADIUS = 0.25
SIDE, HANGING = MOUNTS[1].pose, MOUNTS[2].pose


def observe(rng, pose=None, path=waved, late=0.0, times=None, noise=0.001, range_offset=0.0):
    """What a sensor at `pose` reports at the true `times`, with a clock `late` seconds ahead."""
    pose = np.eye(4) if pose is None else pose
    times = np.arange(rng.uniform(0, 0.1), 30, 0.1) if times is None else times
    centers = (np.array([path(t) for t in times]) - pose[:3, 3]) @ pose[:3, :3]
    beams = centers / np.linalg.norm(centers, axis=1, keepdims=True)
    # A larger radius puts the centre further along the beam.
    roots = np.tile(noise * np.eye(4), (len(times), 1, 1))
    roots[:, :3, 3] = 1.5 * noise * beams
    errors = (roots @ rng.standard_normal((len(times), 4, 1)))[..., 0]
    centers = centers + errors[:, :3] + range_offset * beams
    return Sightings(times + late, centers, RADIUS + errors[:, 3], roots @ roots.swapaxes(1, 2))


def joined(*parts):
    names = ('times', 'centers', 'radii', 'covariances')
    return Sightings(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def pair(rng, path=waved, late=0.037, pose=SIDE, **options):
    return {
        'a': observe(rng, None, path, **options),
        'b': observe(rng, pose, path, late, **options),
    }


def assert_close(found, pose=SIDE, late=0.037, slack=1.0):
    miss = found.difference(pose, -late)
    assert np.linalg.norm(miss[:3]) < 0.0015 * slack
    assert np.degrees(np.linalg.norm(miss[3:6])) < 0.04 * slack
    assert abs(miss[6]) < 0.001 * slack
    assert miss @ np.linalg.solve(found.covariance, miss) < 30
