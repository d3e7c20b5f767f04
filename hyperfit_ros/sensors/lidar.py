"""What kernels know of a LIDAR: its rings, their corrections, and the width of its beam.

A correction is true less reported: of a ring's azimuth, its elevation and its range.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperfit_ros.algebra import Vector, added, cross, dot, read, scaled, turned_back, write
from hyperfit_ros.jit import Array, Record, kernel, new, record, subkernel, vectorised
from hyperfit_ros.sensors.memory import value_at
from hyperfit_ros.sensors.patch import NO_RAY
from hyperfit_ros.sensors.rings import (
    BY_ELEVATION,
    BY_FIELD,
    BY_ROW,
    MOST_LABELS,
    MOST_RINGS,
    Rings,
    ring_gaps,
)
from hyperfit_ros.sensors.scan import is_return, ray_at

NO_RING = -1
AZIMUTH, ELEVATION, RANGE = range(3)
BEAM_TERMS = 4
RIM_ANGLE, RIM_SHARE, FOOTPRINT_VARIANCE, INCIDENCE_BIAS = range(BEAM_TERMS)
"""An outline looks wider by an angle, as the edge of a beam still returns, and by a share of its
radius, which lost grazing returns make negative. A beam's power has a variance across it, in
square radians. A range is too long by the bias times (1 - cosine of incidence). These terms come
before the rings' corrections in a covariance."""
FOOTPRINT_OF_RIM = 0.5
"""A beam that widens outlines by an angle has at least this share of it as its deviation. The
variance term is what it has besides."""
PARAMETER_OF_TERM = (0, 0, 1, 2)
"""Which of a fit's rim, footprint and bias each term adds to."""

LIDAR = record(
    rings=int,  # none for a sensor without
    source=int,
    axis=(float, 3),
    learned=bool,  # whether the fields from here to `variances` hold anything
    knows_beam=bool,  # whether `beam` rests on enough scans to tell a wide beam from a thin one
    beam=(float, BEAM_TERMS),
    jitter=(float, 2),  # the usual offset of a ring's angle and range in one scan, once corrected
    corrections=(float, (MOST_RINGS, 3)),
    variances=(float, (MOST_RINGS, 3)),  # of each correction, were all the others known
    bounds=(float, (2, MOST_RINGS)),  # the least and the greatest sine of each ring's elevation
    ring_of_label=(np.int16, MOST_LABELS),
)


class Known(NamedTuple):
    """What a fit is told of its sensor."""

    lidar: Record
    unknown: Array = np.zeros((0, 0))
    """The covariance of the beam's terms and of each ring's corrections, once they are learned."""


_WITHIN = 0.49
"""The share of the way to the next ring within which an elevation is a ring's."""


def lidar_with(rings: Rings | None) -> Record:
    """Return the record of a LIDAR of which only the rings are known."""
    lidar = new(LIDAR)
    if rings is not None:
        count = lidar['rings'] = len(rings.elevations)
        lidar['source'], lidar['axis'] = rings.source, rings.axis
        reach = _WITHIN * ring_gaps(rings.elevations)
        lidar['bounds'][:, :count] = np.sin([rings.elevations - reach, rings.elevations + reach])
        if rings.labels is not None:
            known = rings.labels >= 0
            lidar['ring_of_label'] = NO_RING
            lidar['ring_of_label'][rings.labels[known]] = np.flatnonzero(known)
    return lidar


@subkernel
def ring_at(lidar: Record, scan: Record, index: int) -> int:
    """Return the ring of the point at a flat index, counted from the lowest, or NO_RING."""
    row, column = index // scan.columns, index % scan.columns
    if lidar.source != BY_ELEVATION:
        label = 1.0 * (row if lidar.source == BY_ROW else column)
        if lidar.source == BY_FIELD:
            label = value_at(scan.rings, row, column)
        return lidar.ring_of_label[int(label)] if 0.0 <= label < MOST_LABELS else NO_RING
    ray = ray_at(scan, row, column)
    sine, low, high = dot(ray, read(lidar.axis)) / math.sqrt(dot(ray, ray)), 0, lidar.rings - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sine > lidar.bounds[1, middle] else (low, middle)
    return low if lidar.bounds[0, low] <= sine <= lidar.bounds[1, low] else NO_RING


@subkernel
def corrected(direction: Vector, axis: Vector, correction: Array) -> Vector:
    """Turn a unit direction by a ring's two small angles."""
    east = cross(axis, direction)
    north = scaled(cross(direction, east), 1.0 / math.sqrt(dot(east, east) + 1e-30))
    moved = added(added(direction, east, correction[AZIMUTH]), north, correction[ELEVATION])
    return scaled(moved, 1.0 / math.sqrt(dot(moved, moved)))


@vectorised
def assign_rings(lidar: Record, scan: Record, patch: Record, rays: Array) -> None:
    """Give each ray of a linked patch its ring, and apply what has been learned of that."""
    for i in range(patch.count):
        known = lidar.rings > 0 and i < patch.returns
        rays[i].ring = ring_at(lidar, scan, rays[i].source) if known else NO_RING
    if lidar.rings == 0:
        return
    axis = turned_back(patch.frame, read(lidar.axis))
    up = 1 if abs(axis[1]) > abs(axis[0]) else 0
    for i in range(patch.returns):  # a lost ray lies in its neighbour's ring, or in the next
        for side in range(4):
            other, ring = rays[i].neighbours[side], rays[i].ring
            if other != NO_RAY and other >= patch.returns and ring != NO_RING:
                if side % 2 != up:
                    rays[other].ring = ring
                elif rays[other].ring == NO_RING:
                    ring += 1 if (axis[up] > 0.0) == (side < 2) else -1
                    rays[other].ring = ring if ring < lidar.rings else NO_RING
    for i in range(patch.count if lidar.learned else 0):
        ray = rays[i]
        if ray.ring != NO_RING:
            correction = lidar.corrections[ray.ring]
            ray.x, ray.y, ray.z = corrected((ray.x, ray.y, ray.z), axis, correction)
            ray.range += correction[RANGE] / patch.scale


@kernel
def correct_scan(scan: Record, lidar: Record, points: Array) -> None:
    """Overwrite each of the (n, 3) points that has a ring with its corrected place."""
    for index in range(len(points) if lidar.rings else 0):
        ray = ray_at(scan, index // scan.columns, index % scan.columns)
        ring = ring_at(lidar, scan, index) if is_return(ray) else NO_RING
        if ring != NO_RING:
            length, correction = math.sqrt(dot(ray, ray)), lidar.corrections[ring]
            direction = corrected(scaled(ray, 1.0 / length), read(lidar.axis), correction)
            write(points[index], added(read(scan.origin), direction, length + correction[RANGE]))
