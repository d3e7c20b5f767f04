"""A ray-cast LIDAR with range noise, mixed returns, faults and a sweep that takes time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.simulation.beams import EDGE_STEP, NO_RETURN, Beams
from hyperfit_ros.simulation.faults import Faults, RingOffsets
from hyperfit_ros.simulation.shapes import Moving, Scene, Shape

# Motion is linear between this many instants of a sweep: 0.02 mm off at 3 m/s² and 10 Hz.
_KNOTS = 17

Pose = np.ndarray | Callable[[float], np.ndarray] | None


class Sweep(NamedTuple):
    """One sweep, in the sensor's frame at the time of each point.

    With dual echoes there are two adjacent columns for each of the sensor's.
    """

    points: np.ndarray
    """(rows, columns, 3) float32, top row first, NaN where nothing returned."""
    times: np.ndarray
    """(rows, columns) offsets from `stamp`."""
    labels: np.ndarray
    """(rows, columns) label of the shape that gave each echo, or that a thin beam's middle hit."""
    stamp: float
    mixed: np.ndarray
    """(rows, columns) true for a return between two surfaces."""
    rings: np.ndarray | None
    """(rows, columns) uint16 ring of each ray, 0 for the lowest. None for a scattered sensor."""

    def returns(self) -> np.ndarray:
        """Return the finite points as (n, 3)."""
        return self.points[np.isfinite(self.points[..., 0])]


class Hits(NamedTuple):
    """Noise-free ranges of the beams' middles, and of one ray off the middle of each."""

    ranges: np.ndarray
    side_ranges: np.ndarray
    labels: np.ndarray
    beams: Beams | None = None
    """What the whole width of each beam met, if the sensor has faults."""
    source: tuple[Scene, Pose] | None = None
    """The scene and the sensor's pose, if this is a background."""

    def take(self, window: np.ndarray | None) -> Hits:
        """Return a copy to enter more shapes into: of some columns, or of all."""
        if window is None:
            return Hits(self.ranges.copy(), self.side_ranges.copy(), self.labels.copy(), self.beams)
        beams = self.beams.take(window) if self.beams else None
        ranges, side_ranges, labels = (part.take(window, axis=1) for part in self[:3])
        return Hits(ranges, side_ranges, labels, beams)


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
    """Standard deviation of the angle within which an edge causes mixed returns."""
    horizontal_fov: tuple[float, float] = (-180.0, 180.0)
    period: float = 0.1
    max_range: float = 100.0
    scattered: bool = False
    faults: Faults | None = None
    """Systematic errors. Without them, beams are thin and go exactly where they are reported."""

    @cached_property
    def azimuths(self) -> np.ndarray:
        return np.radians(np.linspace(*self.horizontal_fov, self.columns, endpoint=False))

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors of the ray grid as the driver reports it, (rings, columns, 3)."""
        return _aim(self.azimuths, self._elevations)

    @cached_property
    def true_directions(self) -> np.ndarray:
        """Unit vectors along which the rays really go: `directions` with the ring offsets."""
        if self.faults is None or self.ring_offsets is None:
            return self.directions
        _, azimuth, elevation = (by_ring[::-1, None] for by_ring in self.ring_offsets)
        return _aim(self.azimuths + azimuth, self._elevations + elevation)

    @cached_property
    def ring_offsets(self) -> RingOffsets | None:
        """The true offsets by ring: zeros without faults, and None for a scattered sensor."""
        return None if self.scattered else (self.faults or Faults()).ring_offsets(self.rings)

    def window(self, center: ArrayLike, reach: float) -> np.ndarray:
        """Return the columns that see a ball, given in the sensor's frame."""
        x, y, z = np.asarray(center, float)
        reach += self._stray * (np.linalg.norm([x, y, z]) + reach)
        return _crossing(np.cos(self.azimuths), np.sin(self.azimuths), x, y, reach)

    def background(self, scene: Scene, rng: np.random.Generator, pose: Pose = None) -> Hits:
        """Cast a scene that stands still once, for the `background` of this sensor's scans."""
        hits = self._cast(scene, rng, self.true_directions, np.arange(self.columns), 0.0, pose)
        beams = hits.beams.resolved() if hits.beams else None
        return hits._replace(beams=beams, source=(tuple(scene), pose))

    def scan(
        self,
        scene: Scene,
        rng: np.random.Generator,
        stamp: float = 0.0,
        pose: Pose = None,
        *,
        window: np.ndarray | None = None,
        background: Hits | None = None,
    ) -> Sweep:
        """Sweep once, from `stamp` on.

        `pose` is the sensor's 4x4 pose in the scene, or a function of absolute time that gives it.
        With `window`, the scan holds only those columns.
        """
        columns = np.arange(self.columns) if window is None else window
        reported, true = self.directions, self.true_directions
        if self.scattered:
            elevations = rng.uniform(*self.vertical_fov, (self.rings, self.columns))
            reported = true = _aim(self.azimuths, np.radians(elevations))
        if window is not None:
            reported, true = reported[:, window], true[:, window]
        behind = self._reuse(background, rng, true, window) if background else None
        hits = self._cast(scene, rng, true, columns, stamp, pose, behind)
        return self._report(hits, rng, reported, columns, stamp)

    @cached_property
    def _elevations(self) -> np.ndarray:
        """Reported elevation of each row in radians, (rings, 1)."""
        return np.radians(np.linspace(*self.vertical_fov, self.rings)[::-1, None])

    @cached_property
    def _stray(self) -> float:
        """The largest angle between any part of a beam and the vertical plane of its column."""
        misaimed = np.abs(self.ring_offsets.azimuth).max() if self.ring_offsets else 0.0
        return float(misaimed + self.faults.beam_divergence / 2) if self.faults else 0.0

    def _reuse(
        self,
        background: Hits,
        rng: np.random.Generator,
        directions: np.ndarray,
        window: np.ndarray | None,
    ) -> Hits:
        """Return what this scan's rays meet in a background."""
        cast_with = background.beams.faults if background.beams else None
        if cast_with != self.faults:
            raise ValueError(f'expected a background cast with {self.faults}, got {cast_with}')
        if self.faults and self.scattered and background.source:
            # These rays are aimed anew, so the stored ranges are not theirs.
            scene, pose = background.source
            columns = np.arange(self.columns) if window is None else window
            return self._cast(scene, rng, directions, columns, 0.0, pose)
        return background.take(window)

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
        hits: Hits | None = None,
    ) -> Hits:
        """Enter a scene into `hits`, or into an empty world."""
        if hits is None:
            far = np.full(directions.shape[:2], np.inf, np.float32)
            beams = Beams.empty(self.faults, self.max_range, far.shape) if self.faults else None
            hits = Hits(far, far.copy(), np.full(far.shape, NO_RETURN, np.int16), beams)
        sensor = self._poses(pose, stamp, columns)
        for item in scene:
            if isinstance(item, Moving):
                shapes = item.shapes
                in_body = np.linalg.inv(self._poses(item.pose, stamp, columns)) @ sensor
            else:
                shapes, in_body = [item], sensor
            for shape in shapes:
                hits = self._add(shape, in_body, directions, self.azimuths[columns], rng, hits)
        return hits

    def _add(
        self,
        shape: Shape,
        sensor: np.ndarray,
        directions: np.ndarray,
        azimuths: np.ndarray,
        rng: np.random.Generator,
        hits: Hits,
    ) -> Hits:
        """Enter one shape into `hits`, casting only the columns that can see it."""
        origins, rotations = sensor[..., :3, 3], sensor[..., :3, :3]
        x, y, z = np.einsum('...i,...ij->j...', shape.center - origins, rotations)
        bounded = np.isfinite(shape.reach)
        farthest = np.sqrt(x * x + y * y + z * z).max(initial=0) + shape.reach
        seen: np.ndarray | slice = slice(None)
        if bounded:
            blur = 3 * np.radians(self.beam_width) * np.hypot(x, y) + self._stray * farthest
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
        if hits.beams is None:
            return hits
        if not bounded:
            return hits._replace(beams=hits.beams.with_plane(shape, origins, rays, ranges))
        footprint = farthest * hits.beams.faults.beam_divergence / 2
        rows, touching = np.nonzero(shape.may_pass_within(origins, rays, footprint))
        columns = np.arange(len(azimuths))[seen][touching]
        return hits._replace(beams=hits.beams.with_solid(shape, sensor, directions, rows, columns))

    def _mix(self, hits: Hits, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Move some returns at edges behind the nearer surface. An edge against sky has none."""
        with np.errstate(invalid='ignore'):
            gap = np.abs(hits.ranges - hits.side_ranges)
        mixed = (gap > EDGE_STEP) & (gap < self.max_range)
        mixed[mixed] = rng.random(np.count_nonzero(mixed)) < self.mixed_returns
        near = np.minimum(hits.ranges[mixed], hits.side_ranges[mixed])
        hits.ranges[mixed] = near + rng.random(len(near)) * np.minimum(gap[mixed], self.mixed_depth)
        return hits.ranges, mixed

    def _report(
        self,
        hits: Hits,
        rng: np.random.Generator,
        directions: np.ndarray,
        columns: np.ndarray,
        stamp: float,
    ) -> Sweep:
        """Turn what the beams met into what the driver publishes, along reported `directions`."""
        ranges, mixed = self._mix(hits, rng)
        labels = hits.labels
        echoes = hits.beams.echoes() if hits.beams else None
        if echoes:
            mixed &= echoes.ranges[0] <= self.max_range
            ranges, labels = np.where(mixed, ranges, echoes.ranges[0]), echoes.labels[0]
        missed = ranges > self.max_range
        ranges[missed] = np.nan
        labels = np.where(missed, NO_RETURN, labels)
        ring_of_row = np.arange(self.rings, dtype=np.uint16)[::-1]
        points = self._measure(ranges, directions, ring_of_row[:, None], rng)
        if echoes and len(echoes.ranges) == 2:
            points, labels, mixed = (np.repeat(part, 2, axis=1) for part in (points, labels, mixed))
            columns = np.repeat(columns, 2)
            rows, firings = beams = np.nonzero(echoes.ranges[1] <= self.max_range)
            second = rows, 2 * firings + 1
            points[second] = self._measure(
                echoes.ranges[1][beams], directions[beams], ring_of_row[rows], rng
            )
            labels[second], mixed[second] = echoes.labels[1][beams], False
        times = np.tile(columns * self.period / self.columns, (self.rings, 1))
        rings = None if self.scattered else np.repeat(ring_of_row[:, None], len(columns), axis=1)
        return Sweep(points, times, labels, stamp, mixed, rings)

    def _measure(
        self,
        ranges: np.ndarray,
        directions: np.ndarray,
        rings: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the points of some echoes, with noise, ring range offsets and quantisation."""
        ranges = ranges + self.range_noise * rng.standard_normal(ranges.shape, np.float32)
        if self.faults:
            if self.ring_offsets:
                ranges += self.ring_offsets.range[rings].astype(np.float32)
            ranges = self.faults.quantised(ranges)
        points = np.multiply(directions, ranges[..., None], dtype=np.float32)
        if self.lateral_noise:
            shift = self.lateral_noise * rng.standard_normal(points.shape)
            points += shift - directions * (shift * directions).sum(axis=-1, keepdims=True)
        return points


def _aim(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """Return unit vectors, (..., 3), for angles in radians."""
    level, z = np.cos(elevations), np.sin(elevations)
    x, y = level * np.cos(azimuths), level * np.sin(azimuths)
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def _crossing(
    cos: np.ndarray, sin: np.ndarray, x: np.ndarray, y: np.ndarray, reach: float | np.ndarray
) -> np.ndarray:
    """Return the indices of the vertical half-planes that pass within `reach` of (x, y)."""
    return np.flatnonzero((np.abs(x * sin - y * cos) <= reach) & (x * cos + y * sin >= -reach))


OS1_128 = Lidar()
OS1_64 = Lidar(rings=64)
VLP_16 = Lidar(rings=16, columns=1800, vertical_fov=(-15.0, 15.0))
MID_360 = Lidar(rings=4, columns=5000, vertical_fov=(-7.0, 52.0), scattered=True)
