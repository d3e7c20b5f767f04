"""Which field or column says which laser of a spinning LIDAR measured each point."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

RING_FIELDS = (
    'ring',
    'ring_id',
    'ring_index',
    'channel',
    'channel_id',
    'laser_id',
    'laserid',
    'laser_number',
    'laser',
    'beam_id',
)
"""In order of preference. Livox's `line` is not one: its rays sweep no cone about an axis."""

_LARGEST_RING = 2**16 - 1


def ring_field(names: Iterable[str]) -> str | None:
    """Return the one of these names, in any letter case, that holds the rings."""
    by_lower_case = {name.lower(): name for name in names}
    return next((by_lower_case[name] for name in RING_FIELDS if name in by_lower_case), None)


def as_rings(values: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Return a file's values as integers, one for each point, or None if they are not rings.

    Files often store rings as floats. A missing return may then have any value, and gets ring 0.
    """
    if values.shape != points.shape[:-1] or values.dtype.kind not in 'fiu':
        return None
    if values.dtype.kind != 'f':
        return np.asarray(values)
    whole = (values >= 0) & (values <= _LARGEST_RING) & (values == np.floor(values))
    if np.isfinite(points[~whole]).all(axis=-1).any():
        return None
    return np.where(whole, values, 0).astype(np.uint16)
