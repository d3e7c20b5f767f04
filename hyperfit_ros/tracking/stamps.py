"""Tell new clouds from late ones, duplicates and jumps in time."""

from __future__ import annotations

from collections import deque
from typing import Literal

LATE_LIMIT = 1.0
"""Seconds by which a cloud may trail the newest. An older one means that time jumped back."""

Arrival = Literal['new', 'late', 'duplicate', 'jump']


class StampLog:
    """The stamps of the last second's clouds."""

    def __init__(self) -> None:
        self._newest = -float('inf')
        self._recent: deque[tuple[float, str]] = deque()

    def classify(self, stamp: float, sensor: str) -> Arrival:
        if stamp > self._newest:
            return 'new'
        if stamp < self._newest - LATE_LIMIT:
            return 'jump'
        if (stamp, sensor) in self._recent:
            return 'duplicate'
        return 'new' if stamp == self._newest else 'late'

    def add(self, stamp: float, sensor: str) -> None:
        self._newest = max(self._newest, stamp)
        self._recent.append((stamp, sensor))
        while self._recent and self._recent[0][0] < self._newest - LATE_LIMIT:
            self._recent.popleft()
