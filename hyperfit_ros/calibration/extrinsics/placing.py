"""Rough places for all sensors, each through the one that it shares most with."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.matching import Placement, gate_between, match
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.errors import FitError


class Association(NamedTuple):
    """How one sensor's sightings compare with the other sensors' at the same times."""

    agreed: np.ndarray
    """(n,) Whether another sensor saw the ball there."""
    misses: np.ndarray
    """(n,) Distance to the nearest other sensor's ball; NaN if no other saw one then."""

    @property
    def contradicted(self) -> np.ndarray:
        return np.isfinite(self.misses) & ~self.agreed


def place_sensors(
    seen: Mapping[str, Sightings], is_path: bool
) -> tuple[dict[str, Placement], dict[str, str]]:
    """Return the placed sensors, the reference first, and why each of the others is not.

    The reference is the first sensor that shares a view with another and is no 2-D scanner.
    """
    reasons: dict[str, str] = {}
    waiting = list(seen)
    for reference in (name for name in seen if seen[name].kind != 'scanner'):
        waiting.remove(reference)
        placed = _grow(seen, reference, waiting, is_path, reasons)
        if len(placed) > 1:
            order = [reference, *(name for name in seen if name in placed and name != reference)]
            unplaced = {name: reasons[name] for name in seen if name not in placed}
            return {name: placed[name] for name in order}, unplaced
    return {}, reasons


def _grow(
    seen: Mapping[str, Sightings],
    reference: str,
    others: list[str],
    is_path: bool,
    reasons: dict[str, str],
) -> dict[str, Placement]:
    """Attach sensors one by one, the best match first. Enter each first refusal in `reasons`."""
    newest, placed = reference, {reference: Placement.identity()}
    links: dict[str, tuple[float, Placement]] = {}
    while True:
        for name in others if seen[newest].kind != 'scanner' else ():
            if name in placed:
                continue
            try:
                score, _, link = match(seen[newest], seen[name], is_path, f'{newest} and {name}')
            except FitError as refusal:
                reasons.setdefault(name, str(refusal))
                reasons.setdefault(newest, str(refusal))
                continue
            if name not in links or score > links[name][0]:
                links[name] = score, placed[newest].compose(link)
        if not links:
            return placed
        newest = max(links, key=lambda name: (seen[name].kind != 'scanner', links[name][0]))
        placed[newest] = links.pop(newest)[1]


def associate(
    seen: Mapping[str, Sightings], placed: Mapping[str, Placement], is_path: bool
) -> dict[str, Association]:
    """Compare each placed sensor's sightings with every other's."""
    found = {
        name: Association(np.zeros(len(seen[name]), bool), np.full(len(seen[name]), np.nan))
        for name in placed
    }
    for name, other in permutations(placed, 2):
        own, theirs = seen[name], seen[other]
        if theirs.kind == 'scanner':
            continue
        times = own.times + placed[name].offset - placed[other].offset
        expected = placed[other].apply(theirs.interpolate(times) if is_path else theirs.hold(times))
        misses = np.linalg.norm(placed[name].apply(own.centers) - expected, axis=1)
        agree = misses < gate_between(own, theirs) + 3 * own.scatter
        found[name].agreed[agree] = True
        np.fmin(found[name].misses, misses, out=found[name].misses)
        if is_path:  # the sightings that the path was interpolated from, and for a scanner more
            after = np.searchsorted(theirs.times, times[agree])[:, None]
            reach = np.arange(-3, 3) if own.kind == 'scanner' else np.arange(-1, 1)
            found[other].agreed[(after + reach).clip(0, len(theirs) - 1)] = True
        else:
            found[other].agreed[theirs.nearest(times[agree])] = True
    for name, (agreed, misses) in found.items():
        if seen[name].kind == 'scanner':  # of above and below, only the nearer
            is_above = misses[::2] <= misses[1::2]
            agreed &= np.column_stack([is_above, ~is_above]).ravel()
    return found
