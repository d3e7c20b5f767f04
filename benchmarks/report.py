"""Markdown tables, and timings taken side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

IMAGES = Path(__file__).parent.parent / 'docs' / 'images'


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Floats get three significant digits."""
    print(f'\n### {title}\n')
    for row in (header, ['---'] * len(header), *rows):
        print('| ' + ' | '.join(map(_cell, row)) + ' |', flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f'{value:,.0f}' if abs(value) >= 999.5 else f'{value:.3g}'
    return f'{value:,}' if type(value) is int else str(value)


def rms(errors: Iterable) -> float:
    """Root mean square of numbers, or of the lengths of vectors."""
    values = np.array(list(errors), dtype=float)
    return float(np.sqrt(np.sum(values**2) / len(values))) if len(values) else np.nan


class Timing(NamedTuple):
    """Seconds per call."""

    median: float
    p99: float
    best: float


def side_by_side(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, Timing]:
    """Time the calls in turn, after one untimed round, so that load falls on all of them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {
        name: Timing(*np.percentile(times[1:], [50, 99, 0]).tolist())
        for name, times in seconds.items()
    }
