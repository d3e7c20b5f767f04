"""The shape c + A u as kernels hold it, and a Newton step on it that respects the size's bounds.

A = R diag(axes) Rᵀ. Steps are taken along those axes. They change the centre, then the radius or
the semi-axes, then an ellipsoid's entries of A above the diagonal, row by row. A model's further
parameters come after those.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from hyperfit_ros.algebra import diagonalise, factorise, solve
from hyperfit_ros.jit import Array, Record, record, subkernel

_LONGEST_MOVE = 0.5
"""The longest step, in semi-axes. A quadratic model of the objective means little farther away."""
_LEAST_VARIANCE_RATIO = 0.05
"""How far one step may shrink a noise variance, lest points be shed before the shape moves."""
LEAST_NOISE = 1e-6
"""Radii. Below it, rounding swamps the likelihood of exact data."""


@cache
def shape_record(d: int) -> np.dtype:
    """Return the record of a shape in up to d dimensions."""
    return record(
        dimension=int,
        is_sphere=bool,
        center=(float, d),
        axes=(float, d),  # ascending
        rotation=(float, (d, d)),
        least=(float, d),  # the bounds on `axes`, which are equal for a given size
        greatest=(float, d),
        work=(float, (d, d)),
    )


@cache
def equations_record(n: int) -> np.dtype:
    """Return the record of Newton's equations in up to n parameters."""
    return record(
        count=int,
        gradient=(float, n),
        information=(float, (n, n)),  # its lower triangle
        down=(float, n),  # how far each parameter may move; both are zero for a fixed one
        up=(float, n),
        step=(float, n),
        held=(np.uint8, n),  # whether the step leaves a parameter fixed or at a bound
        factor=(float, (n, n)),
        covariance=(float, (n, n)),
    )


@subkernel
def count_parameters(shape: Record) -> int:
    d = shape.dimension
    return d + (1 if shape.is_sphere else d * (d + 1) // 2)


@subkernel
def count_sizes(shape: Record) -> int:
    return 1 if shape.is_sphere else shape.dimension


@subkernel
def bound_step(shape: Record, equations: Record) -> None:
    """Let every parameter move freely, but for the size."""
    d, row = shape.dimension, 2 * shape.dimension
    for j in range(equations.count):
        equations.down[j], equations.up[j] = -math.inf, math.inf
    for j in range(count_sizes(shape)):
        equations.down[d + j] = shape.least[j] - shape.axes[j]
        equations.up[d + j] = shape.greatest[j] - shape.axes[j]
        for k in range(j + 1, count_sizes(shape)):
            if shape.least[j] >= shape.greatest[k]:  # equal given axes leave no turn to find
                equations.down[row] = equations.up[row] = 0.0
            row += 1


@subkernel
def _factorise_free(equations: Record) -> bool:
    """Factor the information of the parameters that are not held."""
    held, factor = equations.held, equations.factor
    for j in range(equations.count):
        for k in range(j):
            factor[j, k] = 0.0 if held[j] or held[k] else equations.information[j, k]
        factor[j, j] = 1.0 if held[j] else equations.information[j, j]
    return factorise(factor, equations.count)


@subkernel
def newton_step(equations: Record) -> float:
    """Fill in the step, and return its squared length in deviations; NaN if there is none.

    A parameter that would pass a bound stops there, and the others allow for that.
    """
    n, step, held, stopped = (
        equations.count,
        equations.step,
        equations.held,
        equations.covariance[0],
    )
    for j in range(n):
        held[j], stopped[j] = equations.down[j] >= equations.up[j], 0.0
    for _ in range(n + 1):
        if not _factorise_free(equations):
            return math.nan
        for j in range(n):
            step[j] = equations.gradient[j]
            for k in range(n):
                step[j] -= equations.information[max(j, k), min(j, k)] * stopped[k]
            step[j] = stopped[j] if held[j] else step[j]
        solve(equations.factor, n, step)
        worst, excess = -1, 0.0
        for j in range(n):
            over = max(equations.down[j] - step[j], step[j] - equations.up[j], 0.0)
            if not held[j] and over * over * equations.information[j, j] > excess:
                worst, excess = j, over * over * equations.information[j, j]
        if worst < 0:
            break
        held[worst] = True
        stopped[worst] = min(max(step[worst], equations.down[worst]), equations.up[worst])
    length = 0.0
    for j in range(n):
        length += step[j] * equations.gradient[j]
    return abs(length)


@subkernel
def invert(shape: Record, equations: Record) -> bool:
    """Fill in the covariance, with zeros for the held parameters. False if it is singular.

    Its rows for the centre, and the step's, are turned from the shape's axes into the frame's.
    """
    if not _factorise_free(equations):
        return False
    for j in range(equations.count):
        column = equations.covariance[j]
        for k in range(equations.count):
            column[k] = 1.0 if j == k and not equations.held[j] else 0.0
        solve(equations.factor, equations.count, column)
        _to_frame(shape, column)
    for j in range(equations.count):
        _to_frame(shape, equations.covariance[:, j])
    _to_frame(shape, equations.step)
    return True


@subkernel
def _to_frame(shape: Record, vector: Array) -> None:
    own = shape.work[0]
    for j in range(shape.dimension):
        own[j], vector[j] = vector[j], 0.0
    for j in range(shape.dimension):
        for k in range(shape.dimension):
            vector[k] += shape.rotation[k, j] * own[j]


@subkernel
def safe_share(shape: Record, equations: Record) -> float:
    """Return the share of the step that keeps it within `_LONGEST_MOVE`."""
    d, square = shape.dimension, 0.0
    for j in range(
        count_parameters(shape)
    ):  # a norm that turning a round shape's axes leaves alone
        axis = shape.axes[j - d] if d <= j < 2 * d else shape.axes[0 if j < d else d - 1]
        square += (1.0 if j < 2 * d else 2.0) * (equations.step[j] / axis) ** 2
    return _LONGEST_MOVE / max(math.sqrt(square), _LONGEST_MOVE)


@subkernel
def move_shape(shape: Record, equations: Record, share: float) -> None:
    """Take this share of the step."""
    d, step, matrix = shape.dimension, equations.step, shape.work
    row = 2 * d
    for j in range(d):
        for k in range(d):
            shape.center[k] += share * shape.rotation[k, j] * step[j]
        matrix[j, j] = shape.axes[j] + share * step[d if shape.is_sphere else d + j]
        for k in range(j + 1, count_sizes(shape)):
            matrix[j, k] = matrix[k, j] = share * step[row]
            row += 1
    if not shape.is_sphere:
        diagonalise(matrix, d, shape.rotation)
    for j in range(d):
        shape.axes[j] = min(max(matrix[j, j], shape.least[j]), shape.greatest[j])


@subkernel
def log_deviation_step(step: float) -> float:
    """Correct a Newton step in log σ: it is exact for the variance, not for its logarithm."""
    return 0.5 * math.log(max(1.0 + 2.0 * step, _LEAST_VARIANCE_RATIO))
