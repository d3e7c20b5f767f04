"""A folder of one sensor's files, each named after its time."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.cloud import Cloud
from hyperfit_ros.io.files import check_readable
from hyperfit_ros.io.point_files import read_points
from hyperfit_ros.io.readings import Reading, is_rectified, read_image

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

CAMERA_FILE = 'camera.yaml'
_PICTURES = ('.png', '.jpg', '.jpeg', '.bmp', '.tif', '.tiff', '.pgm', '.ppm', '.webp')
_NOTES = ('.yaml', '.yml', '.json', '.md', '.html', '.xml', '.log')
_NUMBER = re.compile(r'\d+(?:\.\d+)?')
_DEEPEST = 3  # folders below the top one, as in camera/color/image_raw
_NANOSECOND_STEP = 1e6  # whole numbers this far apart are nanoseconds; no counter skips so many
_EPOCH = (1e9, 5e9)  # s; the dates from 2001 to 2128


def sensor_folders(path: Path) -> dict[str, SensorFolder]:
    """Return the sensors below a folder by name, or else the folder itself as one sensor."""
    found = {}
    for root, folders, files in os.walk(path, followlinks=True):
        name = Path(root).relative_to(path)
        deeper = len(name.parts) < _DEEPEST
        folders[:] = sorted(each for each in folders if deeper and not each.startswith('.'))
        if timed := _timed_files(Path(root), files):
            found[name.as_posix()] = timed
    own = found.pop('.', None)
    if own and len(own) > max(map(len, found.values()), default=0):
        found = {path.resolve().name: own}
    return {name: SensorFolder(name, files) for name, files in found.items()}


def _timed_files(folder: Path, names: list[str]) -> list[Path]:
    """Return the numbered files of the commonest sort, since notes and previews may lie between."""
    paths = [folder / name for name in names if not name.startswith('.')]
    paths = [p for p in paths if _NUMBER.search(p.stem) and p.suffix.lower() not in _NOTES]
    sorts = ['picture' if p.suffix.lower() in _PICTURES else p.suffix.lower() for p in paths]
    commonest = max(sorted(set(sorts)), key=Counter(sorts).__getitem__, default='')
    return [path for path, sort in zip(paths, sorts, strict=True) if sort == commonest]


class SensorFolder:
    """Point files, pictures or depth images, in order of time."""

    def __init__(self, name: str, files: list[Path]) -> None:
        self.name, self.path = name, files[0].parent
        words = [_NUMBER.findall(file.stem)[-1] for file in files]
        numbers = np.array(words, float)
        unit = 1.0 if any('.' in word for word in words) else _unit_of_whole_numbers(numbers)
        self.has_images = files[0].suffix.lower() in _PICTURES
        self.counted = unit is None
        """Whether the files are numbered by a counter, so that `stamps` are in frames."""
        order = np.argsort(numbers)
        self.files = [files[index] for index in order]
        self.stamps: list[float] = (numbers[order] * (unit or 1.0)).tolist()

    def check(self) -> None:
        """Raise InputError unless each file has a time of its own, and a camera has intrinsics."""
        for index in np.flatnonzero(np.diff(self.stamps) == 0)[:1]:
            first, second = self.files[index : index + 2]
            raise InputError(
                f'{first} and {second.name} have the same time, which is the last number in a name'
            )
        if self.has_images:
            _ = self.camera

    @cached_property
    def kind(self) -> str:
        """'lidar' for point files, 'depth' for one channel of 16 bits or floats, else 'camera'."""
        if not self.has_images:
            return 'lidar'
        for file in self.files:
            try:
                image = _read_pixels(file)
            except InputError:
                continue  # `read` meets it again, and its caller reports it
            return 'depth' if image.ndim == 2 and image.itemsize > 1 else 'camera'
        return 'camera'

    @cached_property
    def camera(self) -> Camera:
        from hyperfit_ros.vision import Camera

        if not (self.path / CAMERA_FILE).exists():
            raise InputError(
                f'{self.name} has no intrinsics: put its {CAMERA_FILE}, as camera_calibration '
                f'writes it, into {self.path}'
            )
        return Camera.load(self.path / CAMERA_FILE, rectified=is_rectified(self.name))

    def read(self, index: int) -> Reading:
        """Read one file, or raise InputError. The folder's name is its frame."""
        file, stamp = self.files[index], self.stamps[index]
        if self.has_images:
            return read_image(self.kind, _read_pixels(file), self.camera, stamp, self.name)
        stored = read_points(file)
        points = stored.points
        if points.shape[-1] == 2:
            points = np.column_stack([points, np.zeros(len(points))])
        cloud = Cloud(points, None, stamp, self.name)
        cloud.rings = stored.rings
        return cloud


def _unit_of_whole_numbers(numbers: np.ndarray) -> float | None:
    """Return the seconds that one stands for, or None for a counter."""
    steps = np.diff(np.sort(numbers))
    if len(steps) and np.median(steps) >= _NANOSECOND_STEP:
        return 1e-9
    dates = (unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if _EPOCH[0] < numbers[0] * unit < _EPOCH[1])
    return next(dates, None)


def _read_pixels(file: Path) -> np.ndarray:
    from hyperfit_ros.io.pictures import decode

    check_readable(file)
    try:
        return decode(np.fromfile(file, np.uint8))
    except InputError as error:
        raise InputError(f'{file}: {error}') from None
