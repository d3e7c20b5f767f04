"""Tags: the words, such as ACC and MAG, that say which sensor a row of a table comes from."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from hyperfit_ros.io.table_format import HEAD_LINES, NOT_DATA
from hyperfit_ros.io.table_sources import is_array, lines_of

_WORD = re.compile(r'(?<![\w.#/])(?!(?:nan|inf|null|none|n/?a)\b)[^\W\d_]\w*', re.I)
_NUMBER = re.compile(r'(?<![\w.])(?<!\w\[)\d')
# A word on fewer rows is a title, a remark or a name.
_LEAST_ROWS = 5
_MAX_WORDS = 1000


@dataclass(frozen=True)
class RowTags:
    counts: dict[str, int]
    """How many rows have each tag."""
    switching: float = 0.0
    """The share of the tagged rows whose tag is not that of the one before."""


def tag_of(line: str) -> str | None:
    """Return the first word of a line that has a number too, in capitals."""
    word = _WORD.search(line)
    return word[0].upper() if word and _NUMBER.search(line) and not NOT_DATA.match(line) else None


def row_tags(path: Path) -> RowTags:
    """Count a table's tags. One whose first rows have none is not read further."""
    if is_array(path):
        return RowTags({})
    counts: Counter[str] = Counter()
    switches, previous = 0, None
    with lines_of(path) as lines:
        tags = filter(None, map(tag_of, islice(lines, HEAD_LINES)))
        head = list(tags)
        if max(Counter(head).values(), default=0) < _LEAST_ROWS:
            return RowTags({})
        for tag in chain(head, filter(None, map(tag_of, lines))):
            if tag in counts or len(counts) < _MAX_WORDS:
                counts[tag] += 1
            switches, previous = switches + (tag != previous), tag
    common = {tag: count for tag, count in counts.most_common() if count >= _LEAST_ROWS}
    return RowTags(common, switches / counts.total())
