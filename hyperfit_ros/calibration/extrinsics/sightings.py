"""What one LIDAR saw of the ball, and the questions that can be asked of that alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

REST_TOLERANCE = 0.02
"""Metres. A ball that stays this close to one place is hit by the same rays in the same way."""
SHORTEST_REST = 0.35
"""Seconds. A waved ball turns round in less."""
_MAX_SPEED = 6.0  # m/s; nobody moves a calibration ball faster
_MAX_GAP = 3.5  # scan periods; the path is not interpolated across a longer gap
_WINDOW = 5  # sightings to each side, over which motion is told from a jump
_COLUMNS: dict[str, tuple[int, ...]] = {
    'times': (),
    'centers': (3,),
    'radii': (),
    'covariances': (4, 4),
    'range_noise': (),
    'phases': (),
}


@dataclass(frozen=True, eq=False)
class Sightings:
    """One sensor's sphere fits, in its own frame and on its own clock, in order of time."""

    times: np.ndarray
    """(n,) When the ball was seen, in seconds."""
    centers: np.ndarray
    """(n, 3)"""
    radii: np.ndarray
    """(n,)"""
    covariances: np.ndarray
    """(n, 4, 4) Centre, then radius. The radius row is zero if the fit was given the radius."""
    range_noise: np.ndarray | None = None
    """(n,) Each fit's `sigma_range`."""
    phases: np.ndarray | None = None
    """(n,) For clouds without per-point times: turns from the cloud's first point to the ball."""
    span: tuple[float, float] | None = None
    """Stamps of the first and the last cloud, with or without a ball in it."""
    frame: str = ''
    last_miss: str = ''
    """Why the ball was last missed."""
    clock_jumps: int = 0
    """How often the clock jumped back, which cost the sightings on the shorter side."""

    def __post_init__(self) -> None:
        count = len(self.times)
        for name, shape in _COLUMNS.items():
            if getattr(self, name) is None:
                continue
            column = np.asarray(getattr(self, name), float)
            if column.shape != (count, *shape) or not np.isfinite(column).all():
                raise ValueError(
                    f'{name} must be finite and of shape {(count, *shape)}, got {column.shape}'
                )
            object.__setattr__(self, name, column)
        if np.any(np.diff(self.times) <= 0):
            raise ValueError('times must increase')
        if np.any(np.linalg.eigvalsh(self.covariances[:, :3, :3]) <= 0):
            raise ValueError("each centre's covariance must be positive definite")

    def __len__(self) -> int:
        return len(self.times)

    def select(self, keep: np.ndarray) -> Sightings:
        columns: dict[str, Any] = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{k: v[keep] for k, v in columns.items() if v is not None})

    def with_radius(self, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres and their 3x3 covariances, given the ball's radius."""
        cross, variance = self.covariances[:, :3, 3], self.covariances[:, 3, 3]
        slope = cross / np.where(variance > 0, variance, np.inf)[:, None]
        centers = self.centers + slope * (radius - self.radii)[:, None]
        return centers, self.covariances[:, :3, :3] - slope[:, :, None] * cross[:, None, :]

    def without_spikes(self) -> Sightings:
        """Drop each sighting that the ball could have reached from neither neighbour."""
        leaps = self.steps > _MAX_SPEED * np.diff(self.times)
        return self.select(~(np.append(True, leaps) & np.append(leaps, True)))

    def interpolate(self, times: np.ndarray) -> np.ndarray:
        """Return rough centres at `times`, of any shape. NaN where the ball was not in view."""
        after = np.clip(np.searchsorted(self.times, times), 1, len(self) - 1)
        start, gap = self.times[after - 1], self.times[after] - self.times[after - 1]
        share = (times - start) / gap
        share[(share < 0) | (share > 1) | (gap > _MAX_GAP * self.period)] = np.nan
        before = self.centers[after - 1]
        return before + share[..., None] * (self.centers[after] - before)

    @cached_property
    def period(self) -> float:
        return float(np.median(np.diff(self.times)))

    @cached_property
    def steps(self) -> np.ndarray:
        """(n - 1,) Distance from each centre to the next."""
        return np.linalg.norm(np.diff(self.centers, axis=0), axis=1)

    @cached_property
    def scatter(self) -> np.ndarray:
        """(n,) Expected distance of each centre from the truth."""
        return np.sqrt(np.trace(self.covariances[:, :3, :3], axis1=1, axis2=2))

    @cached_property
    def spots(self) -> np.ndarray:
        """(n,) A label that goes up by one whenever the ball leaves the place where it was."""
        labels, first = np.zeros(len(self), int), 0
        tolerances = np.maximum(REST_TOLERANCE, 4 * self.scatter)
        for i in range(1, len(self)):
            offset = self.centers[i] - self.centers[first]
            left = offset @ offset > tolerances[i] ** 2
            first = i if left else first
            labels[i] = labels[i - 1] + left
        return labels

    @cached_property
    def repeats(self) -> np.ndarray:
        """(n,) How many sightings share each one's spot."""
        return np.bincount(self.spots)[self.spots]

    @cached_property
    def resting(self) -> np.ndarray:
        """(n,) Whether the ball stayed at its spot for several scans."""
        return (self.repeats >= 3) & (self.repeats * self.period > SHORTEST_REST)

    @cached_property
    def moving(self) -> np.ndarray:
        """(n,) Whether the ball was seen on its way, and not just at one place and then another."""
        around = np.arange(len(self))[:, None] + np.arange(-_WINDOW, _WINDOW + 1)
        windows = self.centers[np.clip(around, 0, len(self) - 1)]
        travel = np.linalg.norm(windows[:, -1] - windows[:, 0], axis=1)
        longest = np.linalg.norm(np.diff(windows, axis=1), axis=2).max(axis=1)
        return (travel > np.maximum(REST_TOLERANCE, 4 * self.scatter)) & (longest < 0.4 * travel)


def median_radius(radii: np.ndarray, covariances: np.ndarray) -> tuple[float, float]:
    """Return the median of fitted radii, and its deviation.

    A fit's variance grows with its radius, so a mean weighted by it would come out too small.
    """
    variance = np.median(covariances[:, 3, 3])
    return float(np.median(radii)), float(np.sqrt(np.pi / 2 * variance / len(radii)))
