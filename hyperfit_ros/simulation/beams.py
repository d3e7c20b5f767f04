"""Beams that have a width: their sub-rays, and the echoes that those add up to.

Only a beam that touches a bounded shape is split into sub-rays. An endless plane has no edge,
so the middle of a beam stands for all of it there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hyperfit_ros.simulation.faults import Faults
from hyperfit_ros.simulation.shapes import Shape

NO_RETURN = -1
"""The label of a ray that hit nothing."""

EDGE_STEP = 0.1
"""Two parts of a beam whose ranges differ by more than this have met different surfaces."""

# Sub-rays lie on three circles, whose radii are in units of half the divergence. Each circle
# carries the power of the band around it: a Gaussian beam has exp(-2 r²) of it beyond radius r.
_COUNTS = np.array([1, 6, 12])
_RADII = np.repeat([0.0, 0.5, 1.0], _COUNTS)
_ANGLES = np.concatenate([np.arange(count) * 2 * np.pi / count for count in _COUNTS])
_BAND_EDGES = np.array([0.0, 0.25, 0.75, np.inf])
_POWERS = np.repeat(-np.diff(np.exp(-2 * _BAND_EDGES**2)) / _COUNTS, _COUNTS)
_SUB_RAYS = len(_RADII)

# The surface number of a sub-ray that ends on a plane. Other surfaces count from 0.
_PLANE = -1


class Echoes(NamedTuple):
    """Noise-free ranges and their labels, as (echoes, ...). A missing echo is at infinity."""

    ranges: np.ndarray
    labels: np.ndarray


class _Ends(NamedTuple):
    """Where rays end: the range, the cosine of incidence and the label for each."""

    ranges: np.ndarray
    cosines: np.ndarray
    labels: np.ndarray


class _Patch(NamedTuple):
    """The n beams that touch one bounded shape, and where their k sub-rays meet it."""

    rows: np.ndarray
    columns: np.ndarray
    ranges: np.ndarray
    """(n, k), infinite for a sub-ray that passes the shape."""
    cosines: np.ndarray
    label: int


@dataclass(frozen=True)
class Beams:
    """What a grid of beams has met so far. No method changes it, so many scans can share one."""

    faults: Faults
    max_range: float
    planes: _Ends
    """(rows, columns) the nearest plane along the middle of each beam."""
    patches: tuple[_Patch, ...] = ()
    known: Echoes | None = None
    """The echoes of the planes and of the first `known_patches` patches, if worked out before."""
    known_patches: int = 0

    @classmethod
    def empty(cls, faults: Faults, max_range: float, grid: tuple[int, ...]) -> Beams:
        far = np.full(grid, np.inf, np.float32)
        nothing = _Ends(far, np.zeros(grid, np.float32), np.full(grid, NO_RETURN, np.int16))
        return cls(faults, max_range, nothing)

    def with_plane(
        self, plane: Shape, origins: np.ndarray, rays: np.ndarray, ranges: np.ndarray
    ) -> Beams:
        """Add a plane that the middles of the beams, `rays`, meet at `ranges`."""
        planes = _Ends(*(part.copy() for part in self.planes))
        nearer = ranges < planes.ranges
        np.copyto(planes.ranges, ranges, where=nearer)
        np.copyto(planes.cosines, plane.incidence(origins, rays, ranges), where=nearer)
        np.copyto(planes.labels, plane.label, where=nearer)
        return replace(self, planes=planes, known=None, known_patches=0)

    def with_solid(
        self,
        shape: Shape,
        sensor: np.ndarray,
        directions: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
    ) -> Beams:
        """Add a bounded shape that only the beams at (`rows`, `columns`) can touch.

        `directions` is the whole grid in the sensor's frame. `sensor` is its 4x4 pose in the
        shape's frame, or one such pose for each column.
        """
        if not len(rows):
            return self
        poses = sensor if sensor.ndim == 2 else sensor[columns]
        rays = _sub_rays(directions[rows, columns], self.faults.beam_divergence)
        origins, rays = poses[..., None, :3, 3], rays @ poses[..., :3, :3].swapaxes(-1, -2)
        ranges = shape.hit(origins, rays)
        patch = _Patch(rows, columns, ranges, shape.incidence(origins, rays, ranges), shape.label)
        return replace(self, patches=(*self.patches, patch))

    def take(self, window: np.ndarray) -> Beams:
        """Return the beams of some columns."""
        new_column = np.full(self.planes.ranges.shape[1], -1)
        new_column[window] = np.arange(len(window))
        patches = []
        for rows, columns, ranges, cosines, label in self.patches:
            kept = new_column[columns] >= 0
            moved = new_column[columns[kept]]
            patches.append(_Patch(rows[kept], moved, ranges[kept], cosines[kept], label))
        planes = _Ends(*(part[:, window] for part in self.planes))
        known = Echoes(*(part[..., window] for part in self.known)) if self.known else None
        return replace(self, planes=planes, patches=tuple(patches), known=known)

    def resolved(self) -> Beams:
        """Work out the echoes now, so that later only beams that touch a new shape need it."""
        return replace(self, known=self.echoes(), known_patches=len(self.patches))

    def echoes(self) -> Echoes:
        """Return what each beam reports, as (1, rows, columns), or (2, ...) in dual mode."""
        echoes = Echoes(*(part.copy() for part in self.known or self._plane_echoes()))
        touched = np.zeros(self.planes.ranges.shape, bool)
        for patch in self.patches[self.known_patches :]:
            touched[patch.rows, patch.columns] = True
        if touched.any():
            rows, columns = np.nonzero(touched)
            found = self._choose(*self._sub_ray_ends(rows, columns))
            echoes.ranges[:, rows, columns], echoes.labels[:, rows, columns] = found
        return echoes

    def _plane_echoes(self) -> Echoes:
        shape = (2 if self.faults.echo == 'dual' else 1, *self.planes.ranges.shape)
        ranges = np.full(shape, np.inf, np.float32)
        ranges[0] = self.faults.echo_range(self.planes.ranges, self.planes.cosines)
        return Echoes(ranges, np.broadcast_to(self.planes.labels, shape))

    def _sub_ray_ends(self, rows: np.ndarray, columns: np.ndarray) -> tuple[_Ends, np.ndarray]:
        """Return where the sub-rays of n beams end, and the number of each surface, as (n, k)."""
        ends = _Ends(*(np.repeat(part[rows, columns, None], _SUB_RAYS, 1) for part in self.planes))
        surfaces = np.full(ends.ranges.shape, _PLANE)
        beam_at = np.full(self.planes.ranges.shape, -1, np.int32)
        beam_at[rows, columns] = np.arange(len(rows))
        for surface, patch in enumerate(self.patches):
            beams = beam_at[patch.rows, patch.columns]
            shared = np.flatnonzero(beams >= 0)
            nearer, sub_rays = np.nonzero(patch.ranges[shared] < ends.ranges[beams[shared]])
            source, target = (shared[nearer], sub_rays), (beams[shared[nearer]], sub_rays)
            ends.ranges[target], ends.cosines[target] = patch.ranges[source], patch.cosines[source]
            ends.labels[target], surfaces[target] = patch.label, surface
        return ends, surfaces

    def _choose(self, ends: _Ends, surfaces: np.ndarray) -> Echoes:
        """Add up each beam's sub-rays to echoes, and pick those that the sensor reports.

        A matt surface sends back a power in proportion to cos(incidence) / range². An echo's
        range and incidence are the means of its sub-rays, weighted by that power.
        """
        beams = np.arange(len(surfaces))
        power = _POWERS * ends.cosines / ends.ranges**2
        echo_of = _group(ends.ranges, surfaces)
        bins = (beams[:, None] * _SUB_RAYS + echo_of).ravel()

        def per_echo(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins, values.ravel(), bins.size).reshape(-1, _SUB_RAYS)

        strength = per_echo(power)
        with np.errstate(invalid='ignore'):
            ranges = per_echo(power * np.where(power > 0, ends.ranges, 0)) / strength
            ranges = self.faults.echo_range(ranges, per_echo(power * ends.cosines) / strength)
        heard = ranges <= self.max_range
        ranges[~heard] = np.inf
        rank = ranges if self.faults.echo == 'first' else np.where(heard, -strength, np.inf)
        chosen = np.argsort(rank, axis=1)[:, : 2 if self.faults.echo == 'dual' else 1].T
        brightest = np.where(echo_of == chosen[..., None], power, 0).argmax(axis=-1)
        return Echoes(ranges[beams, chosen], ends.labels[beams, brightest])


def _sub_rays(directions: np.ndarray, divergence: float) -> np.ndarray:
    """Return (n, k, 3) unit vectors across the footprints of n beams, the middle one first."""
    azimuths = np.arctan2(directions[:, 1], directions[:, 0])
    left = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros_like(azimuths)])
    off_axis = _RADII * divergence / 2
    aside = np.sin(off_axis)
    pattern = np.column_stack([np.cos(off_axis), aside * np.cos(_ANGLES), aside * np.sin(_ANGLES)])
    return pattern @ np.stack([directions, left, np.cross(directions, left)], axis=1)


def _group(ranges: np.ndarray, surfaces: np.ndarray) -> np.ndarray:
    """Number the echoes of each beam from the nearest, and return that number for each sub-ray.

    A slanted surface gives one long echo. Two surfaces merge unless `EDGE_STEP` lies between.
    """
    by_range = np.arange(len(ranges))[:, None], np.argsort(ranges, axis=1)
    ranges, surfaces = ranges[by_range], surfaces[by_range]
    begins = np.zeros(ranges.shape, bool)
    begins[:, 1:] = (ranges[:, 1:] > ranges[:, :-1] + EDGE_STEP) & (np.diff(surfaces) != 0)
    echo_of = np.empty(ranges.shape, int)
    echo_of[by_range] = begins.cumsum(axis=1)
    return echo_of
