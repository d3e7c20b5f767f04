"""A first pose and clock offset for every sensor, from no guess at either.

The distance between two places on the path is the same in every frame. So the clock offset is
found first, as the lag at which two sensors agree on most such distances, and the pose after it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.observability import MIN_SIGHTINGS, check_spread
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.errors import FitError

GATE = 0.06
"""Metres. Two sensors that put the ball further apart than this saw different things."""
_LAG_STEP = 0.04  # s; at walking speed half a step is well inside the gate
_LAG_BLOCK = 4.0  # s of lags tried at once, which bounds memory
# Distances compared at each lag. Even if two thirds of the sightings are wrong, thirty are right.
_PAIRS = 300
# Most places (see `Sightings.spots`) between the two ends of a distance. They must be close in
# time, for both to lie within a short overlap of the sensors' views.
_PAIR_REACH = 30
_CANDIDATES = 6  # lags that are tried, since a path that nearly repeats has several good ones
_TRIPLES = 64  # RANSAC draws; one is all good 99% of the time when 40% of the sightings are
_TIE = 0.9  # lags that fit this nearly as well as the best are not told apart by the path
_SAME_CLOCK = 0.5  # s; drivers that stamp from one clock differ by less
_MIN_AGREEMENT = 0.35  # of simultaneous sightings; unrelated paths reach about a fifth


@dataclass(frozen=True, eq=False)
class Placement:
    """Maps a sensor's points and stamps to the reference's frame and clock."""

    rotation: np.ndarray
    translation: np.ndarray
    offset: float

    def apply(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.translation

    def compose(self, b_from_c: Placement) -> Placement:
        """Return the map from frame c to frame a, where this one maps frame b to frame a."""
        rotation = self.rotation @ b_from_c.rotation
        return Placement(rotation, self.apply(b_from_c.translation), self.offset + b_from_c.offset)


class _LagMatch(NamedTuple):
    score: float
    share: float
    """The score, out of what the sightings that are simultaneous at this lag could give."""
    link: Placement


def place_sensors(seen: Mapping[str, Sightings]) -> dict[str, Placement]:
    """Attach each sensor to the placed one that it agrees with best. The first is the reference."""
    newest = next(iter(seen))
    placed = {newest: Placement(np.eye(3), np.zeros(3), 0.0)}
    links: dict[str, tuple[float, Placement]] = {}
    refusals: dict[str, FitError] = {}
    while waiting := [name for name in seen if name not in placed]:
        for name in waiting:
            try:
                score, link = _match(seen[newest], seen[name], f'{newest} and {name}')
            except FitError as refusal:
                refusals.setdefault(name, refusal)
                continue
            if name not in links or score > links[name][0]:
                links[name] = score, placed[newest].compose(link)
        if not links:
            raise refusals[waiting[0]]
        newest = max(links, key=lambda name: links[name][0])
        placed[newest] = links.pop(newest)[1]
    return {name: placed[name] for name in seen}


def associate(
    seen: Mapping[str, Sightings], placed: Mapping[str, Placement]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Mark the sightings that another sensor agrees with, and those made while another saw too."""
    associated = {name: np.zeros(len(seen[name]), bool) for name in seen}
    shared = {name: np.zeros(len(seen[name]), bool) for name in seen}
    for name, other in permutations(seen, 2):
        times = seen[name].times + placed[name].offset - placed[other].offset
        expected = placed[other].apply(seen[other].interpolate(times))
        misses = np.linalg.norm(placed[name].apply(seen[name].centers) - expected, axis=1)
        agree = misses < GATE + 3 * seen[name].scatter
        shared[name] |= np.isfinite(misses)
        associated[name] |= agree
        after = np.searchsorted(seen[other].times, times[agree]).clip(1, None)
        associated[other][after] = associated[other][after - 1] = True
    return associated, {name: shared[name] | associated[name] for name in seen}


def _match(fixed: Sightings, loose: Sightings, names: str) -> tuple[float, Placement]:
    """Place `loose` in the frame of `fixed`, and score how much of the path agrees."""
    if loose.period < 0.7 * fixed.period:  # the faster sensor is the better one to interpolate
        score, link = _match(loose, fixed, names)
        back = link.rotation.T
        return score, Placement(back, -back @ link.translation, -link.offset)
    rng = np.random.default_rng(0)
    weights = loose.repeats**-0.5  # so that a lamp seen for a minute counts less than the ball
    together = float(np.mean(_span(fixed)) - np.mean(_span(loose)))
    lags = _likely_lags(fixed, loose, weights, together, rng)
    found = [_register(fixed, loose, weights, lag, rng) for lag in lags]
    score, _, link = _choose(found, together)

    expected_centers = fixed.interpolate(loose.times + link.offset)
    misses = np.linalg.norm(link.apply(loose.centers) - expected_centers, axis=1)
    agree, shared = misses < GATE, np.isfinite(misses)
    if agree.sum() < MIN_SIGHTINGS or weights[agree].sum() < _MIN_AGREEMENT * weights[shared].sum():
        raise FitError(
            f'{names} agree on only {agree.sum()} positions of the ball: keep it where both see '
            'it for longer, and take anything else of its size and shape out of their view'
        )
    check_spread(loose.select(agree), f'the shared view of {names}')
    return score, link


def _choose(found: list[_LagMatch], together: float) -> _LagMatch:
    """Take the best lag. Among the laps of a repeating path, take the one the clocks suggest."""
    best = max(found, key=lambda each: each.score)
    ties = [
        each for each in found if each.score >= best.score / 2 and each.share >= _TIE * best.share
    ]
    lags = [each.link.offset for each in ties]
    expected = 0.0 if min(map(abs, lags)) < _SAME_CLOCK else together
    lap = min(lags, key=lambda lag: abs(lag - expected))
    near = [each for each in ties if abs(each.link.offset - lap) < _SAME_CLOCK]
    return max(near, key=lambda each: each.score)


def _span(seen: Sightings) -> tuple[float, float]:
    return seen.span or (seen.times[0], seen.times[-1])


def _likely_lags(
    fixed: Sightings,
    loose: Sightings,
    weights: np.ndarray,
    together: float,
    rng: np.random.Generator,
) -> list[float]:
    """Return the lags at which distances agree best, and the best near 0 and near `together`."""
    first = rng.choice(len(loose), _PAIRS, p=weights / weights.sum())
    count = loose.spots[-1] + 1
    spots = (loose.spots[first] + rng.integers(1, np.clip(count, 2, _PAIR_REACH), _PAIRS)) % count
    second = rng.integers(*(np.searchsorted(loose.spots, spots + k) for k in (0, 1)))
    lengths = np.linalg.norm(loose.centers[first] - loose.centers[second], axis=1)

    def agreement(lags: np.ndarray) -> np.ndarray:
        a, b = (fixed.interpolate(loose.times[end] + lags[:, None]) for end in (first, second))
        return _closeness(np.linalg.norm(a - b, axis=2) - lengths).sum(axis=1)

    # Only blocks in which sightings can meet, so that a clock's leap of years costs nothing.
    blocks = [np.unique(seen.times // _LAG_BLOCK) for seen in (fixed, loose)]
    meetings = np.unique(np.subtract.outer(*blocks))
    lags = np.union1d(meetings - 1, meetings)[:, None] * _LAG_BLOCK
    lags = (lags + np.arange(0, _LAG_BLOCK, _LAG_STEP)).ravel()
    # The sensors ran side by side: half of the shorter recording lies within the longer.
    reach = max(np.ptp(_span(fixed)), np.ptp(_span(loose))) / 2
    lags = np.append(lags[abs(lags - together) <= reach], together)
    scores = np.concatenate([agreement(part) for part in np.array_split(lags, len(meetings))])

    seeds = [0.0] if abs(together) <= reach else []
    for near in (0.0, together):
        if (close := abs(lags - near) < _SAME_CLOCK).any():
            seeds.append(lags[close][scores[close].argmax()])
    for _ in range(_CANDIDATES):
        seeds.append(lags[scores.argmax()])
        scores[abs(lags - seeds[-1]) < _SAME_CLOCK] = -1
    fine = _LAG_STEP * np.linspace(-1, 1, 17)
    return [float(lag + fine[agreement(lag + fine).argmax()]) for lag in np.unique(seeds)]


def _register(
    fixed: Sightings, loose: Sightings, weights: np.ndarray, lag: float, rng: np.random.Generator
) -> _LagMatch:
    """Find the pose at one lag by RANSAC on triples, then reweighted least squares."""
    link = Placement(np.eye(3), np.zeros(3), lag)
    targets = fixed.interpolate(loose.times + lag)
    shared = np.isfinite(targets[:, 0])
    if shared.sum() < 3:
        return _LagMatch(0.0, 0.0, link)
    sources, targets, weights = loose.centers[shared], targets[shared], weights[shared]
    triples = rng.choice(len(sources), (_TRIPLES, 3), p=weights / weights.sum())
    poses = _kabsch(sources[triples], targets[triples], np.ones(triples.shape))
    for _ in range(4):
        moved = sources @ poses[0].transpose(0, 2, 1) + poses[1][:, None]
        votes = weights * _closeness(np.linalg.norm(moved - targets, axis=2))
        votes = votes[votes.sum(axis=1).argmax()]
        poses = _kabsch(sources[None], targets[None], votes[None] + 1e-12)
    link = replace(link, rotation=poses[0][0], translation=poses[1][0])
    return _LagMatch(votes.sum(), votes.sum() / weights.sum(), link)


def _closeness(misses: np.ndarray) -> np.ndarray:
    """1 for no miss, a half at a third of the gate, and 0 for a wide miss or a NaN."""
    near = abs(np.nan_to_num(misses, nan=1.0)) < 2 * GATE
    return np.where(near, 1 / (1 + (3 * misses / GATE) ** 2), 0.0)


def _kabsch(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best rotation and translation for each of a stack of weighted point sets."""
    shares = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    source, target = (shares * sources).sum(axis=1), (shares * targets).sum(axis=1)
    moment = (shares * (targets - target[:, None])).transpose(0, 2, 1) @ (sources - source[:, None])
    left, _, right = np.linalg.svd(moment)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    rotations = left @ right
    return rotations, target - (rotations @ source[..., None])[..., 0]
