"""How PX4 and ArduPilot correct a compass, and under which parameter names.

With s the sensor's reading, both in forward-right-down axes:

    PX4, in gauss:             ROT @ SCALE @ (s - OFF + COMP * kiloamperes)
    ArduPilot, in milligauss:  DIA @ (ORIENT @ s + OFS) * SCALE + MOT * amperes

So a PX4 calibration is in the sensor's axes, and an ArduPilot one in the vehicle's.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from hyperfit_ros.calibration.magnetometer import orientations

Parameters = dict[str, float]
MAX_SLOTS = 4
_UPPER = np.triu_indices(3, 1)


class Correction(NamedTuple):
    """`matrix @ (raw - offset - motor * amperes)`, in the autopilot's unit and axes."""

    offset: np.ndarray
    matrix: np.ndarray
    motor: np.ndarray | None


@dataclass(frozen=True)
class Slot:
    """One compass's parameters in an autopilot, with the values that a log holds."""

    consumer: ClassVar[str]
    unit: ClassVar[str]
    motor_term: ClassVar[str]
    motor_switch: ClassVar[str]
    """The parameter that turns motor compensation on, for all compasses."""

    index: int = 0
    logged: Mapping[str, float] = field(default_factory=dict, repr=False)
    device_id: int | None = None

    @property
    def mounting(self) -> np.ndarray | None:
        """From the raw samples' axes to the vehicle's, as configured; None if it is unknown."""
        raise NotImplementedError

    def names(self, kind: str) -> list[str]:
        """Return the names of a vector's x, y and z."""
        raise NotImplementedError

    def parameters(self, correction: Correction) -> Parameters:
        """Return the parameters that make the autopilot apply a correction."""
        raise NotImplementedError

    def reoriented(self, rotation: np.ndarray) -> tuple[Parameters, np.ndarray] | None:
        """Return the parameters for a measured mounting, and how they turn the raw samples.

        Returns None if the autopilot has no way to state that mounting for this compass.
        """
        raise NotImplementedError

    def motor_off(self) -> Parameters:
        """Return the parameters that clear a logged motor term."""
        names = self.names(self.motor_term)
        return dict.fromkeys(names, 0.0) if any(map(self.logged.get, names)) else {}

    def stale_motor_terms(self, exported: Parameters) -> Parameters:
        """Clear the other compasses' motor terms, if an export changes what they multiply."""
        switch = self.motor_switch
        if exported.get(switch) in (None, self.logged.get(switch)):
            return {}
        cleared = (type(self)(index, self.logged).motor_off() for index in range(MAX_SLOTS))
        return {name: 0.0 for names in cleared for name in names if name not in exported}

    def vector(self, kind: str, default: float = 0.0) -> np.ndarray:
        return np.array([self.logged.get(name, default) for name in self.names(kind)])

    def _matrix(self, diagonal: str, off_diagonal: str) -> np.ndarray:
        gains, upper = self.vector(diagonal, 1.0), np.zeros((3, 3))
        upper[_UPPER] = self.vector(off_diagonal)
        return np.diag(gains) + upper + upper.T if gains.any() else np.eye(3)

    def _named(self, **vectors: np.ndarray) -> Parameters:
        return {
            name: tidied(value)
            for kind, values in vectors.items()
            for name, value in zip(self.names(kind), values, strict=True)
        }


@dataclass(frozen=True)
class Px4Slot(Slot):
    consumer, unit, motor_term, motor_switch = 'px4', 'gauss', 'COMP', 'CAL_MAG_COMP_TYP'
    BY_CURRENT: ClassVar = 2  # that of the first battery
    INTERNAL: ClassVar = -1

    def name(self, kind: str) -> str:
        return f'CAL_MAG{self.index}_{kind}'

    def names(self, kind: str) -> list[str]:
        return [self.name(axis + kind) for axis in 'XYZ']

    @property
    def mounting(self) -> np.ndarray | None:
        number = self.logged.get(self.name('ROT'), self.INTERNAL)
        if number == self.INTERNAL:
            number = self.logged.get('SENS_BOARD_ROT', 0)
        turn = orientations.from_number(number)
        if turn is None and self.name('YAW') in self.logged:
            angles = (self.logged.get(self.name(each), 0) for each in ('ROLL', 'PITCH', 'YAW'))
            turn = orientations.from_angles(*angles)
        return None if turn is None else self._levelling @ turn

    @property
    def _levelling(self) -> np.ndarray:
        return orientations.from_angles(*(self.logged.get(f'SENS_BOARD_{a}_OFF', 0) for a in 'XYZ'))

    def corrected(self, raw: np.ndarray, amperes: np.ndarray | None) -> np.ndarray:
        """Return what the logged parameters make of raw samples, in the sensor's axes."""
        if amperes is not None and self.logged.get(self.motor_switch) == self.BY_CURRENT:
            raw = raw + np.outer(amperes / 1000, self.vector('COMP'))
        return (raw - self.vector('OFF')) @ self._matrix('SCALE', 'ODIAG')

    def parameters(self, correction: Correction) -> Parameters:
        offset, matrix, motor = correction
        values = self._named(OFF=offset, SCALE=np.diag(matrix), ODIAG=matrix[_UPPER])
        if self.device_id:
            values = {self.name('ID'): self.device_id} | values
        if motor is None:
            return values | self.motor_off()
        return values | self._named(COMP=-1000 * motor) | {self.motor_switch: self.BY_CURRENT}

    def reoriented(self, rotation: np.ndarray) -> tuple[Parameters, np.ndarray] | None:
        number = orientations.nearest_number(self._levelling.T @ rotation)
        if number is None or self.logged.get(self.name('ROT')) == self.INTERNAL:
            return None
        return {self.name('ROT'): number}, np.eye(3)


@dataclass(frozen=True)
class ArduPilotSlot(Slot):
    consumer, unit, motor_term, motor_switch = 'ardupilot', 'milligauss', 'MOT', 'COMPASS_MOTCT'
    BY_CURRENT: ClassVar = 2

    def name(self, kind: str, ending: str = '') -> str:
        """Later firmware numbers every compass, and puts the number first."""
        number = self.index + 1
        if f'COMPASS{number}_OFS_X' in self.logged:
            stem = f'COMPASS{number}_{kind}'
            return next(
                (name for name in self.logged if name.startswith(stem + ending)), stem + ending
            )
        if number == 1:
            return 'COMPASS_EXTERNAL' if kind == 'EXTERN' else f'COMPASS_{kind}{ending}'
        return f'COMPASS_{kind}{number}{ending}'

    def names(self, kind: str) -> list[str]:
        return [self.name(kind, f'_{axis}') for axis in 'XYZ']

    @property
    def mounting(self) -> np.ndarray:
        return np.eye(3)

    def raw(self, fields: np.ndarray, offsets: np.ndarray, motors: np.ndarray) -> np.ndarray:
        """Undo the correction of logged fields, given the offsets and motor terms that they had."""
        scale = self.logged.get(self.name('SCALE')) or 1.0  # Zero stands for none.
        return (fields - motors) @ np.linalg.pinv(self._matrix('DIA', 'ODI')) / scale - offsets

    def parameters(self, correction: Correction) -> Parameters:
        offset, matrix, motor = correction
        values = self._named(OFS=-offset, DIA=np.diag(matrix), ODI=matrix[_UPPER])
        values[self.name('SCALE')] = 1.0
        if self.device_id:
            values[self.name('DEV_ID')] = self.device_id
        if motor is None:
            return values | self.motor_off()
        return values | self._named(MOT=-matrix @ motor) | {self.motor_switch: self.BY_CURRENT}

    def reoriented(self, rotation: np.ndarray) -> tuple[Parameters, np.ndarray] | None:
        old = orientations.from_number(self.logged.get(self.name('ORIENT'), 0))
        if old is None or self.logged.get(self.name('EXTERN')) == 0:
            return None
        number = orientations.nearest_number(rotation @ old)
        if number is None or (new := orientations.from_number(number)) is None:
            return None
        return {self.name('ORIENT'): number}, new @ old.T


SLOTS: dict[str, type[Slot]] = {slot.consumer: slot for slot in (Px4Slot, ArduPilotSlot)}


def tidied(value: float) -> float:
    """Return a parameter without the last digits that a change of unit leaves, or a -0.0."""
    return float(f'{value:.12g}') + 0.0
