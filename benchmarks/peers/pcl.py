"""PCL as a peer: RANSAC with refinement, alone and as a whole per-scan pipeline.

Needs g++, pkg-config and libpcl-dev. PCL's templates are compiled here at -O3, once, into the
user's cache. Its RANSAC has a fixed seed, so shuffle the points to see how its luck varies.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
import subprocess
import weakref
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_SOURCE = Path(__file__).with_suffix('.cpp')
_FLAGS = ['-O3', '-DNDEBUG', '-DPCL_NO_PRECOMPILE', '-std=c++17', '-shared', '-fPIC']
ITERATIONS = 1000
"""A cap only: RANSAC stops by itself at 99% confidence, after a few draws in a tight box."""


class Sphere(NamedTuple):
    center: np.ndarray
    radius: float
    inliers: int


class _Settings(ctypes.Structure):
    _fields_ = [
        ('threshold', ctypes.c_double),
        ('min_radius', ctypes.c_double),
        ('max_radius', ctypes.c_double),
        ('iterations', ctypes.c_int),
    ]


@cache
def available() -> bool:
    """Tell whether PCL can be built against on this machine."""
    if not (shutil.which('g++') and shutil.which('pkg-config')):
        return False
    return subprocess.run(['pkg-config', '--exists', 'pcl_filters']).returncode == 0


def version() -> str:
    return _pkg_config('--modversion')[0]


def _pkg_config(option: str) -> list[str]:
    return subprocess.check_output(['pkg-config', option, 'pcl_common'], text=True).split()


@cache
def _library() -> ctypes.CDLL:
    key = hashlib.sha256(_SOURCE.read_bytes() + repr([_FLAGS, version()]).encode()).hexdigest()
    folder = Path(os.environ.get('XDG_CACHE_HOME') or '~/.cache').expanduser() / 'hyperfit_ros'
    path = folder / f'pcl_peer_{key[:16]}.so'
    if not path.exists():
        print('Compiling the PCL peer, once.', flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f'.{os.getpid()}')
        flags = [*_FLAGS, *_pkg_config('--cflags'), *_pkg_config('--libs')]
        subprocess.run(['g++', _SOURCE, '-o', partial, *flags], check=True)
        partial.replace(path)
    library = ctypes.CDLL(str(path))
    library.new_message.restype = ctypes.c_void_p
    library.process_message.restype = ctypes.c_double
    library.prepare()
    return library


def fit_sphere(
    points: ArrayLike,
    threshold: float,
    radius: tuple[float, float] = (0.0, np.inf),
    iterations: int = ITERATIONS,
) -> Sphere | None:
    """Fit a sphere to the finite rows of `points`. None means that RANSAC found nothing."""
    xyz = np.asarray(points, np.float32).reshape(-1, 3)
    xyz = np.ascontiguousarray(xyz[np.isfinite(xyz).all(axis=1)])
    settings, found = _Settings(threshold, *radius, iterations), np.zeros(4)
    inliers = _library().fit_sphere(xyz.ctypes, len(xyz), ctypes.byref(settings), found.ctypes)
    return Sphere(found[:3], float(found[3]), inliers) if inliers else None


class Pipeline:
    """Convert, CropBox, RANSAC and refine, on one PointCloud2 with float32 x, y and z.

    The message is copied into PCL's own type here, so `run` is not charged for that.
    """

    def __init__(self, message: Any) -> None:
        offsets = {field.name: field.offset for field in message.fields}
        xyz = np.array([offsets[name] for name in 'xyz'], np.intc)
        data = np.frombuffer(message.data, np.uint8)
        shape = (message.height, message.width, message.point_step, message.row_step)
        address = _library().new_message(data.ctypes, *map(int, shape), xyz.ctypes)
        self._message = ctypes.c_void_p(address)
        weakref.finalize(self, _library().delete_message, self._message)

    def run(
        self,
        boxes: ArrayLike,
        threshold: float,
        radius: tuple[float, float] = (0.0, np.inf),
        iterations: int = ITERATIONS,
    ) -> tuple[list[Sphere | None], float]:
        """Return a sphere for each (lower, upper) box, and the seconds spent inside C++."""
        corners = np.ascontiguousarray(boxes, np.float32).reshape(-1, 6)
        settings = ctypes.byref(_Settings(threshold, *radius, iterations))
        found, inliers = np.zeros((len(corners), 4)), np.zeros(len(corners), np.intc)
        seconds = _library().process_message(
            self._message, corners.ctypes, len(corners), settings, found.ctypes, inliers.ctypes
        )
        spheres = [
            Sphere(row[:3], float(row[3]), int(count)) if count else None
            for row, count in zip(found, inliers, strict=True)
        ]
        return spheres, seconds
