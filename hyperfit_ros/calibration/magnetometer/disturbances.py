"""Detect disturbances: stretches of time in which something added to the Earth's field."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from hyperfit_ros.calibration.magnetometer.steps import shifted
from hyperfit_ros.calibration.magnetometer.surface import Surface

# Real sensors miss an ellipsoid by about this share of the field, however low their noise,
# and a sphere by more.
MODEL_ERROR = {'full': 0.008, 'offset': 0.025, 'planar': 0.015}
# Share of lone glitches that an undisturbed stretch may hold.
GLITCH_SHARE = 0.1
# Log-likelihood that it costs to start or end a disturbance, which so needs about 7 bad samples.
SWITCH_COST = 8.0
# Share of a ring's samples that sets its height. It is just under half, so that either side of a
# step in the middle of the run can be the undisturbed one.
TRUSTED_SHARE = 0.45
# A stretch whose squared residuals average no more than this, in variances, fits like the rest.
HARMLESS_SQUARES = 2.0
# Residuals beyond so many deviations are glitches.
GLITCH_SCORE = 4.0


def disturbed(samples: np.ndarray, surface: Surface) -> np.ndarray:
    """Mark the samples, which are in time order, that belong to a disturbance."""
    residuals, slopes = surface.linearise(samples)
    noise = max(surface.noise, MODEL_ERROR[surface.model])
    squares = (residuals / noise) ** 2
    if surface.model == 'planar':
        heights = (samples - surface.center) @ surface.normal / surface.radius
        levels = _scores_from_mode(heights, squares < 4, noise) ** 2
        # A vehicle that rocks moves its samples along the sphere: outwards as they rise or sink.
        calm = np.maximum(squares, levels) < 9
        rocking = heights[calm] @ residuals[calm] / (heights[calm] @ heights[calm] + 1e-12)
        in_plane = squares
        squares = np.maximum(((residuals - rocking * heights) / noise) ** 2, levels)
        mask = stretches(squares)
        # A change along the axis alone leaves the ring, and so the headings, as they were.
        for start, stop in runs(mask):
            mask[start:stop] = np.minimum(in_plane[start:stop], 9).mean() > HARMLESS_SQUARES
        squares = np.where(mask, squares, in_plane)
    else:
        mask = stretches(squares)
    rest = np.flatnonzero(~mask & (squares < GLITCH_SCORE**2))
    return with_steps(mask, rest, residuals[rest], slopes[rest], len(surface.axes))


def stretches(squares: np.ndarray) -> np.ndarray:
    """Mark the stretches of large residuals, given their squares in variances, in time order."""
    # Clean: Gaussian, with glitches. Disturbed: Cauchy, three deviations wide.
    gaussian = np.exp(-squares / 2) / np.sqrt(2 * np.pi)
    odds = -np.log(GLITCH_SHARE + (1 - GLITCH_SHARE) * gaussian * np.pi * (3 + squares / 3))
    sums = np.cumsum(odds)
    # Most runs have no stretch whose evidence would pay for a switch.
    if np.max(sums - np.minimum.accumulate(np.minimum(sums, 0)), initial=0) < SWITCH_COST:
        return np.zeros(len(squares), bool)
    both_ways = _viterbi_pass(odds) + _viterbi_pass(odds[::-1])[::-1] - odds
    return _widened(_bridged(both_ways > 0), squares)


def with_steps(
    mask: np.ndarray, rows: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, dimension: int
) -> np.ndarray:
    """Also mark the lesser side of a step in the offset. Each residual belongs to one of `rows`."""
    for start, stop in runs(shifted(residuals, slopes, dimension)):
        mask[rows[start] : rows[stop - 1] + 1] = True
    return mask


def runs(mask: np.ndarray) -> np.ndarray:
    """Return (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _viterbi_pass(odds: np.ndarray) -> np.ndarray:
    """Run one Viterbi pass of a two-state chain; return the log odds of being disturbed."""
    top, bottom = SWITCH_COST, -SWITCH_COST
    sums = accumulate(odds.tolist(), lambda s, x: x + (top if s > top else max(s, bottom)))
    return np.fromiter(sums, float, len(odds))


def _bridged(mask: np.ndarray) -> np.ndarray:
    """Join disturbances across short gaps, in which the added field lay along the surface."""
    spans = runs(mask)
    lengths = spans[:, 1] - spans[:, 0]
    gaps = np.column_stack([spans[:-1, 1], spans[1:, 0]])
    for start, stop in gaps[gaps[:, 1] - gaps[:, 0] < (lengths[:-1] + lengths[1:]) / 3]:
        mask[start:stop] = True
    return mask


def _widened(mask: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Extend each disturbance over slightly wrong neighbours, by up to 1.5 times its length."""
    # A cumulative sum test. This is -1 on average for a clean sample, and 2 for one that is two
    # deviations off, so the sum peaks where the disturbance ends.
    excess = np.minimum(squares, 9) - 2
    for view, gains in ((mask, excess), (mask[::-1], excess[::-1])):
        for start, stop in runs(view):
            reach = slice(stop, stop + 3 * (stop - start) // 2)
            sums = np.cumsum(np.where(view[reach], -9, gains[reach]))
            if len(sums) and sums.max() > 2 * SWITCH_COST:
                view[stop : stop + sums.argmax() + 1] = True
    return mask


def _scores_from_mode(heights: np.ndarray, on_ring: np.ndarray, noise: float) -> np.ndarray:
    """Measure heights from the densest part of those on the ring, in units of its spread."""
    ordered = np.sort(heights[on_ring] if on_ring.sum() > 2 else heights)
    count = int(TRUSTED_SHARE * len(ordered))
    widths = ordered[count:] - ordered[:-count]
    best = widths.argmin()
    # The densest 45% of a Gaussian span 1.2 deviations. Slopes and bumps have wider tails.
    return (heights - ordered[best] - widths[best] / 2) / max(widths[best], noise)
