"""A LIDAR model as plain data, and as a YAML file."""

from __future__ import annotations

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io import calibration_file
from hyperfit_ros.sensors.lidar import BEAM_TERMS
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.sensors.rings import MOST_LABELS, MOST_RINGS

KIND = 'lidar_model'
_BEAM = ('rim_angle', 'rim_share', 'footprint_variance', 'incidence_bias')
_OFFSETS = ('azimuth_offset', 'elevation_offset', 'range_offset')
_SIGNS = np.array([1, 1, -1])
"""A range offset is reported less true, so it is the opposite of its correction."""


def as_document(model: LidarModel) -> dict[str, Any]:
    """Return what a person would read of a model."""
    rings = [
        {
            'number': model.numbers[k],
            'elevation': model.elevations[k],
            'visits': model.visits[k],
            **dict(zip(_OFFSETS, offsets, strict=True)),
            **{f'{name}_sigma': sigma for name, sigma in zip(_OFFSETS, sigmas, strict=True)},
        }
        for k, (offsets, sigmas) in enumerate(
            zip(model.corrections * _SIGNS, model.deviations, strict=True)
        )
    ]
    beam = dict(zip(_BEAM, model.state, strict=False))
    return calibration_file.plain(
        {'scans': model.scans, 'beam_width': model.beam_width, 'beam': beam, 'rings': rings}
    )


def save(path: str | Path, model: LidarModel) -> None:
    """Write a model with all that it takes to go on learning from it."""
    scaled = model.information * _scales(model) if model.scans else model.information
    packed = zlib.compress(scaled[np.tril_indices(len(scaled))].astype('<f4').tobytes())
    rest = {name: getattr(model, name) for name in ('spreads', 'usual', 'jitter')}
    calibration_file.save(path, KIND, {**as_document(model), **rest, 'information': packed})


def load(path: str | Path) -> LidarModel:
    document = calibration_file.load(path, KIND)
    try:
        return _model(document)
    except KeyError as error:
        raise InputError(f'{path} is not a whole LIDAR model: it has no {error}') from None
    except (ValueError, TypeError, zlib.error) as error:
        raise InputError(f'{path} is not a valid LIDAR model: {error}') from None


def _model(document: dict[str, Any]) -> LidarModel:
    rings, scans = document['rings'], int(document['scans'])
    if len(rings) > MOST_RINGS:
        raise ValueError(f'it has {len(rings)} rings; the limit is {MOST_RINGS}')
    names = ('elevation', 'number', 'visits', *_OFFSETS)
    table = np.array([[ring[name] for name in names] for ring in rings], float).reshape(-1, 6)
    beam = [float(document['beam'][name]) for name in _BEAM]
    state = np.concatenate([beam, (table[:, 3:] * _SIGNS).ravel()])
    sizes: dict[str, Any] = {
        name: np.array(document[name], float).reshape(count)
        for name, count in (('spreads', BEAM_TERMS + 3), ('usual', 2), ('jitter', 2))
    }
    lower = np.tril_indices(len(state))
    packed = zlib.decompressobj().decompress(document['information'], 4 * len(lower[0]) + 1)
    if len(packed) != 4 * len(lower[0]):
        raise ValueError(f'its information is not that of {len(rings)} rings')
    information = np.zeros((len(state), len(state)))
    information[lower] = information.T[lower] = np.frombuffer(packed, '<f4')
    positive = np.concatenate(list(sizes.values())) if scans else np.ones(1)
    if not all(np.isfinite(part).all() for part in (table, state, information, positive)):
        raise ValueError('some of its numbers are not finite')
    if positive.min() <= 0 or (np.diff(table[:, 0]) < 0).any():
        raise ValueError('its sizes must be positive, and its rings in order from the lowest')
    if (table[:, 1] >= MOST_LABELS).any():
        raise ValueError(f'its ring numbers must be below {MOST_LABELS}')
    numbers, visits = table[:, 1:3].T.astype(int)
    model = LidarModel(table[:, 0], numbers, visits, scans, state, information, **sizes)
    return replace(model, information=information / _scales(model)) if scans else model


def _scales(model: LidarModel) -> np.ndarray:
    """In units of the prior, every entry of the information fits in single precision."""
    return np.sqrt(np.outer(model.prior_variances, model.prior_variances))
