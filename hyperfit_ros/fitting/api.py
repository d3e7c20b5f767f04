"""`fit_sphere` and `fit_ellipsoid`: check what the user gave, and choose the model from it."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting.beam.cold import fit_in_scan
from hyperfit_ros.fitting.beam.measure import COSINE_KAPPA
from hyperfit_ros.fitting.beam.search import Searcher
from hyperfit_ros.fitting.results import EllipsoidFit, Fit, SphereFit
from hyperfit_ros.fitting.shell import state
from hyperfit_ros.fitting.shell.cold import fit_cold, fit_from
from hyperfit_ros.fitting.shell.few_points import fit_few
from hyperfit_ros.fitting.shell.model import Guess, Model
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.jit import Array
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.sensors.scan import Scan, unmasked

_FOLLOWED = 0.7
"""A fit from `init` stands without a cold search if it keeps this share of the earlier inliers."""
_ANY_SPHERE, _ANY_ELLIPSOID = Size(True), Size(False)


def fit_sphere(
    points: Any,
    *,
    origin: Any = None,
    radius: Any = None,
    rings: Any = None,
    lidar: LidarModel | None = None,
    mu: Any = None,
    kappa: float | None = None,
    noise: str | None = None,
    robust: bool = True,
    init: Fit | None = None,
) -> SphereFit:
    """Fit a circle, sphere or hypersphere by expectation maximisation.

    Args:
        points: (n, d) or (rows, columns, 3). Rows that are masked, not finite or at `origin` are
            ignored.
        origin: The sensor's position, for 3-D points. It selects the beam model.
        radius: A known radius, or (min, max) for an estimated one.
        rings: Each point's ring, if a spinning LIDAR's driver gives one.
        lidar: What has been learned of the sensor. It needs `origin`.
        mu, kappa: A von Mises-Fisher prior on where the points lie, under isotropic noise. What is
            not given comes from `origin`, or else from the data. `kappa=0` is the uniform prior.
        noise: 'beam', which needs `origin`, or 'isotropic'.
        robust: Whether some points may be outliers.
        init: An earlier fit to start from.

    Raises:
        FitError: The points support no sphere. The message says why.
    """
    size = _ANY_SPHERE if radius is None else Size.of(radius=radius)
    return cast(SphereFit, _fit(points, size, origin, rings, lidar, mu, kappa, noise, robust, init))


def fit_ellipsoid(
    points: Any,
    *,
    origin: Any = None,
    semi_axes: Any = None,
    semi_axis_range: Any = None,
    rings: Any = None,
    lidar: LidarModel | None = None,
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
    size = _ANY_ELLIPSOID
    if semi_axes is not None or semi_axis_range is not None:
        size = Size.of(semi_axes=semi_axes, semi_axis_range=semi_axis_range)
    fit = cast(
        EllipsoidFit, _fit(points, size, origin, rings, lidar, mu, kappa, noise, robust, init)
    )
    return fit if init is None else fit.aligned(init.rotation)


def _fit(
    points: Any,
    size: Size,
    origin: Any,
    rings: Any,
    lidar: LidarModel | None,
    mu: Any,
    kappa: float | None,
    noise: str | None,
    robust: bool,
    init: Fit | None,
) -> Fit:
    cloud = _as_points(points)
    d = cloud.shape[-1]
    if origin is not None and d != 3:
        raise ValueError(f'origin needs 3-D points, got {d}-D ones')
    if lidar is not None and origin is None:
        raise ValueError("lidar needs the sensor's origin")
    if init is not None and not (isinstance(init, Fit) and len(init.center) == d):
        raise ValueError(f'init must be an earlier fit to {d}-D points, got {init!r}')
    sensor = () if origin is None else _vector('origin', origin, d)
    direction = () if mu is None else _vector('mu', mu, d)
    kappa = None if kappa is None else float(kappa)
    model = _model(size, d, sensor, direction, kappa, noise, bool(robust))
    usable, kept = _usable(cloud, sensor)
    if len(usable) < model.fewest_points:
        return fit_few(model, usable)
    if not sensor:
        fit = (init and _follow(model, usable, init)) or fit_cold(model, usable)
        return fit.noting(_fourth_column(d)) if d > 3 else fit

    searcher = Searcher.of(Scan(cloud, sensor, rings=rings), lidar)
    given_prior = mu is not None or kappa is not None
    if noise == 'beam' or (noise is None and not given_prior):
        fit, sources = fit_in_scan(searcher, usable, size, model.robust, init)
        fit = fit.over(usable, sources if kept is None else kept.cumsum()[sources] - 1)
        unused = "mu and kappa have no effect on the beam model, which knows each ray's direction"
        return fit.noting(unused) if given_prior else fit
    with suppress(FitError):  # the beam model is the better one at finding a target in a scan
        start = init or fit_in_scan(searcher, usable, size, True, None).fit
        return fit_from(model, usable, Guess.of(start))
    return fit_cold(model, usable)


def _follow(model: Model, points: Array, init: Fit) -> Fit | None:
    """Fit from an earlier fit, or return None if the shape is no longer there."""
    guess = Guess.of(init)
    if model.size.is_sphere:
        guess = guess._replace(shape=float(init.semi_axes.mean()))
    try:
        fit = fit_from(model, points, guess)
    except FitError:
        return None
    expected = init.inliers * min(1, len(points) / len(init.weights))
    return fit if fit.inliers >= _FOLLOWED * expected else None


def _fourth_column(d: int) -> str:
    return f'this is a fit in {d} dimensions; if only x, y and z are meant, pass points[:, :3]'


def _as_points(points: Any) -> Array:
    cloud = unmasked(points)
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


def _usable(cloud: Array, origin: tuple[float, ...]) -> tuple[Array, Array | None]:
    """Return the finite rows that are not at the origin as a new float64 array, and their mask."""
    keep = np.isfinite(cloud)
    if origin:
        away = cloud != np.array(origin, cloud.dtype if cloud.dtype.kind == 'f' else float)
        keep[..., 0] &= away[..., 0] | away[..., 1] | away[..., 2]
    if np.count_nonzero(keep) == keep.size:
        return np.array(cloud, dtype=float, order='C').reshape(-1, cloud.shape[-1]), None
    kept = keep.all(axis=-1)
    return np.ascontiguousarray(cloud[kept], dtype=float), kept


def _vector(name: str, value: Any, d: int) -> tuple[float, ...]:
    vector = np.array(value, dtype=float)
    if vector.shape != (d,) or not np.isfinite(vector).all():
        raise ValueError(f'{name} must be {d} finite numbers, got {value!r}')
    return tuple(vector.tolist())


@lru_cache(maxsize=256)
def _model(
    size: Size,
    d: int,
    origin: tuple[float, ...],
    mu: tuple[float, ...],
    kappa: float | None,
    noise: str | None,
    robust: bool,
) -> Model:
    """Check the arguments of `fit_sphere`, and return the shell model that they describe."""
    size.bounds(d)
    if not size.is_sphere and d > state.MOST_ELLIPSOID_DIMENSIONS:
        raise ValueError(
            f'an ellipsoid may have {state.MOST_ELLIPSOID_DIMENSIONS} dimensions, got {d}'
        )
    if noise not in (None, 'beam', 'isotropic'):
        raise ValueError(f"noise must be 'beam' or 'isotropic', got {noise!r}")
    if noise == 'beam' and not origin:
        raise ValueError("noise='beam' needs the sensor's origin")
    if kappa is not None and not 0 <= kappa < math.inf:
        raise ValueError(f'kappa must be zero or positive, got {kappa!r}')
    if mu and not any(mu):
        raise ValueError('mu must be a direction, got zeros')
    if mu or kappa == 0:
        kind = state.FREE_KAPPA if kappa is None and not origin else state.FIXED
    elif origin:
        kind = state.TOWARDS_SENSOR
    else:
        kind = state.FREE if kappa is None else state.FREE_MU
    direction = mu or (0.0,) * (d - 1) + (1.0,)
    length = (COSINE_KAPPA if kappa is None else kappa) / math.hypot(*direction)
    prior = () if kind == state.FREE else tuple(length * entry for entry in direction)
    return Model(size, d, kind, prior, origin, robust)
