"""A rig's calibration as plain data, and as a YAML file."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hyperfit_ros import __version__
from hyperfit_ros.calibration.extrinsics.result import (
    CalibratedPose,
    Extrinsics,
    Guidance,
    HeldOut,
    SensorCheck,
)
from hyperfit_ros.errors import InputError
from hyperfit_ros.io import calibration_file

KIND = 'lidar_extrinsics'
Record = TypeVar('Record', CalibratedPose, Extrinsics, Guidance, HeldOut, SensorCheck)
_SHAPES = {'translation': (3,), 'quaternion': (4,), 'covariance': (7, 7), 'place': (3,)}


def as_document(result: Extrinsics) -> dict[str, Any]:
    """Return the result under its attribute names, with the lines to paste."""
    document = asdict(replace(result, residuals={}))
    del document['residuals'], document['saved']
    for name, pose in result.poses.items():
        if not pose.joint:
            del document['poses'][name]['joint']
        document['poses'][name].update(
            rpy=pose.rpy,
            static_transform_publisher=pose.static_transform_publisher,
            urdf_origin=pose.urdf_origin,
        )
    return document


def save(path: str | Path, result: Extrinsics, source: str = '') -> None:
    """Write a result with today's date, and with the recording or topics that it came from."""
    date = datetime.now(timezone.utc).isoformat(timespec='seconds')
    saved = {'date': date, 'source': source, 'package_version': __version__}
    calibration_file.save(path, KIND, {'saved': saved, **as_document(result)})


def load(path: str | Path) -> Extrinsics:
    """Read a file that any release saved, or raise InputError. Newer keys take their defaults."""
    document = calibration_file.load(path, KIND)
    try:
        guidance = document.get('guidance')
        return _record(
            Extrinsics,
            document,
            poses={name: _pose(each) for name, each in document['poses'].items()},
            checks={name: _check(each) for name, each in document['checks'].items()},
            warnings=tuple(document.get('warnings', ())),
            guidance=guidance and _record(Guidance, guidance),
        )
    except KeyError as error:
        raise InputError(f'{path} is damaged: it has no {error}') from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f'{path} is damaged: {error}') from None


def _pose(entry: dict[str, Any]) -> CalibratedPose:
    if joint := entry.get('joint'):
        arrays = {name: _array(name, joint[name]) for name in ('translation', 'quaternion')}
        joint = {**joint, **arrays, 'parent': str(joint['parent']), 'child': str(joint['child'])}
    return _record(CalibratedPose, entry, joint=joint)


def _array(name: str, value: Any) -> np.ndarray:
    array = np.array(value, float)
    if array.shape != _SHAPES[name] or not np.isfinite(array).all():
        raise ValueError(f'expected finite numbers of shape {_SHAPES[name]} as {name}')
    return array


def _check(entry: dict[str, Any]) -> SensorCheck:
    pairs = {name: _record(HeldOut, each) for name, each in entry.get('held_out', {}).items()}
    return _record(SensorCheck, entry, held_out=pairs)


def _record(kind: type[Record], entry: dict[str, Any], **nested: Any) -> Record:
    values = {each.name: entry[each.name] for each in fields(kind) if each.name in entry}
    for name in _SHAPES.keys() & values.keys():
        values[name] = _array(name, values[name])
    return kind(**values | nested)
