"""The fit to points from a known sensor position: the best shape that a search finds among them."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting.beam.reasons import flaw
from hyperfit_ros.fitting.beam.search import Found, Searcher, guess, needed_score
from hyperfit_ros.fitting.outcome import ONE_RING, TOO_FEW
from hyperfit_ros.fitting.planes import whole_surface
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.jit import Array

_VOUCHED = 500
"""The user vouches for a target, so it needs no higher score than it would among so few points."""
_SURE = 12.0
"""The score from which a shape of another size is named as the cause of a refusal."""


def fit_in_scan(
    searcher: Searcher, points: Array, size: Size, robust: bool, init: Fit | None
) -> Found:
    """Fit a scan, whose returns are the (n, 3) `points`, or raise FitError."""
    origin = searcher.scan.origin
    needed = needed_score(min(len(points), _VOUCHED))

    def from_fit(start: Fit, robust: bool, needed: float) -> list[Found]:
        axes = start.semi_axes.mean() if size.is_sphere else start.semi_axes
        found = guess(size, start.center - origin, axes, None if size.is_sphere else start.rotation)
        found['robust'] = robust
        stands = searcher.settle(found)['outcome']['score'] > needed
        return [searcher.result(found)] if stands else []

    fits = (init and from_fit(init, True, needed)) or searcher.search(size, needed)
    if not fits:
        raise FitError(_cause(searcher, points, size))
    if not robust:
        fits = from_fit(fits[0].fit, False, -np.inf)
        if not fits:
            raise FitError('the points do not all lie on the shape: leave `robust` on')
    return fits[0]


def _cause(searcher: Searcher, points: Array, size: Size) -> str:
    name, miss = 'sphere' if size.is_sphere else 'ellipsoid', searcher.nearest_miss
    if size.smallest > 0 or size.largest < np.inf:
        if other := searcher.search(Size(size.is_sphere), _SURE):
            return size.out_of_bounds(other[0].fit.semi_axes)
        miss = searcher.nearest_miss
    sparse = miss is not None and miss['outcome']['status'] in (ONE_RING, TOO_FEW)
    if surface := '' if sparse else whole_surface(points, name):
        return surface
    if miss is None:
        return f'no {name} stands out from the clutter among {len(points)} points'
    return f'the likeliest {name} {flaw(miss)}'
