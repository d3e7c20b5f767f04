"""Several scans in one PLY file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hyperfit_ros.io.files import replacing

# Mesh libraries write single precision, which rounds map coordinates to half a metre.
_VERTEX = np.dtype([('xyz', '<f8', 3), ('scan', '<u2')])
_HEADER = """ply
format binary_little_endian 1.0
element vertex {count}
property double x
property double y
property double z
property ushort scan
end_header
"""


def write_merged(path: Path, scans: Iterable[np.ndarray], count: int) -> None:
    """Write (n, 3) scans, one at a time, with `count` points in all. Each gets its scan's index."""
    with replacing(path) as file:
        file.buffer.write(_HEADER.format(count=count).encode())
        for index, points in enumerate(scans):
            vertices = np.empty(len(points), _VERTEX)
            vertices['xyz'], vertices['scan'] = points, index
            file.buffer.write(vertices.data)
