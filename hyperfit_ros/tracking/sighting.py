"""Fit a target in its gate, and decide whether the fit really is that target."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, NoisePool, refine
from hyperfit_ros.tracking.motion import Measurement
from hyperfit_ros.tracking.sweep import NO_WINDOW, Patch, Sweep, Window
from hyperfit_ros.tracking.target import Target

# A fit skips the costly checks only if it is much like the sensor's last ones: it has
USUAL_SHARE = 0.65  # this share of their points or more, and no more than its inverse,
USUAL_NOISE = 1.6  # and has at most this multiple of their noise.
AREA_MEMORY = 0.95
"""Per sighting. A target that is covered slowly must not make its remainder look usual."""
FADING_SHARE = 0.8
CENTRAL = 0.5
"""Radii from its gate's centre within which a fit has all of its points, and some beyond."""
MOST_SPREAD = 0.2
"""Radii. A fit that starts more blurred than this takes the target for clutter."""
MOST_NOISE = 2.5
"""Multiple of the sensor's noise past which the points lie on some other shape."""
CORE = 0.7
"""Radii from the centre within which no ray can pass a solid target, whatever its width."""
MOST_THROUGH = 0.25
"""Share of the unhidden rays in the core that may pass all the same, as stray returns do."""


@dataclass
class View:
    """What one sensor has learnt about one target."""

    pool: NoisePool = field(default_factory=NoisePool)
    window: Window = NO_WINDOW
    offset: float | None = None
    """When in its sweep the sensor last saw the target."""
    area: float = 0.0
    """Inliers times squared range, at its recent peak."""
    noise: float = math.inf
    fading: bool = False
    """Whether the last cloud showed only part of the target."""
    misses: int = 1
    """Clouds in a row without the target."""
    last_seen: float = -math.inf

    def absorb(self, fit: Fit, patch: Patch, stamp: float) -> None:
        self.pool.absorb(fit)
        self.window, self.offset = patch.window, patch.time - stamp
        area = _area(fit, patch)
        self.fading = area < FADING_SHARE * self.area
        self.area = max(area, AREA_MEMORY * self.area)
        self.noise = fit.sigma_range
        self.misses, self.last_seen = 0, max(self.last_seen, patch.time)


def measure(
    target: Target,
    shape: float | np.ndarray,
    patch: Patch,
    spread: float,
    view: View,
    sweep: Sweep,
    trusting: bool,
) -> Fit:
    """Fit the patch, starting from its centre. Raises FitError unless the fit can be believed."""
    size = target.size
    spread = min(spread, MOST_SPREAD * size.smallest)
    arguments = (patch.points, patch.origin, size, patch.center, shape, spread, view.pool)
    if trusting and not view.misses:
        fit = refine(*arguments, False)
        if _is_usual(fit, patch, view):
            return fit
    fit = refine(*arguments, True)
    if fit.sigma_range > MOST_NOISE * view.noise + 0.02 * size.smallest:
        raise FitError(
            f'the points scatter by {1e3 * fit.sigma_range:.0f} mm about the fit, but the '
            f"sensor's noise is {1e3 * view.noise:.0f} mm: they lie on something else"
        )
    _, within, beyond = count_rays(sweep, patch, fit.center, fit.semi_axes.tolist())
    if beyond > 1 + MOST_THROUGH * (within + beyond):
        raise FitError(f'{beyond} of {within + beyond} rays pass through the fitted shape')
    return fit


def count_rays(
    sweep: Sweep, patch: Patch, center: np.ndarray, semi_axes: list[float]
) -> tuple[int, int, int]:
    """Count the rays at a target's core that end before it, at it and beyond it."""
    return sweep.count_rays(patch, center, CORE * min(semi_axes), 1.5 * max(semi_axes))


def as_measurement(target: Target, fit: Fit, time: float) -> Measurement:
    if target.size.known:
        return Measurement(time, fit.center, fit.covariance)
    size = fit.semi_axes[:1] if target.size.is_sphere else fit.semi_axes
    return Measurement(time, np.concatenate((fit.center, size)), fit.covariance)


def _area(fit: Fit, patch: Patch) -> float:
    return fit.inliers * math.dist(patch.center.tolist(), patch.origin.tolist()) ** 2


def is_central(fit: Fit, patch: Patch) -> bool:
    offset = math.dist(fit.center.tolist(), patch.center.tolist())
    return offset < CENTRAL * fit.semi_axes.item(0)


def _is_usual(fit: Fit, patch: Patch, view: View) -> bool:
    return (
        USUAL_SHARE * view.area < _area(fit, patch) < view.area / USUAL_SHARE
        and fit.sigma_range <= USUAL_NOISE * view.noise
    )
