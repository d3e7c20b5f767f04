"""Find a scan's rings: from the driver's field, from organised rows, or from the rays' directions.

A ring's rays share one elevation about the axis that the sensor spins about. That axis is z in the
sensor's own frame. In any other frame it is estimated.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hyperfit_ros.jit import Array
from hyperfit_ros.sensors.scan import Scan

MOST_RINGS, MOST_LABELS = 256, 1024
BY_ELEVATION, BY_FIELD, BY_ROW, BY_COLUMN = range(4)
"""What tells a point's ring."""

_SAMPLE = 2048
_LEAST_GAP = math.radians(0.04)
"""The closest rings of any sensor lie over twice as far apart."""
_THIN = 0.15
"""In rings, the usual step from one elevation to the next is below this share of the mean step.
Among scattered rays it is 0.7."""
_EXACT = 1e-3
"""Rings that are this thin about z need no better axis."""
_STRAY = 0.05
"""A band with less than this share of the fullest one's points, close beside a ring, is only that
ring's nearest points: beams start a little off the sensor's centre."""
_SAME_RAY = 5e-4
"""Radians within which two points may be one ray's, rounded in a file."""
_NEIGHBOURS, _GROWTH = 48, 3.0
"""Rays from which a first axis is guessed, and the factor by which their cone then widens."""
_UP = np.array([0.0, 0.0, 1.0])


class Rings(NamedTuple):
    """The rings of a scan, the lowest first."""

    source: int
    axis: Array
    elevations: Array
    labels: Array | None
    """The value of the field, the row or the column that marks each ring."""


def find_rings(scan: Scan) -> Rings | None:
    """Return the scan's rings, or None if its rays form none."""
    sources, directions = scan.directions(_sample(scan.size))
    if len(sources) < 6:
        return None
    field = scan.rings_of(sources)
    if field is not None and (found := _labelled(BY_FIELD, directions, field)):
        return found[1]  # a field is taken at its word, even in a cloud that motion has bent
    if scan.points.ndim == 3:
        rows, columns = np.divmod(sources, scan.points.shape[1])
        thinnest, best = _THIN, None
        for source, labels in ((BY_ROW, rows), (BY_COLUMN, columns)):
            found = _labelled(source, directions, labels) if thinnest > _EXACT else None
            thinnest, best = found if found and found[0] < thinnest else (thinnest, best)
        if best:
            return best
    axis, bands = _UP, _cluster(directions, _UP)
    if bands is None and (tilted := _search_axis(scan, directions)) is not None:
        axis, bands = tilted, _cluster(directions, tilted)
    if bands is None:
        return None
    counts, elevations = np.bincount(bands), _elevations(directions, axis, bands)
    gaps, full = ring_gaps(elevations), counts >= _STRAY * counts.max()
    elevations = elevations[full | (gaps > 0.5 * np.median(ring_gaps(elevations[full])))]
    return (
        Rings(BY_ELEVATION, axis, elevations, None) if 1 < len(elevations) <= MOST_RINGS else None
    )


def ring_gaps(elevations: Array) -> Array:
    """Return the angle from each of the ascending elevations to the nearest other one."""
    gaps = np.concatenate([[math.pi], np.diff(elevations), [math.pi]])
    return np.minimum(gaps[:-1], gaps[1:])[: len(elevations)]


@lru_cache(maxsize=8)
def _sample(size: int) -> Array:
    """Return indices that are spread over any pattern, as the golden ratio's multiples are."""
    if size <= _SAMPLE:
        return np.arange(size)
    jitter = np.arange(_SAMPLE) * (math.sqrt(5) - 1) / 2 % 1
    return ((np.arange(_SAMPLE) + jitter) * size / _SAMPLE).astype(int)


def _labelled(source: int, directions: Array, labels: Array) -> tuple[float, Rings] | None:
    """Return the rings that these labels would mark, after their thickness."""
    usable = (labels >= 0) & (labels < MOST_LABELS)
    directions, labels = directions[usable], labels[usable].astype(int)
    counts = np.bincount(labels)
    values = np.flatnonzero(counts)
    if not 1 < len(values) <= min(MOST_RINGS, len(labels) // 2):
        return None
    labels = (np.cumsum(counts > 0) - 1)[labels]
    axis = _UP
    thickness = _thickness(directions, axis, labels)
    if thickness > _EXACT:
        best = _best_axis(directions, labels)
        if (thinner := _thickness(directions, best, labels)) < _THIN * min(thickness, 1.0):
            axis, thickness = best, thinner
    elevations = _elevations(directions, axis, labels)
    order = np.argsort(elevations, kind='stable')
    return thickness, Rings(source, axis, elevations[order], values[order])


def _means(values: Array, labels: Array) -> Array:
    return np.bincount(labels, values) / np.bincount(labels)


def _within(directions: Array, labels: Array) -> Array:
    return directions - np.column_stack([_means(d, labels) for d in directions.T])[labels]


def _elevations(directions: Array, axis: Array, labels: Array) -> Array:
    return np.arcsin(np.clip(_means(directions @ axis, labels), -1, 1))


def _thickness(directions: Array, axis: Array, labels: Array) -> float:
    """Return how far rays lie from their ring's cone, over the usual gap between cones."""
    sines = directions @ axis
    means = _means(sines, labels)
    gaps = np.sort(np.diff(np.sort(means)))
    return float(np.abs(sines - means[labels]).mean() / (gaps[len(gaps) // 2] + 1e-12))


def _best_axis(directions: Array, labels: Array) -> Array:
    """Return Fisher's discriminant: the axis along which rings are thinnest for their distance."""
    within, total = _within(directions, labels), directions - directions.mean(axis=0)
    scatter = within.T @ within + 1e-14 * len(labels) * np.eye(3)
    whiten = np.linalg.inv(np.linalg.cholesky(scatter))
    axis = whiten.T @ np.linalg.eigh(whiten @ total.T @ total @ whiten.T)[1][:, 2]
    return axis / math.copysign(np.linalg.norm(axis), axis[2])


def _cluster(directions: Array, axis: Array) -> Array | None:
    """Number the thin bands that the elevations form, from the lowest. None if they form none."""
    sines = directions @ axis
    order = np.argsort(sines)
    steps = np.diff(sines[order])
    distinct = steps[np.abs(np.diff(directions[order], axis=0)) @ np.ones(3) > _SAME_RAY]
    if not (len(distinct) and np.sort(distinct)[len(distinct) // 2] < _THIN * distinct.mean()):
        return None
    labels = np.zeros(len(order), int)
    labels[order[1:]] = np.cumsum(steps > _LEAST_GAP)
    if not labels.any():
        return None
    # Clumps of scattered rays are far apart too, but they are no lines.
    within = _within(directions, labels)
    across, along = np.abs(within @ axis).mean(), np.linalg.norm(within, axis=1).mean()
    return (
        labels if across < _THIN * along and _thickness(directions, axis, labels) < _THIN else None
    )


def _search_axis(scan: Scan, sample: Array) -> Array | None:
    """Try the lines from one ray to its neighbours as a ring, and follow each over the scan."""
    seed = sample[np.argmax(sample @ sample.mean(axis=0))]
    near = scan.directions(None)[1] if scan.size > _SAMPLE else sample
    nearest = np.argpartition(-(near @ seed), min(_SAMPLE // 2, len(near) - 1))[: _SAMPLE // 2]
    directions = np.vstack([near[nearest], sample]) if scan.size > _SAMPLE else sample
    distances = np.linalg.norm(directions - seed, axis=1)
    order = np.argsort(distances)
    directions, distances = directions[order], distances[order]
    others = np.flatnonzero(distances > _SAME_RAY)
    tried: list[Array] = []
    best, thinnest = None, math.inf
    for other in others[:_NEIGHBOURS]:
        axis = np.cross(seed, directions[other]) / distances[other]
        if all(abs(axis @ earlier) < 0.9 for earlier in tried):
            tried.append(axis)
            axis, thickness = _follow(directions, distances, axis)
            best, thinnest = (axis, thickness) if thickness < thinnest else (best, thinnest)
        if len(tried) == 3:
            break
    return best


def _follow(directions: Array, distances: Array, axis: Array) -> tuple[Array, float]:
    """Refine an axis on ever more of the rays. Return it, and its rings' relative thickness."""
    reach, labels = distances[min(_NEIGHBOURS, len(distances) - 1)], None
    while True:
        inside = directions[: np.searchsorted(distances, reach, 'right')]
        found = _cluster(inside, axis)
        if found is None and labels is not None:
            return axis, math.inf
        if found is not None:
            labels, axis = found, _best_axis(inside, found)
        if len(inside) == len(directions):
            break
        reach = _GROWTH * reach + _SAME_RAY
    if labels is None:
        return axis, math.inf
    return axis, _thickness(directions, axis, labels)
