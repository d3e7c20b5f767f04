"""What all recorders share: when to search, which candidate to follow, and the log of sightings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from hyperfit_ros.calibration.extrinsics.field_of_view import FieldOfView
from hyperfit_ros.calibration.extrinsics.recorders.fixtures import Fixtures
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.limits import MAX_SIGHTINGS

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

Reading = TypeVar('Reading')

_PATIENCE = 1.0  # s for which every reading is searched after the ball is lost
_LOST_PERIOD = 0.45  # s between searches after that; one costs as much as five to twenty fits
_SURVEY_PERIOD = 3.0  # s between searches while the ball is followed, which find the fixtures
_LATE = 0.5  # s; a stamp that goes back further is a jump of the clock, not a late message
_KNOWN_FIXTURES = 5  # searches after which fixtures are no longer written down

_RECORD = np.dtype(
    [
        ('stamp', float),
        ('times', float),
        ('centers', float, 3),
        ('radii', float),
        ('covariances', float, (4, 4)),
        ('range_noise', float),
        ('phases', float),
    ]
)


class Detection(NamedTuple):
    """Something that may be the ball; see `Sightings`. NaN stands for what a sensor lacks."""

    time: float
    center: np.ndarray
    radius: float
    covariance: np.ndarray
    range_noise: float = np.nan
    phase: float = np.nan


class _Take:
    """The detections between two backward jumps of a clock."""

    def __init__(self) -> None:
        self.records: deque[bytes] = deque(maxlen=MAX_SIGHTINGS)
        self.span = (np.inf, -np.inf)


class Recorder(ABC, Generic[Reading]):
    """One sensor's sightings of a ball of about `radius`."""

    least_interval = 0.0
    """Seconds. A faster sensor's readings are thinned, since their errors are much alike."""

    def __init__(self, kind: str, radius: float, counted: bool) -> None:
        self.kind, self.radius, self._counted = kind, radius, counted
        self.frame = ''
        self.readings = 0
        self.tracking = False
        self.reason = ''
        """Why the ball was last missed."""
        self.jump = ''
        """When and how far the clock last jumped back."""
        self._camera: Camera | None = None
        self._view: FieldOfView | None = None
        self._take = self._longest = _Take()
        self._fixtures = Fixtures(radius / 2)
        self._stamp = self._lost_since = self._searched = np.nan

    def __len__(self) -> int:
        return len(self._take.records)

    def wants(self, stamp: float) -> bool:
        """Whether a reading with this stamp would be looked at."""
        if self._counted or not stamp >= self._stamp:
            return stamp != self._stamp
        is_lost = stamp - self._lost_since > _PATIENCE and not self.tracking
        return stamp - self._stamp > (_LOST_PERIOD if is_lost else self.least_interval)

    def add(self, reading: Reading, stamp: float, frame: str) -> None:
        self.readings, self.frame = self.readings + 1, frame
        if not self.wants(stamp):
            return
        followed = self._follow(reading, stamp)
        self._advance(stamp)
        is_ball = followed is not None and not self._fixtures.holds(followed.center[None])[0]
        self._lost_since = np.nan if is_ball else np.fmin(self._lost_since, stamp)
        found = [followed] if followed else []
        if self._is_search_due(stamp, followed is not None):
            found = self._survey(reading, stamp, followed)
        self.tracking = bool(found)
        self._take.records.extend(np.array((stamp, *each), _RECORD).tobytes() for each in found)
        self._longest = max(self._take, self._longest, key=lambda take: len(take.records))

    def sightings(self, is_loop: bool = False) -> Sightings:
        """Return what was seen since the clock last jumped back; of a loop, the longest lap."""
        take = self._longest if is_loop else self._take
        records = np.frombuffer(b''.join(take.records), _RECORD)
        is_fixture = self._fixtures.holds(records['centers'])
        records = records[~is_fixture | is_fixture.all()]
        if self.kind != 'scanner':
            records = records[np.unique(records['stamp'], return_index=True)[1]]
        records = records[np.unique(records['times'], return_index=True)[1]]
        self._revise(records)
        columns: dict = {name: records[name] for name in _RECORD.names or () if name != 'stamp'}
        kept = 'its longest unbroken stretch' if is_loop else 'what came after'
        return Sightings(
            **{name: column for name, column in columns.items() if not np.isnan(column).any()},
            span=take.span if self.readings else None,
            frame=self.frame,
            last_miss='' if self.tracking else self.reason,
            clock_note=self.jump and f'{self.jump}, so only {kept} is used',
            kind=self.kind,
            camera=self._camera,
            view=self._view,
            counted=self._counted,
        )

    @abstractmethod
    def _follow(self, reading: Reading, stamp: float) -> Detection | None:
        """Look where the ball is expected."""

    @abstractmethod
    def _search(self, reading: Reading, stamp: float) -> list[Detection]:
        """Look everywhere. The best comes first."""

    @abstractmethod
    def _switch_to(self, detection: Detection) -> None:
        """Follow this from now on."""

    def _revise(self, records: np.ndarray) -> None:
        """Improve a copy of the records with what has been learned since."""

    def _advance(self, stamp: float) -> None:
        if stamp < self._stamp - _LATE and not self._counted:
            elapsed = self._stamp - self._take.span[0]
            self.jump = f'jumped back by {self._stamp - stamp:.1f} s, {elapsed:.1f} s into the run'
            self._take, self._lost_since, self._searched = _Take(), np.nan, np.nan
        self._stamp = stamp
        self._take.span = (min(self._take.span[0], stamp), max(self._take.span[1], stamp))

    def _is_search_due(self, stamp: float, is_following: bool) -> bool:
        if self._counted or not is_following or stamp - self._lost_since <= _PATIENCE:
            return True
        period = _SURVEY_PERIOD if np.isnan(self._lost_since) else _LOST_PERIOD
        return not stamp - self._searched < period

    def _survey(
        self, reading: Reading, stamp: float, followed: Detection | None
    ) -> list[Detection]:
        """Search the whole view, and go on with the best candidate that is no fixture."""
        found, self._searched = self._search(reading, stamp), stamp
        if followed:
            apart = (np.linalg.norm(each.center - followed.center) > self.radius for each in found)
            found = [followed, *(each for each, far in zip(found, apart, strict=True) if far)]
        if not found:
            return found
        places = np.array([each.center for each in found])
        self._fixtures.add(stamp, places)
        is_fixture = self._fixtures.holds(places)
        order = np.argsort(is_fixture, kind='stable')
        if found[order[0]] is not followed:
            self._switch_to(found[order[0]])
        if not is_fixture.all():
            self._lost_since = np.nan
        if len(self._fixtures) >= _KNOWN_FIXTURES:
            order = order[: max(1, np.count_nonzero(~is_fixture))]
        return [found[index] for index in order]
