"""What one sensor saw of the ball, and the questions that can be asked of that alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperfit_ros.calibration.extrinsics.field_of_view import FieldOfView

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

KINDS = ('lidar', 'depth', 'camera', 'scanner')
"""A 3-D LIDAR, a depth camera, a camera and a 2-D scanner, in their order as a reference."""
REST_TOLERANCE = 0.02
"""Metres. A ball that stays this close to one place is hit by the same rays in the same way."""
_SHORTEST_REST = 0.35  # s; a waved ball turns round in less
_MAX_SPEED = 6.0  # m/s; nobody moves a calibration ball faster
_MAX_GAP = 3.5  # scan periods; the path is not interpolated across a longer gap
_SLOWEST_PERIOD = 1.0  # s; a slower sensor cannot follow a ball that is moved by hand
_WINDOW = 5  # sightings to each side, over which motion is told from a jump
# On a path, a place lies within this share of the chord between its neighbours. Of unrelated
# places, about one in ten does.
_SMOOTH = 0.35
_SMOOTH_SHARE, _SMOOTH_COUNT = 0.4, 30  # of such places, either of which makes a path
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
    """One sensor's sphere fits, in its own frame and on its own clock, in order of time.

    A camera's centres hold for the radius that it was given. A 2-D scanner's fits are the circles
    in which its plane cuts the ball, and several may be candidates at one time.
    """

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
    """Stamps of the first and the last reading, with or without a ball in it."""
    frame: str = ''
    last_miss: str = ''
    """Why the ball was last missed."""
    clock_note: str = ''
    """What was left out because the clock jumped back."""
    kind: str = 'lidar'
    """One of `KINDS`."""
    camera: Camera | None = None
    """A camera's intrinsics, for residuals in pixels."""
    view: FieldOfView | None = None
    counted: bool = False
    """Whether `times` count frames, on a counter that all sensors share."""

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
        if self.kind not in KINDS:
            raise ValueError(f'kind must be one of {", ".join(KINDS)}, got {self.kind!r}')
        steps = np.diff(self.times)
        if np.any(steps < 0 if self.kind == 'scanner' else steps <= 0):
            raise ValueError('times must increase')
        if np.any(np.linalg.eigvalsh(self.covariances[:, :3, :3]) <= 0):
            raise ValueError("each centre's covariance must be positive definite")

    def __len__(self) -> int:
        return len(self.times)

    def select(self, keep: np.ndarray) -> Sightings:
        columns: dict[str, Any] = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{k: v[keep] for k, v in columns.items() if v is not None})

    def retimed(self, factor: float) -> Sightings:
        """Return these sightings on a clock that runs faster by a factor."""
        first, last = self.stamps
        return replace(self, times=factor * self.times, span=(factor * first, factor * last))

    def with_radius(self, radius: float) -> Sightings:
        """Return what the fits would have been, given the ball's radius. Not for a scanner."""
        covariances = np.zeros_like(self.covariances)
        if self.kind == 'camera':
            growth = radius / self.radii[:, None]
            centers, covariances = growth * self.centers, growth[..., None] ** 2 * self.covariances
        else:
            cross, variance = self.covariances[:, :3, 3], self.covariances[:, 3, 3]
            slope = cross / np.where(variance > 0, variance, np.inf)[:, None]
            centers = self.centers + slope * (radius - self.radii)[:, None]
            covariances[:, :3, :3] = self.covariances[:, :3, :3] - slope[..., None] * cross[:, None]
        radii = np.full(len(self), radius)
        return replace(self, centers=centers, radii=radii, covariances=covariances)

    def lifted(self, radius: float) -> Sightings:
        """Return each of a scanner's circles twice: with the ball's centre above it, and below."""
        twice = self.select(np.repeat(np.arange(len(self)), 2))
        heights = np.sqrt(np.maximum(radius**2 - twice.radii**2, 0))
        heights[1::2] *= -1
        return replace(twice, centers=np.column_stack([twice.centers[:, :2], heights]))

    def without_spikes(self) -> Sightings:
        """Drop each sighting that the ball could have reached from neither neighbour."""
        steps = np.linalg.norm(np.diff(self.centers, axis=0), axis=1)
        leaps = steps > _MAX_SPEED * np.diff(self.times)
        return self.select(~(np.append(True, leaps) & np.append(leaps, True))[: len(self)])

    def interpolate(self, times: np.ndarray) -> np.ndarray:
        """Return rough centres at `times`, of any shape. NaN where the ball was not in view."""
        after = np.clip(np.searchsorted(self.times, times), 1, len(self) - 1)
        start, gap = self.times[after - 1], self.times[after] - self.times[after - 1]
        share = (times - start) / gap
        share[(share < 0) | (share > 1) | (gap > _MAX_GAP * self.period)] = np.nan
        before = self.centers[after - 1]
        return before + share[..., None] * (self.centers[after] - before)

    def nearest(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the sighting nearest to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def hold(self, times: np.ndarray) -> np.ndarray:
        """Like `interpolate`, for a ball that stands still around each sighting."""
        index = self.nearest(times)
        is_near = abs(self.times[index] - times) <= 0.55 * self.period
        return np.where(is_near[..., None], self.centers[index], np.nan)

    @property
    def stamps(self) -> tuple[float, float]:
        """The `span`, or else the times of the first and the last sighting."""
        return self.span or ((self.times[0], self.times[-1]) if len(self) else (0.0, 0.0))

    @cached_property
    def period(self) -> float:
        return float(np.median(np.diff(np.unique(self.times))))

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
        return (self.repeats >= 3) & (self.repeats * self.period > _SHORTEST_REST)

    @cached_property
    def moving(self) -> np.ndarray:
        """(n,) Whether the ball was seen on its way, and not just at one place and then another."""
        around = np.arange(len(self))[:, None] + np.arange(-_WINDOW, _WINDOW + 1)
        windows = self.centers[np.clip(around, 0, len(self) - 1)]
        travel = np.linalg.norm(windows[:, -1] - windows[:, 0], axis=1)
        longest = np.linalg.norm(np.diff(windows, axis=1), axis=2).max(axis=1)
        return (travel > np.maximum(REST_TOLERANCE, 4 * self.scatter)) & (longest < 0.4 * travel)

    @cached_property
    def is_path(self) -> bool:
        """Whether the places follow from one another, unlike unrelated still poses."""
        firsts = np.unique(self.spots, return_index=True)[1]
        if self.kind == 'scanner' or len(firsts) < 4 or self.period > _SLOWEST_PERIOD:
            return False
        times, places = self.times[firsts], self.centers[firsts]
        chords = places[2:] - places[:-2]
        shares = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
        bends = places[1:-1] - places[:-2] - shares[:, None] * chords
        smooth = np.linalg.norm(bends, axis=1) < _SMOOTH * np.linalg.norm(chords, axis=1)
        return bool(smooth.sum() >= min(_SMOOTH_COUNT, max(2, _SMOOTH_SHARE * len(smooth))))

    @cached_property
    def median_radius(self) -> tuple[float, float]:
        """The median of the fitted radii, and its deviation.

        A fit's variance grows with its radius, so a mean weighted by it would come out too small.
        """
        variance = np.median(self.covariances[:, 3, 3])
        return float(np.median(self.radii)), float(np.sqrt(np.pi / 2 * variance / len(self)))
