"""The life cycle of one target: searching, tracking, coasting, and searching again."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import EllipsoidFit, Fit
from hyperfit_ros.tracking.motion import Estimate, Motion
from hyperfit_ros.tracking.sighting import View, as_measurement, count_rays, is_central, measure
from hyperfit_ros.tracking.sweep import NO_WINDOW, Patch, Sweep, gate
from hyperfit_ros.tracking.target import State, Target, Track

DETECTIONS_TO_CONFIRM = 3
"""Searches that must find a new track's object. Warm fits alone would follow a false alarm."""
LAPSES_PER_DETECTION = 5
"""Searches that may fail to, before the track is dropped."""
SIGHTINGS_TO_SETTLE = 3
COAST_TIME = 2.0
"""Seconds for which a settled track outlives its last sighting: a person walking past."""
TRIAL_COAST_TIME = 0.55
"""The same for one with so few sightings that its velocity is in doubt."""
HANDOVER_TIME = 0.5
"""Seconds for which another sensor's sighting keeps a track 'tracking'."""
GATE_RADII = 1.5
"""A gate's reach: the whole target, and enough around it to tell it from a pole or a wall."""
JOIN_ERROR = 0.04
"""Radii by which the sides of the seam may be misaligned, through the velocity, and be joined."""
OVERLAP = 0.7
"""Solid targets' centres are farther apart than this share of the sum of their radii."""


class Follower:
    """Everything known about one target. `motion` is None while it is searched for."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.motion: Motion | None = None
        self.views: dict[str, View] = defaultdict(View)
        self.sightings = self.detections = self.lapses = 0
        self.last_seen = -math.inf
        self.rotation = np.eye(3)
        self.hint: np.ndarray | None = None
        """Where to look for preference: the last known place, or one that the user gave."""
        self.seeded = False
        """Whether the user gave `hint`, and no cloud has been tried there yet."""
        self.bystanders: list[np.ndarray] = []
        """Like objects that are known not to be this target."""
        self.vanished = False
        """Whether it left in plain view, faster than its motion explains."""
        self.last_search = -math.inf
        # The outcome of the current cloud:
        self.estimate: Estimate | None = None
        self.fit: Fit | None = None
        self.reason = 'no cloud yet'
        self.counts: dict[str, int] = {}

    @property
    def confirmed(self) -> bool:
        return self.detections >= DETECTIONS_TO_CONFIRM

    @property
    def settled(self) -> bool:
        return self.sightings >= SIGHTINGS_TO_SETTLE

    def review(self, found: bool) -> None:
        """Note whether a search found the object of a track that is not confirmed yet."""
        self.detections += found
        self.lapses += not found
        if self.lapses > LAPSES_PER_DETECTION * self.detections:
            self.drop()
            self.hint, self.reason = None, 'dropped a track that later searches did not confirm'

    def retarget(self, target: Target) -> None:
        """Take over a target of the same size, whose ROI may differ."""
        self.target, self.last_search = target, -math.inf
        if self.motion and target.roi and self.motion.newest.mean[:3] not in target.roi:
            self.drop()

    def claim_on(self, place: np.ndarray) -> tuple[int, float]:
        """Order the followers that a user may mean by pointing at a place, likeliest first."""
        if not self.motion:
            return 1, self.seeded
        distance = math.dist(place, self.motion.newest.mean[:3])
        return (0 if distance < GATE_RADII * self.target.size.largest else 2), distance

    def begin(self, sweep: Sweep) -> None:
        """Drop a track that has coasted for too long; otherwise predict this cloud's sighting."""
        self.estimate, self.fit, self.reason, self.counts = None, None, '', {'cloud': sweep.size}
        if self.motion is None:
            return
        patience = COAST_TIME if self.settled else TRIAL_COAST_TIME
        if sweep.middle - self.last_seen > patience:
            self.drop()
            return
        offset = self.views[sweep.sensor].offset
        self.estimate = self.motion.predict(
            sweep.middle if offset is None else sweep.stamp + offset
        )

    def drop(self) -> None:
        if self.motion:
            self.hint = np.array(self.motion.newest.mean[:3])
        self.motion = self.estimate = self.fit = None
        self.sightings = self.detections = self.lapses = 0
        self.vanished, self.bystanders = False, []
        self.last_search = self.last_seen = -math.inf
        self.views.clear()

    def gate(self, estimate: Estimate, sweep: Sweep) -> list[float]:
        """Describe the ball around an estimate in which the target's points must lie."""
        mean, view, error = estimate.mean, self.views[sweep.sensor], estimate.center_error
        radius = max(mean[6:-3])
        noise = min(view.noise, radius / 2) if view.area else 0.0
        reach = max(GATE_RADII * radius, radius + 3 * noise) + min(error, radius / 2)
        may_join = estimate.velocity_error * sweep.duration < JOIN_ERROR * radius
        when, doubt = estimate.time - sweep.stamp, min(error, radius / 4)
        return gate(
            mean[:3], when, radius, reach, mean[3:6], mean[-3:], doubt, may_join, view.window
        )

    def follow(self, patch: Patch, sweep: Sweep, seen: list[Follower]) -> None:
        """Measure the target where it was predicted; on failure, note the reason.

        `seen` are the followers that this cloud has already given a fit. Success joins them.
        """
        assert self.estimate
        fit = self._measure(self.estimate, self.rotation, patch, sweep, seen)
        if fit and is_central(fit, patch):
            self._accept(fit, patch, sweep, seen)
        elif fit:
            # The gate's edge can carve a likeness of the target out of a wall. Look again.
            self.adopt(fit, patch.time, True, sweep, seen)
        if not self.fit:
            self._look_into_miss(self.estimate, patch, sweep)

    def adopt(
        self, find: Fit, time: float, continues: bool, sweep: Sweep, seen: list[Follower]
    ) -> None:
        """Measure what a search has found as any sighting is measured, with its smear undone."""
        if self.motion and continues:
            estimate = self.motion.supposing(as_measurement(self.target, find, time))
        else:
            estimate = self._new_motion(find, time).newest
        self.views[sweep.sensor].window = NO_WINDOW
        others = [other.gate(other.estimate, sweep) for other in seen if other.estimate]
        (patch,) = sweep.cut([self.gate(estimate, sweep), *others], 1)
        fit = self._measure(estimate, find.rotation, patch, sweep, seen, trusting=False)
        if fit and not is_central(fit, patch):
            self.reason = 'the fit slides along the surface that it lies on'
        elif fit:
            if not continues:
                self.motion, self.sightings, self.detections, self.lapses = None, 0, 0, 0
            self._accept(fit, patch, sweep, seen)

    def _measure(
        self,
        guess: Estimate,
        rotation: np.ndarray,
        patch: Patch,
        sweep: Sweep,
        seen: list[Follower],
        trusting: bool = True,
    ) -> Fit | None:
        self.counts['near'] = len(patch.points)
        if not len(patch.points):
            self.reason = 'no points where the target was expected'
            return None
        view, size = self.views[sweep.sensor], guess.mean[6:-3]
        shape = size[0] if len(size) == 1 else (rotation * size) @ rotation.T
        try:
            fit = measure(self.target, shape, patch, guess.center_error, view, sweep, trusting)
            self._check_place(fit, seen)
        except FitError as error:
            self.reason = str(error)
            return None
        return fit

    def _check_place(self, fit: Fit, seen: list[Follower]) -> None:
        center, roi = fit.center.tolist(), self.target.roi
        if roi and center not in roi:
            raise FitError(outside_roi(center))
        for other in seen:
            if other.fit and other.overlaps(center, fit.semi_axes.item(0)):
                raise FitError(f'the points there belong to {other.target.name}')

    def overlaps(self, center: list[float], radius: float) -> bool:
        """Tell whether a body at `center` would run through this target's estimate."""
        assert self.estimate
        mean = self.estimate.mean
        return math.dist(center, mean[:3]) < OVERLAP * (radius + min(mean[6:-3]))

    def _accept(self, fit: Fit, patch: Patch, sweep: Sweep, seen: list[Follower]) -> None:
        if isinstance(fit, EllipsoidFit):
            if self.sightings:
                fit = fit.aligned(self.rotation)
            self.rotation = fit.rotation
        measurement = as_measurement(self.target, fit, patch.time)
        if self.motion:
            self.estimate = self.motion.correct(measurement)
        else:
            self.motion = self._new_motion(fit, patch.time)
            self.estimate = self.motion.newest
        self.views[sweep.sensor].absorb(fit, patch, sweep.stamp)
        self.fit, self.reason, self.vanished, self.hint = fit, '', False, None
        self.counts['inliers'] = round(fit.inliers)
        self.last_seen = max(self.last_seen, patch.time)
        seen.append(self)
        self.sightings += 1
        self.last_search = -math.inf

    def _new_motion(self, fit: Fit, time: float) -> Motion:
        size = fit.semi_axes.tolist()[: 1 if self.target.size.is_sphere else 3]
        return Motion(as_measurement(self.target, fit, time), size)

    def _look_into_miss(self, expected: Estimate, patch: Patch, sweep: Sweep) -> None:
        """Tell a target that is hidden from one that is no longer where it was expected."""
        view = self.views[sweep.sensor]
        before, within, beyond = count_rays(sweep, patch, patch.center, expected.mean[6:-3])
        if before > within + beyond:
            self.reason = f'hidden: {before} of {before + within + beyond} rays end in front of it'
        elif not view.misses and before + within <= beyond / 4:
            self.vanished = True

    def seen_by_another(self, sweep: Sweep) -> bool:
        return any(
            sensor != sweep.sensor
            and not view.misses
            and sweep.middle - view.last_seen < HANDOVER_TIME
            for sensor, view in self.views.items()
        )

    def finish(self, sweep: Sweep) -> Track:
        """Close this cloud's accounts."""
        if self.estimate and not self.fit:
            view = self.views[sweep.sensor]
            if view.fading and self.motion and self.sightings > SIGHTINGS_TO_SETTLE:
                # The last glimpse of a vanishing target is the likeliest to be off.
                self.motion.retract(view.last_seen)
            view.fading = False
            view.misses, view.window = view.misses + 1, NO_WINDOW
        roi = self.target.roi
        if self.estimate and roi and self.estimate.mean[:3] not in roi:
            self.reason = 'the target has left the ROI'
            self.drop()
        return self.track('tracking' if self.fit or self.seen_by_another(sweep) else 'coasting')

    def track(self, state: State) -> Track:
        name, estimate = self.target.name, self.estimate
        if not (estimate and self.motion):
            return Track(name, 'searching', self.reason, self.counts)
        mean, sphere = estimate.mean, self.target.size.is_sphere
        values = np.array(mean[:6] + (mean[6:7] * 3 if sphere else mean[6:9]))
        return Track(
            name,
            state,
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
