"""How much each measure speaks against a candidate, and the words for it.

A doubt is a measure over the limit at which it alone rules a candidate out. Doubts add in
quadrature, so a ball may be hidden, held or sparsely hit, but not all of them at once. The limits
part balls from clutter in simulated scenes (benchmarks/detection.py) and in real scans.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.fitting import Size
from hyperfit_ros.tracking.detection.evidence import Candidates, Outline, Silhouette

Doubts = dict[str, np.ndarray]

FEWEST_HITS = 13
_ADVICE = 'bring it nearer or use a larger target'
ONE_RING = f'is crossed by one ring only; {_ADVICE}'
TOO_FEW = f'has too few points to be sure; {_ADVICE}'
_TOO_LITTLE = 'shows too little of itself'
_NOISY = 'is too small against the range noise'
_SMALLER = 'is smaller than the target'

# One ring spreads its hits by much less than this across itself.
_ONE_RING_BREADTH = 0.1
# A hit proves less the more freely the shape can follow it. Keys: is a sphere, size is known.
_WORTH = {(True, True): 1.0, (True, False): 0.85, (False, True): 0.6, (False, False): 0.3}
# A target may be darker than the walls, or rest on something as thick as itself: neither alone
# rules it out.
_MOST, _MOST_SHAFT = 0.75, 0.67


def _beyond(measure: np.ndarray, usual: float, limit: float) -> np.ndarray:
    return np.maximum(measure - usual, 0) / (limit - usual)


def silhouette_doubts(candidates: Candidates, seen: Silhouette, size: Size, noise: float) -> Doubts:
    """Weigh the rays within the outline. `noise` is that of the scan's flat surfaces."""
    hits = np.maximum(seen.hits, 1)
    # A merged or resampled cloud has points behind its surfaces. A dense, even cap outweighs them.
    opaque = (hits < 60) | (seen.filled < 1) | (seen.roughness > 0.12) | (seen.misfit > 0.03)
    ratio = (seen.roughness**2 + seen.misfit**2) / ((noise / candidates.extents()) ** 2 + 0.03**2)
    nearness = candidates.extents() / np.linalg.norm(candidates.centers, axis=1)
    deviations = (ratio - 1) * np.sqrt(np.minimum(hits, 100) / 2)
    return {
        'lets rays pass through it': opaque * seen.through / 0.28,
        _SMALLER: np.hypot(
            opaque * _beyond(seen.rim, 0.06, 0.46), _beyond(-seen.spread, -0.5, -0.34)
        ),
        'is part of something larger': _beyond(seen.touching, 0.01, 0.15),
        _TOO_LITTLE: np.hypot((0.5 - seen.breadth) / 0.48, _beyond(seen.hidden, 0.5, 0.6)),
        'is rougher than the rest of the scan': np.minimum(_beyond(deviations, 0.5, 4), _MOST),
        'has another shape': seen.misfit / np.interp(hits, (100, 300), (0.08, 0.054)),
        'is too near to be seen whole': _beyond(nearness, 0.25, 0.45),
        _NOISY: seen.roughness / 0.5,
        TOO_FEW: _beyond((hits * _WORTH[size.is_sphere, size.known]) ** -0.5, 0.02, 0.235),
    }


def all_doubts(
    candidates: Candidates, seen: Silhouette, around: Outline, size: Size, noise: float
) -> Doubts:
    doubts = silhouette_doubts(candidates, seen, size, noise)
    # Little clutter floats: rays that pass on every side make up for a lack of hits.
    relief = np.interp(around.clear, (0.8, 0.95), (1.0, 0.8))
    doubts[TOO_FEW], doubts[_NOISY] = relief * doubts[TOO_FEW], relief * doubts[_NOISY]
    # Between sparse rings the crease where a ball meets its support is not seen.
    joined = around.joined * (1 - seen.filled) / 0.36
    return doubts | {
        'runs on like a wall, a pole or a body': np.hypot(around.bulge / 0.55, joined),
        'is the end of a post or a pipe': np.minimum(_beyond(around.shaft, 0.65, 1.0), _MOST_SHAFT),
        'does not stand out from its surroundings': np.hypot(
            _beyond(1 - around.free - seen.hidden, 0.12, 0.47), around.spill / 0.74
        ),
    }


def one_ring(seen: Silhouette) -> np.ndarray:
    return seen.breadth < _ONE_RING_BREADTH


def total(doubts: Doubts) -> np.ndarray:
    return np.sqrt(np.square(list(doubts.values())).sum(axis=0))


def resemblance(doubts: Doubts, seen: Silhouette) -> np.ndarray:
    """Return the doubt that ranks near misses. A lack of rays counts for less than a flaw."""
    lacking = {
        TOO_FEW: 0.5,
        _NOISY: 0.7,
        _TOO_LITTLE: 0.3,
        _SMALLER: np.where(one_ring(seen), 0.3, 1),
    }
    return total({words: doubt * lacking.get(words, 1) for words, doubt in doubts.items()})


def flaw(doubts: Doubts, seen: Silhouette, k: int) -> str:
    """Say what is most wrong with candidate `k`."""
    return ONE_RING if one_ring(seen)[k] else max(doubts, key=lambda words: doubts[words][k])
