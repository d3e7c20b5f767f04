"""Search a cloud for the targets that need it, without starving those that are tracked."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache

import numpy as np

from hyperfit_ros.fitting import Fit, Size
from hyperfit_ros.tracking.claims import Find, share_out
from hyperfit_ros.tracking.cold_start import fit_alone, fit_near
from hyperfit_ros.tracking.detection import search
from hyperfit_ros.tracking.follower import DETECTIONS_TO_CONFIRM, Follower
from hyperfit_ros.tracking.sweep import Sweep

FIRST_SEARCHES = 4
"""Sizes searched for in one cloud, if none has failed yet. Those that have share one search."""
ROI_MARGIN = 2.0
"""Radii around an ROI that are searched too, to tell the user of a target just outside it."""
SNUG_ROI, SNUG_DOUBT = 12.0, 1.15
"""An ROI whose diagonal is under this many radii holds few chance likenesses, so a candidate in it
may be this doubtful."""


def acquire(sweep: Sweep, unsure: list[Follower], seen: list[Follower]) -> None:
    """Search for the followers that have no fit or are not confirmed, a few sizes at a time."""
    by_size: dict[Size, list[Follower]] = defaultdict(list)
    count = cache(sweep.count_returns)
    for follower in unsure:
        if not follower.fit:
            if follower.seen_by_another(sweep):
                continue
            roi = follower.target.roi
            counts = count(roi, ROI_MARGIN * follower.target.size.largest if roi else 0.0)
            if not _has_points(follower, sweep, *counts):
                continue
        if follower.leads.seeded:
            _try_seed(follower, sweep, seen)
        if not (follower.fit and follower.confirmed):
            by_size[follower.target.size].append(follower)
    waited = {size: min(f.leads.last_search for f in group) for size, group in by_size.items()}
    # Known sizes go first, so that a range does not take a ball that is named exactly.
    queue = sorted(by_size, key=lambda size: (waited[size], not size.known))
    for place, size in enumerate(queue):
        if place == 0 or (place < FIRST_SEARCHES and waited[size] == -math.inf):
            _search_for(size, by_size[size], sweep, seen)
        else:
            for follower in by_size[size]:
                _explain(follower, 'waiting for its turn to be searched for')


def _explain(follower: Follower, reason: str) -> None:
    if not (follower.fit or follower.reason):
        follower.reason = reason


def _has_points(follower: Follower, sweep: Sweep, returns: int, inside: int, near: int) -> bool:
    """Note the points at the stages before the search, and say if none is left."""
    roi = follower.target.roi
    stages = {'cloud': sweep.size, 'returns': returns} | ({'roi': inside} if roi else {})
    follower.counts = stages | follower.counts
    if not returns:
        follower.reason = 'no points: ' + (
            f'all {sweep.size} are NaN, infinite or zero' if sweep.size else 'the cloud is empty'
        )
    elif not inside and not follower.motion:
        follower.reason = f'the ROI is empty: no points of {returns} lie in it'
    return near > 0


def _try_seed(follower: Follower, sweep: Sweep, seen: list[Follower]) -> None:
    """Fit where the user pointed. Their word stands in for the evidence that a search asks for."""
    assert follower.leads.hint is not None
    follower.leads.seeded = False
    if found := fit_near(follower.target, follower.leads.hint, sweep):
        share_out([Find(*found)], [follower], sweep, seen)
    if follower.fit:
        follower.detections = DETECTIONS_TO_CONFIRM


def _search_for(size: Size, group: list[Follower], sweep: Sweep, seen: list[Follower]) -> None:
    def keep(local: np.ndarray) -> np.ndarray:
        centers, errors = sweep.roughly_mapped(local)
        wanted = np.zeros(len(centers), bool)
        margin = ROI_MARGIN * size.largest + errors[:, None]
        for roi in {follower.target.roi for follower in group}:
            wanted |= roi.contains(centers, margin) if roi else True
        for fit in (other.fit for other in seen if other.fit and other not in group):
            wanted &= np.linalg.norm(centers - fit.center, axis=1) > fit.semi_axes[0]
        return wanted

    rois = [follower.target.roi for follower in group]
    snug = all(roi and math.dist(roi.lower, roi.upper) < SNUG_ROI * size.largest for roi in rois)
    result = search(
        sweep.cloud, sweep.origin, size, keep=keep, most_doubt=SNUG_DOUBT if snug else 1
    )
    finds = [_locate(fit, sweep) for fit in result.fits]
    if not finds and (lone := fit_alone(group[0].target, sweep)):
        finds = [Find(*lone)]
    for follower in group:
        if follower.fit:
            follower.review(any(find.is_taken([follower]) for find in finds))
        follower.leads.last_search = sweep.stamp
        _explain(follower, result.reason or 'every like object is tracked already')
    share_out(finds, group, sweep, seen)


def _locate(fit: Fit, sweep: Sweep) -> Find:
    time = sweep.time_of(fit.center, 1.2 * fit.semi_axes.item(-1))
    return Find(fit.moved(sweep.pose_at(time)), time)
