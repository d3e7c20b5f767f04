"""Find targets in a whole scan: sketch many places, fit the few likely ones, weigh each fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, Size, SphereFit, refine
from hyperfit_ros.tracking.detection import verdict
from hyperfit_ros.tracking.detection.candidates import propose
from hyperfit_ros.tracking.detection.evidence import Candidates, Silhouette, outline, silhouette
from hyperfit_ros.tracking.detection.heads import HEAD_RADII, is_head
from hyperfit_ros.tracking.detection.rays import INDEX, Rays, rays_around, sort_rays
from hyperfit_ros.tracking.strided import as_cloud

# A sketch is rougher than a fit, so it may earn this much doubt and still be fitted.
_SKETCH_DOUBT = 2.0
# In choosing which failure to report, a lack of rays weighs as much as this doubt.
_SHORTAGE = 0.5
# The search gives up after this many fits of doubtful sketches have failed.
_FAILURES = 4
# Rays per candidate for a first look, for the fit that is judged, and for the one returned.
_GLANCE, _TRIAL_POINTS, _FINAL_POINTS = 200, 1000, 200_000
# Points within this many radii of a sketch are fitted, from a start that is this far off.
_FIT_REACH, _START_ERROR = 1.45, 0.1


class Search(NamedTuple):
    fits: list[Fit]
    """Accepted fits in the cloud's frame, best first."""
    reason: str
    """Why there is none; empty if there is."""
    counts: dict[str, int]
    """What was left after each stage."""


def find_spheres(points: Any, radius: Any, *, origin: Any = (0, 0, 0)) -> list[SphereFit]:
    """Find the balls in a whole scan, best first.

    Args:
        points: (n, 3) or (rows, columns, 3), in any order. Non-finite rows are ignored.
        radius: The balls' radius, or (min, max).
        origin: Where the sensor was.
    """
    return cast(list[SphereFit], search(points, origin, Size.of(radius=radius)).fits)


def search(
    points: Any,
    origin: Any,
    size: Size,
    *,
    keep: Callable[[np.ndarray], np.ndarray] | None = None,
    limit: int | None = None,
) -> Search:
    """Find up to `limit` targets of one size in a scan that was taken from `origin`.

    `keep` maps centres (m, 3) to a mask of those worth fitting. The whole scan gives the evidence.
    """
    cloud, origin = as_cloud(points), np.array(origin, float)
    if origin.shape != (3,) or not np.isfinite(origin).all():
        raise ValueError(f'expected an origin of three finite numbers, got {origin}')
    rays = sort_rays(cloud, origin)
    counts = {'points': len(rays.beams), 'candidates': 0, 'fitted': 0, 'accepted': 0}
    if not len(rays.beams):
        return Search([], 'the cloud has no points', counts)
    candidates = propose(rays, size)
    if keep and len(candidates.centers):
        candidates = candidates.take(np.asarray(keep(candidates.centers + origin), bool))
    counts['candidates'] = len(candidates.centers)
    if not len(candidates.centers):
        few = len(rays.beams) < verdict.FEWEST_HITS
        return Search(
            [], 'too few points' if few else "nothing of the target's size stands out", counts
        )

    candidates, doubts, flaws = _shortlist(rays, candidates)
    found: list[tuple[float, Fit]] = []
    reason, failures = '', 0
    waiting = np.ones(len(doubts), bool)
    for k, center in enumerate(candidates.centers):
        if not waiting[k]:
            continue
        flaw = flaws[k]
        if not flaw and (failures < _FAILURES or doubts[k] < 1):
            counts['fitted'] += 1
            try:
                found.append(_confirm(cloud, origin, rays, size, candidates.take(np.array([k]))))
            except FitError as refusal:
                flaw, failures = str(refusal), failures + 1
        # Other sketches of a refused thing get their turn unless they are much the same.
        apart = np.linalg.norm(
            (candidates.centers - center) @ np.linalg.inv(candidates.shapes[k]), axis=1
        )
        waiting &= apart > (0.3 if flaw else 1.0)
        if flaw and not reason:
            place = ', '.join(f'{value:.2f}' for value in center + origin)
            reason = f'the likeliest candidate, at ({place}), {flaw}'
        if failures >= _FAILURES and doubts[k] >= 1 or len(found) == limit:
            break
    fits = [fit for _, fit in sorted(found, key=lambda pair: -pair[0])]
    counts['accepted'] = len(fits)
    return Search(fits, '' if fits else reason, counts)


def _shortlist(rays: Rays, candidates: Candidates) -> tuple[Candidates, np.ndarray, list[str]]:
    """Return the least doubtful sketches in order, their doubts, and any flaw that rules one out."""
    seen = silhouette(rays, candidates, _GLANCE)
    first = verdict.worst(verdict.silhouette_doubts(seen, candidates))
    first += verdict.worst(verdict.shortage(seen))
    # A few beyond hope stay, so that there is a reason to give.
    order = np.argsort(first, kind='stable')[: max(np.count_nonzero(first < _SKETCH_DOUBT), 8)]
    candidates, seen = candidates.take(order), Silhouette(*(column[order] for column in seen))
    doubts = verdict.doubts(candidates, seen, outline(rays, candidates, 2 * _GLANCE))
    totals = verdict.total(doubts, seen)
    short = verdict.worst(verdict.shortage(seen)) > 0
    order = np.argsort(totals + _SHORTAGE * short, kind='stable')
    order = order[: max(np.count_nonzero(totals < _SKETCH_DOUBT), 1)]
    flaws = [
        verdict.flaw(doubts, seen, k) if short[k] or totals[k] > _SKETCH_DOUBT else ''
        for k in order
    ]
    return candidates.take(order), totals[order], flaws


def _confirm(
    cloud: np.ndarray, origin: np.ndarray, rays: Rays, size: Size, sketch: Candidates
) -> tuple[float, Fit]:
    """Fit one sketch and weigh the result; return its merit and the fit, or raise FitError."""

    def fit_to(center: np.ndarray, shape: np.ndarray, most: int) -> Fit:
        near = rays_around(rays, center, shape, _FIT_REACH, most)
        near = near[(near[:, :INDEX] ** 2).sum(axis=1) < _FIT_REACH**2]
        sources = np.sort(rays.sources[near[:, INDEX].astype(int)])
        points = np.ascontiguousarray(cloud[np.unravel_index(sources, cloud.shape[:-1])], float)
        radius = float(np.cbrt(abs(np.linalg.det(shape))))
        if size.is_sphere:
            start = min(max(radius, size.smallest), size.largest)
        else:
            start = shape
        try:
            return refine(points, origin, size, center + origin, start, _START_ERROR * radius)
        except FitError as refusal:
            raise FitError(f'was refused: {refusal}') from None

    fit = fit_to(sketch.centers[0], sketch.shapes[0], _TRIAL_POINTS)
    radius = float(np.cbrt(fit.semi_axes.prod()))
    fitted = Candidates(
        (fit.center - origin)[None], fit.shape[None], np.array([fit.sigma_range / radius])
    )
    seen = silhouette(rays, fitted)
    doubts = verdict.doubts(fitted, seen, outline(rays, fitted))
    doubt = verdict.total(doubts, seen)[0]
    if not doubt < 1 or verdict.worst(verdict.shortage(seen))[0]:
        raise FitError(verdict.flaw(doubts, seen, 0))
    if HEAD_RADII[0] < radius < HEAD_RADII[1] and is_head(rays, fitted.centers[0], fit.sigma_range):
        raise FitError('sits on a body like a head')
    if seen.hits[0] > _TRIAL_POINTS / 5:
        fit = fit_to(fitted.centers[0], fitted.shapes[0], _FINAL_POINTS)
    return (1.5 - doubt) * np.log(seen.hits[0]), fit
