"""A map of spheres."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hyperfit_ros.errors import InputError
from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.registration.matching import SLACK, undetermined
from hyperfit_ros.registration.rigid import width


class Landmarks(NamedTuple):
    names: tuple[str, ...]
    centers: np.ndarray
    """(n, 3), in the map's frame."""
    radii: np.ndarray
    """NaN where the map gives none."""

    @classmethod
    def load(cls, path: str | PathLike) -> Landmarks:
        """Read a table of name, x, y, z and optionally radius, or raise InputError."""
        from hyperfit_ros.io.map_file import read_map

        return read_map(path)

    def save(self, path: str | PathLike) -> None:
        from hyperfit_ros.io.map_file import write_map

        write_map(path, self)


def numbered(count: int) -> tuple[str, ...]:
    """Return the names of spheres that have none."""
    return tuple(f'S{number}' for number in range(1, count + 1))


def usable_map(given: Any, radius: float | None) -> Landmarks:
    """Return a map in which each sphere has a radius, or raise InputError if it can give no pose.

    `given` is Landmarks, a file, a dict from names to centres, or (n, 3) centres.
    """
    if radius is not None and not 0 < radius < np.inf:
        raise ValueError(f'expected a radius > 0, got {radius!r}')
    is_file = isinstance(given, str | PathLike)
    landmarks = Landmarks.load(given) if is_file else _as_landmarks(given)
    radii = np.where(np.isnan(landmarks.radii), radius or np.nan, landmarks.radii)
    landmarks = landmarks._replace(radii=radii)
    if flaw := _flaw(landmarks):
        raise InputError(f'{given if is_file else "the map"}: {flaw}')
    return landmarks


def _as_landmarks(given: Any) -> Landmarks:
    if isinstance(given, Landmarks):
        return given
    named = isinstance(given, Mapping)
    centers = np.array(list(given.values()) if named else given, dtype=float)
    if centers.ndim != 2 or centers.shape[1] != 3:
        raise ValueError(f'expected (n, 3) centres as landmarks, got shape {centers.shape}')
    names = tuple(map(str, given)) if named else numbered(len(centers))
    return Landmarks(names, centers, np.full(len(centers), np.nan))


def _flaw(landmarks: Landmarks) -> str:
    names, centers, radii = landmarks
    if len(names) > MAX_TARGETS:
        return f'it has {len(names):,} spheres; the limit is {MAX_TARGETS}'
    if len(names) < 3:
        return f'a pose needs three spheres, and it has {len(names)}'
    for name, center, radius in zip(names, centers, radii, strict=True):
        if not np.isfinite(center).all():
            return f'the centre of {name!r} is not finite'
        if np.isnan(radius):
            return f'{name!r} has no radius, and none was given'
        if not 0 < radius < np.inf:
            return f'the radius of {name!r} is {radius:g}; expected a number > 0'
    if len(set(names)) < len(names):
        return f'two spheres are named {Counter(names).most_common(1)[0][0]!r}'
    distances = cdist(centers, centers)
    for i, j in np.argwhere(np.triu(distances < (1 - SLACK) * (radii + radii[:, None]), 1)):
        return (
            f'{names[i]!r} and {names[j]!r} overlap: they are {distances[i, j]:.3g} m apart, with '
            f'radii of {radii[i]:g} and {radii[j]:g} m'
        )
    return undetermined(centers) if width(centers) < radii.min() else ''
