"""A bag or a folder of files, as one stream of its sensors' clouds and pictures."""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hyperfit_ros.errors import InputError
from hyperfit_ros.io import readings
from hyperfit_ros.io.bags import BAG_PARTS, Bag, choose_topic
from hyperfit_ros.io.cloud import Cloud
from hyperfit_ros.io.damage import DamageLog
from hyperfit_ros.io.memory import keep_freed_memory
from hyperfit_ros.io.readings import Reading

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

Wanted = Callable[[str, float], bool]
"""Given a sensor and a stamp, whether that reading is worth decoding."""
_CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'


class Recording(ABC):
    """Sensors by name: a bag's topics, or a folder's subfolders."""

    path: Path
    sensors: list[str]
    files: Collection[Path] = ()
    """A folder's files, which no output may replace."""

    @abstractmethod
    def kind(self, sensor: str) -> str:
        """Return 'lidar', 'depth', 'camera' or 'scanner'."""

    @abstractmethod
    def check(self, sensor: str) -> None:
        """Raise InputError if a sensor cannot be read, as a camera without intrinsics cannot."""

    @abstractmethod
    def readings(
        self, sensors: Sequence[str], wanted: Wanted = lambda sensor, stamp: True
    ) -> Iterator[tuple[str, Reading]]:
        """Yield (sensor, reading) in recording order, with a progress bar on a terminal.

        Damaged readings are left out with a warning. If there is no other, InputError is raised.
        """

    def is_counted(self, sensors: Sequence[str]) -> bool:
        """Whether these sensors' stamps are a counter of frames, and not seconds."""
        return False

    def choose(self, sensor: str | None) -> str:
        """Return the sensor that the user means, with or without a leading slash."""
        return choose_topic(self.path, sensor, self.sensors, 'sensor', self.contents())

    def choose_3d(self, sensor: str | None) -> str:
        """Check the sensor that the user named, or else take the only one that gives 3-D points.

        Depth images count when they are named, or when there is no cloud.
        """
        clouds = [name for name in self.sensors if not self._has_images(name)]
        clouds = [name for name in clouds if self.kind(name) == 'lidar']
        if not clouds or (sensor and sensor.lstrip('/') not in [c.lstrip('/') for c in clouds]):
            clouds += [name for name in self.sensors if self.kind(name) == 'depth']
        return choose_topic(self.path, sensor, clouds, 'PointCloud2 or depth', self.contents())

    def contents(self) -> str:
        return ', '.join(self.sensors)

    @abstractmethod
    def _has_images(self, sensor: str) -> bool:
        """Whether a sensor needs OpenCV, which this tells without it."""


def is_folder_of_files(path: Path) -> bool:
    return path.is_dir() and not any(any(path.glob(part)) for part in BAG_PARTS)


@contextmanager
def open_recording(path: str | Path) -> Iterator[Recording]:
    """Open a ROS 1 or ROS 2 bag, a folder of sensors' folders, or one sensor's folder."""
    path = Path(path)
    keep_freed_memory()
    if is_folder_of_files(path):
        yield _FolderRecording(path)
    else:
        with Bag(path) as bag:
            yield _BagRecording(bag)


def read_clouds(path: str | Path, topic: str | None = None) -> Iterator[tuple[str, Cloud]]:
    """Yield (sensor, cloud) for one LIDAR or depth camera of a bag or a folder.

    Without `topic` there must be only one. A folder's counter gives stamps in frames.
    """
    with open_recording(path) as recording:
        sensor = recording.choose_3d(topic)
        recording.check(sensor)
        yield from cast(Iterator[tuple[str, Cloud]], recording.readings([sensor]))


class _BagRecording(Recording):
    def __init__(self, bag: Bag) -> None:
        self._bag, self.path = bag, bag.path
        self.sensors = sorted(n for n, kind in bag.topics.items() if kind in readings.MESSAGE_KINDS)
        self._kinds: dict[str, str] = {}
        self._cameras: dict[str, Camera] = {}

    def contents(self) -> str:
        return self._bag.contents()

    def kind(self, sensor: str) -> str:
        if sensor not in self._kinds:
            first = self._bag.first(sensor) if self._has_images(sensor) else None
            self._kinds[sensor] = readings.kind_of(self._bag.topics[sensor], first, sensor)
        return self._kinds[sensor]

    def check(self, sensor: str) -> None:
        if not self._has_images(sensor) or sensor in self._cameras:
            return
        from hyperfit_ros.vision import Camera

        topic = readings.info_topic(sensor)
        if self._bag.topics.get(topic) != _CAMERA_INFO:
            raise InputError(
                f'{sensor} has no intrinsics: the bag has no CameraInfo on {topic}; record it too'
            )
        try:
            rectified = readings.is_rectified(sensor)
            self._cameras[sensor] = Camera.from_message(self._bag.first(topic), rectified=rectified)
        except InputError as error:
            raise InputError(f'{topic}: {error}') from None

    def readings(
        self, sensors: Sequence[str], wanted: Wanted = lambda sensor, stamp: True
    ) -> Iterator[tuple[str, Reading]]:
        def read(sensor: str, message: Any) -> Reading | None:
            if not wanted(sensor, readings.stamp_of(message)):
                return None
            return readings.read_message(self.kind(sensor), message, self._cameras.get(sensor))

        for sensor in sensors:
            self.check(sensor)
            self.kind(sensor)
        converted = self._bag.converted({sensor: partial(read, sensor) for sensor in sensors})
        return ((sensor, reading) for sensor, reading in converted if reading is not None)

    def _has_images(self, sensor: str) -> bool:
        return readings.MESSAGE_KINDS[self._bag.topics[sensor]] == 'camera'


class _FolderRecording(Recording):
    def __init__(self, path: Path) -> None:
        from hyperfit_ros.io.folders import CAMERA_FILE, sensor_folders

        self.path, self._folders = path, sensor_folders(path)
        self.sensors = list(self._folders)
        if not self.sensors:
            raise InputError(
                f'{path} holds no .mcap or .db3 file, and no point files or pictures that have a '
                'time or a counter in their names'
            )
        self.files = [
            file
            for each in self._folders.values()
            for file in (*each.files, each.path / CAMERA_FILE)
        ]

    def kind(self, sensor: str) -> str:
        return self._folders[sensor].kind

    def check(self, sensor: str) -> None:
        self._folders[sensor].check()

    def is_counted(self, sensors: Sequence[str]) -> bool:
        counted = [name for name in sensors if self._folders[name].counted]
        if 0 < len(counted) < len(sensors):
            raise InputError(
                f'the files of {", ".join(counted)} are numbered by a counter, and the others by '
                'stamps; name them all in one way'
            )
        return bool(counted)

    def readings(
        self, sensors: Sequence[str], wanted: Wanted = lambda sensor, stamp: True
    ) -> Iterator[tuple[str, Reading]]:
        from tqdm import tqdm

        damage = DamageLog(self.path, 'file')
        streams = [zip(self._folders[name].stamps, repeat(name), count()) for name in sensors]
        files = list(heapq.merge(*streams))
        for stamp, sensor, index in tqdm(files, unit=' file', leave=False, disable=None):
            try:
                reading = self._folders[sensor].read(index) if wanted(sensor, stamp) else None
            except InputError as error:
                damage.add(sensor, error)
                continue
            damage.add(sensor)
            if reading is not None:
                yield sensor, reading
        damage.report(sensors)

    def _has_images(self, sensor: str) -> bool:
        return self._folders[sensor].has_images
