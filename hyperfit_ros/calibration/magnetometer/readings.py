"""Check the samples that a user gives, and find the rows that are no readings."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.errors import FitError
from hyperfit_ros.limits import MAX_MAGNETOMETER_SAMPLES

# An axis has saturated if its extreme occurs this many times more often than the values next to it.
SATURATION_RATIO = 10
_NEIGHBOURS = 20


def as_samples(samples: ArrayLike) -> np.ndarray:
    """Return a new (n, 3) array, with z = 0 for a two-axis sensor."""
    raw = np.asarray(samples)
    if raw.size == 0:
        return np.zeros((0, 3))
    if raw.ndim != 2 or raw.shape[1] not in (2, 3):
        raise ValueError(f'expected samples of shape (n, 3) or (n, 2), got {raw.shape}')
    if len(raw) > MAX_MAGNETOMETER_SAMPLES:
        raise FitError(f'{len(raw):,} samples are over the limit of {MAX_MAGNETOMETER_SAMPLES:,}')
    padded = np.zeros((len(raw), 3))
    padded[:, : raw.shape[1]] = raw
    if np.isnan(padded[:, 2]).all():  # How a MagneticField message marks a two-axis sensor.
        padded[:, 2] = 0
    padded[~(np.abs(padded) < 1e100)] = np.nan  # Garbage that would overflow when squared.
    return padded


def valid_rows(raw: np.ndarray) -> np.ndarray:
    """Mark the rows that are finite, not the zeros of a failed read, and not saturated."""
    valid = np.isfinite(raw).all(axis=1) & raw.any(axis=1)
    for axis in raw.T:
        values, counts = np.unique(axis[valid], return_counts=True)
        if len(values) > _NEIGHBOURS:
            for value, tail in ((values[0], counts), (values[-1], counts[::-1])):
                if SATURATION_RATIO * tail[1:_NEIGHBOURS].max() < tail[0] < counts.sum() / 2:
                    valid &= axis != value
    return valid
