"""A PointCloud2 message seen as arrays over its own bytes."""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.time_field import TIME_FIELDS, read_times
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from hyperfit_ros.tracking.point_times import PointTimes

DATATYPES = dict(enumerate(['i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8', 'i8', 'u8'], start=1))
"""NumPy's code for each `PointField.datatype`."""
_FIELD_KEY = attrgetter('name', 'offset', 'datatype')


class Cloud(NamedTuple):
    """One scan. Missing returns stay as the driver sent them: NaN, infinite or zero."""

    points: np.ndarray
    """Read-only; (rows, columns, 3) if the cloud is organised, else (n, 3)."""
    times: PointTimes | None
    """Each point's offset from `stamp` in seconds, if the driver gives one."""
    stamp: float
    frame_id: str


class _Field(NamedTuple):
    name: str
    offset: int
    dtype: np.dtype


class _Layout(NamedTuple):
    axes: tuple[_Field, ...]
    axis_step: int | None
    """Bytes from x to y and from y to z, or None if one strided view cannot hold all three."""
    time: _Field | None


def view_cloud(message: Any) -> Cloud:
    """View a PointCloud2 from rclpy or rosbags, or raise InputError if it is damaged.

    Nothing is copied, unless x, y and z differ in type or are unevenly spaced.
    """
    header, rows, columns = message.header, message.height, message.width
    stamp = header.stamp.sec + 1e-9 * header.stamp.nanosec
    if rows * columns > MAX_CLOUD_POINTS:
        raise InputError(
            f'the cloud has {rows * columns:,} points; the limit is {MAX_CLOUD_POINTS:,}'
        )
    if rows * columns == 0:
        return Cloud(np.empty((0, 3), np.float32), None, stamp, header.frame_id)

    step = message.point_step
    axes, axis_step, time = _layout(
        tuple(map(_FIELD_KEY, message.fields)), step, message.is_bigendian
    )
    data = memoryview(message.data).toreadonly()
    shape: tuple[int, ...] = (columns,)
    strides: tuple[int, ...] = (step,)
    row_step = _row_step(rows, columns * step, message.row_step, data.nbytes)
    if rows > 1:
        shape, strides = (rows, columns), (row_step, step)

    points: np.ndarray
    if axis_step is None:
        with np.errstate(invalid='ignore'):  # widening a signalling NaN
            parts: list[np.ndarray] = [
                np.ndarray(shape, dtype, data, offset, strides) for _, offset, dtype in axes
            ]
            points = np.stack(parts, axis=-1)
        points.flags.writeable = False
    else:
        _, offset, dtype = axes[0]
        points = np.ndarray(shape + (3,), dtype, data, offset, strides + (axis_step,))
    times = None
    if time:
        name, offset, dtype = time
        times = read_times(name, np.ndarray(shape, dtype, data, offset, strides), stamp)
    return Cloud(points, times, stamp, header.frame_id)


@lru_cache(maxsize=64)
def _layout(fields: tuple[tuple[str, int, int], ...], step: int, big_endian: bool) -> _Layout:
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
    even = x.dtype == y.dtype == z.dtype and y.offset - x.offset == z.offset - y.offset
    time = next((locate(name) for name in TIME_FIELDS if name in listed), None)
    if time and time.dtype.itemsize < 4:  # too short for nanoseconds, and no other unit is usual
        time = None
    return _Layout(axes, y.offset - x.offset if even else None, time)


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
