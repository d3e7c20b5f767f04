"""Where to look: the front of a convex target is nearer to the sensor than all around it."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.jit import kernel
from hyperfit_ros.tracking.detection.rays import Rays

# A seed is the nearest point within this many radii. A hand or a floor is farther from the front.
_NEIGHBOURHOOD = 0.6
# Odd multipliers that spread a voxel's three indices over a 64-bit key.
_KEY_X, _KEY_Y, _KEY_Z = 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9


# A surface that is flat over this many radii holds no target. Flat means: within a multiple of
# the scan's usual roughness, which is kept between two limits, in radii.
_STRETCH, _FLAT_FACTOR, _FLAT_LIMITS = 3.2, 1.8, (0.1, 0.45)
# With fewer flat stretches the usual roughness is not known, and there is no time to save.
_MANY_STRETCHES = 30


def find_seeds(rays: Rays, radius: float) -> tuple[np.ndarray, float]:
    """Return the points (m, 3) that could be the front of a ball of about this radius.

    Also returns the range noise of the scan's flat surfaces: infinity if there are too few.
    """
    stretches, roughness = np.empty((rays.starts.size, 2), np.int64), np.empty(rays.starts.size)
    count = _cut_rows(rays, radius, stretches, roughness)
    stretches, roughness = stretches[:count], roughness[:count]
    smooth = roughness[roughness < _FLAT_LIMITS[1]]
    usual = math.inf
    if len(smooth) >= _MANY_STRETCHES:
        usual = float(np.median(smooth))
        stretches = stretches[roughness > np.clip(_FLAT_FACTOR * usual, *_FLAT_LIMITS)]
    size = int(np.diff(stretches).sum()) + 1
    table = np.zeros(2 << size.bit_length(), np.int32)
    keys, nearest = np.empty(size, np.int64), np.empty((size, 4))
    count = _local_minima(rays.beams, stretches, _NEIGHBOURHOOD * radius, table, keys, nearest)
    return nearest[keys[:count], :3], usual * radius


@kernel
def _cut_rows(rays: Rays, radius: float, stretches: np.ndarray, roughness: np.ndarray) -> int:
    """Cut the grid's rows into stretches of rays, and write each one's RMS distance from a plane.

    On a plane, the inverse range w is linear in the direction (u, v); all three are in radii.
    A surface that ends or has a gap within its stretch gets infinity.
    """
    beams, _, starts, grid = rays
    columns, count = starts.shape[1] - 1, 0
    for row in range(len(starts)):
        column = 0
        while column < columns:
            begin = starts[row, column]
            if begin == starts[row, column + 1]:
                column += 1
                continue
            x, y, z, length = beams[begin, 0], beams[begin, 1], beams[begin, 2], beams[begin, 3]
            level, scale = math.sqrt(x * x + y * y) + 1e-9, length / radius
            columns_per_radius = grid[1] * level / ((abs(x) + abs(y) + 1e-9) ** 2 * scale)
            unbroken = True
            for _ in range(int(min(_STRETCH * columns_per_radius + 1, columns - column))):
                unbroken &= starts[row, column] < starts[row, column + 1]
                column += 1
            end = starts[row, column]
            cos, sin = x * scale / level, y * scale / level
            su = sv = sw = uu = uv = vv = uw = vw = ww = span = 0.0
            for i in range(begin, end):
                u, v = beams[i, 1] * cos - beams[i, 0] * sin, (beams[i, 2] - z) * scale
                w = (length - beams[i, 3]) / beams[i, 3] * scale
                su, sv, sw = su + u, sv + v, sw + w
                uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                uw, vw, ww = uw + u * w, vw + v * w, ww + w * w
                span = max(span, u if abs(w) < 10 else 0.0)
            n = end - begin
            stretches[count, 0], stretches[count, 1], roughness[count] = begin, end, np.inf
            if unbroken and n > 5 and span > 2.4:
                uu, uv, vv = uu - su * su / n, uv - su * sv / n, vv - sv * sv / n + 1e-4
                uw, vw, ww = uw - su * sw / n, vw - sv * sw / n, ww - sw * sw / n
                explained = (uw * uw * vv - 2 * uw * vw * uv + vw * vw * uu) / (uu * vv - uv * uv)
                roughness[count] = math.sqrt(max(ww - explained, 0.0) / (n - 3))
            count += 1
    return count


@kernel
def _local_minima(
    beams: np.ndarray,
    stretches: np.ndarray,
    side: float,
    table: np.ndarray,
    keys: np.ndarray,
    nearest: np.ndarray,
) -> int:
    """Keep each voxel's nearest point, then drop those with a nearer one within `side`.

    `table` is a hash table of voxel numbers, from 1. On return `keys` lists the voxels that stay.
    """
    mask, voxels = len(table) - 1, 0
    for stretch in range(len(stretches)):
        for i in range(stretches[stretch, 0], stretches[stretch, 1]):
            length = np.float64(beams[i, 3])
            x, y, z = beams[i, 0] * length, beams[i, 1] * length, beams[i, 2] * length
            key = math.floor(x / side) * _KEY_X + math.floor(y / side) * _KEY_Y
            key += math.floor(z / side) * _KEY_Z
            slot = (key >> 36) & mask
            while table[slot] and keys[table[slot]] != key:
                slot = (slot + 1) & mask
            voxel = table[slot]
            if not voxel:
                voxels += 1
                table[slot], keys[voxels] = voxels, key
                voxel = voxels
            elif nearest[voxel, 3] <= length:
                continue
            nearest[voxel, 0], nearest[voxel, 1], nearest[voxel, 2] = x, y, z
            nearest[voxel, 3] = length
    for voxel in range(1, voxels + 1):
        x, y, z, length = nearest[voxel, 0], nearest[voxel, 1], nearest[voxel, 2], nearest[voxel, 3]
        step_x = -_KEY_X if x > 0 else _KEY_X
        step_y = -_KEY_Y if y > 0 else _KEY_Y
        step_z = -_KEY_Z if z > 0 else _KEY_Z
        # Only the seven voxels towards the sensor can hold much nearer points.
        for corner in range(1, 8):
            key = keys[voxel] + (corner & 1) * step_x + (corner >> 1 & 1) * step_y
            key += (corner >> 2) * step_z
            slot = (key >> 36) & mask
            while table[slot] and keys[table[slot]] != key:
                slot = (slot + 1) & mask
            other = table[slot]
            if other and abs(nearest[other, 3]) < length:
                dx, dy, dz = nearest[other, 0] - x, nearest[other, 1] - y, nearest[other, 2] - z
                if dx * dx + dy * dy + dz * dz < 1.5 * side * side:
                    nearest[voxel, 3] = -length
                    break
    count = 0
    for voxel in range(1, voxels + 1):
        if nearest[voxel, 3] > 0:
            keys[count] = voxel
            count += 1
    return count
