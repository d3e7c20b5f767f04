"""What the rays through and around a candidate say about it.

Lengths are in units of the candidate's size, in the (X, Y, DEPTH) coordinates of `look`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.jit import kernel, subkernel
from hyperfit_ros.tracking.detection.rays import DEPTH, Rays, X, Y, look


class Silhouette(NamedTuple):
    """The rays within the outline: one array per measure, with an entry per candidate."""

    hits: np.ndarray
    """Rays that end on the surface."""
    through: np.ndarray
    """Share of the unhidden rays in the core of the silhouette that end behind the surface."""
    touching: np.ndarray
    """Share of them that end just before it."""
    rim: np.ndarray
    """Share of the unhidden rays just inside the outline that end behind the candidate."""
    hidden: np.ndarray
    """Share of the rays in the silhouette that end well before it."""
    spread: np.ndarray
    """Mean square distance of the rays that it stops from its axis: 0.5 if they fill it."""
    breadth: np.ndarray
    """Standard deviation of the hits across their narrowest direction: 0.5 if they fill it."""
    filled: np.ndarray
    """Share of twelve equal parts of the silhouette that hold their due of the hits."""
    roughness: np.ndarray
    """Scatter of the hits' depths that is not shared with their neighbours."""
    misfit: np.ndarray
    """Error of the hits' depths that is shared, beyond what chance explains."""


class Outline(NamedTuple):
    """The rays just beyond the outline, likewise."""

    joined: np.ndarray
    """Share of them that end level with the candidate's front, on the side where it is largest."""
    shaft: np.ndarray
    """Share that end on a bar as thick as the candidate, on the side where it is largest."""
    free: np.ndarray
    """Share that end behind the candidate's centre, or nowhere."""
    clear: np.ndarray
    """Share that are seen to end behind it."""
    spill: np.ndarray
    """Share of the very next ones that end beside the candidate or just before it."""
    bulge: np.ndarray
    """How far the surface lies before the candidate's, where it runs into a joined side."""


class Candidates(NamedTuple):
    """Shapes c + A u, around a sensor at the origin."""

    centers: np.ndarray
    shapes: np.ndarray
    noises: np.ndarray
    """Range noise over size."""

    def take(self, chosen: np.ndarray) -> Candidates:
        return Candidates(*(column[chosen] for column in self))

    def frames(self) -> np.ndarray:
        return np.ascontiguousarray(np.linalg.inv(self.shapes))

    def extents(self) -> np.ndarray:
        """Return a close upper bound on each one's longest semi-axis (Gershgorin's)."""
        return np.sqrt(np.abs(self.shapes @ self.shapes.swapaxes(1, 2)).sum(axis=2).max(axis=1))


# Rays that judge a fit, and how far out the next ring is looked for.
_SAMPLE, _REACH = 1500, 2.6
# Beams have width and sketches are rough, so rays from _CORE to _BEYOND prove little.
_CORE, _BEYOND = 0.82, 1.12
# The outline is probed on this many sides, in strips of this half-width, with flanks beyond.
_SIDES, _STRIP, _FLANK = 12, 0.7, 1.4
# Three quarters of the area of a strip, and of the ring next to the outline, in silhouettes.
_STRIP_DUE, _RIM_DUE = 0.15, 0.4
# Four inner and eight outer parts of the silhouette, all of one area. Their sums and the sides
# share a scratch table.
_PARTS = _SIDES


def silhouette(rays: Rays, candidates: Candidates, sample: int = _SAMPLE) -> Silhouette:
    return Silhouette(*_table(rays, candidates, len(Silhouette._fields), 1.0, sample))


def outline(rays: Rays, candidates: Candidates, sample: int = _SAMPLE) -> Outline:
    return Outline(*_table(rays, candidates, len(Outline._fields), _REACH, sample))


def _table(rays: Rays, candidates: Candidates, rows: int, reach: float, sample: int) -> np.ndarray:
    table = np.zeros((rows, len(candidates.centers)))
    shapes = candidates.centers, candidates.frames(), candidates.extents(), candidates.noises
    _measure(rays, *shapes, reach, table, np.empty((sample, 4)), np.empty((_PARTS, 3)))
    return table


@kernel
def _measure(
    rays: Rays,
    centers: np.ndarray,
    frames: np.ndarray,
    extents: np.ndarray,
    noises: np.ndarray,
    reach: float,
    table: np.ndarray,
    seen: np.ndarray,
    parts: np.ndarray,
) -> None:
    for k in range(len(centers)):
        count, stride = look(rays, centers[k], frames[k], extents[k], reach, seen)
        if reach > 1:
            around = _outline(seen[:count], noises[k], parts[:, 0])
            for i in range(len(table)):
                table[i, k] = around[i]
        else:
            measures = _inside(seen[:count], noises[k], parts) + _surface(parts)
            for i in range(len(table)):
                table[i, k] = measures[i]
            table[0, k] *= stride


@subkernel
def _inside(
    seen: np.ndarray, noise: float, parts: np.ndarray
) -> tuple[float, float, float, float, float, float, float]:
    """Sort the rays in the silhouette, and sum the hits' errors (1, e, e²) in each part."""
    for part in range(_PARTS):
        parts[part, 0] = parts[part, 1] = parts[part, 2] = 0.0
    tolerance = min(max(3 * noise, 0.2), 0.9)
    hits = core = through = touching = rim = missed = hidden = stopped = 0
    spread = sx = sy = sxx = sxy = syy = 0.0
    for i in range(len(seen)):
        x, y, depth = seen[i, X], seen[i, Y], seen[i, DEPTH]
        aside = x * x + y * y
        if aside >= 1:
            continue
        error = depth + math.sqrt(1 - aside)
        hit = abs(error) < tolerance or abs(aside + depth * depth - 1) < 0.16
        if hit or error < 0 or depth < 0.3:
            stopped, spread = stopped + 1, spread + aside
        if error < -1 - tolerance / 2:
            hidden += 1
            continue
        if aside < _CORE**2:
            core += 1
            through += not hit and error > 0
            touching += not hit and error < 0
        else:
            rim, missed = rim + 1, missed + (depth > 1)
        if hit:
            hits, sx, sy = hits + 1, sx + x, sy + y
            sxx, sxy, syy = sxx + x * x, sxy + x * y, syy + y * y
            if aside < 0.8 and depth < tolerance:
                part = 2 * (x > 0) + (y > 0)
                if aside > 0.8 / 3:
                    part += 4 + 4 * (abs(x) > abs(y))
                parts[part, 0] += 1
                parts[part, 1] += error
                parts[part, 2] += error * error
    n = max(hits, 1)
    sxx, sxy, syy = (sxx - sx * sx / n) / n, (sxy - sx * sy / n) / n, (syy - sy * sy / n) / n
    narrowest = (sxx + syy) / 2 - math.sqrt((sxx - syy) ** 2 / 4 + sxy * sxy)
    return (
        float(hits),
        through / max(core, 1),
        touching / max(core, 1),
        missed / max(rim, 1),
        hidden / max(hidden + core + rim, 1),
        spread / max(stopped, 1),
        math.sqrt(max(narrowest, 0.0)),
    )


@subkernel
def _surface(parts: np.ndarray) -> tuple[float, float, float]:
    """Split the hits' errors into what lies within the parts and what lies between them."""
    total = within = between = 0.0
    used = filled = 0
    for part in range(_PARTS):
        if parts[part, 0]:
            shared = parts[part, 1] ** 2 / parts[part, 0]
            total, used = total + parts[part, 0], used + 1
            within, between = within + parts[part, 2] - shared, between + shared
    for part in range(_PARTS):
        filled += parts[part, 0] > 0.35 * total / _PARTS
    if total < used + 4:
        return filled / _PARTS, math.sqrt((within + between) / max(total, 1.0)), 0.0
    variance = max(within, 0.0) / (total - used)
    misfit = max(between - 1.8 * used * variance, 0.0) / total
    return filled / _PARTS, math.sqrt(variance), math.sqrt(misfit)


@subkernel
def _outline(seen: np.ndarray, noise: float, bars: np.ndarray) -> tuple[float, ...]:
    """Follow a strip outwards on each side to the first rays there, however sparse the rings.

    Rays into the sky or cropped away are missing, so shares are of no fewer rays than are due.
    """
    inside = next_rays = spill = 0
    for i in range(len(seen)):
        aside, depth = seen[i, X] ** 2 + seen[i, Y] ** 2, seen[i, DEPTH]
        inside += aside < 1
        if 1.07**2 < aside < 1.3**2 and depth > -1.5:
            next_rays, spill = next_rays + 1, spill + (depth < 0.4)
    joined = shaft = blocked = clear = bulge = 0.0
    for side in range(_SIDES):
        cos, sin = math.cos(side * math.tau / _SIDES), math.sin(side * math.tau / _SIDES)
        first, ahead = _REACH, 0.0
        count = level = passing = within = beside = flat = bar = wide = 0
        for i in range(len(seen)):
            out, aside = cos * seen[i, X] + sin * seen[i, Y], seen[i, X] ** 2 + seen[i, Y] ** 2
            beyond = (out > 0) & (aside - out * out < _STRIP**2) & (aside > _BEYOND**2)
            first = min(first, out if beyond else _REACH)
        for i in range(len(seen)):
            out, aside = cos * seen[i, X] + sin * seen[i, Y], seen[i, X] ** 2 + seen[i, Y] ** 2
            depth, across = seen[i, DEPTH], aside - out * out
            wide += (across > _FLANK**2) & (-2 < depth < 0.8)
            if not 0.5 < out < max(first + 0.3, 1.5):
                continue
            is_level = -1.5 - 0.2 * out < depth < -0.3
            # A bar may slant towards the sensor or away from it.
            on_bar = -1.2 - 0.7 * out < depth < min(1.1 * out - 0.6, 1.2)
            if across > _FLANK**2 and out > first - 0.1:
                beside, flat = beside + 1, flat + is_level
            elif across < _STRIP**2 and aside > _BEYOND**2:
                count, level, passing = count + 1, level + is_level, passing + (depth > 0.3)
                bar += on_bar
            elif across < _STRIP**2 and aside > 0.6 and depth > -1.6:
                within += 1
                ahead -= min(depth, 0.2) + math.sqrt(max(1 - aside, 0.0))
        due = max(count, _STRIP_DUE * inside, 1.0)
        # What runs on to both sides as well is more likely a floor than a part of the candidate.
        joined = max(joined, level / (due + 1) * (1 - 0.4 * flat / (beside + 1)))
        bars[side] = max(bar / due - min(0.4 * wide / due, 0.5), 0.0)
        blocked, clear = blocked + (count - passing) / due, clear + passing / due
        if level > 0.5 * due:
            bulge = max(bulge, (ahead - noise * math.sqrt(within)) / within if within else 1.0)
    # A ring on the floor behind the candidate shows on two opposite sides, and a bar on one.
    for side in range(_SIDES):
        shaft = max(shaft, bars[side] - 0.6 * bars[side - _SIDES // 2])
    spilled = spill / (max(next_rays, _RIM_DUE * inside) + 2)
    return joined, shaft, 1 - blocked / _SIDES, clear / _SIDES, spilled, bulge
