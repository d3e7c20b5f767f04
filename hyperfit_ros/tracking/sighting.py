"""Fit a target in its gate, and decide whether the fit really is that target."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, NoisePool, Size, refine
from hyperfit_ros.fitting.report import INLIERS, SIGMA_RANGE, THINNEST
from hyperfit_ros.tracking.motion import Estimate
from hyperfit_ros.tracking.sweep import NO_WINDOW, Patch, Sweep, gate

GATE_RADII = 1.5
"""A gate's reach: the whole target, and enough around it to tell it from a pole or a wall."""
CENTRAL = 0.5
"""Radii from its gate's centre within which a fit has all of its points, and some beyond."""
JOIN_ERROR = 0.04
"""Radii by which the velocity's error may misalign the sides of the seam, if they are joined."""
MOST_SPREAD = 0.2
"""Radii. A fit that starts more blurred than this takes the target for clutter."""

# A fit skips the costly checks only if it is much like the sensor's last ones: it has
USUAL_SHARE = 0.65  # this share of their points or more, and no more than its inverse,
USUAL_NOISE = 1.6  # and at most this multiple of their noise.
FEW_POINTS = 40
"""A target with fewer may slip from two rings to one, so its fits always face their rivals."""
MEMORY = 0.95
"""Peaks fade by this per sighting. A target that is covered slowly must not look usual."""
FADING_SHARE = 0.8
"""With less of its usual points than this, a target may be on its way behind something."""
SLIVER_POINTS, SLIVER_SHARE = 12, 0.25
"""Fewer points, if they are under this share of the usual, leave the centre centimetres off."""
MOST_NOISE = 2.5
"""Multiple of the sensor's noise past which the points lie on some other shape."""
SIZE_PLAY, SIZE_DEVIATIONS = 0.1, 3.0
"""A fit's size may differ from its track's by this share, plus this many deviations."""
CORE, DEPTH = 0.7, 1.5
"""Rays this many radii from the centre must end within that many, whatever their width."""
MOST_THROUGH = 0.25
"""Share of the unhidden rays in the core that may pass all the same, as stray returns do."""


class Sighting:
    """A fit, with the figures that judge it."""

    __slots__ = (
        'area',
        'center',
        'central',
        'fit',
        'inliers',
        'noise',
        'offset',
        'patch',
        'radius',
    )

    def __init__(self, fit: Fit, patch: Patch) -> None:
        self.fit, self.patch, figures = fit, patch, fit.summary
        self.inliers, self.radius = figures[INLIERS], figures[THINNEST]
        self.noise = figures[SIGMA_RANGE]
        self.center: list[float] = fit.center.tolist()
        self.offset = math.dist(self.center, patch.center)
        self.central = self.offset < CENTRAL * self.radius
        self.area = self.inliers * math.dist(self.center, patch.origin.tolist()) ** 2
        """Inliers times squared range, which does not change with the range."""


class View:
    """What one sensor has learnt about one target."""

    def __init__(self) -> None:
        self.pool = NoisePool()
        self.window = NO_WINDOW
        self.phase: float | None = None
        """When in its sweep the sensor last saw the target."""
        self.last_seen = -math.inf
        self.sees = False
        """Whether its last cloud gave a fit."""
        self.fading = False
        """Whether that fit had only part of the target."""
        self.inliers = self.area = self.noise = 0.0
        self.surprise = 0.0
        """Recent distance between fits and their predictions."""

    def gate(self, guess: Estimate, error: float, sweep: Sweep) -> bytes:
        """Describe the ball in which the target's points lie, if `guess` is off by `error`."""
        mean = guess.mean
        radius = mean[-4]
        doubt = error if error < CENTRAL * radius else CENTRAL * radius
        reach = GATE_RADII * radius + doubt
        if radius + 3 * self.noise > reach:  # a small target in much noise
            reach = min(radius + 3 * self.noise, 2 * GATE_RADII * radius)
        may_join = guess.velocity_error * sweep.duration < JOIN_ERROR * radius
        return gate(
            mean[:3], guess.time - sweep.stamp, radius, reach,
            mean[3:6], mean[-3:], doubt / 2, may_join, self.window,
        )  # fmt: skip

    def measure(
        self, size: Size, shape: float | np.ndarray, patch: Patch, error: float, sweep: Sweep,
        trusting: bool,
    ) -> Sighting:  # fmt: skip
        """Fit a patch, starting from its centre. Raises FitError unless the fit is believable."""
        if not len(patch.points):
            raise FitError('no points where the target was expected')
        spread = min(error, MOST_SPREAD * size.smallest)
        start = (patch.points, patch.origin, size, np.array(patch.center), shape, spread, self.pool)
        if trusting and (self.sees or error < CENTRAL * size.smallest):
            sighting = Sighting(refine(*start, self.inliers < FEW_POINTS), patch)
            if (
                USUAL_SHARE * self.area < sighting.area < self.area / USUAL_SHARE
                and sighting.noise <= USUAL_NOISE * self.noise
            ):
                return sighting
        sighting = Sighting(refine(*start, True), patch)
        if sighting.inliers < SLIVER_POINTS and sighting.area < SLIVER_SHARE * self.area:
            raise FitError(f'hidden: only a sliver of {sighting.inliers:.0f} points is in view')
        if self.noise and sighting.noise > MOST_NOISE * self.noise + 0.02 * sighting.radius:
            raise FitError(
                f'the points scatter by {1e3 * sighting.noise:.0f} mm about the fit, but the '
                f"sensor's noise is {1e3 * self.noise:.0f} mm: they lie on something else"
            )
        axes = sighting.fit.semi_axes.tolist()
        _, at, beyond = count_rays(sweep, sighting.center, patch.time, axes)
        if beyond > 1 + MOST_THROUGH * (at + beyond):
            raise FitError(f'{beyond} of {at + beyond} rays pass through the fitted shape')
        return sighting

    def absorb(self, sighting: Sighting, stamp: float) -> None:
        time, self.window = sighting.patch.time, sighting.patch.window
        self.pool.absorb(sighting.fit)
        self.sees, self.phase, self.last_seen = True, time - stamp, time
        self.inliers = sighting.inliers
        self.fading = sighting.area < FADING_SHARE * self.area
        self.area = max(sighting.area, MEMORY * self.area)
        self.noise = max(sighting.noise, MEMORY * self.noise)
        self.surprise = (self.surprise + sighting.offset) / 2

    def miss(self) -> None:
        self.sees, self.fading, self.window = False, False, NO_WINDOW


def check_size(fit: Fit, estimate: Estimate) -> None:
    """Refuse a fit whose estimated size is not the track's: it has taken in something else."""
    for axis, known in enumerate(estimate.mean[6:-3]):
        found = fit.semi_axes.item(axis)
        excess = abs(found - known) - SIZE_PLAY * known
        if excess > 0:
            variance = fit.covariance[3 + axis, 3 + axis] + estimate.covariance[6 + axis, 6 + axis]
            if excess > SIZE_DEVIATIONS * math.sqrt(variance):
                raise FitError(
                    f"the fit's size is {found:.3f} m, but the target's is {known:.3f} m"
                )


def count_rays(
    sweep: Sweep, center: list[float], time: float, semi_axes: list[float]
) -> tuple[int, int, int]:
    """Count the rays at a target's core that end before it, at it and beyond it."""
    return sweep.count_rays(center, time, CORE * semi_axes[0], DEPTH * semi_axes[-1])
