"""A LIDAR model added to the calibration file of the ROS Velodyne driver.

That driver adds `dist_correction` to a range and takes `vert_correction` as the elevation. It
subtracts `rot_correction` from its clockwise azimuth, which turns a ray to the left. It numbers the
rings by their elevations, from the lowest.
"""

from __future__ import annotations

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.calibration_file import read_yaml
from hyperfit_ros.sensors.lidar_model import NO_NUMBER, LidarModel
from hyperfit_ros.sensors.rings import ring_gaps

IGNORES_RANGES = 128
"""With so many lasers, the driver applies no `dist_correction`."""
_ANGLES = ('rot_correction', 'vert_correction')
_RANGES = ('dist_correction', 'dist_correction_x', 'dist_correction_y')
"""The last two hold the correction at close range, if `two_pt_correction_available` is set."""
_OFF_CENTRE = 2.0
"""Metres from which a laser's `vert_offset_correction` may have tilted the elevation seen."""


def read_base(path: Path) -> dict[str, Any]:
    """Return the driver's calibration, or raise InputError."""
    document = read_yaml(path)
    try:
        for laser in document['lasers']:
            for name in (*_ANGLES, _RANGES[0]):
                laser[name] = float(laser[name])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not the Velodyne driver's calibration: it needs `lasers`, each with "
            f'{", ".join(_ANGLES)} and {_RANGES[0]}'
        ) from error
    return document


def export(model: LidarModel, base: dict[str, Any]) -> str:
    """Return the text of `base` with the model's corrections. The clouds must come from `base`."""
    document = copy.deepcopy(base)
    lasers = sorted(document['lasers'], key=lambda laser: laser['vert_correction'])
    for index, (azimuth, elevation, length) in zip(
        _match(model, lasers), model.corrections.tolist(), strict=True
    ):
        laser = lasers[index]
        laser['rot_correction'] += azimuth
        laser['vert_correction'] += elevation
        for name in _RANGES if laser.get('two_pt_correction_available') else _RANGES[:1]:
            laser[name] = float(laser[name]) + length
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None)


def _match(model: LidarModel, lasers: list[dict[str, Any]]) -> list[int]:
    """Return the place of each of the model's rings among the ascending lasers."""
    elevations = np.array([laser['vert_correction'] for laser in lasers])
    if len(elevations) and len(model.elevations):
        places = np.abs(model.elevations[:, None] - elevations).argmin(axis=1)
        if (model.numbers != NO_NUMBER).all() and model.numbers.max() < len(lasers):
            places = model.numbers
        offsets = np.array([abs(float(x.get('vert_offset_correction', 0))) for x in lasers])
        play = 0.1 * ring_gaps(elevations) + offsets / _OFF_CENTRE
        near = np.abs(model.elevations - elevations[places]) < play[places]
        every = len(set(places)) == len(places) and 2 * len(places) > np.ptp(places) + 1
        if near.all() and every:
            return places.tolist()
    span = ' to '.join(f'{math.degrees(e):.1f}°' for e in elevations[[0, -1] if lasers else []])
    raise InputError(
        f"the base file is another sensor's: it has {len(lasers)} lasers from {span}, "
        f'and the clouds have {model.description}'
    )
