"""One pass from sightings to an adjusted rig: screen, place, associate, adjust and validate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics import observability
from hyperfit_ros.calibration.extrinsics.adjustment import Adjustment
from hyperfit_ros.calibration.extrinsics.factors import factor_of
from hyperfit_ros.calibration.extrinsics.matching import Placement
from hyperfit_ros.calibration.extrinsics.parameters import OFFSET
from hyperfit_ros.calibration.extrinsics.placing import Association, associate, place_sensors
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.validation import Validation, cross_validate, persistence
from hyperfit_ros.errors import FitError

_MIN_MOVING = 10  # sightings of a ball on its way, below which a clock is left unobserved
_TAPE_ERROR = 0.01  # share by which a ball's outline differs from the radius that its owner gives
_SEEN_ERROR = 0.05  # the same, for the radius that a range sensor sees
_DEPTH_RADIUS_ERROR = 0.1  # share past which depth cameras overrule the given radius


class Ball(NamedTuple):
    radius: float
    error: float
    """The share by which the radius of its outline in a picture may differ."""


@dataclass(frozen=True, eq=False)
class Solution:
    names: list[str]
    """The placed sensors, in the order of the adjustment. The first is the reference."""
    unplaced: dict[str, str]
    compared: dict[str, Sightings]
    """What `associations` are of."""
    associations: dict[str, Association]
    chosen: dict[str, np.ndarray]
    """The indices of the compared sightings that are rows of the adjustment."""
    placed: dict[str, Placement]
    timed: list[bool]
    """Whether each sensor saw the ball move, which shows its clock."""
    ball: Ball
    fit: Adjustment
    persistence: np.ndarray
    validation: Validation

    def used(self, name: str) -> Sightings:
        return self.compared[name].select(self.chosen[name])

    def rejected(self, name: str) -> np.ndarray:
        """Mark the compared sightings that another sensor, or the adjustment, contradicts."""
        wrong = self.associations[name].contradicted
        wrong[self.chosen[name]] = ~self.fit.noise.inliers[self.fit.rows[self.names.index(name)]]
        return wrong

    def offset(self, name: str) -> float:
        """Return what to add to a sensor's stamps. It is rough if the clock is not observed."""
        return float(self.placed[name].offset + self.fit.values[self.names.index(name), OFFSET])


def adjust_rig(seen: Mapping[str, Sightings], nominal: float | None) -> Solution:
    """Place as many sensors as possible, or raise FitError if no two can be."""
    is_path = any(each.is_path and (not each.counted or _is_long(each)) for each in seen.values())
    compared, unplaced = _screen(seen, is_path)
    if len(compared) > 1:
        radius = _ball(compared, nominal).radius
        compared = {name: _comparable(each, radius) for name, each in compared.items()}
    placed, unmatched = place_sensors(compared, is_path)
    unplaced |= unmatched
    if not placed:
        reasons = dict.fromkeys(unplaced[name] for name in seen if name in unplaced)
        raise FitError('; '.join(reasons) or 'a 2-D scanner needs a 3-D sensor or a camera')

    associations = associate(compared, placed, is_path)
    chosen, timed = {}, []
    for name, (agreed, _) in associations.items():
        each = compared[name]
        rests = each.kind != 'scanner' and each.resting[agreed].mean() > 0.8
        timed.append(is_path and not (rests and each.moving[agreed].sum() < _MIN_MOVING))
        chosen[name] = np.flatnonzero(agreed & each.resting if rests and not timed[-1] else agreed)
    used = {name: compared[name].select(chosen[name]) for name in placed}
    ball = _ball(used, nominal)
    usual = np.median(np.linalg.norm(np.vstack([each.centers for each in used.values()]), axis=1))
    factors = [factor_of(each, ball.radius, ball.error, usual) for each in used.values()]

    fit = Adjustment(list(used.values()), factors, list(placed.values()), timed)
    fit.converge()
    fit.priors.trust_focal_lengths(fit.values, fit.variances())
    persistent = persistence(fit)
    fit.priors.strengthen(np.exp(np.log(persistent).mean()))
    fit.converge()
    validation = cross_validate(fit, persistent)
    return Solution(
        [*placed],
        unplaced,
        compared,
        associations,
        chosen,
        placed,
        timed,
        ball,
        fit,
        persistent,
        validation,
    )


def _is_long(seen: Sightings) -> bool:
    """A few counted frames are taken as simultaneous, even if they happen to line up."""
    return len(seen) >= observability.fewest_sightings(True)


def _screen(
    seen: Mapping[str, Sightings], is_path: bool
) -> tuple[dict[str, Sightings], dict[str, str]]:
    """Return the sensors that saw enough by themselves, and why each of the others did not."""
    kept, reasons = {}, {}
    for name, each in seen.items():
        has_spikes = is_path and each.kind != 'scanner' and not each.counted
        each = each.without_spikes() if has_spikes else each
        try:
            observability.check_spread(each, is_path, f'the view of {name}')
            kept[name] = each
        except FitError as refusal:
            reasons[name] = str(refusal)
    return kept, reasons


def _ball(seen: Mapping[str, Sightings], nominal: float | None) -> Ball:
    """Return the radius that LIDARs measure; without them the given one, if it is credible."""
    for kind in ('lidar', 'depth'):
        radii = np.array([each.median_radius for each in seen.values() if each.kind == kind])
        if len(radii):
            measured = float(np.average(radii[:, 0], weights=(radii[:, 1] + 1e-9) ** -2))
            if kind == 'lidar' or not nominal or abs(measured / nominal - 1) > _DEPTH_RADIUS_ERROR:
                return Ball(measured, _SEEN_ERROR)
    if nominal is None:
        raise FitError('cameras and 2-D scanners cannot measure the ball: give its radius')
    return Ball(nominal, _TAPE_ERROR)


def _comparable(seen: Sightings, radius: float) -> Sightings:
    """Return sightings whose centres are those of the ball, as far as this sensor can tell."""
    if seen.kind == 'scanner':
        return seen.lifted(radius)
    return seen.with_radius(radius) if seen.kind == 'camera' else seen
