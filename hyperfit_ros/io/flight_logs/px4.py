"""PX4's ULog. Its `sensor_mag` is raw, in gauss and in the sensor's own axes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer.autopilots import MAX_SLOTS, Px4Slot
from hyperfit_ros.calibration.magnetometer.compass import CompassLog, Series
from hyperfit_ros.calibration.magnetometer.earth import Place

Topic = dict[str, np.ndarray]
# Each is in the vehicle's axes. The first is the mean over each interval, so it loses no turn.
_GYROS = {'sensor_combined': 'gyro_rad', 'vehicle_angular_velocity': 'xyz'}
_POSITIONS = ('vehicle_gps_position', 'sensor_gps')
_SLOTS, _FIX_3D = range(MAX_SLOTS), 3


def read_ulog(path: Path) -> list[CompassLog]:
    from pyulog import ULog

    with path.open('rb') as file:
        log = ULog(file, ['sensor_mag', 'battery_status', *_GYROS, *_POSITIONS])
    topics = {(each.name, each.multi_id): each.data for each in log.data_list}
    gyro, place, current = _gyro(topics), _place(topics), None
    if battery := topics.get(('battery_status', 0)):
        amperes = np.where(battery['current_a'] == -1, np.nan, battery['current_a'])  # unknown
        current = Series('battery_status', _seconds(battery), amperes.astype(float))

    parameters = log.initial_parameters
    taken = {parameters.get(f'CAL_MAG{index}_ID'): index for index in _SLOTS}
    free = (index for index in _SLOTS if not parameters.get(f'CAL_MAG{index}_ID'))
    compasses = []
    for instance in sorted(number for name, number in topics if name == 'sensor_mag'):
        data = topics['sensor_mag', instance]
        samples = np.column_stack([data[axis] for axis in 'xyz']).astype(float)
        compass = CompassLog(
            f'sensor_mag {instance}',
            samples,
            _seconds(data),
            gyro,
            current,
            'gauss',
            place,
            instance,
        )
        device = int(data['device_id'][-1])
        # PX4 finds a compass's parameters by its device id, whatever its instance.
        if device and device in taken:
            slot = Px4Slot(taken[device], parameters, device)
            compass = replace(compass, slot=slot, flown=slot.corrected(samples, compass.amperes))
        elif (index := next(free, None)) is not None:
            # An unused slot's rotation is only a default, and does not mark the compass internal.
            unused = {k: v for k, v in parameters.items() if k != f'CAL_MAG{index}_ROT'}
            compass = replace(compass, slot=Px4Slot(index, unused, device))
        compasses.append(compass)
    return compasses


def _seconds(data: Topic) -> np.ndarray:
    sampled = data.get('timestamp_sample')
    return (sampled if sampled is not None and sampled.all() else data['timestamp']) * 1e-6


def _gyro(topics: dict[Any, Topic]) -> Series | None:
    for name, field in _GYROS.items():
        if data := topics.get((name, 0)):
            rates = np.column_stack([data[f'{field}[{axis}]'] for axis in range(3)])
            middles = _seconds(data) - data.get('gyro_integral_dt', 0) * 1e-6 / 2
            return Series(name, middles, rates.astype(float))
    return None


def _place(topics: dict[Any, Topic]) -> Place | None:
    for data in filter(None, (topics.get((name, 0)) for name in _POSITIONS)):
        for row in np.flatnonzero((data['fix_type'] >= _FIX_3D) & (data['time_utc_usec'] > 0))[:1]:
            if 'latitude_deg' in data:
                position = data['latitude_deg'][row], data['longitude_deg'][row]
            else:  # before PX4 1.15
                position = data['lat'][row] * 1e-7, data['lon'][row] * 1e-7
            return Place(float(position[0]), float(position[1]), data['time_utc_usec'][row] * 1e-6)
    return None
