"""Search a scan for a shape: try a quick fit at each start, then fit the likely ones in full."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting.beam.measure import REACH, WORKSPACE, measure
from hyperfit_ros.fitting.beam.starts import CANDIDATE, propose
from hyperfit_ros.fitting.beam.state import MEASUREMENT, RAY_BLOCK
from hyperfit_ros.fitting.outcome import SIZE_PLAY
from hyperfit_ros.fitting.results import Fit, fit_of
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.jit import Array, Record, new
from hyperfit_ros.sensors.lidar import Known, lidar_with
from hyperfit_ros.sensors.lidar_model import LidarModel, checked_model
from hyperfit_ros.sensors.patch import MOST_LOST, RAY
from hyperfit_ros.sensors.ray_index import gather, index_rays, range_noise
from hyperfit_ros.sensors.rings import find_rings
from hyperfit_ros.sensors.scan import Scan

_RUNG, _MOST_RUNGS = 1.6, 12
"""One pass over the scan proposes radii within this factor of each other, in so many passes."""
_MOST_CANDIDATES = 4096
_FAILED_TRIALS = {True: 30, False: 60}
"""The search ends once this many of the most promising starts have come to nothing. A coarse
sphere promises less of an ellipsoid (False) than of a sphere."""
_TRIAL_SLACK = 9.0
"""A trial that scores this far below what is needed may still get there with all the rays."""
_LOOSE_PLAY, _LOOSE_SLACK = 1.05, 15.0
"""An ellipsoid's first trial has this play in its size, and may score this far too low."""
_HOPELESS = -15.0
"""A fit that scores less is not followed when it moves."""
_COARSE_SPREAD, _FITTED_SPREAD = 0.1, 0.03
"""Radii by which a coarse sphere is off, and a fit."""
_SAME_START = 0.4
"""Radii within which two coarse spheres lead to the same fit."""
CENTRED = 0.15
"""Radii from a patch's middle within which a fit has all the rays that it needs."""
NEAR = 1.5
"""Radii from the centre within which points belong to a fit's `points`."""


class Found(NamedTuple):
    fit: Fit
    """In the cloud's frame."""
    sources: Array
    """The flat indices of its points in the scan."""


class Effort(NamedTuple):
    rays: int
    patches: int
    """Times that the rays may be gathered anew about a fit that has moved."""
    passes: int
    tolerance: float
    frees_size: bool = True
    refines: bool = False


_TRIAL = Effort(150, 2, 3, 2.0)
_LOOSE_TRIAL, _TURN_TRIAL = Effort(250, 3, 3, 2.0, False), Effort(500, 1, 8, 1.0, False)
_CHECK, _FINAL = Effort(1500, 3, 15, 0.01, refines=True), Effort(200_000, 3, 15, 0.01, refines=True)


def needed_score(points: int) -> float:
    """Return the score that a target needs when it might be anywhere among so many points.

    These are the prior log odds against a candidate: more points hold more look-alikes.
    """
    return min(max(1.5 * math.log(points + 1) - 3.0, 0.0), 9.0)


def ladder(size: Size, least: float = 0.0, most: float = math.inf) -> Array:
    """Return the radii at which one pass of a search ends and the next begins."""
    largest = max(min(size.largest, most), size.smallest, 1e-30)
    smallest = min(max(size.smallest, least, largest / _RUNG**_MOST_RUNGS), largest)
    return np.geomspace(
        smallest, largest, math.ceil(math.log(largest / smallest + 0.01, _RUNG)) + 1
    )


def guess(size: Size, center: Array, axes: Array | float, rotation: Array | None = None) -> Record:
    """Return a measurement that starts from a shape. `center` is relative to the sensor."""
    measurement = new(MEASUREMENT)
    shape = measurement['outcome']['shape']
    size.enter(shape, 3)
    shape['center'], shape['axes'] = center, axes
    shape['rotation'] = _NO_TURN if rotation is None else rotation
    measurement['spread'], measurement['robust'], measurement['reach'] = _COARSE_SPREAD, True, REACH
    return measurement


_NO_TURN, _NOTHING_KNOWN = np.eye(3), Known(lidar_with(None))


class Searcher:
    """Fits and searches in one scan."""

    def __init__(self, scan: Scan, known: Known | None = None) -> None:
        self.scan, self.index = scan, index_rays(scan)
        self._work = np.empty(1, WORKSPACE)[0]
        self._known = known
        self._work['fit']['block'] = new(RAY_BLOCK)
        self._patch, self._rays = self._work['patch'], np.empty(scan.size + MOST_LOST, RAY)
        self._noise = range_noise(self.index)
        self.candidates = self.trials = 0
        self.nearest_miss: Record | None = None
        """The likeliest measurement that was not accepted."""

    @classmethod
    def of(cls, scan: Scan, lidar: LidarModel | None) -> Searcher:
        return cls(scan, None if lidar is None else checked_model(lidar).known_in(scan))

    def search(
        self,
        size: Size,
        needed: float,
        keep: Callable[[Array], Array] | None = None,
    ) -> list[Found]:
        """Return the fits that score over `needed`, best first.

        `keep` maps centres (m, 3) to a mask of those worth fitting.
        """
        candidates = self._propose(size)
        if keep and len(candidates):
            candidates = candidates[np.asarray(keep(candidates['center'] + self.scan.origin), bool)]
        self.candidates, self.trials, self.nearest_miss = len(candidates), 0, None
        centers, radii = candidates['center'], candidates['radius']
        waiting = np.ones(len(candidates), bool)
        fits: list[Found] = []
        for k in range(len(candidates)):
            if self.trials - len(fits) >= _FAILED_TRIALS[size.is_sphere]:
                break
            if not waiting[k]:
                continue
            self.trials += 1
            found = self._try(size, centers[k], radii[k], needed)
            distances = np.linalg.norm(centers - centers[k], axis=1)
            if found['outcome']['score'] > needed:
                fits.append(self.result(found))
                waiting &= (distances > radii[k]) | (radii > _RUNG * radii[k])
            else:
                self._note_miss(found)
                waiting &= distances + np.abs(radii - radii[k]) > _SAME_START * radii[k]
        fits.sort(key=lambda found: -found.fit.score)
        return [fits[k] for k in apart([found.fit for found in fits])]

    def _propose(self, size: Size) -> Array:
        """Return coarse spheres of about the right size, the most promising first."""
        found = [np.empty(0, CANDIDATE)]
        if not self.index.size:
            return found[0]
        wide = size.largest > _RUNG**4 * size.smallest
        radii = ladder(size, *self._resolvable()) if wide else ladder(size)
        for low, high in pairwise(radii):
            table, play = np.empty(_MOST_CANDIDATES, CANDIDATE), math.sqrt(high / low * SIZE_PLAY)
            count = propose(self.index, math.sqrt(low * high), play, self._patch, self._rays, table)
            found.append(table[:count])
        candidates = np.concatenate(found)
        return candidates[np.argsort(-candidates['promise'], kind='stable')]

    def _resolvable(self) -> tuple[float, float]:
        """Return the radii of a shape that spans a cell of the index, and the whole scan."""
        grid, cells = self.index.grid, self.index.cells
        ranges, cell = cells['range'][cells['count'] > 0], 1 / grid['columns_per_radian']
        nearest, farthest = float(ranges.min()), float(ranges.max())
        extent = farthest - nearest + farthest * cell * max(grid['rows'], grid['columns'])
        return nearest * cell, min(extent, farthest)

    def _try(self, size: Size, center: Array, radius: float, needed: float) -> Record:
        """Fit a few of the rays, then more and more of them while that looks likely."""
        if size.is_sphere:
            found = self.settle(guess(size, center, radius), _TRIAL)
        else:
            found = self._try_ellipsoid(size, center, radius, needed)
        for effort, slack in ((_CHECK, _TRIAL_SLACK), (_FINAL, 0.0)):
            if not found['outcome']['score'] > needed - slack:
                break
            if effort is _CHECK or self._patch['thinning'] > 1:
                self.settle(found, effort)
        return found

    def _try_ellipsoid(self, size: Size, center: Array, radius: float, needed: float) -> Record:
        """A sphere says nothing of an ellipsoid's attitude, so its axes are free at first."""
        loose = self.settle(guess(size.widened(_LOOSE_PLAY), center, radius), _LOOSE_TRIAL)
        shape, best = loose['outcome']['shape'], loose
        orders = permutations(range(3)) if size.known else [(0, 1, 2)]
        promising = (
            loose['evidence']['surface'] + loose['evidence']['outline'] > needed - _LOOSE_SLACK
        )
        for order in orders if promising else ():
            rotation = shape['rotation'][:, order] * np.linalg.det(_NO_TURN[:, order])
            found = self.settle(guess(size, shape['center'], shape['axes'], rotation), _TURN_TRIAL)
            if best is loose or found['outcome']['likelihood'] > best['outcome']['likelihood']:
                best = found
            if best['outcome']['size_is_wrong'] < 0.5 and best['outcome']['score'] > needed:
                break
        if best is loose:
            loose['outcome']['score'] = -math.inf
        return best

    def settle(self, measurement: Record, effort: Effort = _FINAL) -> Record:
        """Measure about the guess, and again about the fit while that lies off the patch."""
        shape = measurement['outcome']['shape']
        center, axes = shape['center'], shape['axes']
        measurement['tolerance'], measurement['most_passes'] = effort.tolerance, effort.passes
        measurement['frees_size'], measurement['usual_noise'] = effort.frees_size, self._noise
        measurement['refines'] = effort.refines
        if effort.refines and self._known is None:
            self._known = Known(lidar_with(find_rings(self.scan)))
        known = self._known or _NOTHING_KNOWN
        for _ in range(effort.patches):
            place, scale = center.copy(), max(axes[2], shape['least'][2])
            reach = scale * measurement['reach'] if measurement['robust'] else math.inf
            self.gather(place, scale, min(reach, math.hypot(*place)), effort.rays)
            measurement['noise'] = measurement['blur'] = (0.0, 0.0)
            measure(self.scan.record, *known, self._work, self._rays, measurement)
            measurement['spread'] = _FITTED_SPREAD
            needs = math.dist(center, place) + measurement['reach'] * axes[2]
            centred = needs < reach + CENTRED * scale and axes[2] > (1 - CENTRED) * scale
            if centred or _likeness(measurement) < _HOPELESS:
                break
        return measurement

    def gather(self, place: Array, scale: float, reach: float, most_rays: int) -> Array:
        """Fill the patch with the rays that pass near a place, and return them."""
        x, y, z = place.tolist()
        gather(
            self.index, (x, y, z), float(scale), float(reach), most_rays, self._patch, self._rays
        )
        return self._rays[: self._patch['returns']]

    def weighed_points(self) -> tuple[Array, Array]:
        """Return the flat indices of the last patch's points, in order, and their weights."""
        rays = self._rays[: self._patch['returns']]
        order = np.argsort(rays['source'])
        return rays['source'][order], rays['weight'][order]

    def result(self, measurement: Record) -> Found:
        """Return the measurement that was made last, as a fit in the cloud's frame."""
        outcome, (sources, weights) = measurement['outcome'].copy(), self.weighed_points()
        shape, points = outcome['shape'], self.scan.take(sources)
        shape['center'] += self.scan.origin
        near = np.linalg.norm(points - shape['center'], axis=1) < NEAR * shape['axes'][2]
        near |= weights > 0.01
        return Found(fit_of(outcome, points[near], weights[near]), sources[near])

    def _note_miss(self, measurement: Record) -> None:
        if self.nearest_miss is None or _likeness(measurement) > _likeness(self.nearest_miss):
            self.nearest_miss = measurement


def _likeness(measurement: Record) -> float:
    """Rank misses by what their rays say, even if those do not determine a fit."""
    evidence = measurement['evidence']
    empty = not measurement['outcome']['inliers']
    return -math.inf if empty else evidence['surface'] + evidence['outline'] + evidence['size']


def apart(fits: list[Fit]) -> list[int]:
    """Return the indices of the fits that share no centre's surroundings with an earlier one."""
    kept: list[int] = []
    for k, fit in enumerate(fits):
        others = (fits[other] for other in kept)
        if all(
            math.dist(fit.center, o.center) > max(fit.semi_axes[0], o.semi_axes[0]) for o in others
        ):
            kept.append(k)
    return kept
