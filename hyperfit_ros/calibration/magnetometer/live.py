"""A run that grows sample by sample, and a monitor of a calibration in use."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage
from hyperfit_ros.calibration.magnetometer.calibrate import calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer.models import UnsupportedModel, advice
from hyperfit_ros.calibration.magnetometer.result import (
    HEADING_PER_DIRECTION,
    MagnetometerCalibration,
)
from hyperfit_ros.calibration.magnetometer.surface import Surface
from hyperfit_ros.calibration.magnetometer.thinning import capped
from hyperfit_ros.errors import FitError, InputError

CAPACITY = 20_000
"""Samples held. Half of them give a hundredth of a degree at 1% noise."""
GYRO_PERIOD, GYRO_CAPACITY = 0.009, 100_000
"""Seconds over which the gyro is averaged, and averages held: at least a quarter of an hour."""

# A run is good enough within this expected error, with this share of all directions visited.
ENOUGH_ERROR_DEG = 1.0
ENOUGH_COVERAGE = 0.6
# With a gyro, it needs one full circle and the heading error that such a direction error gives.
ENOUGH_HEADING_ERROR_DEG = HEADING_PER_DIRECTION * ENOUGH_ERROR_DEG
# The field has stopped matching when half of the latest samples are this far off.
MISMATCH = 0.05
# Readings this many times too large or small are in another unit: the closest, G and µT, is 100.
OTHER_UNIT = 30.0
_MONITORED_SAMPLES = 200


class Snapshot(NamedTuple):
    """A copy of a run. Each row of `gyro` is a time and three rates."""

    samples: np.ndarray
    times: np.ndarray
    current: np.ndarray
    gyro: np.ndarray

    def aids(self) -> dict[str, Any]:
        """Return the further arguments of `calibrate_magnetometer` that the run has data for."""
        aids: dict[str, Any] = {'current': self.current} if np.isfinite(self.current).any() else {}
        if len(self.gyro) and np.isfinite(self.times).all():
            aids |= {'times': self.times, 'gyro': self.gyro[:, 1:], 'gyro_times': self.gyro[:, 0]}
        return aids


class Run:
    """The samples of one run in bounded memory, and what they last gave.

    `refit` may run in another thread than `add`, on a copy taken by `snapshot`.
    """

    def __init__(self, field_strength: float | None = None) -> None:
        self.field_strength = field_strength
        self.received = 0
        """Distinct readings so far."""
        self.outcome = Outcome(np.zeros((0, 3)), None, 'no samples yet')
        self._rows = np.empty((CAPACITY, 5))
        """x, y, z, time and current."""
        self._count = 0
        self._last: Sequence[float] = ()
        self._gyro = array('d')
        self._pending: list[Sequence[float]] = []

    def add(self, sample: Sequence[float], time: float = np.nan, current: float = np.nan) -> None:
        """Take one finite reading, with its stamp and the current if they are known."""
        if (sample := tuple(sample)) == self._last:
            return
        if self._count == CAPACITY:
            self._make_room()
        self._last = sample
        self._rows[self._count] = (*sample, time, current)
        self._count += 1
        self.received += 1

    def add_gyro(self, time: float, rates: Sequence[float]) -> None:
        """Take one reading of the gyro. A fast one is averaged, and the oldest give way."""
        pending = self._pending
        if pending and not 0 <= time - pending[0][0] < GYRO_PERIOD:
            self._gyro.extend(sum(column) / len(pending) for column in zip(*pending, strict=True))
            pending.clear()
            if len(self._gyro) > 4 * GYRO_CAPACITY:
                del self._gyro[: 4 * (GYRO_CAPACITY // 10)]
        if not pending or time > pending[-1][0]:
            pending.append((time, *rates))

    def snapshot(self) -> Snapshot:
        """Return a copy of what is held, in time order."""
        rows = self._rows[: self._count].copy()
        return Snapshot(rows[:, :3], rows[:, 3], rows[:, 4], np.array(self._gyro).reshape(-1, 4))

    def refit(self, snapshot: Snapshot) -> Outcome:
        """Calibrate from a snapshot, starting from the last result."""
        samples, init = snapshot.samples, self.outcome.calibration
        try:
            calibration = calibrate_magnetometer(
                samples, field_strength=self.field_strength, init=init, **snapshot.aids()
            )
        except FitError as error:
            surface = error.surface if isinstance(error, UnsupportedModel) else None
            self.outcome = outcome = Outcome(samples, None, str(error), surface)
        else:
            if calibration.motor is not None:
                samples = samples - np.outer(np.nan_to_num(snapshot.current), calibration.motor)
            self.outcome = outcome = Outcome(samples, calibration, '', calibration.surface)
        return outcome

    def _make_room(self) -> None:
        """Drop half of the samples, from the fullest directions, whatever their norm."""
        labels = np.zeros(CAPACITY, np.uint8)
        outcome = self.outcome
        if outcome.surface is not None:
            directions, lengths = outcome.surface.locate(self._rows[:, :3])
            labels = coverage.cells(directions)
            labels[lengths > 2] = coverage.SPHERE_CELLS  # Far outliers share one extra cell.
        counts = np.sort(np.bincount(labels))
        # The highest cap at which the emptier cells stay whole and the rest share what is left.
        shares = (CAPACITY // 2 - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
        kept = capped(labels, int(shares.max()))
        self._rows[: len(kept)] = self._rows[kept]
        self._count = len(kept)


class Outcome:
    """One refit: a calibration or the reason for none, and the directions visited."""

    def __init__(
        self,
        samples: np.ndarray,
        calibration: MagnetometerCalibration | None,
        refusal: str,
        surface: Surface | None = None,
    ) -> None:
        self.calibration, self.refusal, self.surface = calibration, refusal, surface
        self.samples = samples[calibration.used] if calibration else samples
        self.directions = surface.locate(self.samples)[0] if surface else np.zeros((0, 3))
        self.visited = coverage.visited(self.directions)

    @property
    def good_enough(self) -> bool:
        calibration = self.calibration
        if calibration is not None and calibration.reference is not None:
            return (
                calibration.reference.has_all_headings
                and calibration.heading_error_deg <= ENOUGH_HEADING_ERROR_DEG
            )
        if calibration is None or calibration.direction_error_deg > ENOUGH_ERROR_DEG:
            return False
        if calibration.model == 'planar':  # One circle may be only the start of a tumble.
            halves = np.array_split(self.directions, 2)
            return all(coverage.visited(half).mean() > 0.85 for half in halves)
        return calibration.coverage >= ENOUGH_COVERAGE

    def verdict(self) -> str:
        """Say whether to stop, or how to go on."""
        if self.calibration is None:
            return f'collecting: {self.refusal}'
        if self.good_enough:
            return f'good enough: {self.calibration.summary()}'
        motion = self.calibration.advice or advice(self.directions)
        return f'collecting: {self.calibration.summary()}; {motion}'


class FieldMonitor:
    """Notices when the field no longer has the strength that a calibration expects."""

    def __init__(self, calibration: MagnetometerCalibration) -> None:
        self.calibration = calibration
        self._latest: deque[Sequence[float]] = deque(maxlen=_MONITORED_SAMPLES)

    def add(self, sample: Sequence[float]) -> None:
        """Take a reading. Raises InputError until one has had the size that was calibrated."""
        if not self._latest:
            size = np.linalg.norm(sample)
            reach = np.linalg.norm(self.calibration.offset) + self.calibration.raw_strength
            if not 1 / OTHER_UNIT < size / reach < OTHER_UNIT:
                raise InputError(
                    f'the readings measure {size:.3g}, but the calibration was made on readings '
                    f'of up to {reach:.3g}: its unit is not that of this sensor'
                )
        self._latest.append(sample)

    def mismatch(self) -> str | None:
        """Describe the mismatch of the latest samples, if there is one."""
        if len(self._latest) < 10:
            return None
        calibration = self.calibration
        ratios = calibration.strength(list(self._latest)) / calibration.field_strength
        off = np.median(np.abs(ratios - 1))
        # On a slope the strong vertical field leaks into a planar calibration's plane.
        tolerance = MISMATCH * (3 if calibration.model == 'planar' else 1)
        if off <= max(tolerance, 2 * calibration.norm_spread):
            return None
        return (
            f'the field does not match the calibration: its strength is off by {off:.0%}; '
            'look for a disturbance nearby, or calibrate again'
        )
