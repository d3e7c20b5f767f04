"""Choose samples so that the time spent in one attitude does not count."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hyperfit_ros.calibration.magnetometer.coverage import cells
from hyperfit_ros.calibration.magnetometer.surface import Surface

MIN_SAMPLES = 20
"""Twice the unknowns of the full model, so that the noise can be judged."""

# Enough for a cold fit to find the surface; the warm fits that follow take all the samples.
START_SAMPLES = 800
# Rests fill up to this many cells of a quarter of the field: six attitudes, four cells each.
RESTING_CELLS = 24
# A direction may hold this many times the samples of a typical one. Less would cost precision.
CROWDING = 3
# A sensor that turns by less, in radians, while others would fill a crowded cell, is at rest.
RESTING_ANGLE = 0.03
# Further samples would shrink an error that is already far below what a real sensor holds.
MAX_FITTED = 50_000


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of the rows, evenly spaced."""
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


def capped(labels: np.ndarray, cap: int) -> np.ndarray:
    """Return rows, in order, so that no label has more than `cap`, evenly spaced in time."""
    order = np.argsort(labels, kind='stable')
    counts = np.bincount(labels)
    size = np.repeat(counts, counts)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[(rank * cap + size // 2) % size < cap])


def starting_sets(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Yield small sets of samples, thinned by position, for each size that the field could have.

    Seen from the median, a log has up to three sizes: the noise of a long rest, the field, and
    wild rows. Nothing but a fit tells which is which, so each is offered, the smallest first.
    """
    centred = samples - np.median(samples, axis=0)
    distances = np.linalg.norm(centred, axis=1)
    beyond = distances[distances > 0]
    while len(beyond) >= MIN_SAMPLES:
        size = np.median(beyond)
        near = np.flatnonzero(distances <= 8 * size)
        grid = np.floor(4 * centred[near] / size + 32.5).astype(int)
        _, labels, counts = np.unique(
            grid @ [65**2, 65, 1], return_inverse=True, return_counts=True
        )
        fullest = np.sort(counts)[::-1]
        cap = max(2, fullest[min(RESTING_CELLS, len(fullest) // 2)])
        yield samples[evenly(near[capped(labels, cap)], START_SAMPLES)]
        beyond = beyond[beyond > 4 * size]


def moving_rows(samples: np.ndarray, surface: Surface) -> np.ndarray:
    """Return the rows left after dropping rests and capping crowded directions.

    The cap looks at directions alone. One that looked at the norm would reshape the noise.
    """
    directions, lengths = surface.locate(samples)
    labels = cells(directions)
    counts = np.bincount(labels[np.abs(lengths - 1) < 0.5], minlength=1)
    cap = CROWDING * int(np.median(counts[counts > 0])) if counts.any() else CROWDING
    tolerance = (RESTING_ANGLE + 5 * surface.noise) * surface.radius
    rows = np.flatnonzero(~_resting(samples, max(cap, 12), tolerance))
    if len(rows) < MIN_SAMPLES or len(np.unique(labels[rows])) < np.count_nonzero(counts) / 2:
        rows = np.arange(len(samples))  # The run consists of rests.
    return evenly(rows[capped(labels[rows], cap)], MAX_FITTED)


def _resting(samples: np.ndarray, span: int, tolerance: float) -> np.ndarray:
    """Mark the stretches in which the reading holds for `span` rows."""
    resting = np.zeros(len(samples), bool)
    starts = max(len(samples) - span, 0)
    holds = np.ones(starts, bool)
    lags = (span // 3, span // 2, span)
    for lag in lags:
        step = samples[lag : lag + starts] - samples[:starts]
        holds &= np.einsum('ij,ij->i', step, step) < tolerance**2
    for lag in (0, *lags):
        resting[lag : lag + starts] |= holds
    return resting
