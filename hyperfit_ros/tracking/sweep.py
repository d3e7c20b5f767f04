"""One cloud with its times and its sensor's motion, seen from the tracking frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hyperfit_ros.tracking.box import Box
from hyperfit_ros.tracking.crop import crop
from hyperfit_ros.tracking.gates import FOUND, GIVEN, WIDTH
from hyperfit_ros.tracking.point_times import PointTimes
from hyperfit_ros.tracking.returns import Clock, count_rays, count_returns, sweep_span
from hyperfit_ros.tracking.strided import COLUMNS, KINDS, ROWS, Layout, as_cloud, layout_of

SensorPose = np.ndarray | Callable[[float], np.ndarray] | None
Window = tuple[float, float]
NO_WINDOW = (0.0, 0.0)

LONGEST_SWEEP = 3600.0
"""Seconds. Greater offsets are absolute times or nanoseconds that were passed by mistake."""
_NO_TIMES = (0, 0, 0, 0, 0, 0, 0)
_AT_REST = np.array([np.eye(4)] * 2)
ZERO = (0, 0, 0)
_AT_ZERO = np.zeros(3)


@dataclass(slots=True)
class Patch:
    """The points in one gate, in the tracking frame, as if all were measured at `time`."""

    points: np.ndarray
    origin: np.ndarray
    center: tuple[float, float, float]
    """The gate's centre at `time`."""
    time: float
    window: Window


class Scratch:
    """The crop's working memory, kept from cloud to cloud. Only what is used becomes resident."""

    def __init__(self) -> None:
        self._hits = np.empty((0, 3), np.int32)

    def holding(self, points: int) -> np.ndarray:
        if len(self._hits) < points:
            self._hits = np.empty((points + points // 4, 3), np.int32)
        return self._hits


class Sweep:
    """Checks the arguments of one update, and answers questions about its points."""

    def __init__(
        self,
        points: Any,
        stamp: float,
        times: Any,
        pose: SensorPose,
        sensor: str,
        origin: Any,
        scratch: Scratch,
    ) -> None:
        self.stamp, self.sensor = float(stamp), sensor
        if not math.isfinite(self.stamp):
            raise ValueError(f'expected a finite stamp in seconds, got {stamp!r}')
        self.origin = _AT_ZERO if origin is ZERO else as_point(origin, 'origin')
        self.cloud = as_cloud(points)
        self._points = layout_of(self.cloud)
        self.size = self._points[ROWS] * self._points[COLUMNS]
        self._hits = scratch.holding(self.size)
        self._times: Layout = _NO_TIMES
        self._clock: Clock = (1.0, 0.0, 0.0, 0.0)
        if times is not None:
            self._read_times(times)
        self.duration = self._clock[3] - self._clock[2]
        self.middle = self.stamp + self._clock[2] + self.duration / 2
        self._pose = pose
        self._poses = _AT_REST
        if callable(pose) and self.duration:
            self._poses = np.array([_rigid(pose(self.stamp + t))[0] for t in self._clock[2:]])
        elif pose is not None:
            self._poses = _rigid(pose(self.middle) if callable(pose) else pose)

    def _read_times(self, times: Any) -> None:
        if not isinstance(times, PointTimes):
            times = PointTimes(np.asarray(times))
        raw, shape = times.raw, self.cloud.shape[:-1]
        if raw.dtype not in KINDS:
            raw = raw.astype(np.float64)
        if raw.shape != shape:
            try:
                raw = raw.reshape(shape) if raw.size == self.size else np.broadcast_to(raw, shape)
            except ValueError:
                raise ValueError(f'expected times of shape {shape}, got {raw.shape}') from None
        self._raw_times = raw[..., None]
        self._times = layout_of(self._raw_times)
        clock = (times.scale, times.zero, 0.0, 0.0)
        self._clock = _, _, first, last = sweep_span(self._points, self._times, clock, self.origin)
        if not (first > -LONGEST_SWEEP and last < LONGEST_SWEEP):
            raise ValueError(
                f'expected times as offsets from the stamp in seconds, got {first:g} to {last:g}'
            )

    def pose_at(self, time: float) -> np.ndarray:
        """Return the 4x4 map from the cloud's frame to the tracking frame."""
        if callable(self._pose) and self.duration:
            return _rigid(self._pose(time))[0]
        return self._poses[0]

    def roughly_mapped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map points of unknown time to the tracking frame. Return them and their worst errors."""
        first, last = (points @ pose[:3, :3].T + pose[:3, 3] for pose in self._poses)
        return (first + last) / 2, np.linalg.norm(last - first, axis=-1) / 2

    def cut(self, gates: list[bytes], count: int | None = None) -> list[Patch]:
        """Crop around the first `count` gates. The others only keep their own points out."""
        points, table = self._crop(gates, self._poses)
        patches: list[Patch] = []
        start = 0
        for x, y, z, when, line, lines, end in FOUND.iter_unpack(table):
            stop, time = int(end), self.stamp + when
            inside, origin = points[start:stop], self.origin
            if self._pose is not None and stop > start:
                pose = self.pose_at(time)
                rotation, translation = pose[:3, :3], pose[:3, 3]
                inside, origin = inside @ rotation.T + translation, rotation @ origin + translation
            patches.append(Patch(inside, origin, (x, y, z), time, (line, lines)))
            if len(patches) == count:
                break
            start = stop
        return patches

    def time_of(self, center: np.ndarray, reach: float) -> float:
        """Return when the points around a place in the cloud's own frame were measured."""
        if not self.duration:
            return self.middle
        around = gate(center.tolist(), self.middle - self.stamp, reach, reach)
        return self.stamp + FOUND.unpack(self._crop([around], _AT_REST)[1])[3]

    def _crop(self, gates: list[bytes], poses: np.ndarray) -> tuple[np.ndarray, bytearray]:
        table = bytearray().join(gates)
        rows = np.ndarray((len(gates), WIDTH), np.float64, table)
        cloud, times, clock = self._points, self._times, self._clock
        return crop(cloud, times, clock, self.origin, poses, rows, self._hits), table

    def count_returns(self, box: Box | None, margin: float) -> tuple[int, int, int]:
        """Count all returns, those in a box, and those within `margin` of it."""
        corners = (box.lower, box.upper) if box else ([-math.inf] * 3, [math.inf] * 3)
        pose = self._poses.mean(axis=0)
        return count_returns(self._points, self.origin, pose, np.array(corners), float(margin))

    def count_rays(
        self, center: list[float], time: float, width: float, depth: float
    ) -> tuple[int, int, int]:
        """Count the rays within `width` of a place that end before, within and beyond `depth`."""
        when = min(max(time - self.stamp, self._clock[2]), self._clock[3])
        pose = self.pose_at(self.stamp + when)
        local = (center - pose[:3, 3]) @ pose[:3, :3]
        return count_rays(
            self._points, self._times, self._clock, self.origin, local, when, width, depth
        )


def gate(
    center: Sequence[float],
    when: float,
    radius: float,
    reach: float,
    velocity: Sequence[float] = ZERO,
    acceleration: Sequence[float] = ZERO,
    doubt: float = 0.0,
    may_join: bool = False,
    window: Window = NO_WINDOW,
) -> bytes:
    """Pack what the caller knows of a gate, as `gates.py` describes."""
    (x, y, z), (vx, vy, vz), (ax, ay, az), (line, lines) = center, velocity, acceleration, window
    return GIVEN.pack(
        x, y, z, vx, vy, vz, ax, ay, az, when, radius, reach, doubt, may_join, line, lines
    )


def as_point(point: Any, name: str) -> np.ndarray:
    place = np.array(point, dtype=np.float64)
    if place.shape != (3,) or not math.isfinite(sum(place.tolist())):
        raise ValueError(f'expected a finite x, y and z as {name}, got {point!r}')
    return place


def _rigid(pose: Any) -> np.ndarray:
    """Check a pose, and return it twice: for the start and the end of a sweep."""
    matrix = np.asarray(pose, dtype=np.float64)
    if matrix.shape != (4, 4):
        raise ValueError(f'expected a 4x4 matrix as sensor_pose, got shape {matrix.shape}')
    return _checked(matrix.tobytes())


@lru_cache(maxsize=16)
def _checked(entries: bytes) -> np.ndarray:
    poses = np.frombuffer(bytearray(entries * 2)).reshape(2, 4, 4)
    x, y, z, last = poses[0].T[:, :3].tolist()
    cross = [x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]]
    lengths = [math.hypot(*x), math.hypot(*y), math.hypot(*z)]
    error = math.dist(cross, z) + math.dist(lengths, (1, 1, 1))
    error += math.dist(poses[0, 3].tolist(), (0, 0, 0, 1))
    if not (error < 0.01 and math.isfinite(sum(last))):
        raise ValueError(f'expected a rotation and a translation as sensor_pose, got\n{poses[0]}')
    return poses
