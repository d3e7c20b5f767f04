"""ArduPilot's on-board and telemetry logs. Their fields are corrected, and in milligauss."""

from __future__ import annotations

from array import array
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer.autopilots import ArduPilotSlot
from hyperfit_ros.calibration.magnetometer.compass import CompassLog, Series
from hyperfit_ros.calibration.magnetometer.earth import Place
from hyperfit_ros.io.flight_logs.dataflash import Table, read_tables

# The messages of each compass. Newer on-board logs have only the first, with an instance field.
_ON_BOARD = ('MAG', 'MAG2', 'MAG3')
_TELEMETRY = ('RAW_IMU', 'SCALED_IMU2', 'SCALED_IMU3')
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
    tables = read_tables(path, 'PARM', 'IMU', 'BAT', 'CURR', 'GPS', *_ON_BOARD)
    flight = _Flight()
    if table := tables.get('PARM'):
        for name, value in zip(table['Name'], table['Value'].tolist(), strict=True):
            flight.parameters.setdefault(name.partition(b'\0')[0].decode('latin-1'), value)
    for first, kind in enumerate(_ON_BOARD):
        for instance, table in _by_instance(tables.get(kind)).items():
            field = [np.where(table.get('Health', 1), table[f'Mag{axis}'], 0) for axis in 'XYZ']
            offsets = [table.get(f'Ofs{axis}', 0) for axis in 'XYZ']
            motor = [table.get(f'MO{axis}', table.get(f'MOfs{axis}', 0)) for axis in 'XYZ']
            flight.fields[first + instance] += _rows(table, *field, *offsets, *motor)
    if table := _by_instance(tables.get('IMU')).get(0):
        flight.gyro = _rows(table, table['GyrX'], table['GyrY'], table['GyrZ'])
    if table := _by_instance(tables.get('BAT') or tables.get('CURR')).get(0):
        amperes = table['Curr']  # Old logs hold it as an integer, in centiamperes.
        flight.current = _rows(table, amperes if amperes.dtype.kind == 'f' else amperes / 100)
    if (table := _by_instance(tables.get('GPS')).get(0)) and (table['Status'] >= _FIX_3D).any():
        row = np.argmax(table['Status'] >= _FIX_3D)
        fix = {name: column[row].item() for name, column in table.items()}
        week = fix.get('GWk', fix.get('Week', 0))
        flight.place = Place(fix['Lat'], fix['Lng'], _GPS_EPOCH + week * _WEEK)
    return flight.compasses('the first IMU', 'the first battery')


def _by_instance(table: Table | None) -> dict[int, Table]:
    if not table:
        return {}
    numbers = table.get('I', table.get('Inst', table.get('Instance')))
    if numbers is None:
        return {0: table}
    return {
        int(number): {name: column[numbers == number] for name, column in table.items()}
        for number in np.unique(numbers)
    }


def _rows(table: Table, *columns: Any) -> array:
    """Return the table's times and these columns, row by row."""
    times = 1e-6 * table['TimeUS'] if 'TimeUS' in table else 1e-3 * table['TimeMS']
    return array('d', np.column_stack(np.broadcast_arrays(times, *columns)).tobytes())


def read_telemetry(path: Path) -> list[CompassLog]:
    from pymavlink import mavutil

    flight, vehicle, time = _Flight(), None, np.nan
    # Not mavlink_connection, which would take some file names for network addresses.
    with closing(mavutil.mavlogfile(str(path), robust_parsing=True)) as log:
        kinds = ['PARAM_VALUE', 'SYS_STATUS', 'GPS_RAW_INT', *_TELEMETRY]
        while message := log.recv_match(type=kinds):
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
