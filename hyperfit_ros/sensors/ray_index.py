"""A whole scan sorted into cells by direction, so that the rays near any line are found at once.

The grid spans azimuth (columns) and the sine of elevation (rows) about the axis that the rays
point along least, which for a spinning LIDAR is the axis that it spins about.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.algebra import Vector, dot, scaled, turned_back
from hyperfit_ros.jit import Array, Record, kernel, new, record, subkernel
from hyperfit_ros.sensors.patch import NO_RAY, add_ray, open_patch
from hyperfit_ros.sensors.scan import Scan, is_return, ray_at

_RAYS_PER_CELL, _FEWEST_CELLS = 4, 1024

RETURN = record(x=np.float32, y=np.float32, z=np.float32, range=np.float32, next=np.int32)
"""Each point's unit direction and range, which is 0 for no return, and its cell's next point."""
CELL = record(first=np.int32, count=np.int32, middle=np.int32, range=np.float32, off=np.float32)
"""A cell's list of points, and the one nearest its middle, with its range and squared distance."""
GRID = record(
    frame=(float, (3, 3)),  # its axes in the cloud's frame, as columns
    moments=(float, (4, 3)),  # the directions' second moments, then their sum
    rows=int,
    columns=int,
    lowest_azimuth=float,
    columns_per_radian=float,
    lowest_sine=float,
    rows_per_sine=float,
)


class RayIndex(NamedTuple):
    scan: Record
    grid: Record
    cells: Array
    returns: Array
    size: int
    """Points that are real returns."""


class Block(NamedTuple):
    """The cells that a cone touches. Columns past the last one wrap round."""

    first_row: int
    last_row: int
    first_column: int
    last_column: int


def index_rays(scan: Scan) -> RayIndex:
    grid, returns = new(GRID), np.empty(scan.size, RETURN)
    count = _read_directions(scan.record, grid, returns)
    axes = np.linalg.eigh(grid['moments'][:3])[1]
    pole, forward = axes[:, 0], axes[:, 2] * math.copysign(1, axes[:, 2] @ grid['moments'][3])
    grid['frame'] = np.column_stack([forward, np.cross(pole, forward), pole])
    cells = np.zeros(max(count // _RAYS_PER_CELL, _FEWEST_CELLS), CELL)
    _fill_cells(grid, returns, np.empty((2, scan.size), np.float32), cells)
    return RayIndex(scan.record, grid, cells, returns, count)


def range_noise(index: RayIndex) -> float:
    """Estimate the range noise from second differences along the grid's rows; 0 in a small scan."""
    rows, columns = index.grid['rows'], index.grid['columns']
    ranges = index.cells['range'][: rows * columns].reshape(rows, columns)[:: 1 + rows // 16]
    left, middle, right = ranges[:, :-2], ranges[:, 1:-1], ranges[:, 2:]
    bends = np.abs(left - 2 * middle + right)[(left > 0) & (middle > 0) & (right > 0)]
    enough = len(bends) > _FEWEST_CELLS
    return float(np.median(bends)) / (0.6745 * math.sqrt(6)) if enough else 0.0


@kernel
def _read_directions(scan: Record, grid: Record, returns: Array) -> int:
    count = 0
    xx = yx = yy = zx = zy = zz = sum_x = sum_y = sum_z = 0.0
    for row in range(scan.rows):
        for column in range(scan.columns):
            ray, out = ray_at(scan, row, column), returns[row * scan.columns + column]
            out.x, out.y, out.z, out.range = 1.0, 0.0, 0.0, 0.0
            if is_return(ray) and dot(ray, ray) > 1e-30:
                length = math.sqrt(dot(ray, ray))
                x, y, z = scaled(ray, 1.0 / length)
                out.x, out.y, out.z, out.range = x, y, z, length
                xx, yx, yy, zx, zy = xx + x * x, yx + y * x, yy + y * y, zx + z * x, zy + z * y
                zz, sum_x, sum_y, sum_z, count = (
                    zz + z * z,
                    sum_x + x,
                    sum_y + y,
                    sum_z + z,
                    count + 1,
                )
    moments = grid.moments
    moments[0, 0], moments[1, 0], moments[1, 1] = xx, yx, yy
    moments[2, 0], moments[2, 1], moments[2, 2] = zx, zy, zz
    moments[3, 0], moments[3, 1], moments[3, 2] = sum_x, sum_y, sum_z
    return count


@subkernel
def _angles(grid: Record, direction: Vector) -> tuple[float, float]:
    """Return a unit direction's azimuth, to 0.1 degrees, and the sine of its elevation."""
    x, y, z = turned_back(grid.frame, direction)
    slope = (abs(y) - abs(x)) / (abs(y) + abs(x) + 1e-30)
    angle = math.pi / 4 + slope * (0.9953 + slope * slope * (-0.2887 + 0.0788 * slope * slope))
    return math.copysign(angle if x > 0.0 else math.pi - angle, y), z


@kernel
def _fill_cells(grid: Record, returns: Array, angles: Array, cells: Array) -> None:
    left, right, low, high = math.pi, -math.pi, 1.0, -1.0
    for i in range(len(returns)):
        ray = returns[i]
        azimuth, sine = _angles(grid, (np.float64(ray.x), np.float64(ray.y), np.float64(ray.z)))
        angles[0, i], angles[1, i] = azimuth, sine
        if ray.range > 0.0:
            left, right = min(left, azimuth), max(right, azimuth)
            low, high = min(low, sine), max(high, sine)
    width, height = max(right - left, 0.0) + 2e-6, max(high - low, 0.0) + 2e-6
    grid.rows = rows = min(int(math.sqrt(len(cells) * height / width)) + 1, len(cells))
    grid.columns = columns = len(cells) // rows
    grid.lowest_azimuth, grid.columns_per_radian = left - 1e-6, columns / width
    grid.lowest_sine, grid.rows_per_sine = low - 1e-6, rows / height
    for i in range(len(returns)):
        if returns[i].range > 0.0:
            across = (angles[0, i] - grid.lowest_azimuth) * grid.columns_per_radian
            up = (angles[1, i] - grid.lowest_sine) * grid.rows_per_sine
            cell = cells[int(up) * columns + int(across)]
            off = (across - int(across) - 0.5) ** 2 + (up - int(up) - 0.5) ** 2
            returns[i].next = cell.first if cell.count else NO_RAY
            if cell.count == 0 or off < cell.off:
                cell.middle, cell.range, cell.off = i, returns[i].range, off
            cell.first, cell.count = i, cell.count + 1


@subkernel
def block_around(grid: Record, direction: Vector, sine: float) -> Block:
    """Return the cells within the angle that has this sine of a unit direction."""
    azimuth, height = _angles(grid, direction)
    sine, level = min(sine, 1.0), math.sqrt(max(1.0 - height * height, 0.0))
    cosine = math.sqrt(1.0 - sine * sine)
    low = height * cosine - level * sine if height > -cosine else -1.0
    high = height * cosine + level * sine if height < cosine else 1.0
    first_row = int(max((low - grid.lowest_sine) * grid.rows_per_sine, 0.0))
    last_row = int(min((high - grid.lowest_sine) * grid.rows_per_sine, grid.rows - 1.0))
    first, last = 0, grid.columns - 1
    if sine < 0.99 * level:
        half = 1.01 * math.asin(sine / level)
        start = azimuth - half + (2.0 * math.pi if azimuth - half < -math.pi else 0.0)
        end = azimuth + half - (2.0 * math.pi if azimuth + half > math.pi else 0.0)
        first = int(min(max((start - grid.lowest_azimuth) * grid.columns_per_radian, 0.0), last))
        last = int(min(max((end - grid.lowest_azimuth) * grid.columns_per_radian, 0.0), last))
        if end < start:
            last = min(last, first - 1) + grid.columns
    return Block(first_row, last_row, first, last)


@subkernel
def cell_at(grid: Record, cells: Array, row: int, column: int) -> Record:
    return cells[row * grid.columns + (column if column < grid.columns else column - grid.columns)]


@kernel
def gather(
    index: RayIndex,
    place: Vector,
    scale: float,
    reach: float,
    most: int,
    patch: Record,
    rays: Array,
) -> None:
    """Fill a patch with the rays that pass within `reach` of a place, relative to the sensor.

    If they are many more than `most`, only evenly spread ones are taken.
    """
    open_patch(patch, place, scale, reach)
    distance = patch.distance * scale
    if not 0.0 < distance < 1e15:
        return
    block = block_around(index.grid, scaled(place, 1.0 / distance), reach / distance)
    total = filled = rows = 0
    for row in range(block.first_row, block.last_row + 1):
        count, cells = _count_row(index, block, row)
        total, filled, rows = total + count, filled + cells, rows + (count > 0)
    # Thinning takes one ray from a cell, and skips cells. It spares rows where rings are sparse.
    thinned = total > 3 * most and 2 * filled > most
    row_stride = max(round(rows / math.sqrt(most)), 1) if thinned else 1
    stride = max(round(filled / row_stride / most), 1) if thinned else 1
    patch.thinning, rows = total * row_stride * stride / filled if thinned else 1.0, 0
    for row in range(block.first_row, block.last_row + 1):
        if row_stride > 1:
            rows += _count_row(index, block, row)[0] > 0
        for column in range(block.first_column, block.last_column + 1, stride):
            cell = cell_at(index.grid, index.cells, row, column)
            source = cell.middle if thinned else cell.first
            taken = int(cell.count > 0 and rows % row_stride == 0) if thinned else cell.count
            for _ in range(taken):
                point = ray_at(
                    index.scan, source // index.scan.columns, source % index.scan.columns
                )
                add_ray(patch, rays, point, (0.0, 0.0, 0.0), int(source))
                source = index.returns[source].next


@subkernel
def _count_row(index: RayIndex, block: Block, row: int) -> tuple[int, int]:
    """Return the rays in one row of a block, and its cells that have any."""
    total = filled = 0
    for column in range(block.first_column, block.last_column + 1):
        count = cell_at(index.grid, index.cells, row, column).count
        total, filled = total + count, filled + (count > 0)
    return total, filled
