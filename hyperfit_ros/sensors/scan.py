"""One scan: points, times, rings, origin and pose, checked once and read in place by kernels."""

from __future__ import annotations

import math
from struct import Struct
from typing import Any

import numpy as np

from hyperfit_ros.algebra import Vector, added, dot, read, scaled, write
from hyperfit_ros.jit import Array, Record, kernel, record, subkernel
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from hyperfit_ros.sensors.memory import KINDS, NO_ARRAY, STRIDED, describe, value_at, vector_at
from hyperfit_ros.sensors.point_times import PointTimes
from hyperfit_ros.sensors.poses import from_sensor

ZERO = (0.0, 0.0, 0.0)

SCAN = record(
    points=STRIDED,
    times=STRIDED,
    rings=STRIDED,
    rows=int,  # an unorganised cloud is one row
    columns=int,
    origin=(float, 3),  # of the rays, in the cloud's frame
    stamp=float,
    time_zero=float,  # a point's offset from the stamp is (value - time_zero) * time_scale
    time_scale=float,
    first=float,  # the offsets at which the sweep starts and ends; `measure_sweep` fills them
    last=float,
)

_FIELDS = Struct('17q8d')
"""Fills a SCAN, in the order of its fields, several times faster than NumPy does."""

LONGEST_SWEEP = 5.0
"""Seconds. Greater offsets are absolute times, or are in another unit."""
_AT_ORIGIN = 1e-6
"""Relative distance from the origin within which a point is a missing return, rounded to
float32."""
_SWEEP_SAMPLES, _SWEEP_TRIES, _SPARSE_SAMPLES = 9, 8, 20_000
"""Places read to find the sweep's span, points tried at each, and points read if those fail."""


class Scan:
    """Checks one cloud's arrays, and keeps them alive while kernels read them through `record`."""

    __slots__ = ('_fields', '_record', 'arrays', 'layout', 'points', 'size')

    def __init__(
        self,
        points: Any,
        origin: Any = ZERO,
        stamp: float = 0.0,
        times: Any = None,
        rings: Any = None,
    ) -> None:
        self.points = points = as_cloud(points)
        shape = points.shape[:-1]
        organised = len(shape) == 2
        rows, columns = shape if organised else (1, *shape)
        self.size = rows * columns
        if not math.isfinite(stamp):
            raise ValueError(f'expected a finite stamp in seconds, got {stamp!r}')
        zero, scale = 0.0, 1.0
        if type(times) is PointTimes:
            times, zero, scale = times.raw, times.zero, times.scale
        if times is not None:
            times = per_point('times', times, shape)
        if rings is not None:
            rings = per_point('rings', rings, shape)
        self.arrays = times, rings
        self.layout = organised and shape, rings is None
        """What must stay the same for a sensor's rings to be told apart in the same way."""
        self._fields = _FIELDS.pack(
            *describe(points, organised),
            *(NO_ARRAY if times is None else describe(times, organised)),
            *(NO_ARRAY if rings is None else describe(rings, organised)),
            rows,
            columns,
            *(origin if origin is ZERO else as_point(origin, 'origin').tolist()),
            stamp,
            zero,
            scale,
            0.0,
            0.0,
        )
        self._record: Record = None

    @property
    def record(self) -> Record:
        if self._record is None:
            self._record = np.frombuffer(bytearray(self._fields), SCAN)[0]
        return self._record

    def enter(self, record: Record, memory: memoryview) -> None:
        """Use an existing record, given with its bytes, which is quicker than making one."""
        memory[:], self._record = self._fields, record

    @property
    def origin(self) -> Array:
        return self.record['origin']

    def check_times(self) -> tuple[float, float]:
        """Return the offsets at which the sweep starts and ends, or raise if they are absurd."""
        sensible = measure_sweep(self.record)
        first, last = float(self.record['first']), float(self.record['last'])
        if not sensible:
            raise ValueError(
                f'expected times as offsets from the stamp in seconds, got {first:g} to {last:g}'
            )
        return first, last

    def times_of(self, sources: Array) -> Array:
        """Return the offsets from the stamp of the points at these flat indices."""
        if self.arrays[0] is None:
            return np.zeros(len(sources))
        values = self.arrays[0][np.unravel_index(sources, self.points.shape[:-1])]
        offsets = (values.astype(float) - self.record['time_zero']) * self.record['time_scale']
        return np.where(np.isfinite(offsets), offsets, 0.0)

    def rings_of(self, sources: Array) -> Array | None:
        """Return the driver's rings of the points at these flat indices, if it gave any."""
        rings = self.arrays[1]
        return None if rings is None else rings[np.unravel_index(sources, rings.shape)]

    def directions(self, sources: Array | None) -> tuple[Array, Array]:
        """Return those of the flat indices, or of all, that are returns, and their directions."""
        sources = np.arange(self.size) if sources is None else sources
        directions = np.empty((len(sources), 3))
        kept = sources.copy()
        count = _read_directions(self.record, kept, directions)
        return kept[:count], directions[:count]

    def take(self, sources: Array) -> Array:
        """Return the points at these flat indices, as float64."""
        return self.points[np.unravel_index(sources, self.points.shape[:-1])].astype(float)


def unmasked(values: Any) -> Array:
    """Return an array in which masked entries have become NaN."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, 'mask') and hasattr(values, 'filled'):
        return values.astype(float).filled(np.nan)
    return np.asarray(values)


def as_cloud(points: Any) -> Array:
    """Return an (n, 3) or (rows, columns, 3) array. Only lists and unusual dtypes are copied."""
    cloud = unmasked(points)
    if cloud.size > 3 * MAX_CLOUD_POINTS:
        raise ValueError(
            f'the cloud has {cloud.size // 3:,} points; the limit is {MAX_CLOUD_POINTS:,}'
        )
    if cloud.ndim not in (2, 3) or cloud.shape[-1] != 3:
        if cloud.shape == (0,):
            return np.empty((0, 3))
        raise ValueError(
            f'expected points of shape (n, 3) or (rows, columns, 3), got {cloud.shape}'
        )
    return cloud if cloud.dtype in KINDS else _converted('points', cloud)


def are_returns(points: Array) -> Array:
    """Mark the (..., 3) points that are echoes: drivers send NaN, infinity or zeros for none."""
    return np.isfinite(points).all(axis=-1) & points.any(axis=-1)


def as_point(point: Any, name: str) -> Array:
    place = np.array(point, dtype=np.float64)
    if place.shape != (3,) or not math.isfinite(sum(place.tolist())):
        raise ValueError(f'{name} must be 3 finite numbers, got {point!r}')
    return place


def _converted(name: str, values: Array) -> Array:
    if values.dtype.kind not in 'fiu':
        raise ValueError(f'expected {name} that are real numbers, got dtype {values.dtype}')
    return values.astype(np.float64)


def per_point(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    array = unmasked(values)
    if array.dtype not in KINDS:
        array = _converted(name, array)
    if array.shape == shape:
        return array
    try:
        fits = array.size == math.prod(shape)
        return array.reshape(shape) if fits else np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f'expected {name} of shape {shape}, got {array.shape}') from None


@subkernel
def ray_at(scan: Record, row: int, column: int) -> Vector:
    """Return a point less the origin, or NaNs for the zeros that drivers send for no return."""
    x, y, z = point = vector_at(scan.points, row, column)
    origin = read(scan.origin)
    ray = added(point, origin, -1.0)
    at_origin = dot(ray, ray) <= min(_AT_ORIGIN**2 * dot(origin, origin), _AT_ORIGIN)
    return (math.nan, math.nan, math.nan) if at_origin or x == y == z == 0.0 else ray


@subkernel
def is_return(ray: Vector) -> bool:
    return dot(ray, ray) < 1e30


@kernel
def _read_directions(scan: Record, sources: Array, directions: Array) -> int:
    count = 0
    for source in sources:
        ray = ray_at(scan, source // scan.columns, source % scan.columns)
        if is_return(ray) and dot(ray, ray) > 0.0:
            write(directions[count], scaled(ray, 1.0 / math.sqrt(dot(ray, ray))))
            sources[count], count = source, count + 1
    return count


@subkernel
def time_at(scan: Record, row: int, column: int) -> float:
    """Return a point's offset from the stamp; 0 if it has none."""
    if scan.times.address == 0:
        return 0.0
    offset = (value_at(scan.times, row, column) - scan.time_zero) * scan.time_scale
    return offset if abs(offset) < math.inf else 0.0


@subkernel
def _widen_sweep(scan: Record, row: int, column: int) -> bool:
    found = is_return(ray_at(scan, row, column))
    if found:
        offset = time_at(scan, row, column)
        scan.first, scan.last = min(scan.first, offset), max(scan.last, offset)
    return found


@kernel
def measure_sweep(scan: Record) -> bool:
    """Fill in the first and last offset from a sample of the returns. False if they are absurd."""
    rows, columns = scan.rows, scan.columns
    size = rows * columns if scan.times.address else 0
    scan.first, scan.last, found = math.inf, -math.inf, 0
    # Rows may be rings or firings, so the samples walk a diagonal, and retry across the rings.
    for sample in range(_SWEEP_SAMPLES if size else 0):
        for attempt in range(_SWEEP_TRIES):
            row = sample * (rows - 1) // (_SWEEP_SAMPLES - 1)
            column = sample * (columns - 1) // (_SWEEP_SAMPLES - 1)
            if 1 < rows <= columns:
                row = (row + attempt * rows // _SWEEP_TRIES) % rows
            else:
                column = (column + (2 * attempt if sample == 0 else -2 * attempt)) % columns
            if _widen_sweep(scan, row, column):
                found += 1
                break
    for index in range(0, size if found < _SWEEP_SAMPLES else 0, size // _SPARSE_SAMPLES | 1):
        _widen_sweep(scan, index // columns, index % columns)
    if scan.first > scan.last:
        scan.first = scan.last = 0.0
    return scan.first > -LONGEST_SWEEP and scan.last < LONGEST_SWEEP


@kernel
def count_returns(scan: Record, pose: Record, box: Array, margin: float) -> tuple[int, int, int]:
    """Count all returns, those that a POSE maps into a (2, 3) box, and those near it."""
    returns = inside = near = 0
    for row in range(scan.rows):
        for column in range(scan.columns):
            ray = ray_at(scan, row, column)
            if is_return(ray):
                place, outside = from_sensor(pose, scan.origin, ray), -math.inf
                for k in range(3):
                    outside = max(outside, box[0, k] - place[k], place[k] - box[1, k])
                returns, inside, near = (
                    returns + 1,
                    inside + (outside <= 0),
                    near + (outside <= margin),
                )
    return returns, inside, near
