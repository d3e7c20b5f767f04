"""Fits to a file that may or may not have its sensor at the origin.

The beam model is the more accurate one, but from a wrong origin it is biased by a tenth of the
radius or finds another shape altogether. So the origin counts only if the points face it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, Size

# Radians between the origin and the side on which the points lie, plus this over the root of their
# number for chance. Real scans show up to 0.09, and at 0.25 the beam model loses its lead.
_TILT, _TILT_BY_CHANCE = 0.12, 1.2
# The mean cosine of incidence is 2/3 from one viewpoint, and less when several views are merged.
_LEAST_MEAN_COSINE = 0.5
# A fit with less than this share of another's support has missed what the points show.
_LEAST_SUPPORT = 0.9
# Radii within which the two models' centres are those of one shape.
_SAME_PLACE = 0.2


class Result(NamedTuple):
    fit: Any
    """A SphereFit or an EllipsoidFit."""
    origin: np.ndarray | None
    """The sensor's position if the beam model was used, or None for the isotropic model."""


def surface_distances(fit: Fit, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's signed distance from the surface, to first order, and its unit vector u."""
    inverse = np.linalg.inv(fit.shape)
    u = (points - fit.center) @ inverse
    lengths = np.linalg.norm(u, axis=1)
    u[lengths == 0, 0] = 1.0
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    return (lengths - 1) / np.linalg.norm(u @ inverse, axis=1), u


def faces(fit: Fit, origin: np.ndarray) -> bool:
    """Whether the points on the fit's surface, inliers or not, lie as seen from `origin`."""
    towards = np.linalg.solve(fit.shape, origin - fit.center)
    distances, u = surface_distances(fit, fit.points)
    u = u[np.abs(distances) < 2.5 * fit.sigma_range]
    if np.linalg.norm(towards) <= 1 or not len(u):
        return False
    mean = u.mean(axis=0)
    cosine = mean @ towards / np.linalg.norm(towards)
    tilt = _TILT + _TILT_BY_CHANCE / math.sqrt(len(u))
    return bool(cosine > max(_LEAST_MEAN_COSINE, math.cos(tilt) * float(np.linalg.norm(mean))))


def fit_from_unknown_side(fit: Callable[..., Fit], points: np.ndarray, guess: np.ndarray) -> Result:
    """Fit with the sensor at `guess` if the points bear that out, or else with no sensor."""
    seen = None
    with suppress(FitError):
        seen = fit(points, origin=guess)
    if seen is None:
        return Result(fit(points), None)
    if not faces(seen, guess):
        # A floor that touches the shape adds points on one side, more so in a wider band of noise.
        neutral = fit(points)
        agree = math.dist(neutral.center, seen.center) < _SAME_PLACE * seen.semi_axes[0]
        return Result(seen, guess) if agree and faces(neutral, guess) else Result(neutral, None)
    # Seen from the wrong side, a part of a cap still fits a shape that faces the guess.
    try:
        neutral = fit(points)
    except FitError as refusal:
        try:
            opposite = fit(points, origin=2 * seen.center - guess)
        except FitError:
            return Result(seen, guess)
        if _explains_more(opposite, seen, 1.0):
            raise refusal from None
        return Result(seen, guess)
    if not faces(neutral, guess) and _explains_more(neutral, seen, _LEAST_SUPPORT):
        return Result(neutral, None)
    return Result(seen, guess)


def _explains_more(one: Fit, other: Fit, margin: float) -> bool:
    """Compare two fits by the points near their surfaces, which favours neither's model."""
    sigma = min(one.sigma_range, other.sigma_range)
    first, second = (
        np.exp(-0.5 * (surface_distances(fit, other.points)[0] / sigma) ** 2).sum()
        for fit in (one, other)
    )
    return bool(margin * first > second)


def find_from(
    points: np.ndarray, rings: np.ndarray | None, size: Size, guess: np.ndarray, certain: bool
) -> tuple[list[Result], str]:
    """Find spheres with the sensor at `guess`, if that is certain or one faces it; else with none.

    Also returns why the search from `guess` found nothing.
    """
    from hyperfit_ros.tracking.detection import search

    seen, reason, _ = search(points, guess, size, rings=rings)
    if certain or any(faces(fit, guess) for fit in seen):
        return [Result(fit, guess) for fit in seen], reason

    from hyperfit_ros.tracking.detection.registered import search_registered

    return [Result(fit, None) for fit in search_registered(points, size)], reason
