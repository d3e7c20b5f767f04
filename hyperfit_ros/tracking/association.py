"""Decide which of the like objects that a search has detected is which target."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting import Fit
from hyperfit_ros.jit import Array
from hyperfit_ros.tracking.table import MEASURED
from hyperfit_ros.tracking.tracks import Cloud, Tracks

_REACH_ERRORS = 2.5
"""A detection may be a coasting target this many RMS errors from its prediction, and a
little more."""
_SAME_PLACE = 2.0
"""Radii within which a detection is taken for the object that was, or should be, at a place."""
_MOST_BYSTANDERS = 32
"""Remembered for each target; the longest unseen are forgotten."""

IN_REACH, ESCAPED, HINTED, NEW = range(4)
"""How a detection can belong to a target, the strongest way first."""


class Detection(NamedTuple):
    fit: Fit
    """In the tracking frame."""
    time: float

    def is_at(self, place: Array) -> bool:
        return bool(math.dist(self.fit.center, place) < _SAME_PLACE * self.fit.semi_axes[-1])


def is_tracked(tracks: Tracks, centers: Array) -> Array:
    """Tell which of (..., 3) centres lie inside a target that this cloud has given a fit."""
    results = tracks.results[tracks.results['code'] == MEASURED]
    shapes = results['measurement']['outcome']['shape']
    gaps = np.linalg.norm(centers[..., None, :] - shapes['center'], axis=-1)
    return (gaps < shapes['axes'][:, 0]).any(axis=-1)


def associate(detections: list[Detection], group: list[int], tracks: Tracks, cloud: Cloud) -> None:
    """Give the detections to the group's tracks that have no fit, the strongest pair first."""
    pairs = [
        (link, index, k)
        for index, detection in enumerate(detections)
        for k in group
        if not tracks.has_fit(k) and (link := _link(tracks, k, detection))
    ]
    for (kind, _), index, k in sorted(pairs):
        if not (tracks.has_fit(k) or is_tracked(tracks, detections[index].fit.center)):
            tracks.adopt(k, *detections[index], kind == IN_REACH, cloud)
    for detection in detections:
        for k in () if is_tracked(tracks, detection.fit.center) else group:
            _note_bystander(tracks, k, detection)


def _link(tracks: Tracks, k: int, detection: Detection) -> tuple[int, float] | None:
    """Return the kind of link, and a cost among its kind. None: it is another object."""
    center, roi, leads = detection.fit.center, tracks.targets[k].roi, tracks.leads[k]
    if not tracks.targets[k].admits(center):
        return None
    if not tracks.is_alive(k):
        if leads.hint is not None:
            return HINTED, math.dist(center, leads.hint)
        return NEW, math.dist(roi.lower, roi.upper) if roi else math.inf
    expected = tracks.predict(k, detection.time)[0][:3]
    if any(map(detection.is_at, leads.bystanders)) and not detection.is_at(expected):
        return None
    if _is_in_reach(tracks, k, detection):
        return IN_REACH, math.dist(center, expected)
    if _has_vanished(tracks, k) or not tracks.is_settled(k):
        return ESCAPED, math.dist(center, expected)
    return None


def _has_vanished(tracks: Tracks, k: int) -> bool:
    return bool(tracks.leads[k].vanished_at == tracks.table[k]['last_seen'])


def _is_in_reach(tracks: Tracks, k: int, detection: Detection) -> bool:
    expected, error = tracks.predict(k, detection.time)
    # A bounce takes the target twice as far from its prediction as it was going to travel.
    travel = math.dist(tracks.newest(k), expected[:3])
    reach = detection.fit.semi_axes[-1] + _REACH_ERRORS * error + 2 * travel
    return bool(math.dist(detection.fit.center, expected[:3]) < reach)


def _note_bystander(tracks: Tracks, k: int, detection: Detection) -> None:
    """Remember a detection that cannot be the target, before the target's reach grows to it."""
    leads = tracks.leads[k]
    others = [place for place in leads.bystanders if not detection.is_at(place)]
    if tracks.is_alive(k) and (
        tracks.has_fit(k)
        or len(others) < len(leads.bystanders)
        or not (_has_vanished(tracks, k) or _is_in_reach(tracks, k, detection))
    ):
        leads.bystanders = [*others[-_MOST_BYSTANDERS:], detection.fit.center]
