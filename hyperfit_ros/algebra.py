"""Linear algebra on a few numbers inside kernels, where a LAPACK call costs more than the work."""

from __future__ import annotations

import math

from hyperfit_ros.jit import Array, subkernel

Vector = tuple[float, float, float]


@subkernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subkernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subkernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@subkernel
def added(a: Vector, b: Vector, factor: float) -> Vector:
    """Return a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@subkernel
def read(array: Array) -> Vector:
    return array[0], array[1], array[2]


@subkernel
def write(array: Array, a: Vector) -> None:
    array[0], array[1], array[2] = a


@subkernel
def turned(rotation: Array, a: Vector) -> Vector:
    """Return R a."""
    return (
        rotation[0, 0] * a[0] + rotation[0, 1] * a[1] + rotation[0, 2] * a[2],
        rotation[1, 0] * a[0] + rotation[1, 1] * a[1] + rotation[1, 2] * a[2],
        rotation[2, 0] * a[0] + rotation[2, 1] * a[1] + rotation[2, 2] * a[2],
    )


@subkernel
def turned_back(rotation: Array, a: Vector) -> Vector:
    """Return Rᵀ a."""
    return (
        rotation[0, 0] * a[0] + rotation[1, 0] * a[1] + rotation[2, 0] * a[2],
        rotation[0, 1] * a[0] + rotation[1, 1] * a[1] + rotation[2, 1] * a[2],
        rotation[0, 2] * a[0] + rotation[1, 2] * a[1] + rotation[2, 2] * a[2],
    )


@subkernel
def invert_three(matrix: Array) -> None:
    """Replace a symmetric 3 x 3 matrix by its inverse."""
    a, b, c = read(matrix[0]), read(matrix[1]), read(matrix[2])
    factor = 1.0 / dot(a, cross(b, c))
    write(matrix[0], scaled(cross(b, c), factor))
    write(matrix[1], scaled(cross(c, a), factor))
    write(matrix[2], scaled(cross(a, b), factor))


@subkernel
def factorise(matrix: Array, size: int) -> bool:
    """Replace a matrix's lower triangle by its Cholesky factor L. False unless it is definite."""
    for j in range(size):
        for k in range(j + 1):
            entry = matrix[j, k]
            for i in range(k):
                entry -= matrix[j, i] * matrix[k, i]
            if k < j:
                matrix[j, k] = entry / matrix[k, k]
            elif entry > 1e-14 * abs(matrix[j, j]):
                matrix[j, j] = math.sqrt(entry)
            else:
                return False
    return True


@subkernel
def solve(factor: Array, size: int, x: Array) -> None:
    """Replace x by (L Lᵀ)⁻¹ x."""
    for j in range(size):
        entry = x[j]
        for k in range(j):
            entry -= factor[j, k] * x[k]
        x[j] = entry / factor[j, j]
    for back in range(size):
        j = size - 1 - back
        entry = x[j]
        for k in range(j + 1, size):
            entry -= factor[k, j] * x[k]
        x[j] = entry / factor[j, j]


@subkernel
def diagonalise(matrix: Array, size: int, vectors: Array) -> None:
    """Turn a symmetric matrix until it is diagonal and ascending, and `vectors`' columns with it.

    These are Jacobi rotations, so nearly diagonal input turns the vectors little.
    """
    for _ in range(30):
        done = True
        for j in range(size):
            for k in range(j + 1, size):
                gap, tiny = matrix[k, k] - matrix[j, j], 1e-14 * abs(matrix[k, k])
                if abs(matrix[j, k]) > tiny or gap < -tiny:
                    done, angle = False, 0.5 * math.atan2(2.0 * matrix[j, k], gap)
                    cos, sin = math.cos(angle), math.sin(angle)
                    for i in range(size):
                        a, b = matrix[i, j], matrix[i, k]
                        matrix[i, j], matrix[i, k] = cos * a - sin * b, sin * a + cos * b
                        a, b = vectors[i, j], vectors[i, k]
                        vectors[i, j], vectors[i, k] = cos * a - sin * b, sin * a + cos * b
                    for i in range(size):
                        a, b = matrix[j, i], matrix[k, i]
                        matrix[j, i], matrix[k, i] = cos * a - sin * b, sin * a + cos * b
        if done:
            break
