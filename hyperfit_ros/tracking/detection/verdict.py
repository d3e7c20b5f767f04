"""The tests that a candidate must pass, and the words for failing each.

A test gives a doubt: its measure over its limit, so that 1 is the border. The limits lie between
what balls and what clutter give in benchmarks/detection.py and in real scans.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.tracking.detection.evidence import Candidates, Outline, Silhouette

Doubts = dict[str, np.ndarray]

FEWEST_HITS = 12
ONE_RING = 'is crossed by one ring only; bring it nearer or use a larger target'
TOO_FEW = f'has too few points (under {FEWEST_HITS}); bring it nearer or use a larger target'

# No range sensor is noisier than this many metres; a larger scatter is foliage or a poor fit.
_NOISIEST = 0.045


def silhouette_doubts(seen: Silhouette, candidates: Candidates) -> Doubts:
    # A merged or resampled cloud has points behind its surfaces. A dense, even cap outweighs them.
    solid = (seen.hits >= 60) & (seen.filled == 1) & (seen.roughness < 0.1) & (seen.misfit < 0.03)
    noisiest = np.clip(_NOISIEST / candidates.extents(), 0.18, 0.5)
    return {
        'lets rays pass through it': np.where(solid, 0, seen.through / 0.14),
        'is smaller than the target': np.maximum(
            np.where(solid, 0, seen.rim / 0.65), (0.5 - seen.spread) / 0.12
        ),
        'is part of something larger': seen.touching / 0.16,
        'is mostly hidden': np.maximum(seen.hidden - 0.45, 0) / 0.2,
        'is too rough': seen.roughness / noisiest,
        'has another shape': seen.misfit / 0.08,
    }


def doubts(candidates: Candidates, seen: Silhouette, around: Outline) -> Doubts:
    return {
        **silhouette_doubts(seen, candidates),
        'runs on like a wall, a pole or a body': np.maximum(
            around.flush / 0.3, around.bulge / 0.22
        ),
        'does not stand out from its surroundings': (1 - around.free) / 0.6,
    }


def total(doubts: Doubts, seen: Silhouette) -> np.ndarray:
    return worst(doubts)


def flaw(doubts: Doubts, seen: Silhouette, k: int) -> str:
    """Say what is most wrong with candidate `k`."""
    doubts = {**doubts, **shortage(seen)}
    return max(doubts, key=lambda words: doubts[words][k])


def shortage(seen: Silhouette) -> Doubts:
    """Return the doubts that more rays would remove."""
    return {
        ONE_RING: np.where(seen.breadth < 0.13, 1.02, 0.0),
        TOO_FEW: np.where(seen.hits < FEWEST_HITS, 1.01, 0.0),
    }


def worst(doubts: Doubts) -> np.ndarray:
    return np.max(list(doubts.values()), axis=0)
