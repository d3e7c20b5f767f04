"""Fit one model to a run, and judge whether the run supports it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage, spells, uncertainty
from hyperfit_ros.calibration.magnetometer.surface import Surface, fit_surface, thinnest_slab
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES, evenly, moving_rows
from hyperfit_ros.errors import FitError

# Scatter, in radii, past which a shell is a cloud. A ring is smaller than the field, and wobbles.
MAX_NOISE = {'full': 0.16, 'offset': 0.14, 'planar': 0.26}
# Installations reach 2.25. Far longer ellipsoids are fits to two rings or to a disturbance.
MAX_AXIS_RATIO = 3.6
# Thickness of the thinnest slab of directions: 0.10 for a 60° cap or a band of ±15°.
MIN_DEPTH = 0.085
# See `uncertainty.leverage`. A hemisphere has 20, and half a ring about as much.
MAX_LEVERAGE = {'full': 60.0, 'offset': 15.0, 'planar': 12.0}
# Below this coverage even the side on which the centre lies is in doubt.
LEAST_COVERAGE = 0.09
# With more of the run disturbed, nothing says which part is the clean one.
MAX_DISTURBED = 0.36
_ROUNDS, _ROUND_SAMPLES = 5, 2000


class Refusal(FitError):
    """A model that the run does not support. The one that came furthest explains best."""

    SHAPELESS, UNCOVERED, IMPRECISE, CHANGED = range(4)

    def __init__(self, message: str, stage: int = 0, surface: Surface | None = None) -> None:
        super().__init__(message)
        self.stage = stage
        self.surface = surface


@dataclass(frozen=True, eq=False)
class Candidate:
    """A supported model. The masks are over `rows`, the samples left by thinning."""

    surface: Surface
    rows: np.ndarray
    disturbed: np.ndarray
    used: np.ndarray
    covariance: np.ndarray

    @property
    def error_deg(self) -> float:
        return float(np.degrees(uncertainty.direction_error(self.covariance)))


def examine(
    samples: np.ndarray, numbers: np.ndarray, start: np.ndarray, surface: Surface
) -> Candidate:
    """Refine a first `surface` through `start` on all samples, or raise FitError.

    `numbers` are the samples' rows in the user's log, for messages.
    """
    _require_shell(start, surface)
    rows = moving_rows(samples, surface)
    moving = samples[rows]
    disturbed = spells.disturbed(moving, surface)
    for _ in range(_ROUNDS):
        surface = _refit(evenly(moving[~disturbed], _ROUND_SAMPLES), surface)
        before, disturbed = disturbed, spells.disturbed(moving, surface)
        if np.mean(before != disturbed) < 0.005:
            break
    if len(moving) > _ROUND_SAMPLES or np.any(before != disturbed):
        surface = _refit(moving[~disturbed], surface)
    misfit = np.abs(surface.linearise(moving)[0])
    soft_iron = spells.MODEL_ERROR['offset'] if surface.model == 'offset' else 0
    used = ~disturbed & (misfit < spells.GLITCH_SCORE * max(surface.noise, soft_iron))

    _require_shell(start, surface)
    if used.sum() < max(MIN_SAMPLES, np.sum(~disturbed) / 2):
        raise Refusal('most samples lie on no common surface')
    directions = surface.locate(evenly(moving[used], _ROUND_SAMPLES))[0]
    if np.mean(disturbed) > MAX_DISTURBED:
        _require_coverage(surface.locate(evenly(moving, _ROUND_SAMPLES))[0], surface)
        first, last = numbers[rows[disturbed][[0, -1]]]
        size = np.sqrt(2) * np.quantile(misfit[disturbed], 0.75)
        raise Refusal(
            f'the field changed during the run: {np.mean(disturbed):.0%} of it, between rows '
            f'{first} and {last}, is disturbed by about {size:.0%} and inconsistent with the '
            'rest; keep motors and currents in one state, move away from iron, and record again',
            Refusal.CHANGED,
            surface,
        )
    _require_coverage(directions, surface)
    covariance = uncertainty.strain_covariance(moving[used], surface)
    return Candidate(surface, rows, disturbed, used, covariance)


def advice(directions: np.ndarray) -> str:
    """Say how to turn the sensor next."""
    if directions.shape[1] == 2:
        return 'turn through more full circles'
    return coverage.advice_from_gaps(directions)


def _refit(samples: np.ndarray, surface: Surface) -> Surface:
    if len(samples) < MIN_SAMPLES:
        raise Refusal('most samples lie on no common surface')
    return fit_surface(surface.model, samples, surface)


def _require_shell(samples: np.ndarray, surface: Surface) -> None:
    """Refuse a surface that runs through a filled cloud, such as the noise of a sensor at rest."""
    semi_axes = np.linalg.eigvalsh(surface.shape)
    lengths = surface.locate(samples)[1]
    # A few quantisation levels lie on a sphere exactly.
    steps = np.diff(np.sort(samples, axis=0), axis=0)
    if (
        surface.noise * surface.radius > MAX_NOISE[surface.model] * semi_axes[0]
        or semi_axes[-1] > MAX_AXIS_RATIO * semi_axes[0]
        or np.mean(lengths < 0.6) > 0.12
        or np.mean(np.abs(lengths - 1) < 0.3) < 0.4
        or surface.radius < 4 * steps[steps > 0].min()
    ):
        raise Refusal('the samples lie on no common surface')


def _require_coverage(directions: np.ndarray, surface: Surface) -> None:
    share = coverage.visited(directions).mean()
    flat = surface.model != 'planar' and _is_flat(directions)
    if flat or uncertainty.leverage(directions, surface) > MAX_LEVERAGE[surface.model]:
        kind = 'headings' if surface.model == 'planar' else 'directions'
        raise Refusal(
            f'too little coverage ({share:.0%} of all {kind}): {advice(directions)}',
            Refusal.UNCOVERED if share >= LEAST_COVERAGE else Refusal.SHAPELESS,
            surface,
        )


def _is_flat(directions: np.ndarray) -> bool:
    """Tell a ring or small cap, or the two close rings that a vertical step makes of one."""
    centred = directions - directions.mean(axis=0)
    heights = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if thinnest_slab(directions)[1][2] < MIN_DEPTH:
        return True
    # Kurtosis less squared skewness is 1 for two levels, and 1.5 for a sine.
    scores = heights / heights.std()
    return heights.std() < 0.45 and np.mean(scores**4) - np.mean(scores**3) ** 2 < 1.4
