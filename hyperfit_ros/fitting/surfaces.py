"""Quick least-squares spheres and cylinders, which propose starts and stand as rivals.

A surface is one vector: centre (d), radius, axis (d). A sphere's axis is zero.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array, factorise, solve
from hyperfit_ros.jit import subkernel


@subkernel
def measure(y: Array, count: int, surface: Array, rows: Array) -> None:
    """Fill `rows` with each point's normal (d), a one, its height along the axis, its distance."""
    d = y.shape[0]
    height, distance = rows[d + 1], rows[d + 2]
    for i in range(count):
        height[i], distance[i] = 0.0, 1e-300
    for j in range(d):
        centre, axis = surface[j], surface[d + 1 + j]
        for i in range(count if axis else 0):
            height[i] += (y[j, i] - centre) * axis
    for j in range(d):
        centre, axis = surface[j], surface[d + 1 + j]
        for i in range(count):
            rows[j, i] = y[j, i] - centre - height[i] * axis
            distance[i] += rows[j, i] ** 2
    radius = surface[d]
    for i in range(count):
        length = math.sqrt(distance[i])
        rows[d, i], distance[i] = 1.0 / length, length - radius
    for j in range(d):
        for i in range(count):
            rows[j, i] *= rows[d, i]
    for i in range(count):
        rows[d, i] = 1.0


@subkernel
def improve(rows: Array, weights: Array, count: int, free: Array, surface: Array) -> None:
    """Take one damped Gauss-Newton step on the `free` entries, from `measure`'s rows."""
    size, d = free.size, rows.shape[0] - 3
    work = np.empty((size + 2, size))
    right, step = work[size], work[size + 1]
    for j in range(size):  # an axis entry's row is the normal's, times the height
        first, first_lever = rows[j % (d + 1)], rows[d + 1 if j > d else d]
        for k in range(j + 2):
            second = rows[k % (d + 1) if k <= j else d + 2]
            second_lever = rows[d + 1 if d < k <= j else d]
            total = 0.0
            for i in range(count):
                total += weights[i] * first[i] * first_lever[i] * second[i] * second_lever[i]
            if k <= j:
                work[j, k] = total
            else:
                right[j] = total
    for j in range(size):
        work[j, j] += 1e-5 * work[d, d] + 1e-300
    if factorise(work, free, work):
        solve(work, free, right, step)
        length = 0.0
        for j in range(size):
            surface[j] += step[j]
            length += surface[j] ** 2 if j > d else 0.0
        for j in range(d + 1, size):
            surface[j] /= math.sqrt(length)
