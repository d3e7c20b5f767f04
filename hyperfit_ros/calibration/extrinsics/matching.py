"""A first pose and clock offset between two sensors, from no guess at either.

The distance between two places on the path is the same in every frame. So the clock offset is
found first, as the lag at which two sensors agree on most such distances, and the pose after it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics import observability
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.errors import FitError
from hyperfit_ros.registration.rigid import align

GATE = 0.06
"""Metres. Two precise sensors that put the ball further apart than this saw different things."""
_LAG_STEP = 0.04  # s; at walking speed half a step is well inside the gate
_LAG_BLOCK = 100  # lags tried at once, which bounds memory
# Distances compared at each lag. Even if two thirds of the sightings are wrong, thirty are right.
_PAIRS = 300
# Most places (see `Sightings.spots`) between the two ends of a distance. They must be close in
# time, for both to lie within a short overlap of the sensors' views.
_PAIR_REACH = 30
_CANDIDATES = 6  # lags that are tried, since a path that nearly repeats has several good ones
_DRAWS, _TRIPLES = 1000, 32  # RANSAC draws, and the most congruent of them, which are tried
_VOTERS = 400  # sightings that choose among the triples
_TIE = 0.9  # lags that fit this nearly as well as the best are not told apart by the path
_SAME_CLOCK = 0.5  # s; drivers that stamp from one clock differ by less
_MIN_AGREEMENT = 0.35  # of simultaneous sightings; unrelated paths reach about a fifth
_SCANNER_CANDIDATES = 4  # for each true one: above and below, of the ball and of a leg
_SCALE_ERROR = 0.05  # of lengths, between a depth camera or a camera and another sensor
_MAX_SCALE = 1.25


@dataclass(frozen=True, eq=False)
class Placement:
    """Maps a sensor's points and stamps to the reference's frame and clock."""

    rotation: np.ndarray
    translation: np.ndarray
    offset: float
    scale: float = 1.0

    @classmethod
    def identity(cls) -> Placement:
        return cls(np.eye(3), np.zeros(3), 0.0)

    def apply(self, points: np.ndarray) -> np.ndarray:
        return self.scale * points @ self.rotation.T + self.translation

    def compose(self, b_from_c: Placement) -> Placement:
        """Return the map from frame c to frame a, where this one maps frame b to frame a."""
        return Placement(
            self.rotation @ b_from_c.rotation,
            self.apply(b_from_c.translation),
            self.offset + b_from_c.offset,
            self.scale * b_from_c.scale,
        )

    def inverse(self) -> Placement:
        back = self.rotation.T
        return Placement(back, -back @ self.translation / self.scale, -self.offset, 1 / self.scale)


class Match(NamedTuple):
    score: float
    """About how many sightings agree."""
    share: float
    """The score, out of what the sightings that are simultaneous at this lag could give."""
    link: Placement


def gate_between(one: Sightings, other: Sightings) -> float:
    """Return how far apart two sensors may put the ball, given their noise."""
    return GATE + 2 * float(np.median(one.scatter) + np.median(other.scatter))


def match(fixed: Sightings, loose: Sightings, is_path: bool, names: str) -> Match:
    """Place `loose` in the frame of `fixed`, or raise FitError. Only `loose` may be a scanner."""
    if loose.kind != 'scanner' and loose.period < 0.7 * fixed.period:
        found = match(loose, fixed, is_path, names)  # the faster one is better to interpolate
        return found._replace(link=found.link.inverse())
    pair = _Pair(fixed, loose, is_path)
    found = pair.choose([pair.register(lag) for lag in pair.likely_lags()])

    targets = pair.locate(loose.times + found.link.offset)
    misses = np.linalg.norm(found.link.apply(loose.centers) - targets, axis=1)
    agree, shared = misses < pair.gate, np.isfinite(misses)
    least = _MIN_AGREEMENT * pair.weights[shared].sum() / pair.candidates
    if agree.sum() < observability.fewest_sightings(is_path) or pair.weights[agree].sum() < least:
        raise FitError(
            f'{names} agree on only {agree.sum()} positions of the ball: keep it where both see '
            'it for longer, and take anything else of its size and shape out of their view'
        )
    observability.check_spread(loose.select(agree), is_path, f'the shared view of {names}')
    if is_path:
        return found
    # Any lag short of half the time between poses matches them, so take the middle one.
    times = loose.times[agree]
    lag = np.median(fixed.times[fixed.nearest(times + found.link.offset)] - times)
    return found._replace(link=replace(found.link, offset=float(lag)))


class _Pair:
    def __init__(self, fixed: Sightings, loose: Sightings, is_path: bool) -> None:
        self._fixed, self._loose = fixed, loose
        self._rng = np.random.default_rng(0)
        self._is_scaled = bool({fixed.kind, loose.kind} & {'depth', 'camera'})
        self._step = _LAG_STEP if is_path else fixed.period / 3
        self._together = float(np.mean(fixed.stamps) - np.mean(loose.stamps))
        self.locate = fixed.interpolate if is_path else fixed.hold
        self.gate = gate_between(fixed, loose)
        self.candidates = _SCANNER_CANDIDATES if loose.kind == 'scanner' else 1
        self.weights = loose.repeats**-0.5  # a lamp seen for a minute counts less than the ball

    def likely_lags(self) -> list[float]:
        """Return the lags at which distances agree best, and the best that the clocks suggest."""
        loose, rng, count = self._loose, self._rng, _PAIRS * self.candidates
        first = rng.choice(len(loose), count, p=self.weights / self.weights.sum())
        places = loose.spots[-1] + 1
        ahead = rng.integers(1, np.clip(places, 2, _PAIR_REACH * self.candidates), count)
        spots = (loose.spots[first] + ahead) % places
        second = rng.integers(*(np.searchsorted(loose.spots, spots + k) for k in (0, 1)))
        lengths = np.linalg.norm(loose.centers[first] - loose.centers[second], axis=1)
        gates = self.gate + 2 * _SCALE_ERROR * self._is_scaled * lengths

        def agreement(lags: np.ndarray) -> np.ndarray:
            a, b = (self.locate(loose.times[end] + lags[:, None]) for end in (first, second))
            return _closeness((np.linalg.norm(a - b, axis=2) - lengths) / gates).sum(axis=1)

        lags, reach = self._possible_lags()
        blocks = np.array_split(lags, 1 + len(lags) // _LAG_BLOCK)
        scores = np.concatenate([agreement(block) for block in blocks])
        seeds = [0.0] if abs(self._together) <= reach else []
        for near in (0.0, self._together):
            if (close := abs(lags - near) < _SAME_CLOCK).any():
                seeds.append(lags[close][scores[close].argmax()])
        for _ in range(_CANDIDATES):
            seeds.append(lags[scores.argmax()])
            scores[abs(lags - seeds[-1]) < max(_SAME_CLOCK, 2 * self._step)] = -1
        fine = self._step * np.linspace(-1, 1, 17)
        return [float(lag + fine[agreement(lag + fine).argmax()]) for lag in np.unique(seeds)]

    def _possible_lags(self) -> tuple[np.ndarray, float]:
        """Return a grid of lags, and how far they may be from that of recordings side by side."""
        both, length = (self._fixed, self._loose), _LAG_BLOCK * self._step
        # Only blocks in which sightings can meet, so that a clock's leap of years costs nothing.
        meetings = np.unique(np.subtract.outer(*(np.unique(seen.times // length) for seen in both)))
        starts = np.union1d(meetings - 1, meetings)[:, None] * length
        lags = (starts + self._step * np.arange(_LAG_BLOCK)).ravel()
        # Half of the shorter recording lies within the longer.
        reach = max(np.ptp(seen.stamps) for seen in both) / 2
        return np.append(lags[abs(lags - self._together) <= reach], self._together), reach

    def register(self, lag: float) -> Match:
        """Find the pose at one lag by RANSAC on triples, then reweighted least squares."""
        targets = self.locate(self._loose.times + lag)
        shared = np.isfinite(targets[:, 0])
        if shared.sum() < 3:
            return Match(0.0, 0.0, replace(Placement.identity(), offset=lag))
        sources, targets = self._loose.centers[shared], targets[shared]
        weights = self.weights[shared]
        triples = self._congruent_triples(sources, targets, weights)
        poses = self._align(sources[triples], targets[triples], np.ones(triples.shape))
        voters = slice(None, None, 1 + len(sources) // _VOTERS)
        for _ in range(5):
            rotations, translations, scales = poses
            moved = scales[:, None, None] * sources[voters] @ rotations.transpose(0, 2, 1)
            misses = np.linalg.norm(moved + translations[:, None] - targets[voters], axis=2)
            votes = weights[voters] * _closeness(misses / self.gate)
            votes = votes[votes.sum(axis=1).argmax()]
            poses = self._align(sources[None, voters], targets[None, voters], votes[None] + 1e-12)
            voters = slice(None)
        link = Placement(poses[0][0], poses[1][0], lag, float(poses[2][0]))
        return Match(votes.sum(), votes.sum() / weights.sum(), link)

    def choose(self, found: list[Match]) -> Match:
        """Take the best lag. Of a repeating path's laps, take the one that the clocks suggest."""
        best = max(found, key=lambda each: each.score)
        ties = [m for m in found if m.score >= best.score / 2 and m.share >= _TIE * best.share]
        lags = [each.link.offset for each in ties]
        expected = 0.0 if min(map(abs, lags)) < _SAME_CLOCK else self._together
        lap = min(lags, key=lambda lag: abs(lag - expected))
        near = [each for each in ties if abs(each.link.offset - lap) < _SAME_CLOCK]
        return max(near, key=lambda each: each.score)

    def _congruent_triples(
        self, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Draw triangles, and keep those whose sides differ least for their size."""
        shape = (_DRAWS * self.candidates, 3)
        triples = self._rng.choice(len(sources), shape, p=weights / weights.sum())
        sides, other_sides = (
            points[triples] - points[np.roll(triples, 1, axis=1)] for points in (sources, targets)
        )
        lengths, other_lengths = np.linalg.norm([sides, other_sides], axis=3)
        areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
        mismatch = (abs(lengths - other_lengths).sum(axis=1) + self.gate / 2) / (
            areas + 1e-12
        ) ** 0.5
        return triples[np.argsort(mismatch)[: _TRIPLES * self.candidates]]

    def _align(
        self, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the best rotation, translation and scale for each of a stack of point sets."""
        shares = (weights / weights.sum(axis=1, keepdims=True))[..., None]
        source, target = (shares * sources).sum(axis=1), (shares * targets).sum(axis=1)
        spokes, other_spokes = sources - source[:, None], targets - target[:, None]
        rotations, scales = align(sources, targets, weights)[0], np.ones(len(sources))
        if self._is_scaled:
            sizes = [
                np.sum(shares * each**2, axis=(1, 2)) + 1e-12 for each in (other_spokes, spokes)
            ]
            scales = np.clip(np.sqrt(sizes[0] / sizes[1]), 1 / _MAX_SCALE, _MAX_SCALE)
        return rotations, target - scales[:, None] * (rotations @ source[..., None])[..., 0], scales


def _closeness(misses: np.ndarray) -> np.ndarray:
    """For misses in gates: 1 for none, a half at a third, and 0 for a wide miss or a NaN."""
    return np.where(abs(np.nan_to_num(misses, nan=np.inf)) < 2, 1 / (1 + (3 * misses) ** 2), 0.0)
