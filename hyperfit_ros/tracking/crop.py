"""Cut the points in every gate out of a cloud's own bytes, in one pass."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.jit import kernel, subkernel
from hyperfit_ros.tracking.gates import (
    EXTENT,
    GUARD_LINES,
    PATH,
    STOP,
    THIRDS,
    WHEN,
    WIDTH,
    WINDOW,
    owner,
    place,
    settle,
    third,
)
from hyperfit_ros.tracking.returns import Clock, is_return, time_at
from hyperfit_ros.tracking.strided import (
    COLUMNS,
    ROWS,
    Layout,
    point_at,
    value_at,
)

GRID = 32
"""Cells along x and y of the table that says which parts of the scene hold a gate."""
FLAT_LINE = 16
"""Points that count as a line of an unorganised cloud, which is often in firing or ring order."""
FLAT_SHARE = 0.35
"""A target whose window is more of such a cloud shows that it is in some other order."""


@subkernel
def _cell(value: float, lowest: float, cells_per_metre: float) -> int:
    return max(0, min(int((value - lowest) * cells_per_metre), GRID - 1))


@subkernel
def _candidates(
    cloud: Layout, block: tuple[int, int, int, int], bounds: np.ndarray, grid: np.ndarray,
    hits: np.ndarray, count: int,
) -> int:  # fmt: skip
    """Append the points of a block of rows and columns that lie in a marked cell of the grid."""
    x0, y0, z0 = bounds[-1, 0], bounds[-1, 1], bounds[-1, 2]
    x1, y1, z1 = bounds[-1, 3], bounds[-1, 4], bounds[-1, 5]
    x_mid, x_half = (x0 + x1) / 2, (x1 - x0) / 2
    per_x, per_y = GRID / (x1 - x0), GRID / (y1 - y0)
    for row in range(block[0], block[1]):
        for column in range(block[2], block[3]):
            if abs(value_at(cloud, row, column) - x_mid) <= x_half:
                x, y, z = point_at(cloud, row, column)
                inside = (y0 <= y) & (y <= y1) & (z0 <= z) & (z <= z1)
                if inside and grid[_cell(x, x0, per_x) * GRID + _cell(y, y0, per_y)]:
                    hits[count, 0], hits[count, 1] = row, column
                    count += 1
    return count


@subkernel
def _mark(
    gates: np.ndarray, bounds: np.ndarray, grid: np.ndarray, wanted: np.ndarray
) -> tuple[int, int]:
    """Mark the gates' cells of the grid and their windows' lines. Return the range of those lines.

    The range is empty if a gate has no window.
    """
    x0, y0, lines = bounds[-1, 0], bounds[-1, 1], len(wanted)
    per_x, per_y = GRID / (bounds[-1, 3] - x0), GRID / (bounds[-1, 4] - y0)
    first, end, blind = lines, 0, False
    for g in range(len(gates)):
        for i in range(_cell(bounds[g, 0], x0, per_x), _cell(bounds[g, 3], x0, per_x) + 1):
            for j in range(_cell(bounds[g, 1], y0, per_y), _cell(bounds[g, 4], y0, per_y) + 1):
                grid[i * GRID + j] = 1
        blind |= gates[g, WINDOW + 1] == 0
        line = int(gates[g, WINDOW]) % lines
        for _ in range(int(gates[g, WINDOW + 1])):
            wanted[line], first, end = 1, min(first, line), max(end, line + 1)
            line = line + 1 if line + 1 < lines else 0
    return first, 0 if blind else end


@subkernel
def _sort(
    cloud: Layout, times: Layout, clock: Clock, origin: np.ndarray, gates: np.ndarray,
    hits: np.ndarray, count: int, wanted: np.ndarray,
) -> bool:  # fmt: skip
    """Give each candidate to its gate. Tell whether all their points lie well inside `wanted`."""
    lines = len(wanted)
    for g in range(len(gates)):
        for k in range(THIRDS, WIDTH):
            gates[g, k] = 0
        gates[g, EXTENT] = -1
    for h in range(count):
        row, column = hits[h, 0], hits[h, 1]
        x, y, z = point_at(cloud, row, column)
        elapsed = time_at(times, clock, row, column) - clock[2]
        g = owner(gates, x, y, z, elapsed) if is_return(x, y, z, origin) else -1
        hits[h, 2] = g
        if g >= 0:
            part = third(clock, elapsed)
            gates[g, THIRDS + part] += 1
            gates[g, THIRDS + 3 + part] += elapsed
            line = row if cloud[ROWS] > cloud[COLUMNS] else column // _line_width(cloud)
            if gates[g, EXTENT] < 0:
                gates[g, EXTENT] = line
            away = line - gates[g, EXTENT]
            away += lines * (int(away < -lines / 2) - int(away > lines / 2))
            gates[g, EXTENT + 1] = min(gates[g, EXTENT + 1], away)
            gates[g, EXTENT + 2] = max(gates[g, EXTENT + 2], away)
    complete = True
    for g in range(len(gates)):
        before = int(gates[g, EXTENT] + gates[g, EXTENT + 1] - GUARD_LINES) % lines
        after = int(gates[g, EXTENT] + gates[g, EXTENT + 2] + GUARD_LINES) % lines
        complete &= gates[g, EXTENT] >= 0 and wanted[before] != 0 and wanted[after] != 0
    return complete


@subkernel
def _line_width(cloud: Layout) -> int:
    return FLAT_LINE if cloud[ROWS] == 1 else 1


@kernel
def crop(
    cloud: Layout, times: Layout, clock: Clock, origin: np.ndarray, poses: np.ndarray,
    gates: np.ndarray, hits: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the points in each gate, one gate after another, with their smear undone.

    A point measured at t becomes p - (s(t) - s(WHEN)). `poses` are the sensor's at the sweep's
    start and end. `hits` is scratch space, three integers for each point of the cloud.
    Windows count lines along the cloud's longer side, and wrap round. If they do not hold all
    of every gate's points, the whole cloud is read.
    """
    rows, columns, width = cloud[ROWS], cloud[COLUMNS], _line_width(cloud)
    lines = max(rows, (columns + width - 1) // width, 1)
    bounds = np.empty((len(gates) + 1, 6))
    place(gates, poses, clock, bounds)
    marks = np.zeros(GRID * GRID + lines, np.uint8)
    wanted = marks[GRID * GRID :]
    line, end = _mark(gates, bounds, marks, wanted)
    count = 0 * rows  # not a literal 0, for which Numba would compile the callees twice
    while line < end:
        stop = line
        while stop < end and wanted[stop]:
            stop += 1
        if stop > line:
            block = (0, rows, line * width, min(stop * width, columns))
            if rows > columns:
                block = (line, stop, 0, columns)
            count = _candidates(cloud, block, bounds, marks, hits, count)
        line = stop + 1
    if not (end and _sort(cloud, times, clock, origin, gates, hits, count, wanted)):
        count = _candidates(cloud, (0, rows, 0, columns), bounds, marks, hits, 0 * rows)
        _sort(cloud, times, clock, origin, gates, hits, count, wanted)

    total = 0
    for g in range(len(gates)):
        gates[g, STOP] = total
        total += settle(gates[g], clock, rows == 1)
        if rows == 1 and gates[g, WINDOW + 1] > FLAT_SHARE * lines:
            gates[g, WINDOW + 1] = 0
    points = np.empty((total, 3))
    for h in range(count):
        row, column, g = hits[h, 0], hits[h, 1], hits[h, 2]
        offset = time_at(times, clock, row, column)
        if g >= 0 and gates[g, THIRDS + third(clock, offset - clock[2])] > 0:
            x, y, z = point_at(cloud, row, column)
            i, dt = int(gates[g, STOP]), offset - gates[g, WHEN]
            points[i, 0] = x - dt * gates[g, PATH + 3]
            points[i, 1] = y - dt * gates[g, PATH + 4]
            points[i, 2] = z - dt * gates[g, PATH + 5]
            gates[g, STOP] += 1
    return points
