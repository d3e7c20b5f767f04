"""Decide which of the like objects that a search has found is which target."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting import Fit
from hyperfit_ros.tracking.follower import Follower, outside_roi
from hyperfit_ros.tracking.motion import Motion, measurement_of
from hyperfit_ros.tracking.sweep import Sweep

REACH_ERRORS = 2.5
"""A find may be a coasting target this many RMS errors from its prediction, and a little more."""
SAME_PLACE = 2.0
"""Radii within which a find is taken for the object that was, or should be, at a place."""
MOST_BYSTANDERS = 32
"""Remembered for each target; the longest unseen are forgotten."""

IN_REACH, ESCAPED, HINTED, NEW = range(4)
"""Claims on a find, strongest first."""


class Find(NamedTuple):
    fit: Fit
    """In the tracking frame."""
    time: float

    def is_taken(self, seen: list[Follower]) -> bool:
        center, radius = self.fit.center.tolist(), self.fit.semi_axes.item(0)
        return any(follower.overlaps(center, radius) for follower in seen)

    def is_at(self, place: np.ndarray | list[float]) -> bool:
        return math.dist(self.fit.center, place) < SAME_PLACE * self.fit.semi_axes[-1]


def share_out(finds: list[Find], group: list[Follower], sweep: Sweep, seen: list[Follower]) -> None:
    """Give the finds to the followers that have no fit, the strongest claim first."""
    finds = [find for find in finds if not find.is_taken(seen)]
    claims = [
        (claim, index, follower)
        for index, find in enumerate(finds)
        for follower in group
        if not follower.fit and (claim := _claim(follower, find))
    ]
    for (kind, _), index, follower in sorted(claims, key=lambda entry: entry[:2]):
        if not follower.fit and not finds[index].is_taken(seen):
            follower.adopt(*finds[index], kind == IN_REACH, sweep, seen)
            follower.detections += bool(follower.fit)
    for find in [find for find in finds if not find.is_taken(seen)]:
        for follower in group:
            _note_bystander(follower, find)


def _claim(follower: Follower, find: Find) -> tuple[int, float] | None:
    """Return the kind of claim on a find, and a cost among its kind. None: it is another object."""
    center, roi, leads, motion = (
        find.fit.center,
        follower.target.roi,
        follower.leads,
        follower.motion,
    )
    if roi and center.tolist() not in roi:
        follower.reason = follower.reason if motion else outside_roi(center.tolist())
        return None
    if not motion:
        if leads.hint:
            return HINTED, math.dist(center, leads.hint)
        return NEW, math.dist(roi.lower, roi.upper) if roi else math.inf
    expected = motion.predict(find.time).mean[:3]
    if any(map(find.is_at, leads.bystanders)) and not find.is_at(expected):
        return None
    if _is_in_reach(motion, find):
        measurement = measurement_of(*find, follower.target.size)
        return IN_REACH, -motion.supposing(measurement).log_likelihood
    if leads.vanished or not follower.settled:
        return ESCAPED, math.dist(center, expected)
    return None


def _is_in_reach(motion: Motion, find: Find) -> bool:
    expected = motion.predict(find.time)
    # A bounce takes the target twice as far from its prediction as it was going to travel.
    travel = math.dist(motion.newest.mean[:3], expected.mean[:3])
    reach = find.fit.semi_axes[-1] + REACH_ERRORS * expected.center_error + 2 * travel
    return math.dist(find.fit.center, expected.mean[:3]) < reach


def _note_bystander(follower: Follower, find: Find) -> None:
    """Remember a find that cannot be the target, before the target's reach grows to include it."""
    leads = follower.leads
    others = [place for place in leads.bystanders if not find.is_at(place)]
    if follower.motion and (
        follower.fit
        or len(others) < len(leads.bystanders)
        or not (leads.vanished or _is_in_reach(follower.motion, find))
    ):
        leads.bystanders = [*others[-MOST_BYSTANDERS:], find.fit.center]
