"""What has been learned of one LIDAR: each ring's offsets, its beam, and how sure those are."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.jit import Array
from hyperfit_ros.sensors.lidar import (
    AZIMUTH,
    BEAM_TERMS,
    ELEVATION,
    FOOTPRINT_OF_RIM,
    FOOTPRINT_VARIANCE,
    INCIDENCE_BIAS,
    RANGE,
    RIM_ANGLE,
    Known,
    correct_scan,
    lidar_with,
)
from hyperfit_ros.sensors.rings import (
    BY_ELEVATION,
    BY_FIELD,
    MOST_RINGS,
    Rings,
    find_rings,
    ring_gaps,
)
from hyperfit_ros.sensors.scan import ZERO, Scan

NO_NUMBER = -1

_SAME_RING, _INTERLEAVED = 0.3, 0.75
"""Two elevations within the first share of a ring gap are one ring. Within the second they are
not, and cannot belong to one sensor."""
_SAME_NUMBER = math.radians(1.0)
"""A numbered ring's elevation may vary by this much, as beams start off the sensor's centre."""
_MOST_CONFLICTS = 0.25
_BEAM_SCANS = 8
"""A wide beam and a larger target look alike, so fits try both until a model has these."""
_BEAM_MISFIT = 0.3
"""The beam's terms describe a real rim only roughly, so this share of each stays uncertain."""
_SURELY_RINGLESS = 2000
"""Returns among which rings would have shown."""


@dataclass(frozen=True, eq=False)
class LidarModel:
    """A sensor's systematic errors. Arrays have one entry for each ring, the lowest first.

    The state is the beam's terms, then each ring's three corrections (see `lidar.py`). Its
    prior is N(0, `spreads`²), to which the scans have added `information`.
    """

    elevations: Array = field(default_factory=lambda: np.zeros(0))
    """As the driver reports them, in radians."""
    numbers: Array = field(default_factory=lambda: np.zeros(0, int))
    """The driver's ring numbers, or -1."""
    visits: Array = field(default_factory=lambda: np.zeros(0, int))
    """The measurements of a target in which each ring took part."""
    scans: int = 0
    state: Array = field(default_factory=lambda: np.zeros(BEAM_TERMS))
    information: Array = field(default_factory=lambda: np.zeros((BEAM_TERMS, BEAM_TERMS)))
    spreads: Array = field(default_factory=lambda: np.full(BEAM_TERMS + 3, np.inf))
    """The usual size of the beam's terms, then of a ring's three corrections."""
    usual: Array = field(default_factory=lambda: np.zeros(2))
    """The size of an angle's correction, and of a range's, that was expected at the outset."""
    jitter: Array = field(default_factory=lambda: np.zeros(2))
    """How much a ring's angles and its range vary from scan to scan, once corrected."""
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @property
    def corrections(self) -> Array:
        """What to add to each ring's azimuth, elevation and range, (rings, 3)."""
        return self.state[BEAM_TERMS:].reshape(-1, 3)

    @property
    def deviations(self) -> Array:
        """The standard deviations of `corrections`."""
        return np.sqrt(self.covariance.diagonal()[BEAM_TERMS:]).reshape(-1, 3)

    @property
    def range_offsets(self) -> Array:
        """By how much each ring's ranges are too long."""
        return -self.corrections[:, RANGE]

    @property
    def azimuth_offsets(self) -> Array:
        """How far to the left of its reported direction each ring points, in radians."""
        return self.corrections[:, AZIMUTH]

    @property
    def elevation_offsets(self) -> Array:
        """How far above its reported direction each ring points, in radians."""
        return self.corrections[:, ELEVATION]

    @property
    def beam_width(self) -> float:
        """The beam's full angle, out to where its intensity has fallen to 1/e²."""
        implied = FOOTPRINT_OF_RIM * max(self.state[RIM_ANGLE], 0.0)
        return 4 * math.sqrt(max(self.state[FOOTPRINT_VARIANCE] + implied**2, 0.0))

    @property
    def incidence_bias(self) -> float:
        """A range is too long by this times (1 - cosine of incidence)."""
        return float(self.state[INCIDENCE_BIAS])

    @property
    def unvisited(self) -> Array:
        """The indices of the rings that no target has crossed yet."""
        return np.flatnonzero(self.visits == 0)

    @property
    def description(self) -> str:
        return _describe(self.elevations)

    @property
    def prior_variances(self) -> Array:
        rings = np.tile(self.spreads[BEAM_TERMS:], len(self.elevations))
        return np.concatenate([self.spreads[:BEAM_TERMS], rings]) ** 2

    @cached_property
    def covariance(self) -> Array:
        """Of the state. Its entries are infinite before the first scan."""
        return posterior_covariance(self.information, self.prior_variances)

    def correct(self, points: Any, rings: Any = None, *, origin: Any = ZERO) -> Array:
        """Return a cloud from this sensor, of the same shape, without the rings' offsets."""
        scan = Scan(points, origin, rings=rings)
        corrected = np.array(scan.points, float, order='C')
        correct_scan(scan.record, self.known_in(scan).lidar, corrected.reshape(-1, 3))
        return corrected

    def save(self, path: str | Path) -> None:
        from hyperfit_ros.io import lidar_file

        lidar_file.save(path, self)

    @staticmethod
    def load(path: str | Path) -> LidarModel:
        from hyperfit_ros.io import lidar_file

        return lidar_file.load(path)

    def known_in(self, scan: Scan) -> Known:
        """Return what kernels need for a scan, or raise InputError if it is another sensor's."""
        model, rings = self.matched(scan)
        return model.known(rings)

    def known(self, rings: Rings) -> Known:
        """Return what kernels need, given the rings that `matched` returned with this model."""
        lidar = lidar_with(rings)
        if not self.scans:
            return Known(lidar)
        count, precisions = len(self.elevations), self.information.diagonal()
        lidar['learned'], lidar['jitter'] = True, self.jitter
        lidar['knows_beam'] = self.scans >= _BEAM_SCANS
        lidar['beam'], lidar['corrections'][:count] = self.state[:BEAM_TERMS], self.corrections
        alone = 1 / (precisions + 1 / self.prior_variances)
        lidar['variances'][:count] = alone[BEAM_TERMS:].reshape(-1, 3)
        unknown, terms = self.covariance.copy(), range(BEAM_TERMS)
        unknown[terms, terms] += (_BEAM_MISFIT * self.state[:BEAM_TERMS]) ** 2
        return Known(lidar, unknown)

    def matched(self, scan: Scan) -> tuple[LidarModel, Rings]:
        """Return this model with any rings that are new in the scan, and how to tell them all.

        Raises InputError if the scan's rings cannot be this sensor's.
        """
        seen, count = find_rings(scan), len(self.elevations)
        if seen is None:
            if count and len(scan.directions(None)[0]) > _SURELY_RINGLESS:
                raise self._foreign('no rings')
            numbered = scan.arrays[1] is not None and (self.numbers != NO_NUMBER).any()
            source = BY_FIELD if numbered else BY_ELEVATION
            return self, Rings(source, np.eye(3)[2], self.elevations, self.numbers)
        places = self._places(seen)
        new = places < 0
        places[new] = count + np.arange(new.sum())
        elevations = np.concatenate([self.elevations, seen.elevations[new]])
        if len(elevations) > MOST_RINGS or (self.scans and new.all()):
            raise self._foreign(_describe(seen.elevations))
        numbers = np.concatenate([self.numbers, np.full(new.sum(), NO_NUMBER)])
        labels = np.full(len(numbers), NO_NUMBER)
        if seen.labels is not None:
            labels[places] = seen.labels
        if seen.source == BY_FIELD:
            numbers = labels = np.where(labels == NO_NUMBER, numbers, labels)
        order = np.argsort(elevations, kind='stable')
        model = self._with_rings(elevations[order], numbers[order], np.argsort(order)[:count])
        return model, Rings(seen.source, seen.axis, model.elevations, labels[order])

    def _places(self, seen: Rings) -> Array:
        """Return which of the model's rings each of those seen is, or -1 for a new one."""
        if not len(self.elevations):
            return np.full(len(seen.elevations), -1)
        apart = np.abs(seen.elevations[:, None] - self.elevations)
        if seen.source == BY_FIELD and (self.numbers != NO_NUMBER).all():
            same = np.asarray(seen.labels)[:, None] == self.numbers
            conflicts = same & (apart > _SAME_NUMBER)
            conflicts |= (
                ~same
                & (apart < _SAME_RING * ring_gaps(seen.elevations)[:, None])
                & (~same.any(axis=1)[:, None])
            )
        else:
            gaps = ring_gaps(seen.elevations)[:, None], ring_gaps(self.elevations)
            same = apart < _SAME_RING * np.minimum(*gaps)
            conflicts = ~same & (apart < _INTERLEAVED * np.maximum(*gaps))
            conflicts &= ~same.any(axis=0) | ~same.any(axis=1)[:, None]
        if conflicts.sum() > _MOST_CONFLICTS * same.sum():
            raise self._foreign(_describe(seen.elevations))
        return np.where(same.any(axis=1), same.argmax(axis=1), -1)

    def _with_rings(self, elevations: Array, numbers: Array, places: Array) -> LidarModel:
        """Return the model with more rings, among which its own have these places."""
        if len(elevations) == len(places) and np.array_equal(numbers, self.numbers):
            return self
        size, visits = BEAM_TERMS + 3 * len(elevations), np.zeros(len(elevations), int)
        rows = np.concatenate(
            [range(BEAM_TERMS), (BEAM_TERMS + 3 * places[:, None] + range(3)).flat]
        )
        state, information = np.zeros(size), np.zeros((size, size))
        visits[places], state[rows] = self.visits, self.state
        information[np.ix_(rows, rows)] = self.information
        return replace(
            self,
            elevations=elevations,
            numbers=numbers,
            visits=visits,
            state=state,
            information=information,
        )

    def _foreign(self, seen: str) -> InputError:
        return InputError(
            f"the LIDAR model is another sensor's: it has {self.description}, "
            f'and the cloud has {seen}'
        )

    def __repr__(self) -> str:
        return f'LidarModel({self.description}, learned from {self.scans} scans)'


def checked_model(model: Any) -> LidarModel:
    if not isinstance(model, LidarModel):
        raise ValueError(f'expected a LidarModel, as LidarModel.load gives, got {model!r}')
    return model


def posterior_covariance(information: Array, variances: Array) -> Array:
    """Return (information + diag(1 / variances))⁻¹, inverting only the rows that have any."""
    covariance, used = np.diag(variances), np.flatnonzero(information.diagonal())
    scales = np.outer(*[np.sqrt(variances[used])] * 2)
    block = np.ix_(used, used)
    covariance[block] = scales * np.linalg.inv(information[block] * scales + np.eye(len(used)))
    return covariance


def _describe(elevations: Array) -> str:
    if not len(elevations):
        return 'no rings'
    low, high = np.degrees(elevations[[0, -1]])
    return f'{len(elevations)} rings from {low:.1f}° to {high:.1f}°'
