"""When each point of a cloud was measured."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


class PointTimes:
    """Offsets from a cloud's stamp, `(raw - zero) * scale` seconds, converted only when read.

    `raw` is usually a view of a message's bytes, shaped like the points without their last axis.
    """

    __slots__ = ('raw', 'scale', 'zero')

    def __init__(self, raw: np.ndarray, scale: float = 1.0, zero: float = 0.0) -> None:
        self.raw = raw
        self.scale = float(scale)
        self.zero = float(zero)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: Any) -> np.ndarray:
        return (np.asarray(self.raw[index], dtype=np.float64) - self.zero) * self.scale

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype=dtype)

    def span(self) -> tuple[float, float]:
        """Return the first and the last offset, or (0, 0) if no point has a time.

        Drivers that give absolute times leave them at 0 in missing returns; those do not count.
        """
        raw = np.array(self.raw).ravel()
        first, last = (float(raw.min()), float(raw.max())) if raw.size else (math.nan, math.nan)
        if not math.isfinite(last - first) or (self.zero and first == 0):
            raw = raw[np.isfinite(raw) & (raw != 0 if self.zero else True)]
            first, last = (float(raw.min()), float(raw.max())) if raw.size else (self.zero,) * 2
        return (first - self.zero) * self.scale, (last - self.zero) * self.scale
