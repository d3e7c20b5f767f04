"""What the user knows about a target's size."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


def _lengths(name: str, value: Any, expected: str, counts: tuple[int, ...]) -> tuple[float, ...]:
    try:
        lengths = tuple(np.asarray(value, dtype=float).ravel().tolist())
    except (TypeError, ValueError):
        lengths = ()
    if not (len(lengths) in counts if counts else len(lengths) > 1):
        raise ValueError(f'{name} must be {expected}, got {value!r}')
    return lengths


@dataclass(frozen=True)
class Size:
    """A shape, and bounds on each of its semi-axes. `semi_axes` is set when they are known."""

    is_sphere: bool
    smallest: float = 0.0
    largest: float = math.inf
    semi_axes: tuple[float, ...] | None = None

    @property
    def known(self) -> bool:
        return self.semi_axes is not None

    @classmethod
    def of(cls, *, radius: Any = None, semi_axes: Any = None, semi_axis_range: Any = None) -> Size:
        """Check exactly one of the three sizes, as the user gave it."""
        if (radius is None) + (semi_axes is None) + (semi_axis_range is None) != 2:
            raise ValueError('give exactly one of radius, semi_axes and semi_axis_range')
        if semi_axes is not None:
            axes = sorted(_lengths('semi_axes', semi_axes, 'one length for each dimension', ()))
            if not all(0.0 < axis < math.inf for axis in axes):
                raise ValueError(f'semi_axes must be positive and finite, got {semi_axes!r}')
            return cls(False, axes[0], axes[-1], tuple(axes))
        if radius is not None:
            name, ends = 'radius', _lengths('radius', radius, 'a number or (min, max)', (1, 2))
        else:
            name = 'semi_axis_range'
            ends = _lengths(name, semi_axis_range, '(min, max)', (2,))
        low, high = ends[0], ends[-1]
        if not (0.0 <= low <= high and low < math.inf and high > 0.0):
            order = ', with min <= max' if len(ends) == 2 else ' and finite'
            raise ValueError(f'{name} must be positive{order}, got {ends if ends[1:] else low}')
        return cls(radius is not None, low, high, (low,) * 3 if low == high else None)

    def widened(self, factor: float) -> Size:
        """Return bounds that leave each semi-axis this much play either way."""
        return Size(self.is_sphere, self.smallest / factor, self.largest * factor)

    def bounds(self, d: int) -> np.ndarray:
        """Return the least and the greatest value of each ascending semi-axis, shape (2, d)."""
        if self.semi_axes is None or self.smallest == self.largest:
            return np.array([[self.smallest] * d, [self.largest] * d])
        if len(self.semi_axes) != d:
            raise ValueError(f'expected {d} semi_axes for {d}-D points, got {len(self.semi_axes)}')
        return np.array([self.semi_axes] * 2)

    def enter(self, shape: Any, d: int) -> None:
        """Write the kind of shape and its bounds into a kernel's record of it."""
        shape['dimension'], shape['is_sphere'] = d, self.is_sphere
        shape['least'][:d], shape['greatest'][:d] = self.bounds(d)

    def out_of_bounds(self, measured: Any) -> str:
        """Return the refusal of a shape whose semi-axes measure this."""
        name, count = ('radius', 1) if self.is_sphere else ('semi-axes', None)
        shown = ', '.join(f'{axis:.3g}' for axis in measured[:count])
        return f'{name} out of bounds: the points show {shown}, not {self}'

    def __str__(self) -> str:
        if not self.known:
            return f'{self.smallest:g} to {self.largest:g}'
        return ', '.join(
            f'{axis:g}' for axis in (self.semi_axes or ())[: 1 if self.is_sphere else None]
        )
