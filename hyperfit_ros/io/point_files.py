"""Point clouds in files: PCD, PLY, LAS, E57, PTX, meshes, NumPy, KITTI and tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.bags import is_bag
from hyperfit_ros.io.files import check_readable, reading_as
from hyperfit_ros.io.point_table import read_point_table
from hyperfit_ros.io.ring_field import as_rings, ring_field
from hyperfit_ros.io.table_sources import lines_of
from hyperfit_ros.limits import MAX_CLOUD_POINTS

_HEADER_BYTES = 1 << 20


class PointFile(NamedTuple):
    points: np.ndarray
    """(n, 3), (n, 2), or (rows, columns, 3) if the file is organised."""
    viewpoint: tuple[float, ...] | None = None
    """Where the file says that the sensor was, if not at the origin."""
    rings: np.ndarray | None = None
    """Each point's ring as an integer, if the file has such a field or column."""


def read_points(path: str | Path, columns: Sequence[str] = ()) -> PointFile:
    """Read a file by its suffix, or as text, whose coordinates are then in `columns` if given."""
    path = Path(path)
    if path.exists() and is_bag(path):
        raise InputError(f'{path} is a folder or a bag, not a point file; `track` reads bags')
    check_readable(path)
    if path.suffix.lower() in _UNREAD:
        raise InputError(
            f'{path} is a {path.suffix[1:].upper()} file, which is not read; export it as PLY, '
            'PCD, LAS, E57 or CSV'
        )
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        points, rings = read_point_table(path, columns)
        cloud = PointFile(points, rings=rings)
    elif columns:
        raise InputError(f'{path} is not a text table, so its columns cannot be chosen')
    else:
        with reading_as(path, path.suffix[1:].upper()):
            cloud = reader(path)
    _check_count(cloud.points.size // cloud.points.shape[-1])
    return cloud


def _check_count(count: int, declared: int | None = None) -> None:
    if declared is not None and count != declared:
        raise InputError(f'its header declares {declared:,} points, but it holds {count:,}')
    if count > MAX_CLOUD_POINTS:
        raise InputError(f'the file has {count:,} points; the limit is {MAX_CLOUD_POINTS:,}')


def _named_axes(records: np.ndarray) -> np.ndarray:
    names = {name.lower(): name for name in records.dtype.names or ()}
    if not set('xyz') <= set(names):
        raise InputError(f'it needs fields x, y and z, and has: {", ".join(names)}')
    return np.stack([records[names[axis]] for axis in 'xyz'], axis=-1)


def _named_rings(fields: Any, names: Iterable[str], points: np.ndarray) -> np.ndarray | None:
    """Return the rings among `fields`, which gives an array for each of `names`."""
    name = ring_field(names)
    if name is None:
        return None
    values = np.asarray(fields[name])
    if values.shape == (len(points), 1):  # as trimesh reads ASCII
        values = values[:, 0]
    return as_rings(values, points)


def _split_header(path: Path, last_line: bytes) -> tuple[str, bytes]:
    data = path.read_bytes()
    end = re.search(rb'(?m)^' + last_line + rb'.*\n', data[:_HEADER_BYTES])
    if not end:
        raise InputError(f'its header has no line {last_line.decode()}')
    return data[: end.end()].decode('utf-8-sig', 'replace'), data[end.end() :]


def _pcd(path: Path) -> PointFile:
    from pypcd4 import PointCloud

    # pypcd4 is stricter than PCL: it wants version 0.7, COUNT, and single spaces between values.
    text, body = _split_header(path, b'DATA')
    entries = {words[0]: words[1:] for line in text.splitlines() if (words := line.split())}
    entries = {'COUNT': ['1'] * len(entries.get('FIELDS', ()))} | entries | {'VERSION': ['0.7']}
    if missing := [
        key for key in ('FIELDS', 'SIZE', 'TYPE', 'WIDTH', 'POINTS') if key not in entries
    ]:
        raise InputError(f'its header lacks {", ".join(missing)}')
    _check_count(int(entries['POINTS'][0]))
    if '0' in entries['COUNT']:  # PCL writes padding of no bytes.
        counts = entries['COUNT']
        for key in ('FIELDS', 'SIZE', 'TYPE', 'COUNT'):
            entries[key] = [word for word, n in zip(entries[key], counts, strict=True) if n != '0']
    entries['DATA'] = entries.pop('DATA')
    if entries['DATA'] == ['ascii']:
        body = b'\n'.join(b' '.join(line.split()) for line in body.splitlines())
    text = ''.join(' '.join([key, *words]) + '\n' for key, words in entries.items())
    file: Any = BytesIO(text.encode() + body)
    cloud = PointCloud.from_fileobj(file)
    header, records = cloud.metadata, np.atleast_1d(cloud.pc_data)
    points = _named_axes(records)
    _check_count(len(points), header.points)
    if header.height > 1 and header.height * header.width == len(points):
        points = points.reshape(header.height, header.width, 3)
        records = records.reshape(header.height, header.width)
    viewpoint = header.viewpoint[:3] if any(header.viewpoint[:3]) else None
    return PointFile(points, viewpoint, _named_rings(records, records.dtype.names or (), points))


def _ply(path: Path) -> PointFile:
    from trimesh.exchange.ply import load_ply

    # PCL declares an element `face` with no entries and no properties, at which trimesh stops.
    header, body = _split_header(path, b'end_header')
    header = re.sub(r'element (?!vertex)\w+ 0\s*\n(property.*\n)*', '', header)
    mesh = load_ply(BytesIO(header.encode() + body), fix_texture=False, skip_materials=True)
    points = np.asarray(mesh.get('vertices', np.empty((0, 3))), dtype=float)
    vertex = mesh['metadata']['_ply_raw']['vertex']
    _check_count(len(points), vertex['length'])
    rings = _named_rings(vertex['data'], vertex['properties'], points) if len(points) else None
    return PointFile(points, rings=rings)


def _mesh(path: Path) -> PointFile:
    import trimesh

    # Unlike the other formats, STL repeats a corner for each triangle.
    loaded: Any = trimesh.load(path, process=False, skip_materials=True, maintain_order=True)
    parts: list[Any] = loaded.dump() if isinstance(loaded, trimesh.Scene) else [loaded]
    if not parts:
        raise InputError('it holds no vertices')
    return PointFile(np.unique(np.vstack([part.vertices for part in parts]), axis=0))


def _e57(path: Path) -> PointFile:
    import pye57

    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        _check_count(sum(header.point_count for header in headers))
        scans = []
        for index, header in enumerate(headers):
            fields = file.read_scan(index, ignore_missing_fields=True)
            points = np.column_stack([fields[f'cartesian{axis}'] for axis in 'XYZ'])
            scans.append((points, header.translation if header.has_pose() else np.zeros(3)))
    return _registered(scans)


def _ptx(path: Path) -> PointFile:
    """Each scan has its columns and rows, the scanner's pose twice, and a line for each ray."""
    scans, total = [], 0
    with lines_of(path) as every_line:
        lines = filter(str.strip, every_line)
        while header := list(islice(lines, 10)):
            count = int(header[0]) * int(header[1])
            _check_count(total := total + count)
            pose = np.loadtxt(header[6:]).reshape(4, 4)  # for row vectors
            points = np.loadtxt(islice(lines, count), usecols=(0, 1, 2), ndmin=2)
            _check_count(len(points), count)
            scans.append((points[points.any(axis=1)] @ pose[:3, :3] + pose[3, :3], pose[3, :3]))
    return _registered(scans)


def _registered(scans: list[tuple[np.ndarray, np.ndarray]]) -> PointFile:
    """Join scans that are in one frame. They have a viewpoint only if they all share it."""
    if not scans:
        raise InputError('it holds no scan')
    positions = {tuple(map(float, position)) for _, position in scans}
    viewpoint = positions.pop() if len(positions) == 1 else ()
    return PointFile(
        np.vstack([points for points, _ in scans]), viewpoint if any(viewpoint) else None
    )


def _las(path: Path) -> PointFile:
    import laspy

    with laspy.open(path) as file:
        if file.header.are_points_compressed and not laspy.LazBackend.detect_available():
            raise ModuleNotFoundError(name='lazrs')
        declared = file.header.point_count
        _check_count(declared)
        records = file.read()
    points = records.xyz
    _check_count(len(points), declared)
    extra = records.point_format.extra_dimension_names
    return PointFile(points, rings=_named_rings(records, extra, points))


def _npy(path: Path) -> PointFile:
    array: np.ndarray = np.lib.format.open_memmap(path, mode='r')
    rings = None
    if names := array.dtype.names:
        records, array = array, _named_axes(array)
        rings = _named_rings(records, names, array) if array.dtype.kind in 'fiu' else None
    elif array.ndim == 2 and 2 <= len(array) <= 4 < array.shape[1]:  # one row per coordinate
        array = array.T
    if array.dtype.kind not in 'fiu' or array.ndim not in (2, 3) or array.shape[-1] < array.ndim:
        raise InputError(f'expected n x 3 numbers, got {array.dtype} of shape {array.shape}')
    points = np.asarray(array[..., :3], None if array.dtype == np.float32 else float)
    return PointFile(points, rings=rings)


def _kitti(path: Path) -> PointFile:
    width = 5 if path.name.lower().endswith('.pcd.bin') else 4  # nuScenes adds the ring
    if path.stat().st_size % (4 * width) == 0:
        rows = np.memmap(path, '<f4', 'r').reshape(-1, width)
        # With any other layout, coordinates or their halves would land among the intensities.
        if not np.any((rows[:, 3] < 0) | (rows[:, 3] > 2**16)):
            points = np.asarray(rows[:, :3])
            return PointFile(points, rings=as_rings(rows[:, 4], points) if width == 5 else None)
    raise InputError(f'expected rows of {width} float32 numbers: x, y, z, then the intensity')


_READERS = {
    '.pcd': _pcd,
    '.ply': _ply,
    '.las': _las,
    '.laz': _las,
    '.npy': _npy,
    '.bin': _kitti,
    '.e57': _e57,
    '.ptx': _ptx,
    **dict.fromkeys(('.obj', '.stl', '.off'), _mesh),
}
# Formats that hold points, some of them as text that would pass for a table.
_UNREAD = ('.vtp', '.vtk', '.vtu', '.gltf', '.glb', '.dxf', '.fls', '.rcp', '.rcs', '.zfs', '.pcap')
