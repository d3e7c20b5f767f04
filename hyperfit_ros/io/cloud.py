"""A PointCloud2 message seen as arrays over its own bytes."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.ring_field import ring_field
from hyperfit_ros.io.time_field import TIME_FIELDS, read_times, seconds
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from hyperfit_ros.sensors.point_times import PointTimes

DATATYPES = dict(enumerate(['i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8', 'i8', 'u8'], start=1))
"""NumPy's code for each `PointField.datatype`."""
_LARGEST_POINT = 2**31 - 1  # bytes that a NumPy record can span
_FIELD_KEY = attrgetter('name', 'offset', 'datatype')


class _CloudTuple(NamedTuple):
    points: np.ndarray
    """Read-only; (rows, columns, 3) if the cloud is organised, else (n, 3)."""
    times: PointTimes | None
    """Each point's offset from `stamp` in seconds, if the driver gives one."""
    stamp: float
    frame_id: str


class Cloud(_CloudTuple):
    """One scan. Missing returns stay as the driver sent them: NaN, infinite or zero.

    It unpacks as `points, times, stamp, frame_id`. The rings are an attribute only.
    """

    rings: np.ndarray | None = None
    """Each point's ring as the driver numbers them, if it does. Read-only integers."""


class _Field(NamedTuple):
    name: str
    offset: int
    dtype: np.dtype


class _Record(NamedTuple):
    """How to read one point. It is worked out once for each list of fields."""

    dtype: np.dtype
    """Has x, y and z, and `xyz`, `time` and `ring` where the flags below say so."""
    has_xyz: bool
    """Whether x, y and z are of one type and lie side by side, as nearly all drivers send them."""
    time_name: str
    """The driver's name for the time field, or '' if there is none."""
    has_ring: bool


def view_cloud(message: Any) -> Cloud:
    """View a PointCloud2 from rclpy or rosbags, or raise InputError if it is damaged.

    Nothing is copied, unless x, y and z differ in type or are unevenly spaced.
    """
    # This runs for every cloud, on cold processor caches. So each attribute is read once, since
    # rclpy's are Python properties, and the usual cloud takes no call that can be spared.
    header, rows, columns = message.header, message.height, message.width
    stamp = seconds(header.stamp)
    count = rows * columns
    if count > MAX_CLOUD_POINTS:
        raise InputError(f'the cloud has {count:,} points; the limit is {MAX_CLOUD_POINTS:,}')
    if count == 0:
        return Cloud(np.empty((0, 3), np.float32), None, stamp, header.frame_id)

    step = message.point_step
    dtype, has_xyz, time_name, has_ring = _record(
        tuple(map(_FIELD_KEY, message.fields)), step, message.is_bigendian
    )
    data = memoryview(message.data).toreadonly()
    row_step, size = columns * step, data.nbytes
    if size != count * step or (rows > 1 and message.row_step != row_step):
        row_step = _row_step(rows, row_step, message.row_step, size)
    shape = (rows, columns) if rows > 1 else (columns,)
    strides = (row_step, step) if rows > 1 else (step,)

    records: np.ndarray = np.ndarray(shape, dtype, data, 0, strides)
    points = records['xyz'] if has_xyz else _scattered_axes(records)
    times = read_times(time_name, records['time'], stamp) if time_name else None
    cloud = tuple.__new__(Cloud, (points, times, stamp, header.frame_id))
    if has_ring:
        cloud.rings = records['ring']
    return cloud


def _scattered_axes(records: np.ndarray) -> np.ndarray:
    """Return points whose x, y and z lie apart: a view if they are evenly spaced, else a copy."""
    x, y, z = axes = [records[name] for name in 'xyz']
    x_at, y_at, z_at = (axis.ctypes.data for axis in axes)
    if x.dtype == y.dtype == z.dtype and y_at - x_at == z_at - y_at:
        return as_strided(x, (*x.shape, 3), (*x.strides, y_at - x_at), writeable=False)
    with np.errstate(invalid='ignore'):  # widening a signalling NaN
        points = np.stack(axes, axis=-1)
    points.flags.writeable = False
    return points


@lru_cache(maxsize=64)
def _record(fields: tuple[tuple[str, int, int], ...], step: int, big_endian: bool) -> _Record:
    if step > _LARGEST_POINT:
        raise InputError(f'point_step is {step:,} bytes; the limit is {_LARGEST_POINT:,}')
    listed = [name.lower() for name, _, _ in fields]

    def locate(name: str) -> _Field:
        if listed.count(name) != 1:
            raise InputError(
                f'the cloud needs one field named {name}; it has: {", ".join(listed) or "none"}'
            )
        _, offset, datatype = fields[listed.index(name)]
        if datatype not in DATATYPES:
            raise InputError(f'field {name} has the unknown datatype {datatype}')
        dtype = np.dtype(('>' if big_endian else '<') + DATATYPES[datatype])
        if not 0 <= offset <= step - dtype.itemsize:
            raise InputError(f'field {name} at byte {offset} lies outside a point of {step} bytes')
        return _Field(name, offset, dtype)

    x, y, z = axes = tuple(locate(name) for name in 'xyz')
    for axis in axes:
        if axis.dtype.kind != 'f':
            raise InputError(f'field {axis.name} is {axis.dtype.name}; expected float32 or float64')
    first, middle, last = sorted(axes, key=lambda axis: axis.offset)
    for before, after in ((first, middle), (middle, last)):
        if before.offset + before.dtype.itemsize > after.offset:
            raise InputError(f'fields {before.name} and {after.name} overlap')
    members: dict[str, tuple[Any, int]] = {axis.name: (axis.dtype, axis.offset) for axis in axes}
    packed = y.offset - x.offset == z.offset - y.offset == x.dtype.itemsize
    if packed and x.dtype == y.dtype == z.dtype:
        members['xyz'] = (x.dtype, 3), x.offset
    time_name = ''
    time = next((locate(name) for name in TIME_FIELDS if name in listed), None)
    if time and time.dtype.itemsize >= 4:  # Less cannot hold nanoseconds, the usual integer unit.
        time_name, members['time'] = time.name, (time.dtype, time.offset)
    if ring_name := ring_field(listed):
        with suppress(InputError):  # The points are of use without their rings.
            ring = locate(ring_name)
            if ring.dtype.kind != 'f':
                members['ring'] = ring.dtype, ring.offset
    formats, offsets = zip(*members.values(), strict=True)
    dtype = np.dtype({'names': [*members], 'formats': formats, 'offsets': offsets})
    return _Record(dtype, 'xyz' in members, time_name, 'ring' in members)


def _row_step(rows: int, row_bytes: int, declared: int, size: int) -> int:
    """Bytes from one row to the next, once the data are known to hold every row."""
    # Drivers leave row_step at zero or set it to the whole size. Unpadded data need none.
    unpadded = size == rows * row_bytes and (declared < row_bytes or declared == size)
    row_step = row_bytes if rows == 1 or unpadded else declared
    if row_step < row_bytes:
        raise InputError(f'row_step is {declared}, but a row of points takes {row_bytes} bytes')
    needed = (rows - 1) * row_step + row_bytes
    if size < needed:
        raise InputError(f'the cloud is truncated: its data have {size:,} of {needed:,} bytes')
    return row_step
