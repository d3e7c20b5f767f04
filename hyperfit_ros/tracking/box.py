"""The region of interest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, init=False)
class Box:
    """An axis-aligned box between two corners, in metres. A side may be infinite."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def __init__(self, lower: Any, upper: Any) -> None:
        for name, corner in (('lower', lower), ('upper', upper)):
            values = np.asarray(corner)
            if values.shape != (3,) or values.dtype.kind not in 'fiu':
                raise ValueError(f"expected x, y and z for the box's {name} corner, got {corner!r}")
            object.__setattr__(self, name, tuple(values.astype(float).tolist()))
        for axis, low, high in zip('xyz', self.lower, self.upper, strict=True):
            if not low < high:
                raise ValueError(
                    f"the box's lower corner must be below its upper one, but {axis} runs from "
                    f'{low:g} to {high:g}'
                )

    def contains(self, points: Any, margin: Any = 0.0) -> np.ndarray:
        """Tell which of (..., 3) points lie in the box, grown by `margin` on every side."""
        lower, upper = np.subtract(self.lower, margin), np.add(self.upper, margin)
        return np.all((lower <= points) & (points <= upper), axis=-1)

    def __contains__(self, point: Sequence[float]) -> bool:
        (x, y, z), low, high = point, self.lower, self.upper
        return low[0] <= x <= high[0] and low[1] <= y <= high[1] and low[2] <= z <= high[2]
