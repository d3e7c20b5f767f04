"""Algebraic and geometric least squares for spheres (any dimension) and ellipsoids (3-D)."""

from __future__ import annotations

import numpy as np
from scipy.optimize import least_squares

from benchmarks.peers.estimates import Ellipsoid, Sphere, symmetric_power

# The usual widths, in standard deviations, for 95% efficiency under Gaussian noise.
_WIDTHS = {'huber': 1.345, 'tukey': 4.685}
_MAD_TO_SIGMA = 1.4826
_SCALE_ROUNDS = 10
_UPPER = np.triu_indices(3)


def algebraic_sphere(points: np.ndarray) -> Sphere:
    """Kasa's fit, which is linear in the centre and in r² - |c|²."""
    mean = points.mean(axis=0)
    z = points - mean
    design = np.column_stack([2 * z, np.ones(len(z))])
    *center, rest = np.linalg.lstsq(design, np.sum(z**2, axis=1), rcond=None)[0]
    return Sphere(mean + center, np.sqrt(rest + np.sum(np.square(center))))


def geometric_sphere(points: np.ndarray) -> Sphere:
    """Minimise squared distances to the surface with SciPy, from the algebraic fit."""

    def residuals(theta: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - theta[1:], axis=1) - theta[0]

    def jacobian(theta: np.ndarray) -> np.ndarray:
        z = points - theta[1:]
        return -np.column_stack([np.ones(len(z)), z / np.linalg.norm(z, axis=1, keepdims=True)])

    start = algebraic_sphere(points)
    theta = least_squares(residuals, [start.radius, *start.center], jacobian, method='lm').x
    return Sphere(theta[1:], theta[0])


def algebraic_ellipsoid(points: np.ndarray) -> Ellipsoid:
    """Fit a quadric under the constraint k J - I² = 1, after Li and Griffiths.

    I is the trace of the quadratic part and J the sum of its principal 2 x 2 minors. k = 4 always
    gives an ellipsoid but excludes long ones, so the largest k that still gives one is taken.
    """
    mean, scale = points.mean(axis=0), points.std(axis=0).max()
    x, y, z = ((points - mean) / scale).T
    quadratic = np.column_stack([x * x, y * y, z * z, 2 * y * z, 2 * x * z, 2 * x * y])
    linear = np.column_stack([2 * x, 2 * y, 2 * z, np.ones_like(x)])
    elimination = -np.linalg.lstsq(linear, quadratic, rcond=None)[0]
    reduced = quadratic + linear @ elimination
    scatter = reduced.T @ reduced
    for k in 2.0 ** np.arange(14, 1, -1):
        constraint = -k * np.eye(6)
        constraint[:3, :3] = k / 2 * (1 - np.eye(3)) - 1
        values, vectors = np.linalg.eig(np.linalg.solve(constraint, scatter))
        v = vectors[:, np.argmax(values.real)].real
        v *= np.sign(v[:3].sum())
        form = v.take([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
        if np.linalg.eigvalsh(form)[0] > 0:
            break
    *b, constant = elimination @ v
    center = -np.linalg.solve(form, b)
    shape = symmetric_power(form / (center @ form @ center - constant), -0.5)
    return Ellipsoid(mean + scale * center, scale * shape)


def nearest_on_ellipsoid(
    points: np.ndarray, center: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's signed distance, and the unit vector u and the normal of its foot point."""
    axes, rotation = np.linalg.eigh(shape)
    y = (points - center) @ rotation
    # u = a y / (t + a²) has length 1 at the foot point. Newton's method on 1 / |u| - 1 rises
    # monotonically from the first t at which one component alone has length 1.
    t = np.max(np.abs(axes * y) - axes**2, axis=1, keepdims=True) + 1e-12 * axes[-1] ** 2
    for _ in range(30):
        u = axes * y / (t + axes**2)
        square = np.sum(u**2, axis=1, keepdims=True)
        if square.max() < 1 + 1e-10:
            break
        t += (np.sqrt(square) - 1) * square / np.sum(u**2 / (t + axes**2), axis=1, keepdims=True)
    normals = u / axes
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.sum((y - axes * u) * normals, axis=1), u @ rotation.T, normals @ rotation.T


def geometric_ellipsoid(
    points: np.ndarray, loss: str = 'linear', start: Ellipsoid | None = None
) -> Ellipsoid:
    """Minimise a 'linear', 'huber' or 'tukey' loss of the orthogonal distances with SciPy.

    The linear loss starts from the algebraic fit. The robust ones start from the median sphere,
    take their scale from the median distance, and are held to the data's extent. Each of the three
    lets them bear more outliers.
    """
    if start is None and loss != 'linear':
        middle = np.median(points, axis=0)
        start = Ellipsoid(middle, np.median(np.linalg.norm(points - middle, axis=1)) * np.eye(3))
    start = start or algebraic_ellipsoid(points)
    latest: dict[bytes, tuple] = {}

    def unpack(theta: np.ndarray) -> Ellipsoid:
        return Ellipsoid(theta[:3], theta.take([[3, 4, 5], [4, 6, 7], [5, 7, 8]]))

    def feet(theta: np.ndarray) -> tuple:
        if theta.tobytes() not in latest:
            latest.clear()
            latest[theta.tobytes()] = nearest_on_ellipsoid(points, *unpack(theta)[:2])
        return latest[theta.tobytes()]

    def jacobian(theta: np.ndarray) -> np.ndarray:
        _, u, normals = feet(theta)
        i, j = _UPPER
        by_shape = normals[:, i] * u[:, j] + (i != j) * normals[:, j] * u[:, i]
        return -np.column_stack([normals, by_shape])

    def solve(theta: np.ndarray, **options: object) -> np.ndarray:
        return least_squares(lambda t: feet(t)[0], theta, jacobian, max_nfev=50, **options).x

    theta = np.concatenate([start.center, start.shape[_UPPER]])
    if loss == 'linear':
        return unpack(solve(theta, method='lm'))
    extent = np.ptp(points, axis=0).max() / 2
    lower, upper = np.r_[points.min(axis=0), [-extent] * 6], np.r_[points.max(axis=0), [extent] * 6]
    theta = np.clip(theta, lower, upper)
    options = {'loss': _tukey if loss == 'tukey' else loss, 'bounds': (lower, upper), 'ftol': 1e-5}
    for _ in range(_SCALE_ROUNDS):
        width = _WIDTHS[loss] * _MAD_TO_SIGMA * np.median(np.abs(feet(theta)[0]))
        theta = solve(theta, f_scale=width, **options)
    return unpack(theta)


def _tukey(square: np.ndarray) -> np.ndarray:
    """The biweight and its slope. Leaving out its curvature makes the steps those of IRLS."""
    rest = np.maximum(1 - square, 0)
    return np.array([(1 - rest**3) / 3, rest**2, np.zeros_like(rest)])
