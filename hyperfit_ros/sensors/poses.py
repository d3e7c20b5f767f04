"""Where a sensor was during its sweep: a few poses, and those between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hyperfit_ros.algebra import Vector, added, dot, read, scaled, turned, turned_back, write
from hyperfit_ros.jit import Array, Record, record, subkernel

SensorPose = Array | Callable[[float], Array] | None
"""From a cloud's frame to the tracking frame: a 4x4 matrix, or a function of absolute time."""

POSE = record(offset=float, rotation=(float, (3, 3)), translation=(float, 3))
"""The map from the cloud's frame to the tracking frame, at an offset from the scan's stamp."""


def sample_poses(pose: SensorPose, stamp: float, offsets: Sequence[float]) -> Array:
    """Return a POSE at each of the ascending offsets, or just one if the sensor stands still."""
    if not callable(pose):
        return _AT_REST if pose is None else _checked(_entries(pose))
    poses = np.concatenate([_checked(_entries(pose(stamp + offset))) for offset in offsets])
    poses['offset'] = offsets
    return poses


def homogeneous(rotation: Array, translation: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def _entries(pose: Any) -> bytes:
    matrix = np.asarray(pose, dtype=np.float64)
    if matrix.shape != (4, 4):
        raise ValueError(f'expected a 4x4 matrix as sensor_pose, got shape {matrix.shape}')
    return matrix.tobytes()


@lru_cache(maxsize=16)
def _checked(entries: bytes) -> Array:
    matrix = np.frombuffer(entries).reshape(4, 4)
    x, y, z, last = matrix.T[:, :3].tolist()
    cross = [x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]]
    lengths = [math.hypot(*x), math.hypot(*y), math.hypot(*z)]
    error = math.dist(cross, z) + math.dist(lengths, (1, 1, 1))
    error += math.dist(matrix[3].tolist(), (0, 0, 0, 1))
    if not (error < 0.01 and math.isfinite(sum(last))):
        raise ValueError(f'expected a rotation and a translation as sensor_pose, got\n{matrix}')
    return np.array([(0.0, matrix[:3, :3], last)], POSE)


_AT_REST = _checked(np.eye(4).tobytes())


@subkernel
def interpolate(poses: Array, offset: float, out: Record) -> None:
    """Fill in the pose at an offset, between the two nearest ones."""
    k = 0
    while k + 2 < len(poses) and poses[k + 1].offset < offset:
        k += 1
    before, after = poses[k], poses[min(k + 1, len(poses) - 1)]
    share = (
        (offset - before.offset) / (after.offset - before.offset + 1e-12) if len(poses) > 1 else 0.0
    )
    for j in range(3):
        row = added(scaled(read(before.rotation[j]), 1.0 - share), read(after.rotation[j]), share)
        write(out.rotation[j], scaled(row, 1.0 / math.sqrt(dot(row, row))))
        out.translation[j] = before.translation[j] + share * (
            after.translation[j] - before.translation[j]
        )


@subkernel
def to_sensor(pose: Record, origin: Array, place: Vector) -> Vector:
    """Map a place in the tracking frame to the cloud's frame, relative to the sensor."""
    return added(
        turned_back(pose.rotation, added(place, read(pose.translation), -1.0)), read(origin), -1.0
    )


@subkernel
def from_sensor(pose: Record, origin: Array, place: Vector) -> Vector:
    return added(
        turned(pose.rotation, added(place, read(origin), 1.0)), read(pose.translation), 1.0
    )
