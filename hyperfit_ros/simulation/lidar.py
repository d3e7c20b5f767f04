"""A ray-cast LIDAR with range noise, mixed returns and a sweep that takes time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.simulation.shapes import Moving, Scene, Shape

NO_RETURN = -1
"""The label of a ray that hit nothing."""

# Motion is linear between this many instants of a sweep: 0.02 mm off at 3 m/s² and 10 Hz.
_KNOTS = 17
# Two parts of a beam whose ranges differ by more than this have met different surfaces.
_EDGE_STEP = 0.1

Pose = np.ndarray | Callable[[float], np.ndarray] | None


class Scan(NamedTuple):
    """One sweep, in the sensor's frame at the time of each point."""

    points: np.ndarray
    """(rows, columns, 3) float32, top row first, NaN where nothing returned."""
    times: np.ndarray
    """(rows, columns) offsets from `stamp`."""
    labels: np.ndarray
    """(rows, columns) label of the shape that the middle of each beam hit."""
    stamp: float
    mixed: np.ndarray
    """(rows, columns) true for a return between two surfaces."""

    def returns(self) -> np.ndarray:
        """Return the finite points as (n, 3)."""
        return self.points[np.isfinite(self.points[..., 0])]


class Hits(NamedTuple):
    """Noise-free ranges of the beams' middles, and of one ray off the middle of each."""

    ranges: np.ndarray
    side_ranges: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Lidar:
    """A sensor that sweeps from right to left, so that its seam is behind it, on -x.

    Angles are degrees. A `scattered` sensor aims each ray anew in every scan, like a Livox.
    """

    rings: int = 128
    columns: int = 1024
    vertical_fov: tuple[float, float] = (-22.5, 22.5)
    range_noise: float = 0.02
    lateral_noise: float = 0.0
    mixed_returns: float = 0.5
    """Chance that a beam which straddles an edge returns a range between its two surfaces."""
    mixed_depth: float = 0.5
    """How far behind the nearer surface a mixed return can lie."""
    beam_width: float = 0.17
    """Standard deviation of the beam's profile."""
    horizontal_fov: tuple[float, float] = (-180.0, 180.0)
    period: float = 0.1
    max_range: float = 100.0
    scattered: bool = False

    @cached_property
    def azimuths(self) -> np.ndarray:
        return np.radians(np.linspace(*self.horizontal_fov, self.columns, endpoint=False))

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors of the ray grid, (rings, columns, 3)."""
        return self._aim(np.linspace(*self.vertical_fov, self.rings)[::-1, None])

    def window(self, center: ArrayLike, reach: float) -> np.ndarray:
        """Return the columns that see a ball, given in the sensor's frame."""
        x, y, _ = np.asarray(center, float)
        return _crossing(np.cos(self.azimuths), np.sin(self.azimuths), x, y, reach)

    def background(self, scene: Scene, rng: np.random.Generator, pose: Pose = None) -> Hits:
        """Cast a scene that stands still once, for the `background` of many scans."""
        return self._cast(scene, rng, self.directions, np.arange(self.columns), 0.0, pose, None)

    def scan(
        self,
        scene: Scene,
        rng: np.random.Generator,
        stamp: float = 0.0,
        pose: Pose = None,
        *,
        window: np.ndarray | None = None,
        background: Hits | None = None,
    ) -> Scan:
        """Sweep once, from `stamp` on.

        `pose` is the sensor's 4x4 pose in the scene, or a function of absolute time that gives it.
        With `window`, the scan holds only those columns.
        """
        columns = np.arange(self.columns) if window is None else window
        directions = self.directions
        if self.scattered:
            directions = self._aim(rng.uniform(*self.vertical_fov, (self.rings, self.columns)))
        if window is not None:
            directions = directions[:, window]
            if background:
                background = Hits(*(part[:, window] for part in background))
        hits = self._cast(scene, rng, directions, columns, stamp, pose, background)
        ranges, mixed = self._mix(hits, rng)
        missed = ranges > self.max_range
        ranges[missed] = np.nan
        ranges += self.range_noise * rng.standard_normal(ranges.shape, np.float32)
        points = np.multiply(directions, ranges[..., None], dtype=np.float32)
        if self.lateral_noise:
            shift = self.lateral_noise * rng.standard_normal(points.shape)
            points += shift - directions * (shift * directions).sum(axis=-1, keepdims=True)
        times = np.tile(columns * self.period / self.columns, (self.rings, 1))
        return Scan(points, times, np.where(missed, NO_RETURN, hits.labels), stamp, mixed)

    def _aim(self, elevations: np.ndarray) -> np.ndarray:
        level, z = np.cos(np.radians(elevations)), np.sin(np.radians(elevations))
        x, y = level * np.cos(self.azimuths), level * np.sin(self.azimuths)
        return np.stack(np.broadcast_arrays(x, y, z), axis=-1)

    def _poses(self, pose: Pose, stamp: float, columns: np.ndarray) -> np.ndarray:
        """Return a 4x4 pose for each column, or a single one if it is constant."""
        if not callable(pose):
            return np.eye(4) if pose is None else np.asarray(pose, float)
        knots = np.array([pose(stamp + t) for t in np.linspace(0, self.period, _KNOTS)])
        before, share = np.divmod(columns * (_KNOTS - 1) / self.columns, 1)
        first = before.astype(int)
        return knots[first] + share[:, None, None] * (knots[first + 1] - knots[first])

    def _cast(
        self,
        scene: Scene,
        rng: np.random.Generator,
        directions: np.ndarray,
        columns: np.ndarray,
        stamp: float,
        pose: Pose,
        background: Hits | None,
    ) -> Hits:
        if background:
            hits = Hits(*(part.copy() for part in background))
        else:
            far = np.full(directions.shape[:2], np.inf, np.float32)
            hits = Hits(far, far.copy(), np.full(far.shape, NO_RETURN, np.int16))
        sensor = self._poses(pose, stamp, columns)
        for item in scene:
            if isinstance(item, Moving):
                shapes = item.shapes
                in_body = np.linalg.inv(self._poses(item.pose, stamp, columns)) @ sensor
            else:
                shapes, in_body = [item], sensor
            for shape in shapes:
                self._add(shape, in_body, directions, self.azimuths[columns], rng, hits)
        return hits

    def _add(
        self,
        shape: Shape,
        sensor: np.ndarray,
        directions: np.ndarray,
        azimuths: np.ndarray,
        rng: np.random.Generator,
        hits: Hits,
    ) -> None:
        """Enter one shape into `hits`, casting only the columns that can see it."""
        origins, rotations = sensor[..., :3, 3], sensor[..., :3, :3]
        x, y, _ = np.einsum('...i,...ij->j...', shape.center - origins, rotations)
        bounded = np.isfinite(shape.reach)
        seen: np.ndarray | slice = slice(None)
        if bounded:
            blur = 3 * np.radians(self.beam_width) * np.hypot(x, y)
            seen = _crossing(np.cos(azimuths), np.sin(azimuths), x, y, shape.reach + blur)
        if sensor.ndim == 2:
            rays = directions[:, seen] @ rotations.T
        else:
            origins = origins[seen]
            rays = (directions[:, seen].swapaxes(0, 1) @ rotations[seen].swapaxes(1, 2)).swapaxes(
                0, 1
            )
        ranges = side_ranges = shape.hit(origins, rays)
        if self.mixed_returns and bounded:
            aside = np.radians(self.beam_width) * rng.standard_normal(rays.shape, np.float32)
            aside -= rays * np.einsum('...i,...i->...', aside, rays)[..., None]
            side_ranges = shape.hit(origins, rays + aside)
        nearer = ranges < hits.ranges[:, seen]
        hits.labels[:, seen] = np.where(nearer, shape.label, hits.labels[:, seen])
        hits.ranges[:, seen] = np.minimum(ranges, hits.ranges[:, seen])
        hits.side_ranges[:, seen] = np.minimum(side_ranges, hits.side_ranges[:, seen])

    def _mix(self, hits: Hits, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Move some returns at edges behind the nearer surface. An edge against sky has none."""
        with np.errstate(invalid='ignore'):
            gap = np.abs(hits.ranges - hits.side_ranges)
        mixed = (gap > _EDGE_STEP) & (gap < self.max_range)
        mixed[mixed] = rng.random(np.count_nonzero(mixed)) < self.mixed_returns
        near = np.minimum(hits.ranges[mixed], hits.side_ranges[mixed])
        hits.ranges[mixed] = near + rng.random(len(near)) * np.minimum(gap[mixed], self.mixed_depth)
        return hits.ranges, mixed


def _crossing(
    cos: np.ndarray, sin: np.ndarray, x: np.ndarray, y: np.ndarray, reach: float | np.ndarray
) -> np.ndarray:
    """Return the indices of the vertical half-planes that pass within `reach` of (x, y)."""
    return np.flatnonzero((np.abs(x * sin - y * cos) <= reach) & (x * cos + y * sin >= -reach))


OS1_128 = Lidar()
OS1_64 = Lidar(rings=64)
VLP_16 = Lidar(rings=16, columns=1800, vertical_fov=(-15.0, 15.0))
MID_360 = Lidar(rings=4, columns=5000, vertical_fov=(-7.0, 52.0), scattered=True)
