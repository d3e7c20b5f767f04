"""The fit of one sketch, and the decision on it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, Size, refine
from hyperfit_ros.tracking.detection import verdict
from hyperfit_ros.tracking.detection.evidence import Candidates, outline, silhouette
from hyperfit_ros.tracking.detection.heads import HEAD_RADII, is_head
from hyperfit_ros.tracking.detection.rays import INDEX, Rays, rays_around

# Rays for the fit that is judged, and for the one that is returned.
_TRIAL_POINTS, _FINAL_POINTS = 1000, 200_000
# Points within this many radii of a sketch's centre, plus their noise, are fitted.
_FIT_REACH = 1.2
# A sketch's centre is off by about this many radii.
_START_ERROR = 0.07
# Below this doubt, an ellipsoid may only have been cropped or turned wrongly, and is fitted again.
_SECOND_CHANCE = 2.0
# A nominal radius may be off by this factor. It takes enough hits to show that, and less doubt.
_NOMINAL_PLAY, _NOMINAL_HITS, _NOMINAL_DOUBT = 1.18, 50, 0.8


class Scan(NamedTuple):
    cloud: np.ndarray
    origin: np.ndarray
    rays: Rays
    noise: float
    """Of the flat surfaces; infinity if unknown."""


class Weighed(NamedTuple):
    doubt: float
    hits: float
    flaw: str


def confirm(scan: Scan, size: Size, sketch: Candidates, most_doubt: float) -> tuple[float, Fit]:
    """Fit a single sketch; return its merit and the fit, or raise FitError with its flaw."""
    fit = _fit(scan, size, sketch, _TRIAL_POINTS)
    fitted = _as_candidate(scan, fit)
    weighed = _weigh(scan, size, fitted)
    if weighed.doubt >= 1 and size.is_sphere and size.known and weighed.hits >= _NOMINAL_HITS:
        weighed = _with_free_radius(scan, size, sketch) or weighed
    if 1 <= weighed.doubt < _SECOND_CHANCE and not size.is_sphere:
        fit = _fit(scan, size, fitted, _TRIAL_POINTS, turn_anew=True)
        fitted = _as_candidate(scan, fit)
        weighed = _weigh(scan, size, fitted)
    if not weighed.doubt < most_doubt:
        raise FitError(weighed.flaw)
    radius = _radius(fit.shape)
    headlike = radius > HEAD_RADII[0] and min(radius, _radius(sketch.shapes[0])) < HEAD_RADII[1]
    if headlike and is_head(scan.rays, fitted.centers[0], min(fit.sigma_range, 1.2 * scan.noise)):
        raise FitError('sits on a body, like a head')
    if weighed.hits > 1.2 * len(fit.points):
        fit = _fit(scan, size, fitted, _FINAL_POINTS)
    return (1.5 - weighed.doubt) * math.log(weighed.hits), fit


def _with_free_radius(scan: Scan, size: Size, sketch: Candidates) -> Weighed | None:
    """Weigh a ball whose radius is not quite the nominal one; None if that does not clear it."""
    near = Size(True, size.smallest / _NOMINAL_PLAY, size.largest * _NOMINAL_PLAY)
    try:
        weighed = _weigh(scan, near, _as_candidate(scan, _fit(scan, near, sketch, _TRIAL_POINTS)))
    except FitError:
        return None
    return weighed if weighed.doubt < _NOMINAL_DOUBT else None


def _radius(shape: np.ndarray) -> float:
    return abs(float(np.linalg.det(shape))) ** (1 / 3)


def _as_candidate(scan: Scan, fit: Fit) -> Candidates:
    noise = fit.sigma_range / _radius(fit.shape)
    return Candidates((fit.center - scan.origin)[None], fit.shape[None], np.array([noise]))


def _fit(scan: Scan, size: Size, start: Candidates, most: int, turn_anew: bool = False) -> Fit:
    center, shape, noise = (column[0] for column in start)
    if not size.is_sphere:
        # What an ellipsoid touches swells the noise of its sketch.
        noise = min(noise, 1.5 * scan.noise / _radius(shape))
    near = rays_around(scan.rays, center, shape, _FIT_REACH, most)
    near = near[np.linalg.norm(near[:, :INDEX], axis=1) < _FIT_REACH + 2 * noise]
    sources = np.sort(scan.rays.sources[near[:, INDEX].astype(int)])
    points = np.ascontiguousarray(
        scan.cloud[np.unravel_index(sources, scan.cloud.shape[:-1])], float
    )
    radius = _radius(shape)
    guess = min(max(radius, size.smallest), size.largest) if size.is_sphere or turn_anew else shape
    try:
        return refine(points, scan.origin, size, center + scan.origin, guess, _START_ERROR * radius)
    except FitError as refusal:
        raise FitError(f'was refused: {refusal}') from None


def _weigh(scan: Scan, size: Size, fitted: Candidates) -> Weighed:
    seen = silhouette(scan.rays, fitted)
    doubts = verdict.all_doubts(fitted, seen, outline(scan.rays, fitted), size, scan.noise)
    return Weighed(verdict.total(doubts)[0], seen.hits[0], verdict.flaw(doubts, seen, 0))
