"""A scan as rays sorted by direction, so that those near any line of sight are found at once.

Nothing is assumed about the order of the points or the sensor's pattern.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.jit import kernel, subkernel
from hyperfit_ros.tracking.strided import COLUMNS, ROWS, Layout, layout_of, point_at

X, Y, DEPTH, INDEX = range(4)
"""Columns of what `look` writes."""

_RAYS_PER_CELL = 6
# Squared ranges must fit into float32.
_SHORTEST, _LONGEST = 1e-15, 1e15


class Rays(NamedTuple):
    """Rays in the order of a grid over bearing (columns) and the sine of elevation (rows)."""

    beams: np.ndarray
    """(n, 4) float32: unit direction and range."""
    sources: np.ndarray
    """(n,) each ray's flat index in the cloud."""
    starts: np.ndarray
    """(rows, columns + 1) index of each cell's first ray."""
    grid: tuple[float, float, float, float]
    """Lowest bearing, columns per bearing, lowest sine, rows per sine."""


def sort_rays(cloud: np.ndarray, origin: np.ndarray) -> Rays:
    """Index the finite points of a cloud, apart from those at `origin`."""
    count = cloud.size // 3
    # One block, because the allocator hands a single large block back without fresh page faults.
    block = np.empty(11 * count, np.float32)
    beams, sorted_beams = block[: 8 * count].reshape(2, count, 4)
    bearings = block[8 * count : 9 * count]
    sources, sorted_sources = block[9 * count :].view(np.int32).reshape(2, count)
    count, left, right, low, high = _read(layout_of(cloud), origin, beams, bearings, sources)
    width, height = max(right - left, 1e-6), max(high - low, 1e-6)
    cells = count // _RAYS_PER_CELL + 1
    rows = min(int(math.sqrt(cells * height / width / 2)) + 1, cells)
    columns = cells // rows
    grid = (left, 0.9999 * columns / width, low, 0.9999 * rows / height)
    starts = np.zeros((rows, columns + 1), np.int32)
    rays = Rays(sorted_beams[:count], sorted_sources[:count], starts, grid)
    _sort(beams, bearings, sources, rays)
    return rays


@subkernel
def _bearing(x: float, y: float) -> float:
    """Return a number in [-2, 2] that grows with atan2(y, x), at a fraction of its cost."""
    return math.copysign(1.0 - x / (abs(x) + abs(y) + 1e-300), y)


@kernel
def _read(
    layout: Layout, origin: np.ndarray, beams: np.ndarray, bearings: np.ndarray, sources: np.ndarray
) -> tuple[int, float, float, float, float]:
    count, left, right, low, high = 0, 2.0, -2.0, 1.0, -1.0
    for row in range(layout[ROWS]):
        for column in range(layout[COLUMNS]):
            x, y, z = point_at(layout, row, column)
            x, y, z = x - origin[0], y - origin[1], z - origin[2]
            length = math.sqrt(x * x + y * y + z * z)
            if _SHORTEST < length < _LONGEST:
                bearing, sine = _bearing(x, y), z / length
                beams[count, 0], beams[count, 1], beams[count, 2] = x / length, y / length, sine
                beams[count, 3], bearings[count] = length, bearing
                sources[count] = row * layout[COLUMNS] + column
                left, right = min(left, bearing), max(right, bearing)
                low, high = min(low, sine), max(high, sine)
                count += 1
    return count, left, right, low, high


@subkernel
def _cell(value: float, lowest: float, density: float, cells: int) -> int:
    return max(0, min(int((value - lowest) * density), cells - 1))


@kernel
def _sort(beams: np.ndarray, bearings: np.ndarray, sources: np.ndarray, rays: Rays) -> None:
    """Fill `rays` by a counting sort."""
    sorted_beams, sorted_sources, starts, grid = rays
    rows, columns = starts.shape[0], starts.shape[1] - 1
    for scatter in range(2):
        for i in range(len(sorted_sources)):
            row = _cell(np.float64(beams[i, 2]), grid[2], grid[3], rows)
            column = _cell(np.float64(bearings[i]), grid[0], grid[1], columns) + 1
            place = starts[row, column]
            starts[row, column] = place + 1
            if scatter:
                sorted_sources[place] = sources[i]
                for k in range(4):
                    sorted_beams[place, k] = beams[i, k]
        if not scatter:
            total = 0
            for row in range(rows):
                for column in range(columns + 1):
                    total, starts[row, column] = total + starts[row, column], total


@subkernel
def _face(center: np.ndarray, frame: np.ndarray) -> float:
    """Turn the map `frame` so that it takes `center` to (0, 0, distance); return the distance."""
    x = frame[0, 0] * center[0] + frame[0, 1] * center[1] + frame[0, 2] * center[2]
    y = frame[1, 0] * center[0] + frame[1, 1] * center[1] + frame[1, 2] * center[2]
    z = frame[2, 0] * center[0] + frame[2, 1] * center[1] + frame[2, 2] * center[2]
    level = math.sqrt(x * x + y * y)
    distance = math.sqrt(level * level + z * z)
    cos, sin = (x / level, y / level) if level > 0 else (1.0, 0.0)
    for k in range(3):
        ahead, up = cos * frame[0, k] + sin * frame[1, k], frame[2, k]
        frame[0, k] = sin * frame[0, k] - cos * frame[1, k]
        frame[1, k] = (level * up - z * ahead) / distance
        frame[2, k] = (level * ahead + z * up) / distance
    return distance


@kernel
def look(
    rays: Rays, center: np.ndarray, frame: np.ndarray, extent: float, reach: float, seen: np.ndarray
) -> tuple[int, int]:
    """Write the rays that pass within `reach` of a shape's centre into the rows of `seen`.

    `frame` maps the shape to a unit sphere, and is turned in place to face the sensor; `extent` is
    the longest semi-axis. A row holds where the ray passes the centre (X, Y), how far beyond that
    it ends (DEPTH), and its INDEX, so the shape's visible side is DEPTH = -sqrt(1 - X² - Y²).
    Returns the number of rows, and the stride by which rays were skipped to fit into `seen`.
    """
    beams, _, starts, grid = rays
    rows, columns = starts.shape[0], starts.shape[1] - 1
    distance = _face(center, frame)
    x, y, z = center[0], center[1], center[2]
    level, length = math.sqrt(x * x + y * y), math.sqrt(x * x + y * y + z * z)
    if not (distance > 1 and length < _LONGEST):
        return 0, 1
    sin = min(reach * extent / length, 1.0)
    cos = math.sqrt(1 - sin * sin)
    low = (z * cos - level * sin) / length if z > -cos * length else -1.0
    high = (z * cos + level * sin) / length if z < cos * length else 1.0
    bottom, top = _cell(low, grid[2], grid[3], rows), _cell(high, grid[2], grid[3], rows)
    # The columns are first..last, and 0..wrapped if the cone lies across the seam.
    first, last, wrapped = 0, columns, 0
    if sin * length < 0.99 * level:
        sin *= length / level
        cos = math.sqrt(1 - sin * sin)
        left = _bearing(x * cos + y * sin, y * cos - x * sin)
        right = _bearing(x * cos - y * sin, y * cos + x * sin)
        first = _cell(left, grid[0], grid[1], columns)
        last = _cell(right, grid[0], grid[1], columns) + 1
        if right < left:
            last, wrapped = columns, min(last, first)
    total = 0
    for row in range(bottom, top + 1):
        total += starts[row, last] - starts[row, first] + starts[row, wrapped] - starts[row, 0]
    stride = total // len(seen) + 1
    count, skip = 0, 0
    for part in range(2 * bottom, 2 * top + 2):
        begin, end = (0, wrapped) if part & 1 else (first, last)
        i, stop = starts[part >> 1, begin] + skip, starts[part >> 1, end]
        while i < stop:
            x = frame[0, 0] * beams[i, 0] + frame[0, 1] * beams[i, 1] + frame[0, 2] * beams[i, 2]
            y = frame[1, 0] * beams[i, 0] + frame[1, 1] * beams[i, 1] + frame[1, 2] * beams[i, 2]
            z = frame[2, 0] * beams[i, 0] + frame[2, 1] * beams[i, 1] + frame[2, 2] * beams[i, 2]
            length = math.sqrt(x * x + y * y + z * z)
            scale = distance / length
            seen[count, X], seen[count, Y] = x * scale, y * scale
            seen[count, DEPTH], seen[count, INDEX] = beams[i, 3] * length - z * scale, i
            count += ((x * x + y * y) * scale * scale < reach * reach) & (z > 0)
            i += stride
        skip = i - stop
    return count, stride


def rays_around(
    rays: Rays, center: np.ndarray, shape: np.ndarray, reach: float, most: int
) -> np.ndarray:
    """Return the rows that `look` writes for one shape A, evenly thinned to at most `most`."""
    seen = np.empty((min(most, len(rays.beams) + 1), 4))
    frame, extent = np.ascontiguousarray(np.linalg.inv(shape)), float(np.linalg.norm(shape, 2))
    return seen[: look(rays, center, frame, extent, reach, seen)[0]]
