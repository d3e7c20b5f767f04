"""Search for the best model that a run supports, or for the best reason why there is none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from hyperfit_ros.calibration.magnetometer import coverage
from hyperfit_ros.calibration.magnetometer.iron_change import IronChanged
from hyperfit_ros.calibration.magnetometer.models import (
    SupportedModel,
    UnsupportedModel,
    advice,
    examine,
)
from hyperfit_ros.calibration.magnetometer.result import MODELS, MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.surface import fit_surface, thinnest_slab
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES, evenly, starting_sets
from hyperfit_ros.errors import FitError

# A model whose expected direction error is below this is taken without trying the others.
GOOD_ERROR_DEG = 1.5
# A model whose expected direction error is above this is refused.
MAX_ERROR_DEG = 5.0
# The share of the samples that a ring holds if nothing else was tried in the run.
WHOLE_RING = 0.9


def choose(
    samples: np.ndarray, numbers: np.ndarray, init: MagnetometerCalibration | None = None
) -> SupportedModel:
    """Return the best supported model, at the first size of field that has one."""
    refusals: list[UnsupportedModel] = []
    starts = []
    for start in starting_sets(samples):
        starts.append(start)
        if init and init.surface and init.surface.fit and init.model == 'full':
            with suppress(FitError):
                warm = examine(samples, numbers, start, fit_surface('full', start, init.surface))
                if warm.error_deg <= GOOD_ERROR_DEG:
                    return warm
        candidates: list[SupportedModel] = []
        for part, models in _attempts(start):
            candidates += _candidates(samples, numbers, part, models, refusals)
            found = {candidate.surface.model for candidate in candidates}
            # A ring that leaves many samples out may have outvoted a tumble, which is tried next.
            outvoted = part is start and all(
                len(each.rows[each.used]) < WHOLE_RING * len(each.rows) for each in candidates
            )
            if 'full' in found or ('planar' in found and not outvoted):
                break
            if any(refusal.stage == UnsupportedModel.CHANGED for refusal in refusals):
                break
        if candidates:
            try:
                return require_precision(min(candidates, key=_rank), samples)
            except UnsupportedModel as refusal:
                refusals.append(refusal)
    raise _explain(refusals, starts[0] if starts else samples)


def require_precision(best: SupportedModel, samples: np.ndarray) -> SupportedModel:
    """Return the model, or refuse it for its expected error."""
    if best.error_deg <= MAX_ERROR_DEG:
        return best
    directions = best.surface.locate(samples[best.rows[best.used]])[0]
    raise UnsupportedModel(
        f'too little coverage for this noise: directions would be off by about '
        f'{best.error_deg:.0f}°; {advice(directions)}',
        UnsupportedModel.IMPRECISE,
        best.surface,
    )


def _rank(candidate: SupportedModel) -> tuple[bool, float]:
    """A good full model comes first: a ring's error speaks of its own plane alone."""
    error = candidate.error_deg
    return not (candidate.surface.model == 'full' and error <= GOOD_ERROR_DEG), error


def _attempts(start: np.ndarray) -> Iterator[tuple[np.ndarray, Iterable[str]]]:
    """Yield samples for a first fit, with the models to try: the whole run, then parts."""
    yield start, MODELS
    if len(start) < 3 * MIN_SAMPLES:
        return
    # After many level circles, a robust fit takes a short tumble for outliers. So thin the level
    # samples to as many as the others, and fit a sphere first, to start the ellipsoid from.
    mean, _, axes = thinnest_slab(start)
    by_height = np.argsort(np.abs((start - mean) @ axes[2]))
    flat, rest = np.split(by_height, [len(start) * 4 // 5])
    yield start[np.r_[rest, evenly(np.sort(flat), len(rest))]], ['offset', 'full']
    # A step in the offset gives two rings, which no one ring fits. Each end of the run has one.
    yield start[: len(start) * 2 // 5], ['planar']
    yield start[len(start) * 3 // 5 :], ['planar']


def _candidates(
    samples: np.ndarray,
    numbers: np.ndarray,
    start: np.ndarray,
    models: Iterable[str],
    refusals: list[UnsupportedModel],
) -> Iterator[SupportedModel]:
    """Yield the models that the run supports, and note why it does not support the others."""
    sphere = None
    for model in models if np.ptp(start, axis=0).all() else ['planar']:
        try:
            if model == 'planar':
                _require_flat(start)
            surface = fit_surface(model, start, sphere if model == 'full' else None)
            sphere = surface if model == 'offset' else None
            candidate = examine(samples, numbers, start, surface)
        except UnsupportedModel as refusal:
            refusals.append(refusal)
            if refusal.stage == UnsupportedModel.CHANGED:
                return
        except IronChanged:
            raise
        except FitError:
            continue  # The fit's own reasons speak of shapes, not of how to turn a sensor.
        else:
            yield candidate
            if candidate.error_deg <= GOOD_ERROR_DEG:
                return


def _require_flat(samples: np.ndarray) -> None:
    """Refuse a ring model for samples that are a wide band, or several arcs."""
    spread = thinnest_slab(samples)[1]
    if spread[2] > 0.25 * spread[1]:
        raise UnsupportedModel('the samples lie in no plane')


def _explain(refusals: list[UnsupportedModel], samples: np.ndarray) -> UnsupportedModel:
    """Pick the refusal that helps most, or describe the samples if no model came close."""
    close = [refusal for refusal in refusals if refusal.stage > UnsupportedModel.SHAPELESS]
    if close:
        # In a tie take the simpler model, whose centre is the more reliable.
        return max(reversed(close), key=lambda refusal: refusal.stage)
    _, spread, axes = thinnest_slab(samples)
    if spread[2] < 0.2 * spread[0] and np.ptp(samples, axis=0).all():
        way = coverage.advice_from_plane(axes[2])
        return UnsupportedModel(
            f'too little coverage: the samples form a small patch or arc; {way}'
        )
    return UnsupportedModel(
        'the samples lie on no ellipsoid or ring: the sensor was stationary or hardly turned, or '
        'the field kept changing; turn it through full circles about its x, y and z axes'
    )
