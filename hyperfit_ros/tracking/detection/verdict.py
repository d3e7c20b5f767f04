"""How much each measure speaks against a candidate, and the words for it.

A doubt is a measure over the limit at which it alone rules a candidate out. Doubts add in
quadrature, so a ball may be hidden, held or sparsely hit, but not all of them at once. The limits
part balls from clutter in simulated scenes (benchmarks/detection.py) and in real scans.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.tracking.detection.evidence import Candidates, Outline, Silhouette

Doubts = dict[str, np.ndarray]

FEWEST_HITS = 13
_ADVICE = 'bring it nearer or use a larger target'
ONE_RING = f'is crossed by one ring only; {_ADVICE}'
TOO_FEW = f'has too few points to be sure; {_ADVICE}'
_TOO_LITTLE = 'shows too little of itself'
_SMALLER = 'is smaller than the target'

# One ring spreads its hits by much less than this across itself.
_ONE_RING_BREADTH = 0.1
# A target may be this many metres noisier than the walls: it may be darker, or shiny.
_DARKER = 0.008


def silhouette_doubts(candidates: Candidates, seen: Silhouette, noise: float) -> Doubts:
    """Weigh the rays within the outline. `noise` is that of the scan's flat surfaces."""
    extents, hits = candidates.extents(), np.maximum(seen.hits, 1)
    # A merged or resampled cloud has points behind its surfaces. A dense, even cap outweighs them.
    opaque = (hits < 60) | (seen.filled < 1) | (seen.roughness > 0.12) | (seen.misfit > 0.03)
    expected = (noise / extents) ** 2 * (1.2 + 3 / np.sqrt(hits))
    excess = np.sqrt(np.maximum(seen.roughness**2 - expected, 0))
    excess = np.minimum(excess / np.maximum(0.07, _DARKER / extents), 0.5 + 40 / hits)
    unfilled = np.maximum(1 - seen.filled - seen.hidden, 0)
    return {
        'lets rays pass through it': opaque * np.maximum(seen.through - 0.03, 0) / 0.2,
        _SMALLER: np.hypot(
            opaque * np.maximum(seen.rim - 0.1, 0) / 0.42, np.maximum(0.5 - seen.spread, 0) / 0.15
        ),
        'is part of something larger': seen.touching / 0.16,
        _TOO_LITTLE: np.hypot((0.5 - seen.breadth) / 0.42, unfilled / 0.8),
        'is too rough': np.hypot(seen.roughness / 0.5, excess),
        'has another shape': seen.misfit / 0.1,
        TOO_FEW: np.sqrt(FEWEST_HITS / hits),
    }


def outline_doubts(seen: Silhouette, around: Outline) -> Doubts:
    # Between sparse rings the crease where a ball meets its support is not seen.
    joined = around.joined * (1 - seen.filled) / 0.42
    return {
        'runs on like a wall, a pole or a body': np.sqrt(
            (around.flush / 0.55) ** 2 + (around.bulge / 0.4) ** 2 + joined**2
        ),
        'does not stand out from its surroundings': np.hypot(
            (1 - around.free) / 1.15, around.spill / 0.85
        ),
    }


def one_ring(seen: Silhouette) -> np.ndarray:
    return seen.breadth < _ONE_RING_BREADTH


def total(doubts: Doubts) -> np.ndarray:
    return np.sqrt(np.square(list(doubts.values())).sum(axis=0))


def resemblance(doubts: Doubts, seen: Silhouette) -> np.ndarray:
    """Return the doubt that ranks near misses. A lack of rays counts for less than a flaw."""
    lacking = {TOO_FEW: 0.5, _TOO_LITTLE: 0.3, _SMALLER: np.where(one_ring(seen), 0.3, 1)}
    return total({words: doubt * lacking.get(words, 1) for words, doubt in doubts.items()})


def flaw(doubts: Doubts, seen: Silhouette, k: int) -> str:
    """Say what is most wrong with candidate `k`."""
    return ONE_RING if one_ring(seen)[k] else max(doubts, key=lambda words: doubts[words][k])
