"""From a log to the richest calibration that it supports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer import coverage, spells, uncertainty, units
from hyperfit_ros.calibration.magnetometer.models import Candidate, Refusal, advice, examine
from hyperfit_ros.calibration.magnetometer.result import MODELS, MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.surface import fit_surface, thinnest_slab
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES, evenly, starting_sets
from hyperfit_ros.errors import FitError
from hyperfit_ros.limits import MAX_MAGNETOMETER_SAMPLES

# Expected direction errors. A full model within the first needs no rival; none passes the second.
GOOD_ERROR_DEG = 1.5
MAX_ERROR_DEG = 5.0


def calibrate_magnetometer(
    samples: ArrayLike,
    *,
    field_strength: float | None = None,
    init: MagnetometerCalibration | None = None,
) -> MagnetometerCalibration:
    """Calibrate hard and soft iron from raw samples in time order, (n, 3) or (n, 2), in any unit.

    `field_strength` scales the result to the local field; without it the matrix has
    determinant 1. `init` is an earlier result of the same run, to start from.
    Raises FitError, with the way to turn, if the samples determine no calibration.
    """
    if field_strength is not None and not 0 < field_strength < np.inf:
        raise ValueError(f'expected a positive field_strength, got {field_strength}')
    raw = _as_samples(samples)
    # Drivers send zeros for a failed read, and repeat a reading until there is a new one.
    valid = np.isfinite(raw).all(axis=1) & raw.any(axis=1)
    numbers = np.flatnonzero(valid)
    numbers = numbers[np.diff(raw[numbers], axis=0, prepend=np.nan).any(axis=1)]
    if len(numbers) < MIN_SAMPLES:
        raise Refusal(
            f'too few samples: {len(numbers)} distinct readings in {len(raw)} rows, and at least '
            f'{MIN_SAMPLES} are needed; turn the sensor about all three axes while recording'
        )
    fresh = raw[numbers]
    best = _choose(fresh, numbers, init)
    counts = {
        'used': int(best.used.sum()),
        'invalid': int(np.sum(~valid)),
        'repeated': int(valid.sum()) - len(fresh),
        'thinned': len(fresh) - len(best.rows),
        'disturbed': int(best.disturbed.sum()),
        'glitches': int(np.sum(~best.used & ~best.disturbed)),
    }
    if field_strength is not None and best.surface.model != 'planar' and np.any(fresh % 1):
        units.check_field_strength(field_strength, best.surface.radius)
    return _calibration(best, fresh[best.rows], numbers[best.rows], counts, field_strength)


def _as_samples(samples: ArrayLike) -> np.ndarray:
    raw = np.asarray(samples)
    if raw.size == 0:
        return np.zeros((0, 3))
    if raw.ndim != 2 or raw.shape[1] not in (2, 3):
        raise ValueError(f'expected samples of shape (n, 3) or (n, 2), got {raw.shape}')
    if len(raw) > MAX_MAGNETOMETER_SAMPLES:
        raise FitError(f'{len(raw):,} samples are over the limit of {MAX_MAGNETOMETER_SAMPLES:,}')
    padded = np.zeros((len(raw), 3))
    padded[:, : raw.shape[1]] = raw
    if np.isnan(padded[:, 2]).all():  # How a MagneticField message marks a two-axis sensor.
        padded[:, 2] = 0
    padded[~(np.abs(padded) < 1e100)] = np.nan  # Garbage that would overflow when squared.
    return padded


def _choose(
    samples: np.ndarray, numbers: np.ndarray, init: MagnetometerCalibration | None
) -> Candidate:
    """Return the best supported model, at the first size of field that has one."""
    refusals: list[Refusal] = []
    starts = []
    for start in starting_sets(samples):
        starts.append(start)
        if init and init.surface and init.model == 'full':
            with suppress(FitError):
                warm = examine(samples, numbers, start, fit_surface('full', start, init.surface))
                if warm.error_deg <= GOOD_ERROR_DEG:
                    return warm
        for part, models in _attempts(start):
            candidates = list(_candidates(samples, numbers, part, models, refusals))
            if candidates or any(refusal.stage == Refusal.CHANGED for refusal in refusals):
                break
        if candidates:
            best = min(candidates, key=lambda candidate: candidate.error_deg)
            if best.error_deg <= MAX_ERROR_DEG:
                return best
            directions = best.surface.locate(samples[best.rows[best.used]])[0]
            message = (
                f'too little coverage for this noise: directions would be off by about '
                f'{best.error_deg:.0f}°; {advice(directions)}'
            )
            refusals.append(Refusal(message, Refusal.IMPRECISE, best.surface))
    raise _explain(refusals, starts[0] if starts else samples)


def _attempts(start: np.ndarray) -> Iterator[tuple[np.ndarray, Iterable[str]]]:
    """Yield samples for a first fit, with the models to try: all, then telling parts."""
    yield start, MODELS
    if len(start) < 3 * MIN_SAMPLES:
        return
    # Many circles on a table outvote a short tumble.
    mean, _, axes = thinnest_slab(start)
    by_height = np.argsort(np.abs((start - mean) @ axes[2]))
    flat, rest = np.split(by_height, [len(start) * 4 // 5])
    yield start[np.r_[rest, evenly(np.sort(flat), len(rest))]], ['full', 'offset']
    # Two shifted rings hide each other, but the start or the end of the run shows one.
    yield start[: len(start) * 2 // 5], ['planar']
    yield start[len(start) * 3 // 5 :], ['planar']


def _candidates(
    samples: np.ndarray,
    numbers: np.ndarray,
    start: np.ndarray,
    models: Iterable[str],
    refusals: list[Refusal],
) -> Iterator[Candidate]:
    """Yield the models that the run supports, and note why it does not support the others."""
    for model in models if np.ptp(start, axis=0).all() else ['planar']:
        try:
            if model == 'planar':
                _require_flat(start)
            candidate = examine(samples, numbers, start, fit_surface(model, start))
        except Refusal as refusal:
            refusals.append(refusal)
            if refusal.stage == Refusal.CHANGED:
                return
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
        raise Refusal('the samples lie in no plane')


def _explain(refusals: list[Refusal], samples: np.ndarray) -> Refusal:
    """Pick the refusal that helps most, or describe the samples if no model came close."""
    close = [refusal for refusal in refusals if refusal.stage > Refusal.SHAPELESS]
    if close:
        # Of equals take the simpler model, whose centre is the more reliable.
        return max(reversed(close), key=lambda refusal: refusal.stage)
    _, spread, axes = thinnest_slab(samples)
    if spread[2] < 0.2 * spread[0] and np.ptp(samples, axis=0).all():
        way = coverage.advice_from_plane(axes[2])
        return Refusal(f'too little coverage: the samples form a small patch or arc; {way}')
    return Refusal(
        'the samples lie on no ellipsoid or ring: the sensor was stationary or hardly turned, or '
        'the field kept changing; turn it through full circles about its x, y and z axes'
    )


def _calibration(
    best: Candidate,
    samples: np.ndarray,
    numbers: np.ndarray,
    counts: dict[str, int],
    field_strength: float | None,
) -> MagnetometerCalibration:
    surface, used = best.surface, samples[best.used]
    directions, lengths = surface.locate(used)
    offset, axis, gain, warnings = surface.center, None, None, []
    matrix = surface.axes.T @ np.linalg.inv(surface.shape / surface.radius) @ surface.axes
    if surface.model == 'planar':
        axis = surface.normal
        offset = offset - axis * (offset @ axis)
        matrix += np.outer(axis, axis)
        warnings.append('the sensor turned about one axis only: headings hold while it stays level')
        if field_strength is not None:
            warnings.append('the field strength was not used: only its horizontal part was seen')
    elif field_strength is not None:
        gain = field_strength / surface.radius
    if surface.model == 'offset':
        matrix = np.eye(3)
        warnings.append(f'too little coverage for soft iron: {advice(directions)}')
    elif best.error_deg > GOOD_ERROR_DEG:
        warnings.append(f'the calibration is rough: {advice(directions)}')
    runs = spells.runs(best.disturbed)
    if len(runs):
        warnings.append(
            f'the field was disturbed during {best.disturbed.mean():.0%} of the run, '
            'which was left out'
        )
    return MagnetometerCalibration(
        model=surface.model,
        offset=offset,
        matrix=(matrix + matrix.T) / 2 * (gain or 1.0),
        field_strength=float(field_strength if gain and field_strength else surface.radius),
        covariance=uncertainty.calibration_covariance(best.covariance, used, surface, gain),
        unobserved_axis=axis,
        direction_error_deg=best.error_deg,
        norm_spread=float(lengths.std()),
        coverage=float(coverage.visited(directions).mean()),
        counts=counts,
        disturbed=tuple((int(numbers[a]), int(numbers[b - 1])) for a, b in runs),
        warnings=tuple(warnings),
        used=numbers[best.used],
        surface=surface,
    )
