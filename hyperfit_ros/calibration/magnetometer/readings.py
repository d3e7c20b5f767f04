"""Check the arrays that a user gives, and find the rows that are no readings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES
from hyperfit_ros.errors import FitError
from hyperfit_ros.limits import MAX_MAGNETOMETER_SAMPLES

# An axis has saturated if its extreme occurs this many times more often than the values next to it.
SATURATION_RATIO = 10
_NEIGHBOURS = 20
# Norms that spread by less than this share of the samples' own spread were set by software: to 1
# and rounded to two decimals, or to any other value.
UNIT_NORM_SPREAD, SET_NORM_SPREAD = 1e-2, 1e-4
# A current that varies by less than this share of its size cannot be told from the offset.
LEAST_CURRENT_SPREAD = 0.05


class GyroLog(NamedTuple):
    times: np.ndarray
    """Strictly rising."""
    rates: np.ndarray


@dataclass(frozen=True)
class Readings:
    """The distinct, valid rows of a log."""

    samples: np.ndarray
    numbers: np.ndarray
    """Their rows in the log."""
    times: np.ndarray
    current: np.ndarray
    """Zeros if none was given, and so are `times`."""
    left_out: dict[str, int]
    """The log's other rows, by cause."""

    @classmethod
    def of(cls, samples: ArrayLike, times: ArrayLike | None, current: ArrayLike | None) -> Readings:
        raw = as_samples(samples)
        stamps, load = _per_sample('times', times, raw), _per_sample('current', current, raw)
        valid = valid_rows(raw)
        if times is not None and np.isfinite(stamps).any():
            valid &= np.isfinite(stamps)
        numbers = np.flatnonzero(valid)
        # Drivers repeat a reading until there is a new one.
        numbers = numbers[np.diff(raw[numbers], axis=0, prepend=np.nan).any(axis=1)]
        left_out = {'invalid': int(np.sum(~valid)), 'repeated': int(valid.sum()) - len(numbers)}
        known = np.flatnonzero(np.isfinite(load))
        load = np.interp(numbers, known, load[known]) if len(known) else np.zeros(len(numbers))
        return cls(raw[numbers], numbers, stamps[numbers], load, left_out)

    def since(self, row: int) -> Readings:
        """Return the readings from this row of the log on."""
        first = int(np.searchsorted(self.numbers, row))
        columns = (each[first:] for each in (self.samples, self.numbers, self.times, self.current))
        samples, numbers, times, current = columns
        return Readings(samples, numbers, times, current, self.left_out | {'outdated': first})

    @property
    def peak_current(self) -> float:
        return float(self.current[np.abs(self.current).argmax()])

    @property
    def current_varies(self) -> bool:
        return bool(self.current.std() > LEAST_CURRENT_SPREAD * np.abs(self.current).mean())

    def require_enough(self) -> None:
        """Raise FitError if the readings are too few, or are not raw."""
        if len(self.samples) < MIN_SAMPLES:
            rows = len(self.samples) + sum(self.left_out.values())
            raise FitError(
                f'too few samples: {len(self.samples)} distinct readings in {rows} rows, and at '
                f'least {MIN_SAMPLES} are needed; keep turning the sensor while recording'
            )
        norms = np.sqrt(np.einsum('ij,ij->i', self.samples, self.samples))
        low, high = np.sort(norms)[[len(norms) // 10, -1 - len(norms) // 10]]
        tolerance = UNIT_NORM_SPREAD if abs(low + high - 2) < UNIT_NORM_SPREAD else SET_NORM_SPREAD
        if high - low < tolerance * min(self.samples.std(axis=0).sum(), high):
            raise FitError(
                f'the samples were already normalised: they all have the length {high:.3g}, which '
                'hides the iron; record the raw readings'
            )


def gyro_log(
    gyro: ArrayLike | None, times: ArrayLike | None, gyro_times: ArrayLike | None
) -> GyroLog | None:
    """Return the gyro's finite readings in time order, or None if there is no gyro."""
    if gyro is None:
        if gyro_times is not None:
            raise ValueError('gyro_times were given without gyro')
        return None
    if times is None:
        raise ValueError("gyro needs times: the stamps of the magnetometer's samples, in seconds")
    rates = np.asarray(gyro, dtype=float)
    stamps = np.asarray(times if gyro_times is None else gyro_times, dtype=float)
    if stamps.ndim != 1 or rates.shape != (len(stamps), 3):
        name = 'times' if gyro_times is None else 'gyro_times'
        raise ValueError(
            f'expected gyro of shape (m, 3) and {name} of shape (m,), got {rates.shape} and '
            f'{stamps.shape}'
        )
    if len(rates) > MAX_MAGNETOMETER_SAMPLES:
        raise FitError(
            f'{len(rates):,} gyro samples are over the limit of {MAX_MAGNETOMETER_SAMPLES:,}'
        )
    valid = np.flatnonzero((np.abs(rates) < 1e6).all(axis=1) & np.isfinite(stamps))
    stamps, first = np.unique(stamps[valid], return_index=True)
    return GyroLog(stamps, rates[valid[first]])


def _per_sample(name: str, values: ArrayLike | None, raw: np.ndarray) -> np.ndarray:
    array = np.zeros(len(raw)) if values is None else np.asarray(values, dtype=float)
    if array.shape != (len(raw),):
        raise ValueError(
            f'expected {name} of shape ({len(raw)},), one per sample, got {array.shape}'
        )
    return array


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
