"""Find targets in a whole scan: sketch many places, then fit and weigh the few likely ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, Size
from hyperfit_ros.tracking.detection import verdict
from hyperfit_ros.tracking.detection.candidates import propose
from hyperfit_ros.tracking.detection.evidence import Candidates, Silhouette, outline, silhouette
from hyperfit_ros.tracking.detection.rays import sort_rays
from hyperfit_ros.tracking.detection.trial import Scan, confirm
from hyperfit_ros.tracking.strided import as_cloud

# A sketch is rougher than a fit, so a sphere (True) may earn this doubt and still be fitted...
_SKETCH_DOUBT = {True: 1.6, False: 2.4}
# ...but once this many fits have failed, only sketches that would pass as they are get one.
_FAILURES = 2
# This many sketches are followed up whatever their doubt, to find the reason to give.
_NEAR_MISSES = 12
# Rays per sketch for a first look.
_GLANCE = 200
# Sketches within this many radii of a refused one, or of an accepted one, are the same thing.
_SAME_AS_REFUSED, _SAME_AS_ACCEPTED = 0.3, 1.0


class Search(NamedTuple):
    fits: list[Fit]
    """Accepted fits in the cloud's frame, best first."""
    reason: str
    """Why there is none; empty if there is."""
    counts: dict[str, int]
    """What was left after each stage."""


def search(
    points: Any,
    origin: Any,
    size: Size,
    *,
    keep: Callable[[np.ndarray], np.ndarray] | None = None,
    limit: int | None = None,
    most_doubt: float = 1.0,
) -> Search:
    """Find up to `limit` targets of one size in a scan that was taken from `origin`.

    `keep` maps centres (m, 3) to a mask of those worth fitting. The whole scan gives the evidence.
    A fit is accepted below `most_doubt`.
    """
    cloud, origin = as_cloud(points), np.array(origin, float)
    if origin.shape != (3,) or not np.isfinite(origin).all():
        raise ValueError(f'origin must be 3 finite numbers, got {origin}')
    size.bounds(3)
    rays = sort_rays(cloud, origin)
    count = len(rays.beams)
    counts = {'points': count, 'candidates': 0, 'fitted': 0, 'accepted': 0}
    if not count:
        return Search([], 'no points in the cloud', counts)
    candidates, noise = propose(rays, size)
    if keep and len(candidates.centers):
        candidates = candidates.take(np.asarray(keep(candidates.centers + origin), bool))
    counts['candidates'] = len(candidates.centers)
    if not counts['candidates']:
        few = count < verdict.FEWEST_HITS
        reason = f'too few points: {count}' if few else "nothing of the target's size stands out"
        return Search([], reason, counts)

    scan = Scan(cloud, origin, rays, noise)
    candidates, doubts, reason = _shortlist(scan, size, candidates)
    found: list[tuple[float, Fit]] = []
    waiting = np.ones(len(doubts), bool)
    for k, (center, frame) in enumerate(zip(candidates.centers, candidates.frames(), strict=True)):
        if len(found) == limit or (counts['fitted'] - len(found) >= _FAILURES and doubts[k] >= 1):
            break
        if waiting[k]:
            counts['fitted'] += 1
            try:
                found.append(confirm(scan, size, candidates.take(np.array([k])), most_doubt))
                same = _SAME_AS_ACCEPTED
            except FitError as flaw:
                reason, same = reason or _blame(center + origin, str(flaw)), _SAME_AS_REFUSED
            waiting &= np.linalg.norm((candidates.centers - center) @ frame.T, axis=1) > same
    fits = apart([fit for _, fit in sorted(found, key=lambda pair: -pair[0])])
    counts['accepted'] = len(fits)
    return Search(fits, '' if fits else reason, counts)


def _blame(center: np.ndarray, flaw: str) -> str:
    place = ', '.join(f'{value:.2f}' for value in center)
    return f'the likeliest candidate, at ({place}), {flaw}'


def apart(fits: list[Fit]) -> list[Fit]:
    """Drop each fit whose centre lies inside a better one."""
    kept: list[Fit] = []
    for fit in fits:
        if all(np.linalg.norm(fit.center - other.center) > other.semi_axes[0] for other in kept):
            kept.append(fit)
    return kept


def _shortlist(
    scan: Scan, size: Size, candidates: Candidates
) -> tuple[Candidates, np.ndarray, str]:
    """Return the sketches worth a fit, best first, and their doubts.

    Also returns the flaw of the likeliest sketch of all, unless it is among them.
    """
    seen = silhouette(scan.rays, candidates, _GLANCE)
    doubts = verdict.silhouette_doubts(candidates, seen, size, scan.noise)
    hopeful = verdict.total(doubts) < _SKETCH_DOUBT[size.is_sphere]
    hopeful[np.argsort(verdict.resemblance(doubts, seen))[:_NEAR_MISSES]] = True
    candidates, seen = candidates.take(hopeful), Silhouette(*(column[hopeful] for column in seen))
    around = outline(scan.rays, candidates, 2 * _GLANCE)
    doubts = verdict.all_doubts(candidates, seen, around, size, scan.noise)
    totals, one_ring = verdict.total(doubts), verdict.one_ring(seen)
    worthy = (
        (totals < _SKETCH_DOUBT[size.is_sphere]) & ~one_ring & (seen.hits >= verdict.FEWEST_HITS)
    )
    likeliest = int(verdict.resemblance(doubts, seen).argmin())
    flaw = verdict.flaw(doubts, seen, likeliest)
    reason = '' if worthy[likeliest] else _blame(candidates.centers[likeliest] + scan.origin, flaw)
    order = np.flatnonzero(worthy)[np.argsort(totals[worthy], kind='stable')]
    return candidates.take(order), totals[order], reason
