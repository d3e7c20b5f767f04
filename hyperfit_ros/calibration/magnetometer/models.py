"""Fit one model to a run, and judge whether the run supports it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage, disturbances, uncertainty
from hyperfit_ros.calibration.magnetometer.iron_change import check_iron
from hyperfit_ros.calibration.magnetometer.surface import Surface, fit_surface, thinnest_slab
from hyperfit_ros.calibration.magnetometer.thinning import (
    MIN_SAMPLES,
    START_SAMPLES,
    evenly,
    moving_rows,
)
from hyperfit_ros.errors import FitError

# Noise, as a share of the radius, above which the samples fill a volume and lie on no surface.
# A ring gets more, since its radius is only the horizontal field and a vehicle wobbles.
MAX_NOISE = {'full': 0.16, 'offset': 0.14, 'planar': 0.26}
# A surface with less noise than this is accepted even with disturbed samples inside it.
SHARP_NOISE = 0.06
# Installations reach 2.25. Far longer ellipsoids are fits to two rings or to a disturbance.
MAX_AXIS_RATIO = 3.6
# Thickness of the thinnest slab of directions: 0.10 for a 60° cap or a band of ±15°.
MIN_DEPTH = 0.085
# See `uncertainty.leverage`. A hemisphere has 13, a 75° cap 25, and half a ring 15.
MAX_LEVERAGE = {'full': 45.0, 'offset': 15.0, 'planar': 12.0}
# Below this coverage even the side on which the centre lies is uncertain.
LEAST_COVERAGE = 0.09
# With more of the run disturbed, nothing says which part is the clean one.
MAX_DISTURBED = 0.36
# A misfit up to this share of the field is reported as a change of the field. A larger one may
# just as well come from a bad first fit, so other starts are still tried.
LARGEST_STEP = 0.6
# With more than this share of the run off a ring, the sensor may have turned about a second axis.
MAX_OFF_RING = 0.25
_ROUNDS, _ROUND_SAMPLES = 5, 2000


class UnsupportedModel(FitError):
    """A model that the run does not support.

    `stage` says how many checks it passed. The user is told of the model that passed the most.
    """

    SHAPELESS, UNCOVERED, IMPRECISE, CHANGED = range(4)

    def __init__(self, message: str, stage: int = 0, surface: Surface | None = None) -> None:
        super().__init__(message)
        self.stage = stage
        self.surface = surface


@dataclass(frozen=True, eq=False)
class SupportedModel:
    """A model that the run supports. The masks are over `rows`, the samples left by thinning."""

    surface: Surface
    rows: np.ndarray
    disturbed: np.ndarray
    used: np.ndarray
    covariance: np.ndarray

    @property
    def error_deg(self) -> float:
        return float(
            np.degrees(uncertainty.direction_error(self.covariance, len(self.surface.axes)))
        )


def examine(
    samples: np.ndarray, numbers: np.ndarray, start: np.ndarray, surface: Surface
) -> SupportedModel:
    """Refine a first `surface` through `start` on all samples, or raise FitError.

    `numbers` are the samples' rows in the user's log, for messages.
    """
    _require_shell(start, surface)
    rows = moving_rows(samples, surface)
    moving = samples[rows]
    disturbed = disturbances.disturbed(moving, surface)
    for _ in range(_ROUNDS):
        earlier, before = surface, disturbed
        surface = _refit(evenly(moving[~disturbed], _ROUND_SAMPLES), surface)
        if not disturbed.any() and surface.is_close_to(earlier):
            break
        disturbed = disturbances.disturbed(moving, surface)
        if np.mean(before != disturbed) < 0.005:
            break
    if len(moving) > _ROUND_SAMPLES or np.any(before != disturbed):
        surface = _refit(moving[~disturbed], surface)
    misfit = np.abs(surface.linearise(moving)[0])
    soft_iron = disturbances.MODEL_ERROR['offset'] if surface.model == 'offset' else 0
    used = ~disturbed & (misfit < disturbances.GLITCH_SCORE * max(surface.noise, soft_iron))

    _require_shell(start, surface)
    if used.sum() < max(MIN_SAMPLES, np.sum(~disturbed) / 2):
        raise UnsupportedModel('most samples lie on no common surface')
    share = np.mean(disturbed)
    if surface.model == 'planar' and _leaves_the_ring(moving, disturbed, surface):
        raise UnsupportedModel('the sensor turned about a second axis')
    if share > MAX_DISTURBED:
        everywhere = surface.locate(evenly(moving, _ROUND_SAMPLES))[0]
        # A sphere also misfits where there is soft iron, which only more coverage can tell.
        if surface.model == 'offset' or not _is_covered(everywhere, surface):
            raise _uncovered(everywhere, surface)
        raise changed_field(float(share), numbers[rows[disturbed]], misfit[disturbed], surface)
    directions = surface.locate(evenly(moving[used], _ROUND_SAMPLES))[0]
    if not _is_covered(directions, surface, suspect=share > 0.02):
        raise _uncovered(directions, surface)
    if disturbed.any():
        directions, lengths = surface.locate(moving)
        check_iron(directions * lengths[:, None], numbers[rows], disturbed)
    covariance = uncertainty.parameter_covariance(moving[used], surface)
    return SupportedModel(surface, rows, disturbed, used, covariance)


def changed_field(
    share: float, numbers: np.ndarray, misfit: np.ndarray, surface: Surface | None = None
) -> UnsupportedModel:
    """Return the refusal of a run with so large a share disturbed: these rows, with this misfit."""
    size = np.sqrt(2) * np.quantile(np.abs(misfit), 0.75)
    return UnsupportedModel(
        f'the field changed during the run: {share:.0%} of it, between rows {numbers[0]} and '
        f'{numbers[-1]}, is disturbed by about {size:.0%} and inconsistent with the rest; the iron '
        'changed, or motors or steel were near: log the current or keep it steady, and try again',
        UnsupportedModel.CHANGED if size < LARGEST_STEP else UnsupportedModel.IMPRECISE,
        surface,
    )


def advice(directions: np.ndarray) -> str:
    """Say how to turn the sensor next."""
    if directions.shape[1] == 2:
        return 'turn through more full circles'
    return coverage.advice_from_gaps(directions)


def _refit(samples: np.ndarray, surface: Surface) -> Surface:
    if len(samples) < MIN_SAMPLES:
        raise UnsupportedModel('most samples lie on no common surface')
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
        or np.mean(lengths < 0.6) > (0.12 if surface.noise > SHARP_NOISE else MAX_DISTURBED)
        or np.mean(np.abs(lengths - 1) < 0.3) < 0.4
        or surface.radius < 4 * steps[steps > 0].min()
    ):
        raise UnsupportedModel('the samples lie on no common surface')


def _leaves_the_ring(samples: np.ndarray, disturbed: np.ndarray, ring: Surface) -> bool:
    """Tell whether what a ring takes for disturbed is the sensor turning some other way."""
    if np.mean(disturbed) < 0.05 or disturbed.sum() < MIN_SAMPLES:
        return False
    misfits = evenly(samples[disturbed], START_SAMPLES)
    if np.mean(disturbed) > MAX_OFF_RING:
        # So many count as a disturbance only if they form the same ring, shifted by a step.
        mean, _, axes = thinnest_slab(misfits)
        lengths = ring.locate(misfits - mean + ring.center)[1]
        inner, outer = np.quantile(lengths, [0.15, 0.85])
        slack = 0.2 + ring.noise
        return abs(axes[2] @ ring.normal) < 0.95 or inner < 1 - slack or outer > 1 + slack
    # An added field keeps one height. A turn sweeps through many, on one sphere with the ring.
    heights = (samples - ring.center) @ ring.normal / ring.radius
    sweeps = [
        np.abs(heights[a:b] - np.median(heights[a:b])) for a, b in disturbances.runs(disturbed)
    ]
    if np.median(np.concatenate(sweeps)) < 0.05 + ring.noise:
        return False
    heights = evenly(heights[disturbed], START_SAMPLES)
    with np.errstate(all='ignore'):
        squares = ring.locate(misfits)[1] ** 2 + heights**2
        rise = np.median((squares - 1) / (2 * heights))  # the sphere's centre above the ring's
    ratios = (squares - 2 * rise * heights + rise**2) / (1 + rise**2)
    return bool(np.mean(np.abs(ratios - 1) < 0.4) > 0.7)


def _is_covered(directions: np.ndarray, surface: Surface, suspect: bool = False) -> bool:
    """Tell whether the directions fix the model. A `suspect` run has had disturbances."""
    limit = MAX_LEVERAGE[surface.model]
    if surface.model == 'full':
        # A fit stretches to reach an undetected disturbance, so a long one needs more coverage.
        limit /= np.linalg.cond(surface.shape) * (1.8 if suspect else 1)
    if surface.model != 'planar' and _is_flat(directions):
        return False
    return uncertainty.leverage(directions, surface) <= limit


def _uncovered(directions: np.ndarray, surface: Surface) -> UnsupportedModel:
    share = coverage.visited(directions).mean()
    kind = 'headings' if surface.model == 'planar' else 'directions'
    return UnsupportedModel(
        f'too little coverage ({share:.0%} of all {kind}): {advice(directions)}',
        UnsupportedModel.UNCOVERED if share >= LEAST_COVERAGE else UnsupportedModel.SHAPELESS,
        surface,
    )


def _is_flat(directions: np.ndarray) -> bool:
    """Tell a ring or small cap, or the two close rings that a vertical step makes of one."""
    if coverage.visited(directions).mean() > 0.5:
        return False
    centred = directions - directions.mean(axis=0)
    heights = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if thinnest_slab(directions)[1][2] < MIN_DEPTH:
        return True
    # Kurtosis less squared skewness is 1 for two levels, and 1.5 for a sine.
    scores = heights / heights.std()
    return heights.std() < 0.45 and np.mean(scores**4) - np.mean(scores**3) ** 2 < 1.4
