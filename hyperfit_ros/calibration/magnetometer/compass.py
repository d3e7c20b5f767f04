"""One compass of a log: calibrate it with all that the log holds, and compare old and new."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.magnetometer import earth, units
from hyperfit_ros.calibration.magnetometer.autopilots import Slot
from hyperfit_ros.calibration.magnetometer.calibrate import calibrate_magnetometer
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.thinning import evenly
from hyperfit_ros.errors import InputError

_COMPARED_ROWS = 20_000


class Series(NamedTuple):
    """Another sensor's values, on the magnetometer's clock."""

    name: str
    times: np.ndarray | None
    """None if there is one value for each of the magnetometer's samples."""
    values: np.ndarray


class HeadingResiduals(NamedTuple):
    """Degrees between the compass's heading and the gyro's, at some `rows` of the log."""

    rows: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def rms(self) -> dict[str, float]:
        return {
            name: float(np.mean(getattr(self, name) ** 2) ** 0.5) for name in ('before', 'after')
        }


@dataclass(frozen=True)
class CompassLog:
    name: str
    """Where in the log the samples were."""
    samples: np.ndarray
    times: np.ndarray | None = None
    gyro: Series | None = None
    current: Series | None = None
    unit: str | None = None
    place: earth.Place | None = None
    instance: int | None = None
    """The compass's number in a flight log."""
    slot: Slot | None = None
    """Its parameters in the autopilot. If they are known, `samples` are raw."""
    flown: np.ndarray | None = None
    """The samples as the autopilot corrected them, in the same axes."""

    @property
    def amperes(self) -> np.ndarray | None:
        """The current at each sample."""
        if self.current is None:
            return None
        _, times, values = self.current
        if times is None or self.times is None:
            return values
        known = np.flatnonzero(np.isfinite(times + values))
        known = known[np.argsort(times[known], kind='stable')]
        return np.interp(self.times, times[known], values[known]) if len(known) else None

    def calibrate(self, field_strength: float | None = None) -> MagnetometerCalibration:
        """Calibrate, and scale to `field_strength` or else to the Earth's field at the place."""
        gyro = self.gyro
        calibration = calibrate_magnetometer(
            self.samples,
            field_strength=field_strength,
            times=self.times,
            gyro=gyro.values if gyro else None,
            gyro_times=gyro.times if gyro else None,
            current=self.amperes,
        )
        if field_strength or not (self.place and self.unit) or calibration.model == 'planar':
            return calibration
        if units.unit_mismatch(self.unit, calibration.raw_strength):
            return calibration.noting(f'not scaled: the samples are not in {self.unit}')
        try:
            strength = earth.field_strength_at(self.place) / units.TESLA_PER_UNIT[self.unit]
        except InputError as error:
            return calibration.noting(f'not scaled: {error}')
        return replace(calibration.scaled_to(strength), is_scaled_to_model=True)

    def heading_residuals(self, calibration: MagnetometerCalibration) -> HeadingResiduals | None:
        """Judge the log's own correction and the new one by the gyro, if that was used."""
        reference, rows = calibration.reference, evenly(calibration.used, _COMPARED_ROWS)
        if reference is None or self.times is None:
            return None
        measured, amperes = reference.estimate.rotation, self.amperes
        mounting = self.slot.mounting if self.slot else None
        old = (self.samples if self.flown is None else self.flown)[rows]
        new = calibration.apply(self.samples[rows], None if amperes is None else amperes[rows])
        up = None if self.instance is None else np.array([0.0, 0.0, -1.0])
        before, after = (
            reference.residuals(self.times[rows], fields, up)
            for fields in (old @ (measured if mounting is None else mounting).T, new @ measured.T)
        )
        return HeadingResiduals(rows, before, after)
