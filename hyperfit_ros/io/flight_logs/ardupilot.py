"""ArduPilot's on-board and telemetry logs. Their fields are corrected, and in milligauss."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer.autopilots import ArduPilotSlot
from hyperfit_ros.calibration.magnetometer.compass import CompassLog, Series
from hyperfit_ros.calibration.magnetometer.earth import Place
from hyperfit_ros.errors import InputError

# The messages of each compass. Newer on-board logs have only the first, with an instance field.
_ON_BOARD = ('MAG', 'MAG2', 'MAG3')
_TELEMETRY = ('RAW_IMU', 'SCALED_IMU2', 'SCALED_IMU3')
_MESSAGE_START = b'\xa3\x95'
_GPS_EPOCH, _WEEK, _FIX_3D = 315_964_800, 7 * 86_400, 3
_UNKNOWN = (np.nan,) * 3


class _Flight:
    """What a log has said so far. Each row starts with its time."""

    def __init__(self) -> None:
        self.parameters: dict[str, float] = {}
        self.fields: dict[int, array] = defaultdict(partial(array, 'd'))
        """By instance: the field, then its offsets and its motor term, or NaN if not logged."""
        self.gyro, self.current = array('d'), array('d')
        self.place: Place | None = None

    def compasses(self, gyro_name: str, current_name: str) -> list[CompassLog]:
        rates, amperes = np.reshape(self.gyro, (-1, 4)), np.reshape(self.current, (-1, 2))
        gyro = Series(gyro_name, rates[:, 0], rates[:, 1:]) if len(rates) else None
        current = Series(current_name, *amperes.T) if amperes[:, 1].any() else None
        compasses = []
        for instance, values in sorted(self.fields.items()):
            rows = np.reshape(values, (-1, 10))
            if rows[:, 1:4].any():  # Telemetry sends zeros for a compass that is not there.
                name, times, flown = f'compass {instance}', rows[:, 0], rows[:, 1:4]
                log = CompassLog(
                    name, flown, times, gyro, current, 'milligauss', self.place, instance
                )
                compasses.append(self._undone(log, instance, rows[:, 4:7], rows[:, 7:]))
        return compasses

    def _undone(
        self, log: CompassLog, instance: int, offsets: np.ndarray, motors: np.ndarray
    ) -> CompassLog:
        """Undo the autopilot's correction, if the log says what it was."""
        slot = self._slot(instance)
        if np.isnan(offsets).all():
            if slot.names('OFS')[0] not in self.parameters:
                return log
            offsets, motors = slot.vector('OFS'), slot.vector('MOT')
            compensation, amperes = self.parameters.get(slot.motor_switch, 0), log.amperes
            if compensation == slot.BY_CURRENT and amperes is not None:
                motors = np.outer(amperes, motors)
            elif compensation and motors.any():
                return log  # By the throttle, which telemetry does not give as the compass saw it.
            else:
                motors = np.zeros(3)
        raw = slot.raw(log.samples, offsets, motors)
        raw[~log.samples.any(axis=1)] = 0
        return replace(log, samples=raw, slot=slot, flown=log.samples)

    def _slot(self, instance: int) -> ArduPilotSlot:
        """An instance is a place in the list of priorities, which names a device."""
        slots = [ArduPilotSlot(index, self.parameters) for index in (instance, 0, 1, 2)]
        devices = [int(self.parameters.get(slot.name('DEV_ID'), 0)) for slot in slots]
        wanted = self.parameters.get(f'COMPASS_PRIO{instance + 1}_ID')
        found = devices.index(int(wanted)) if wanted and wanted in devices else 0
        return replace(slots[found], device_id=devices[found] or None)


def read_dataflash(path: Path) -> list[CompassLog]:
    from pymavlink.DFReader import DFReader_binary

    with path.open('rb') as file:
        if _MESSAGE_START not in file.read(1024):
            raise InputError('it does not start like one')
    flight = _Flight()
    with closing(DFReader_binary(str(path))) as log:
        for message in _messages(log, 'PARM', 'IMU', 'BAT', 'CURR', 'GPS', *_ON_BOARD):
            kind, get = message.get_type(), message.to_dict().get
            time = get('TimeUS', 1000 * get('TimeMS', 0)) * 1e-6
            instance = get('I', get('Inst', get('Instance', 0)))
            if kind == 'PARM':
                flight.parameters.setdefault(message.Name, message.Value)
            elif kind in _ON_BOARD:
                field = [get(f'Mag{axis}') if get('Health', 1) else 0 for axis in 'XYZ']
                offsets = [get(f'Ofs{axis}', 0) for axis in 'XYZ']
                motor = [get(f'MO{axis}', get(f'MOfs{axis}', 0)) for axis in 'XYZ']
                flight.fields[instance + _ON_BOARD.index(kind)].extend(
                    [time, *field, *offsets, *motor]
                )
            elif instance:
                continue
            elif kind == 'IMU':
                flight.gyro.extend([time, message.GyrX, message.GyrY, message.GyrZ])
            elif kind != 'GPS':  # Old logs hold the current as an integer, in centiamperes.
                amperes = message.Curr
                flight.current.extend(
                    [time, amperes / 100 if isinstance(amperes, int) else amperes]
                )
            elif not flight.place and message.Status >= _FIX_3D:
                week = get('GWk', get('Week', 0))
                flight.place = Place(message.Lat, message.Lng, _GPS_EPOCH + week * _WEEK)
    return flight.compasses('the first IMU', 'the first battery')


def read_telemetry(path: Path) -> list[CompassLog]:
    from pymavlink import mavutil

    flight, vehicle, time = _Flight(), None, np.nan
    # Not mavlink_connection, which would take some file names for network addresses.
    with closing(mavutil.mavlogfile(str(path), robust_parsing=True)) as log:
        for message in _messages(log, 'PARAM_VALUE', 'SYS_STATUS', 'GPS_RAW_INT', *_TELEMETRY):
            kind = message.get_type()
            if kind in _TELEMETRY or getattr(message, 'param_id', '').startswith('COMPASS'):
                vehicle = vehicle or message.get_srcSystem()
            if vehicle not in (None, message.get_srcSystem()):
                continue
            if kind == 'PARAM_VALUE':
                flight.parameters.setdefault(message.param_id, message.param_value)
            elif kind in _TELEMETRY:
                instance = _TELEMETRY.index(kind)
                time = message.time_boot_ms * 1e-3 if instance else message.time_usec * 1e-6
                field = message.xmag, message.ymag, message.zmag
                flight.fields[instance].extend([time, *field, *_UNKNOWN, *_UNKNOWN])
                if not instance:
                    rates = message.xgyro, message.ygyro, message.zgyro
                    flight.gyro.extend([time, *(milliradians / 1000 for milliradians in rates)])
            elif kind == 'SYS_STATUS':  # It has no stamp, so it takes that of the IMU before it.
                if message.current_battery != -1:
                    flight.current.extend([time, message.current_battery / 100])
            elif not flight.place and message.fix_type >= _FIX_3D:
                flight.place = Place(message.lat * 1e-7, message.lon * 1e-7, message._timestamp)
    return flight.compasses('RAW_IMU', 'SYS_STATUS')


def _messages(log: Any, *kinds: str) -> Iterator[Any]:
    return iter(partial(log.recv_match, type=list(kinds)), None)
