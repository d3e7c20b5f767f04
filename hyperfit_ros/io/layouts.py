"""The point layouts of common drivers, for writing clouds as they do."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from hyperfit_ros.io.cloud import DATATYPES
from hyperfit_ros.io.ring_field import ring_field

_CODES = {code: datatype for datatype, code in DATATYPES.items()}


@dataclass(frozen=True)
class Layout:
    """How a driver writes one point."""

    point_step: int
    fields: str
    """Words of the form `name:type@offset`, with NumPy's type codes."""
    missing: float = np.nan
    """The coordinates of a ray that gave no return."""
    time_field: str | None = None
    time_unit: float = 1.0
    absolute_time: bool = False
    big_endian: bool = False

    @property
    def members(self) -> list[tuple[str, str, int]]:
        """Each field's name, type code and offset."""
        words = (word.replace('@', ':').split(':') for word in self.fields.split())
        return [(name, code, int(offset)) for name, code, offset in words]

    @property
    def dtype(self) -> np.dtype:
        names, codes, offsets = zip(*self.members, strict=True)
        formats = [('>' if self.big_endian else '<') + code for code in codes]
        return np.dtype(
            {'names': names, 'formats': formats, 'offsets': offsets, 'itemsize': self.point_step}
        )


_XYZ = 'x:f4@0 y:f4@4 z:f4@8 '
_OUSTER = 'intensity:f4@16 t:u4@20 reflectivity:u2@24 ring:u2@26 ambient:u2@28 range:u4@32'
_LIVOX = 'intensity:f4@12 tag:u1@16 line:u1@17'
LAYOUTS = {
    'velodyne': Layout(22, _XYZ + 'intensity:f4@12 ring:u2@16 time:f4@18', time_field='time'),
    'ouster': Layout(48, _XYZ + _OUSTER, time_field='t', time_unit=1e-9),
    'livox': Layout(26, _XYZ + _LIVOX + ' timestamp:f8@18', 0.0, 'timestamp', 1e-9, True),
    'livox_short': Layout(18, _XYZ + _LIVOX, 0.0),
    'hesai': Layout(
        26, _XYZ + 'intensity:f4@12 ring:u2@16 timestamp:f8@18', 0.0, 'timestamp', 1.0, True
    ),
    'robosense': Layout(16, _XYZ + 'intensity:f4@12'),
    'realsense': Layout(20, _XYZ + 'rgb:f4@16', 0.0),
    'gazebo': Layout(32, _XYZ + 'intensity:f4@16 ring:u2@24', np.inf),
}


def pack(
    points: np.ndarray,
    times: np.ndarray | None,
    layout: str | Layout,
    stamp: float,
    rings: np.ndarray | None = None,
) -> dict[str, Any]:
    """Encode (n, 3) or (rows, columns, 3) points, NaN where missing, and offsets from `stamp`.

    A layout's ring field gets `rings`, or else each point's row. Points in one row without `rings`
    have none to give, so the field is then not listed.

    Returns every attribute of a PointCloud2 but its header. `fields` is a list of the keyword
    arguments of each PointField.
    """
    layout = LAYOUTS[layout] if isinstance(layout, str) else layout
    points = np.asarray(points)
    rows, columns = points.shape[:2] if points.ndim == 3 else (1, len(points))
    data = array('B', [0]) * (rows * columns * layout.point_step)
    records = np.frombuffer(data, layout.dtype).reshape(points.shape[:-1])
    if not np.isnan(layout.missing):
        points = np.where(np.isnan(points), layout.missing, points)
    for index, name in enumerate('xyz'):
        records[name] = points[..., index]
    if layout.time_field:
        offsets = np.asarray(0.0 if times is None else times, dtype=float)
        if records[layout.time_field].dtype.kind == 'u' and np.any(offsets < 0):
            raise ValueError(f'field {layout.time_field} is unsigned: stamp the start of the scan')
        records[layout.time_field] = (offsets + stamp * layout.absolute_time) / layout.time_unit
    members = layout.members
    if ring := ring_field(name for name, _, _ in members):
        if rings is not None:
            records[ring] = rings
        elif points.ndim == 3:
            records[ring] = np.arange(rows)[:, None]
        else:
            members = [member for member in members if member[0] != ring]
    return {
        'height': rows,
        'width': columns,
        'fields': [
            {'name': name, 'offset': offset, 'datatype': _CODES[code], 'count': 1}
            for name, code, offset in members
        ],
        'is_bigendian': layout.big_endian,
        'point_step': layout.point_step,
        'row_step': columns * layout.point_step,
        'data': data,
        'is_dense': layout.missing == 0,
    }


def plain_message(
    points: np.ndarray,
    times: np.ndarray | None,
    layout: str | Layout,
    stamp: float,
    frame_id: str = 'lidar',
    rings: np.ndarray | None = None,
) -> SimpleNamespace:
    """Like `pack`, but as an object with a PointCloud2's attributes, for use without ROS."""
    message = SimpleNamespace(**pack(points, times, layout, stamp, rings))
    message.fields = [SimpleNamespace(**field) for field in message.fields]
    sec, nanosec = divmod(round(stamp % 1 * 1e9), 10**9)
    time = SimpleNamespace(sec=int(stamp // 1) + sec, nanosec=nanosec)
    message.header = SimpleNamespace(stamp=time, frame_id=frame_id)
    return message
