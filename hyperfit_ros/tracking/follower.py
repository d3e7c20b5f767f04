"""The life cycle of one target: searching, tracking, coasting, and searching again."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import EllipsoidFit, Fit
from hyperfit_ros.tracking.motion import Estimate, Motion, measurement_of
from hyperfit_ros.tracking.sighting import Sighting, View, check_size, count_rays
from hyperfit_ros.tracking.sweep import NO_WINDOW, Patch, Sweep
from hyperfit_ros.tracking.target import Target, Track

DETECTIONS_TO_CONFIRM = 3
"""Searches that must find a new track's object. Warm fits alone would follow a false alarm."""
LAPSES_PER_DETECTION = 5
"""Searches that may fail to, before the track is dropped."""
SIGHTINGS_TO_SETTLE = 3
"""Sightings after which a track's velocity is known."""
COAST_TIME, UNSETTLED_COAST_TIME = 2.0, 0.55
"""Seconds for which a track outlives its last sighting: as long as a person takes to walk past."""
LONGEST_GAP = 5.5
"""Seconds between clouds over which a track goes on, if the later one shows the target."""
ROUTINE_STEP = 0.25
"""Seconds up to which an unbroken track's gate is simply extrapolated from its last estimate."""
HANDOVER_TIME = 0.5
"""Seconds for which another sensor's sighting keeps a track 'tracking'."""
OVERLAP = 0.7
"""Solid targets' centres are farther apart than this share of the sum of their radii."""


@dataclass
class Leads:
    """What guides a search for the target."""

    hint: list[float] | None = None
    """Where to look for preference: its last known place, or one that the user gave."""
    seeded: bool = False
    """Whether the user gave `hint`, and no cloud has been tried there yet."""
    bystanders: list[np.ndarray] = field(default_factory=list)
    """Like objects that are known not to be it."""
    vanished: bool = False
    """Whether it left in plain view, faster than its motion explains."""
    last_search: float = -math.inf


class Follower:
    """Everything known about one target. `motion` is None while it is searched for."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.motion: Motion | None = None
        self.views: dict[str, View] = defaultdict(View)
        self.leads = Leads()
        self.sightings = self.detections = self.lapses = 0
        self.last_seen = -math.inf
        self.rotation = np.eye(3)
        # The current cloud's prediction and its error, then its outcome:
        self.estimate: Estimate | None = None
        self.error = 0.0
        self.fit: Fit | None = None
        self.reason = ''
        self.counts: dict[str, int] = {}

    @property
    def confirmed(self) -> bool:
        return self.detections >= DETECTIONS_TO_CONFIRM

    @property
    def settled(self) -> bool:
        return self.sightings >= SIGHTINGS_TO_SETTLE

    def begin(self, sweep: Sweep) -> bool:
        """Predict this cloud's sighting. Tell whether there is a track to predict."""
        self.fit, self.reason, self.counts = None, '', {'cloud': sweep.size}
        if self.motion is None:
            return False
        view, gap = self.views[sweep.sensor], sweep.middle - self.last_seen
        if gap > LONGEST_GAP:
            self.drop()
        elif self.settled and view.sees and abs(gap) < ROUTINE_STEP:
            self.estimate, self.error = self.motion.newest, view.surprise
        else:
            self.estimate = self._predict(sweep)
            self.error = self.estimate.center_error
        return self.motion is not None

    def _predict(self, sweep: Sweep) -> Estimate:
        assert self.motion
        phase = self.views[sweep.sensor].phase
        return self.motion.predict(sweep.middle if phase is None else sweep.stamp + phase)

    def gate(self, sweep: Sweep) -> bytes:
        assert self.estimate
        return self.views[sweep.sensor].gate(self.estimate, self.error, sweep)

    def follow(self, patch: Patch, sweep: Sweep, seen: list[Follower]) -> None:
        """Measure the target where it was predicted; on failure, note the reason.

        `seen` are the followers that this cloud has already given a fit. Success joins them.
        """
        assert self.estimate
        sighting = self._measure(self.estimate, self.error, None, patch, sweep, seen)
        if sighting and sighting.central:
            self._accept(sighting, sweep, seen)
        elif sighting:
            # The gate's edge can carve a likeness of the target out of a wall. Look again.
            self.adopt(sighting.fit, patch.time, True, sweep, seen)
        if not self.fit:
            self._coast(sweep)

    def adopt(
        self, find: Fit, time: float, continues: bool, sweep: Sweep, seen: list[Follower]
    ) -> None:
        """Measure a find as any sighting is measured, in a gate of its own and with no smear."""
        measurement, view = measurement_of(find, time, self.target.size), self.views[sweep.sensor]
        if self.motion and continues:
            guess = self.motion.supposing(measurement)
        else:
            guess = Motion(measurement, self.target.size).newest
        view.window = NO_WINDOW
        others = [other.gate(sweep) for other in seen if other.fit]
        (patch,) = sweep.cut([view.gate(guess, guess.center_error, sweep), *others], 1)
        sighting = self._measure(guess, guess.center_error, find, patch, sweep, seen)
        if sighting and not sighting.central:
            sighting, self.reason = None, 'the fit slides along the surface that it lies on'
        if not continues:
            # With no velocity there is no smear to undo, so the find itself will do.
            sighting = sighting or Sighting(find, replace(patch, time=time))
            self.motion, self.sightings, self.detections, self.lapses = None, 0, 0, 0
        if sighting:
            self._accept(sighting, sweep, seen)

    def _measure(
        self, guess: Estimate, error: float, find: Fit | None, patch: Patch, sweep: Sweep,
        seen: list[Follower],
    ) -> Sighting | None:  # fmt: skip
        size, roi, view = self.target.size, self.target.roi, self.views[sweep.sensor]
        self.counts['near'] = len(patch.points)
        shape: float | np.ndarray = guess.mean[6]
        if not size.is_sphere:
            shape = find.shape if find else (self.rotation * guess.mean[6:9]) @ self.rotation.T
        try:
            sighting = view.measure(size, shape, patch, error, sweep, find is None)
            if roi and sighting.center not in roi:
                raise FitError(outside_roi(sighting.center))
            if not size.known and self.settled:
                check_size(sighting.fit, guess)
            for other in seen:
                if other.overlaps(sighting.center, sighting.radius):
                    raise FitError(f'the points there belong to {other.target.name}')
        except FitError as refusal:
            self.reason = str(refusal)
            return None
        return sighting

    def overlaps(self, center: list[float], radius: float) -> bool:
        """Tell whether a body at `center` would run through this cloud's sighting of the target."""
        if not (self.fit and self.estimate):
            return False
        mean = self.estimate.mean
        return math.dist(center, mean[:3]) < OVERLAP * (radius + mean[6])

    def _accept(self, sighting: Sighting, sweep: Sweep, seen: list[Follower]) -> None:
        fit, time = sighting.fit, sighting.patch.time
        if type(fit) is EllipsoidFit:
            fit = fit.aligned(self.rotation)
            self.rotation = fit.rotation
        measurement = measurement_of(fit, time, self.target.size)
        if self.motion:
            self.estimate = self.motion.correct(measurement)
        else:
            self.motion = Motion(measurement, self.target.size)
            self.estimate = self.motion.newest
        self.views[sweep.sensor].absorb(sighting, sweep.stamp)
        self.fit, self.reason, self.counts['inliers'] = fit, '', round(sighting.inliers)
        self.sightings, self.last_seen = self.sightings + 1, max(self.last_seen, time)
        self.leads.vanished, self.leads.last_search, self.error = False, -math.inf, 0.0
        seen.append(self)

    def _coast(self, sweep: Sweep) -> None:
        """Tell a target that is hidden from one that is no longer where it was expected."""
        assert self.motion
        view = self.views[sweep.sensor]
        if view.fading and self.sightings > SIGHTINGS_TO_SETTLE:
            # The last glimpse of a vanishing target is the likeliest to be off.
            self.motion.retract(view.last_seen)
        self.estimate = self._predict(sweep)
        mean, time = self.estimate.mean, self.estimate.time
        before, at, beyond = count_rays(sweep, mean[:3], time, mean[6:-3])
        if before > at + beyond:
            self.reason = f'hidden: {before} of {before + at + beyond} rays end in front of it'
        elif view.sees and not view.fading and before + at <= beyond / 4:
            self.leads.vanished = True
        view.miss()

    def review(self, found: bool) -> None:
        """Note whether a search found the object of a track that is not confirmed yet."""
        self.detections += found
        self.lapses += not found
        if self.lapses > LAPSES_PER_DETECTION * self.detections:
            self.drop('dropped a track that later searches did not confirm')
            self.leads.hint = None

    def drop(self, reason: str = '') -> None:
        self.leads = Leads(self.motion.newest.mean[:3] if self.motion else None)
        self.motion = self.estimate = self.fit = None
        self.sightings = self.detections = self.lapses = 0
        self.reason, self.last_seen = reason, -math.inf
        self.views.clear()

    def seen_by_another(self, sweep: Sweep) -> bool:
        return any(
            view.sees and sensor != sweep.sensor and sweep.middle - view.last_seen < HANDOVER_TIME
            for sensor, view in self.views.items()
        )

    def finish(self, sweep: Sweep) -> Track:
        """Report on the current cloud."""
        target, estimate = self.target, self.estimate
        if estimate and not self.fit:
            patience = COAST_TIME if self.settled else UNSETTLED_COAST_TIME
            if sweep.middle - self.last_seen > patience:
                self.drop(self.reason)
        if estimate and target.roi and estimate.mean[:3] not in target.roi:
            self.drop('the target has left the ROI')
        if not (estimate and self.motion):
            return Track(target.name, 'searching', self.reason, self.counts)
        mean, sphere = estimate.mean, target.size.is_sphere
        values = np.array(mean[:6] + (mean[6:7] * 3 if sphere else mean[6:9]))
        return Track(
            target.name,
            'tracking' if self.fit or self.seen_by_another(sweep) else 'coasting',
            self.reason,
            self.counts,
            estimate.time,
            self.fit,
            values[:3],
            values[3:6],
            estimate.covariance,
            mean[6] if sphere else None,
            values[6:],
            self.rotation,
            self.last_seen,
        )


def outside_roi(center: list[float]) -> str:
    return 'a target lies outside the ROI, at ({:.2f}, {:.2f}, {:.2f})'.format(*center)
