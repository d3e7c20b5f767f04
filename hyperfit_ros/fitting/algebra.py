"""Linear algebra on a few numbers, inside kernels, where LAPACK's call costs more than the work."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.jit import subkernel

Array = np.ndarray


@subkernel
def copy(source: Array, target: Array) -> None:
    for j in range(source.size):
        target[j] = source[j]


@subkernel
def factorise(matrix: Array, free: Array, lower: Array) -> bool:
    """Cholesky-factor the `free` rows of a matrix's lower triangle; False unless it is definite."""
    for j in range(free.size):
        for k in range(j + 1):
            if free[j] and free[k]:
                entry = matrix[j, k]
                for i in range(k):
                    entry -= lower[j, i] * lower[k, i]
                if j > k:
                    lower[j, k] = entry / lower[k, k]
                elif entry > 1e-14 * abs(matrix[j, j]):
                    lower[j, j] = math.sqrt(entry)
                else:
                    return False
            else:
                lower[j, k] = 1.0 if j == k else 0.0
    return True


@subkernel
def solve(lower: Array, free: Array, right: Array, x: Array) -> None:
    """Solve with a factor from `factorise`. Entries that are not `free` come out as zero."""
    size = free.size
    for j in range(size):
        entry = right[j] if free[j] else 0.0
        for k in range(j):
            entry -= lower[j, k] * x[k]
        x[j] = entry / lower[j, j]
    for back in range(size):
        j = size - 1 - back
        entry = x[j]
        for k in range(j + 1, size):
            entry -= lower[k, j] * x[k]
        x[j] = entry / lower[j, j]


@subkernel
def diagonalise(flat: Array, values: Array, vectors: Array) -> None:
    """Turn `vectors` by Jacobi rotations into a symmetric matrix's eigenvectors, ascending."""
    d = values.size
    for _ in range(30):
        turned = False
        for j in range(d):
            for k in range(j + 1, d):
                first = second = mixed = 0.0
                for row in range(d):
                    for column in range(d):
                        entry = flat[row * d + column]
                        first += vectors[row, j] * entry * vectors[column, j]
                        second += vectors[row, k] * entry * vectors[column, k]
                        mixed += vectors[row, j] * entry * vectors[column, k]
                values[j], values[k] = first, second
                tiny = 1e-14 * (abs(first) + abs(second))
                if abs(mixed) > tiny or first > second + tiny:
                    turned = True
                    angle = 0.5 * math.atan2(2.0 * mixed, second - first)
                    cos, sin = math.cos(angle), math.sin(angle)
                    for row in range(d):
                        a, b = vectors[row, j], vectors[row, k]
                        vectors[row, j], vectors[row, k] = cos * a - sin * b, sin * a + cos * b
        if not turned:
            break
