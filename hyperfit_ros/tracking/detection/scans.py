"""Detection in a scan from one sensor: a search, less the heads, or the reason for none."""

from __future__ import annotations

from collections.abc import Callable

from hyperfit_ros.fitting import Size
from hyperfit_ros.fitting.beam.reasons import flaw
from hyperfit_ros.fitting.beam.search import Found, Searcher
from hyperfit_ros.jit import Array
from hyperfit_ros.tracking.detection.heads import is_head

_FEWEST_POINTS = 6


def detect(
    searcher: Searcher, size: Size, needed: float, keep: Callable[[Array], Array] | None
) -> tuple[list[Found], str]:
    """Return the targets, best first, and why there is none if so."""
    found = searcher.search(size, needed, keep)
    targets = [one for one in found if not is_head(searcher, one.fit)]
    miss, returns = searcher.nearest_miss, searcher.index.size
    if targets:
        return targets, ''
    if found:
        return [], _blame(found[0].fit.center, 'sits on a body, like a head')
    if miss is not None:
        return [], _blame(miss['outcome']['shape']['center'] + searcher.scan.origin, flaw(miss))
    if returns < _FEWEST_POINTS:
        return [], f'too few points: {returns}' if returns else 'no points in the cloud'
    return [], "nothing of the target's size stands out"


def _blame(center: Array, words: str) -> str:
    return 'the likeliest candidate, at ({:.2f}, {:.2f}, {:.2f}), '.format(*center) + words
