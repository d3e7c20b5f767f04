"""What to track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from hyperfit_ros.fitting import Size
from hyperfit_ros.tracking.box import Box


@dataclass(frozen=True)
class Target:
    """A sphere or an ellipsoid to track, given by exactly one size in metres.

    `radius` is a number, or (min, max) to estimate it. `semi_axes` are an ellipsoid's three, and
    `semi_axis_range` is (min, max) to estimate them. A centre outside `roi` is never reported.
    """

    name: str
    _: KW_ONLY
    radius: float | Sequence[float] | None = None
    semi_axes: Sequence[float] | None = None
    semi_axis_range: Sequence[float] | None = None
    roi: Box | None = None
    size: Size = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f'expected a name for the target, got {self.name!r}')
        sizes = {key: getattr(self, key) for key in ('radius', 'semi_axes', 'semi_axis_range')}
        given = [key for key, value in sizes.items() if value is not None]
        if len(given) != 1:
            raise ValueError(
                f'target {self.name!r} needs exactly one of radius, semi_axes and '
                f'semi_axis_range, got {" and ".join(given) or "none"}'
            )
        if self.roi is not None and not isinstance(self.roi, Box):
            raise ValueError(f'target {self.name!r}: expected a Box as roi, got {self.roi!r}')
        try:
            object.__setattr__(self, 'size', Size.of(**sizes))
        except ValueError as error:
            raise ValueError(f'target {self.name!r}: {error}') from None
        if not (self.size.smallest > 0 and self.size.largest < np.inf):
            raise ValueError(
                f'target {self.name!r}: a search needs a positive, finite {given[0]}, '
                f'got {self.size}'
            )
        value = np.asarray(sizes[given[0]], dtype=float)
        if self.semi_axes is not None and value.shape != (3,):
            raise ValueError(f'target {self.name!r}: expected 3 semi_axes, got {self.semi_axes!r}')
        object.__setattr__(self, given[0], tuple(value.tolist()) if value.ndim else float(value))

    def admits(self, centers: np.ndarray, margin: Any = 0.0) -> Any:
        """Tell which of (..., 3) centres lie in the ROI, grown by `margin`."""
        return self.roi.contains(centers, margin) if self.roi else np.full(centers.shape[:-1], True)
