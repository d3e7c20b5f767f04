"""`fit_sphere` and `fit_ellipsoid`: check what the user gave, and choose the model from it."""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import state
from hyperfit_ros.fitting.cold import solve_cold, solve_near
from hyperfit_ros.fitting.model import COSINE_KAPPA, NO_ORIGIN, Guess, Model, Solution, result
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.verdict import fewest_points, judge
from hyperfit_ros.limits import MAX_CLOUD_POINTS

_FOLLOWED = 0.7
"""A fit from `init` stands without a cold search if it keeps this share of the earlier inliers."""


def fit_sphere(
    points: Any,
    *,
    origin: Any = None,
    radius: Any = None,
    mu: Any = None,
    kappa: float | None = None,
    noise: str | None = None,
    robust: bool = True,
    init: Fit | None = None,
) -> SphereFit:
    """Fit a circle, sphere or hypersphere by expectation maximisation.

    Args:
        points: (n, d) or (rows, columns, 3). Non-finite rows, and rows at `origin`, are ignored.
        origin: The sensor's position, for 3-D points. It selects beam noise and the cosine law.
        radius: A known radius, or (min, max) for an estimated one.
        mu, kappa: The von Mises-Fisher prior on where the points lie. What is not given comes from
            `origin`, or else from the data. `kappa=0` is the uniform prior.
        noise: 'beam', which needs `origin`, or 'isotropic'.
        robust: Whether some points may be outliers.
        init: An earlier fit to start from.

    Raises:
        FitError: The points support no sphere. The message says why.
    """
    size = Size(True) if radius is None else Size.of(radius=radius)
    return cast(SphereFit, _fit(points, size, origin, mu, kappa, noise, robust, init))


def fit_ellipsoid(
    points: Any,
    *,
    origin: Any = None,
    semi_axes: Any = None,
    semi_axis_range: Any = None,
    mu: Any = None,
    kappa: float | None = None,
    noise: str | None = None,
    robust: bool = True,
    init: Fit | None = None,
) -> EllipsoidFit:
    """Fit an ellipse or ellipsoid, in time linear in the points. See `fit_sphere`.

    Args:
        semi_axes: Known semi-axes, so that only the pose is fitted.
        semi_axis_range: (min, max) for each estimated one.
    """
    given = semi_axes is not None or semi_axis_range is not None
    size = Size.of(semi_axes=semi_axes, semi_axis_range=semi_axis_range) if given else Size(False)
    fit = cast(EllipsoidFit, _fit(points, size, origin, mu, kappa, noise, robust, init))
    return fit if init is None else fit.aligned(init.rotation)


def _fit(
    points: Any,
    size: Size,
    origin: Any,
    mu: Any,
    kappa: float | None,
    noise: str | None,
    robust: bool,
    init: Fit | None,
) -> Fit:
    cloud = _as_cloud(points)
    d = cloud.shape[-1]
    size.bounds(d)
    model = choose_model(size, d, origin, mu, kappa, noise, robust)
    usable = _usable(cloud, model.origin)
    if len(usable) < fewest_points(model, d):
        found = f'too few points: {len(usable)}' if len(usable) else 'no points that are finite'
        raise FitError(f'{found}, and it takes at least {fewest_points(model, d)} points')
    solution = None if init is None else _follow(model, usable, init)
    return result(model, solution or solve_cold(model, usable), usable)


def _follow(model: Model, points: Array, init: Fit) -> Solution | None:
    """Fit from an earlier fit, or return None if the shape is no longer there."""
    if not isinstance(init, Fit) or len(init.center) != points.shape[1]:
        raise ValueError(f'init must be an earlier fit to {points.shape[1]}-D points, got {init!r}')
    if model.prior == state.FREE:
        model = model._replace(m=init.kappa * init.mu)
    round_start = model.size.is_sphere or isinstance(init, SphereFit)
    shape = float(init.semi_axes.mean()) if round_start else init.shape
    share = init.inliers / len(init.weights)
    lateral = max(init.sigma_lateral, 0.5 * init.sigma_range)
    guess = Guess(init.center, shape, init.sigma_range, min(1 - share, 0.3), lateral)
    try:
        solution = solve_near(model, points, guess)
        judge(model, solution, points)
    except FitError:
        return None
    enough = _FOLLOWED * min(init.inliers, share * len(points))
    return solution if solution.weights.sum() >= enough else None


def _as_cloud(points: Any) -> Array:
    cloud = np.asarray(points)
    if cloud.size == 0 and cloud.ndim == 1:
        return cloud.reshape(0, 3)
    organised = cloud.ndim == 3 and cloud.shape[2] == 3
    if not (organised or (cloud.ndim == 2 and cloud.shape[1] > 1)) or cloud.dtype.kind not in 'fiu':
        raise ValueError(
            'points must be numbers of shape (n, d) with d >= 2, or (rows, columns, 3), '
            f'got {cloud.dtype} of shape {cloud.shape}'
        )
    if cloud.size > MAX_CLOUD_POINTS * cloud.shape[-1]:
        count = cloud.size // cloud.shape[-1]
        raise ValueError(f'{count:,} points are more than the limit of {MAX_CLOUD_POINTS:,}')
    return cloud


def _usable(cloud: Array, origin: Array) -> Array:
    """Return the finite rows that are not at the origin, as a new float64 array."""
    keep = np.isfinite(cloud)
    if origin.size:
        away = cloud != (origin.astype(cloud.dtype) if cloud.dtype.kind == 'f' else origin)
        keep[..., 0] &= away[..., 0] | away[..., 1] | away[..., 2]
    if keep.all():
        return np.array(cloud, dtype=float, order='C').reshape(-1, cloud.shape[-1])
    return np.ascontiguousarray(cloud[keep.all(axis=-1)], dtype=float)


def _vector(name: str, value: Any, d: int) -> Array:
    vector = np.array(value, dtype=float)
    if vector.shape != (d,) or not np.isfinite(vector).all():
        raise ValueError(f'{name} must be {d} finite numbers, got {value!r}')
    return vector


def choose_model(
    size: Size, d: int, origin: Any, mu: Any, kappa: float | None, noise: str | None, robust: bool
) -> Model:
    """Turn the arguments of `fit_sphere` into a model."""
    if noise not in (None, 'beam', 'isotropic'):
        raise ValueError(f"noise must be 'beam' or 'isotropic', got {noise!r}")
    if origin is None and noise == 'beam':
        raise ValueError("noise='beam' needs the sensor's origin")
    if origin is not None and d != 3:
        raise ValueError(f'origin needs 3-D points, got {d}-D ones')
    if kappa is not None and not 0 <= kappa < math.inf:
        raise ValueError(f'kappa must be zero or positive, got {kappa!r}')
    sensor = NO_ORIGIN if origin is None else _vector('origin', origin, d)
    m = None
    if mu is not None:
        direction = _vector('mu', mu, d)
        if not direction.any():
            raise ValueError('mu must be a direction, got zeros')
        prior = state.FREE_KAPPA if kappa is None and origin is None else state.FIXED
        m = direction / np.linalg.norm(direction) * (COSINE_KAPPA if kappa is None else kappa)
    elif kappa == 0:
        prior = state.FIXED
    elif origin is None and kappa is None:
        prior = state.FREE
    else:
        from_sensor = state.COSINE if kappa is None else state.TOWARDS_SENSOR
        prior = state.FREE_MU if origin is None else from_sensor
        m = np.eye(d)[-1] * (kappa or COSINE_KAPPA)
    return Model(size, sensor, prior, m, origin is not None and noise != 'isotropic', bool(robust))
