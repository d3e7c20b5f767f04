"""Search a cloud for the targets that it gave no fit, and decide which find is which."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting import Fit, Size
from hyperfit_ros.tracking.cold_start import fit_near
from hyperfit_ros.tracking.detection import search
from hyperfit_ros.tracking.follower import DETECTIONS_TO_CONFIRM, Follower, outside_roi
from hyperfit_ros.tracking.motion import measurement_of
from hyperfit_ros.tracking.sweep import Sweep

FIRST_SEARCHES = 4
"""Sizes searched for in one cloud, if none has failed yet. Those that have share one search."""
REACH_ERRORS = 2.5
"""A find may be a coasting target this many RMS errors from its prediction, and a little more."""
MOST_BYSTANDERS = 32
ROI_MARGIN = 2.0
"""Radii around an ROI that are searched too, to tell the user of a target just outside it."""

IN_REACH, ESCAPED, HINTED, NEW = range(4)
"""Claims on a find, strongest first."""


class Find(NamedTuple):
    fit: Fit
    """In the tracking frame."""
    time: float


def acquire(sweep: Sweep, unsure: list[Follower], seen: list[Follower]) -> None:
    """Search for the followers that have no fit or are not confirmed, a few sizes at a time."""
    by_size: dict[Size, list[Follower]] = defaultdict(list)
    for follower in unsure:
        if not follower.fit and (
            not _has_points(follower, sweep) or follower.seen_by_another(sweep)
        ):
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


def _has_points(follower: Follower, sweep: Sweep) -> bool:
    """Count the points at the stages before the search, and say if none is left."""
    roi = follower.target.roi
    returns, inside, near = sweep.count_returns(roi, ROI_MARGIN * follower.target.size.largest)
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
        follower.adopt(*found, False, sweep, seen)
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

    result = search(sweep.cloud, sweep.origin, size, keep=keep)
    finds = [_locate(fit, sweep) for fit in result.fits]
    for follower in [follower for follower in group if follower.fit]:
        follower.review(any(_is_taken(find, [follower]) for find in finds))
    finds = [find for find in finds if not _is_taken(find, seen)]
    for follower in group:
        follower.leads.last_search = sweep.stamp
        _explain(follower, result.reason or 'every like object is tracked already')
    pairs = [
        (rank, index, follower)
        for index, find in enumerate(finds)
        for follower in group
        if not follower.fit and (rank := _rank(follower, find)) is not None
    ]
    for (claim, _), index, follower in sorted(pairs, key=lambda pair: pair[:2]):
        if not follower.fit and not _is_taken(finds[index], seen):
            follower.adopt(*finds[index], claim == IN_REACH, sweep, seen)
            follower.detections += bool(follower.fit)
    for follower in group:
        _note_bystanders(follower, [find for find in finds if not _is_taken(find, seen)])


def _locate(fit: Fit, sweep: Sweep) -> Find:
    time = sweep.time_of(fit.center, 1.2 * fit.semi_axes.item(-1))
    return Find(fit.moved(sweep.pose_at(time)), time)


def _is_taken(find: Find, seen: list[Follower]) -> bool:
    center, radius = find.fit.center.tolist(), find.fit.semi_axes.item(0)
    return any(other.overlaps(center, radius) for other in seen)


def _rank(follower: Follower, find: Find) -> tuple[int, float] | None:
    """Return the claim on a find, and a cost among equal claims. None: it is not this target."""
    center, roi = find.fit.center, follower.target.roi
    if roi and center.tolist() not in roi:
        follower.reason = outside_roi(center.tolist())
        return None
    if follower.motion:
        if any(_is_same(find, place) for place in follower.leads.bystanders):
            return None
        if _is_in_reach(follower, find):
            measurement = measurement_of(*find, follower.target.size)
            return IN_REACH, -follower.motion.supposing(measurement).log_likelihood
        if follower.leads.vanished or not follower.settled:
            return ESCAPED, math.dist(center, follower.motion.newest.mean[:3])
        return None
    if follower.leads.hint is not None:
        return HINTED, math.dist(center, follower.leads.hint)
    return NEW, math.dist(roi.lower, roi.upper) if roi else math.inf


def _is_in_reach(follower: Follower, find: Find) -> bool:
    assert follower.motion
    last, expected = follower.motion.newest, follower.motion.predict(find.time)
    # A bounce takes the target twice as far from its prediction as it was going to travel.
    travel = math.dist(last.mean[:3], expected.mean[:3])
    reach = find.fit.semi_axes[-1] + REACH_ERRORS * expected.center_error + 2 * travel
    return math.dist(find.fit.center, expected.mean[:3]) < reach


def _is_same(find: Find, place: np.ndarray) -> bool:
    return math.dist(find.fit.center, place) < 2 * find.fit.semi_axes[-1]


def _note_bystanders(follower: Follower, finds: list[Find]) -> None:
    """Remember the finds that cannot be the target, before its reach grows to include them."""
    if not follower.motion:
        return
    for find in finds:
        others = [place for place in follower.leads.bystanders if not _is_same(find, place)]
        known = len(others) < len(follower.leads.bystanders)
        if known or follower.fit or not (follower.leads.vanished or _is_in_reach(follower, find)):
            follower.leads.bystanders = [*others[-MOST_BYSTANDERS:], find.fit.center]
