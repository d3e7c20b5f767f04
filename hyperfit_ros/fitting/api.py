"""`fit_sphere` and `fit_ellipsoid`: check what the user gave, and choose the model from it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import state
from hyperfit_ros.fitting.cold import solve_cold
from hyperfit_ros.fitting.model import COSINE_KAPPA, NO_ORIGIN, Guess, Model
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.starts import solve_near
from hyperfit_ros.fitting.verdict import judge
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
    if origin is not None and d != 3:
        raise ValueError(f'origin needs 3-D points, got {d}-D ones')
    sensor = NO_ORIGIN if origin is None else _vector('origin', origin, d)
    direction = None if mu is None else tuple(_vector('mu', mu, d).tolist())
    model = _model(
        size,
        d,
        origin is not None,
        direction,
        None if kappa is None else float(kappa),
        noise,
        bool(robust),
    )
    usable = _usable(cloud, sensor)
    if len(usable) < model.fewest_points:
        found = f'too few points: {len(usable)}' if len(usable) else 'no points that are finite'
        raise FitError(f'{found}, and it takes at least {model.fewest_points} points')
    followed = None if init is None else _follow(model, usable, sensor, init)
    return followed or solve_cold(model, usable, sensor)


def _follow(model: Model, points: Array, origin: Array, init: Fit) -> Fit | None:
    """Fit from an earlier fit, or return None if the shape is no longer there."""
    if not isinstance(init, Fit) or len(init.center) != model.d:
        raise ValueError(f'init must be an earlier fit to {model.d}-D points, got {init!r}')
    share = init.inliers / len(init.weights)
    guess = Guess.of(init)
    if model.size.is_sphere:
        guess = guess._replace(shape=float(init.semi_axes.mean()))
    try:
        fit = solve_near(model, points, origin, guess)
        judge(model, fit, origin)
    except FitError:
        return None
    return fit if fit.inliers >= _FOLLOWED * min(init.inliers, share * len(points)) else None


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


@lru_cache(maxsize=256)
def _model(
    size: Size,
    d: int,
    seen: bool,
    mu: tuple[float, ...] | None,
    kappa: float | None,
    noise: str | None,
    robust: bool,
) -> Model:
    """Turn the arguments of `fit_sphere` into a model. `seen` says that the origin is known."""
    size.bounds(d)
    if noise not in (None, 'beam', 'isotropic'):
        raise ValueError(f"noise must be 'beam' or 'isotropic', got {noise!r}")
    if noise == 'beam' and not seen:
        raise ValueError("noise='beam' needs the sensor's origin")
    if kappa is not None and not 0 <= kappa < math.inf:
        raise ValueError(f'kappa must be zero or positive, got {kappa!r}')
    if mu is not None and not any(mu):
        raise ValueError('mu must be a direction, got zeros')
    if mu is not None or kappa == 0:
        prior = state.FREE_KAPPA if kappa is None and not seen else state.FIXED
    elif seen:
        prior = state.COSINE if kappa is None else state.TOWARDS_SENSOR
    else:
        prior = state.FREE if kappa is None else state.FREE_MU
    direction = mu or (0.0,) * (d - 1) + (1.0,)
    length = (COSINE_KAPPA if kappa is None else kappa) / math.hypot(*direction)
    m = () if prior == state.FREE else tuple(length * entry for entry in direction)
    return Model(size, d, prior, m, seen and noise != 'isotropic', robust)
