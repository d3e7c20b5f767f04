"""A count of the messages or files that had to be left out."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from hyperfit_ros.errors import InputError

_log = logging.getLogger(__name__)


class DamageLog:
    """Counts each topic's good and bad items, and keeps the first cause."""

    def __init__(self, source: Path, item: str) -> None:
        self._source, self._item = source, item
        self._good: Counter[str] = Counter()
        self._bad: Counter[str] = Counter()
        self._causes: dict[str, Exception] = {}

    def add(self, topic: str, error: Exception | None = None) -> None:
        if error is None:
            self._good[topic] += 1
        else:
            self._bad[topic] += 1
            self._causes.setdefault(topic, error)

    def report(self, topics: Collection[str]) -> None:
        """Warn of what was left out. Raise InputError if that was everything."""
        for topic in topics:
            cause = self._causes.get(topic, 'the bag ends before the first')
            if not self._good:
                raise InputError(
                    f'no {self._item} on {topic} in {self._source} can be read: {cause}'
                )
            if self._bad[topic] or not self._good[topic]:
                count = self._bad[topic] if self._good[topic] else 'all'
                _log.warning('left out %s %s(s) on %s: %s', count, self._item, topic, cause)
