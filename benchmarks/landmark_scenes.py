"""A robot that drives among spheres, and a survey scanner that stands among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import radians

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from hyperfit_ros import simulation as sim
from hyperfit_ros.registration import Pose

RADIUS, SURVEY_RADIUS = 0.15, 0.0725
Path = Callable[[float], np.ndarray]


def layout(rng: np.random.Generator, count: int = 4, distance: float = 3.0) -> np.ndarray:
    """Return centres all round the origin, at about one distance and at uneven angles."""
    angles = 2 * np.pi * ((np.arange(count) + rng.uniform(-0.3, 0.3, count)) / count + rng.random())
    ranges, heights = distance * rng.uniform(0.9, 1.1, count), rng.uniform(-0.4, 0.4, count)
    return np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), heights])


def scattered(rng: np.random.Generator, count: int, side: float) -> np.ndarray:
    """Return centres anywhere in a square, at least half a metre apart."""
    while True:
        centers = rng.uniform((-side / 2, -side / 2, -0.4), (side / 2, side / 2, 0.4), (count, 3))
        if pdist(centers).min() > 0.5:
            return centers


def arc(
    speed: float = 1.0, rate: float = radians(30), middle: float = 1.0, swerve: float = 0.0
) -> Path:
    """Return a drive that passes the origin at the time `middle`, and may swerve by an angle."""

    def pose(time: float) -> np.ndarray:
        t = time - middle
        half = rate * t / 2
        place = speed * t * np.sinc(half / np.pi) * np.array([np.cos(half), np.sin(half), 0])
        return sim.rigid(place, sim.turned(rate * t + swerve * np.sin(np.pi * t)))

    return pose


def furnished(centers: np.ndarray, radius: float = RADIUS) -> list[sim.Shape]:
    """Return a room with a sphere on a stand at each centre."""
    return [*sim.room(), *(part for c in centers for part in sim.on_stand(sim.Sphere(c, radius)))]


def drive(
    lidar: sim.Lidar, centers: np.ndarray, path: Path, clouds: int, rng: np.random.Generator
) -> Iterator[sim.Sweep]:
    scene = furnished(centers)
    return (lidar.scan(scene, rng, number / 10, path) for number in range(clouds))


def survey(centers: np.ndarray, station: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a scan with 0.3 mm of noise: the room at 0.6°, and around each sphere at 0.08°."""
    scene, noise = furnished(centers, SURVEY_RADIUS), {'range_noise': 3e-4, 'beam_width': 0.01}
    local = (centers - station[:3, 3]) @ station[:3, :3]
    parts = [sim.Lidar(150, 600, (-45, 45), **noise).scan(scene, rng, pose=station).returns()]
    for x, y, z in local:
        half = np.degrees(2 * SURVEY_RADIUS / np.hypot(x, y)) * np.array([-1, 1])
        up, left = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        rays = round(2 * half[1] / 0.08)
        patch = sim.Lidar(rays, rays, tuple(up + half), horizontal_fov=tuple(left + half), **noise)
        parts.append(patch.scan(scene, rng, pose=station).returns())
    return np.vstack(parts).astype(float)


def pose_error(pose: Pose, truth: np.ndarray) -> np.ndarray:
    """Return the six errors that a pose's covariance describes."""
    turn = Rotation.from_matrix(pose.rotation @ truth[:3, :3].T).as_rotvec()
    return np.concatenate([pose.translation - truth[:3, 3], turn])
