"""The slow half of the sequential EM: an information filter on a sensor's systematic errors.

Each sample is one fit's quadratic log-likelihood. The target's place and size are integrated out,
and so is whatever the rings and the beam did in that scan alone. What remains is added to the
information of the model's state. The size is left free even if it was given, so that a wrong one
cannot pass into the model.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hyperfit_ros.fitting.beam.offset_sizes import infer_variance
from hyperfit_ros.fitting.beam.state import BIAS, RIM
from hyperfit_ros.jit import Array
from hyperfit_ros.sensors.lidar import (
    BEAM_TERMS,
    ELEVATION,
    FOOTPRINT_OF_RIM,
    FOOTPRINT_VARIANCE,
    PARAMETER_OF_TERM,
    RANGE,
    RIM_ANGLE,
)
from hyperfit_ros.sensors.lidar_model import LidarModel, posterior_covariance

_KINDS = [0, 0, 1]
"""Both of a ring's angles have one jitter, and its range another."""
_FIRST_JITTER, _LEAST_JITTER = 0.3, 0.02
"""Shares of the offsets that a first scan expects. Real rings vary by 3 mm of 7."""
_SPREAD_WIDTH, _JITTER_WIDTH = 0.7, 0.3
"""The widths, in their logarithms, of the priors on the offsets' size and on a change of jitter."""
_GRAZING, _MOST_GRAZING = np.array([0.0, 2.0, 1.6]), 0.2
"""A ring that grazes the top or the bottom of a target is where a seat or a hand touches it, and
where a beam is modelled worst. Its jitter grows by so many range jitters times its squared slope,
up to so many radii."""
_MEMORY = 3000.0
"""Samples after which what is known has faded to 1/e, so that the model follows a slow drift."""
_SETTLED = 24
"""Samples before which a model is itself too unsure to show a change."""
_DRIFT, _CHANGED, _WILD = 0.5, 2.5, 9.0
"""The share of the offsets' size by which they may drift, and the mean squared deviation from
them beyond which samples are another sensor's. No one ring counts for more than the third, here or
in the estimate of their size."""


class Evidence(NamedTuple):
    """The log-likelihood gᵀd - dᵀΛd / 2 of a change d in the model's state."""

    information: Array
    gradient: Array
    visits: Array


def learn(model: LidarModel, samples: Array) -> tuple[LidarModel, bool]:
    """Return the model after samples that were taken with it, and whether it began anew."""
    before = model
    if not model.scans:
        model = _first_guess(model, samples[0])
    jitter = samples['jitter'] if before.scans else (model.jitter * samples['units'][:, 1:]) ** 2
    evidence = _evidence(samples, jitter, len(model.elevations))
    gradient = evidence.gradient + evidence.information @ model.state
    changed = model.scans >= _SETTLED and _has_changed(model, evidence)
    if changed:
        blank = np.zeros_like(model.state)
        model = replace(model, scans=0, visits=0 * model.visits, state=blank)
        model = _first_guess(replace(model, information=np.diag(blank)), samples[-1])
    kept = np.exp(-samples['weight'].sum() / _MEMORY)
    gradient += kept * (model.information @ model.state + model.state / model.prior_variances)
    learned = replace(
        model,
        scans=model.scans + len(samples),
        visits=model.visits + evidence.visits,
        information=kept * model.information + evidence.information,
        spreads=_spreads(model),
        jitter=_jitter(model, samples),
    )
    covariance = posterior_covariance(learned.information, learned.prior_variances)
    learned = replace(learned, state=_feasible(covariance @ gradient, covariance))
    vars(learned)['covariance'] = covariance  # spares a second inversion
    return learned, changed


def _feasible(state: Array, covariance: Array) -> Array:
    """Return the likeliest state whose beam has no negative variance."""
    least = -((FOOTPRINT_OF_RIM * max(state[RIM_ANGLE], 0.0)) ** 2)
    column, lack = covariance[FOOTPRINT_VARIANCE], max(least - state[FOOTPRINT_VARIANCE], 0.0)
    return state + lack * column / column[FOOTPRINT_VARIANCE]


def _first_guess(model: LidarModel, sample: Array) -> LidarModel:
    """Take the sizes of the errors from one fit."""
    sizes = np.sqrt(sample['jitter']) / sample['units'][1:]
    usual = model.usual if model.usual.any() else sample['usual'] / sample['units'][1:]
    spreads = np.concatenate([sample['beam']['spreads'], sizes[_KINDS]])
    return replace(model, usual=usual, spreads=spreads, jitter=_FIRST_JITTER * usual)


def _evidence(samples: Array, jitter: Array, rings: int) -> Evidence:
    size = BEAM_TERMS + 3 * rings
    total = Evidence(np.zeros((size, size)), np.zeros(size), np.zeros(rings, int))
    for n in set(samples['parameters'].tolist()):
        _add_evidence(total, samples, jitter, np.flatnonzero(samples['parameters'] == n), n)
    return total


def _add_evidence(total: Evidence, samples: Array, jitter: Array, chosen: Array, n: int) -> None:
    """Add the samples whose fits have n parameters. The symbols are those of `ring_offsets.py`."""

    def of(name: str) -> Array:
        return samples[name][chosen]

    # The last of these rows is the gradient's. The noise and the blur stay as they were fitted.
    rows = np.array([*range(n - BIAS - 1), *range(n - BIAS - 1 + RIM, n + 1)])
    own = np.tril(of('unreduced')[:, rows[:, None], rows[:-1]])
    own[:, :-1] += np.tril(own[:, :-1], -1).swapaxes(1, 2)

    # Rings. With the jitter's covariance T, each of H, B and g becomes (I + H T)⁻¹ times itself.
    sample, slot = np.nonzero(np.arange(of('count').max()) < of('count')[:, None])
    sums = samples['rings'][chosen[sample], slot, : 3 + n + 1][:, [0, 1, 2, *(3 + rows)]]
    sums, jitter = sums.swapaxes(1, 2), jitter[chosen[sample]][:, _KINDS]
    slopes = sums[:, ELEVATION, ELEVATION] / (sums[:, RANGE, RANGE] + 1e-9)
    grazing = jitter[:, RANGE:] * (_GRAZING * slopes[:, None]) ** 2
    jitter = jitter + np.minimum(grazing, _MOST_GRAZING**2)
    damped = np.linalg.solve(np.eye(3) + sums[..., :3] * jitter[:, None], sums)
    np.subtract.at(
        own, sample, (sums[..., 3:] * jitter[..., None]).swapaxes(1, 2) @ damped[..., 3:-1]
    )
    units, weights = of('units')[sample], of('weight')
    ring = of('first')[sample] + slot
    states = BEAM_TERMS + 3 * ring[:, None] + np.arange(3)
    damped *= units[..., None]
    weighted = damped * weights[sample, None, None]
    cells = states[..., None], states[:, None]
    np.add.at(total.information, cells, weighted[..., :3] * units[:, None])
    np.add.at(total.gradient, states, weighted[..., -1])
    total.visits[:] += np.bincount(ring, minlength=len(total.visits))
    used, columns = np.unique([*range(BEAM_TERMS), *states.flat], return_inverse=True)
    shared = np.zeros((len(chosen), len(used), len(rows) - 1))
    shared[sample[:, None], columns[BEAM_TERMS:].reshape(-1, 3)] = damped[..., 3:-1]

    # The beam. This scan's rim, footprint and bias lie about what the model's terms predict.
    beam = of('beam')
    predicts = beam['units'][..., None] * np.eye(3)[list(PARAMETER_OF_TERM)]
    precisions, away = beam['precisions'], beam['at'] - beam['learned']
    pulls = predicts * precisions[:, None]
    own[:, [-4, -3, -2], [-3, -2, -1]] += precisions
    own[:, -1, -3:] -= precisions * away
    shared[:, :BEAM_TERMS, -3:] = -pulls
    total.information[:BEAM_TERMS, :BEAM_TERMS] += np.einsum('s,sik,sjk', weights, pulls, predicts)
    total.gradient[:BEAM_TERMS] += np.einsum('s,sik,sk', weights, pulls, away)

    # The fit's own parameters, by a Schur complement.
    response = shared @ np.linalg.inv(own[:, :-1]) * weights[:, None, None]
    total.information[np.ix_(used, used)] -= np.tensordot(response, shared, ([0, 2], [0, 2]))
    total.gradient[used] -= np.einsum('sik,sk->i', response, own[:, -1])


def _has_changed(model: LidarModel, evidence: Evidence) -> bool:
    """Tell whether the rings, each taken alone, lie further from the model than they could."""
    used = np.flatnonzero(evidence.information.diagonal())
    information = evidence.information[np.ix_(used, used)]
    sizes = np.maximum(model.spreads[BEAM_TERMS:], _DRIFT * model.usual[_KINDS])
    drift = np.append(model.spreads[:BEAM_TERMS], np.tile(_DRIFT * sizes, len(model.visits)))
    kinds = np.where(used < BEAM_TERMS, 3, (used - BEAM_TERMS) % 3)
    unknown = model.covariance[np.ix_(used, used)] + np.diag(drift[used] ** 2)
    signal = ((information @ unknown) * information).sum(axis=1)
    variances = signal + information.diagonal()  # of the gradient, if nothing has changed
    shown = signal / variances  # 1 for a ring that is well seen
    squares = np.bincount(
        kinds, shown * np.minimum(evidence.gradient[used] ** 2 / variances, _WILD), 4
    )
    return bool((squares > _CHANGED * (np.bincount(kinds, shown, 4) + 2))[:3].any())


def _spreads(model: LidarModel) -> Array:
    """Let the corrections that are known so far say how large each kind usually is."""
    spreads = model.spreads.copy()
    for kind in range(3 if model.visits.any() else 0):
        variance = spreads[BEAM_TERMS + kind] ** 2
        shown = 1 - model.covariance.diagonal()[BEAM_TERMS + kind :: 3] / variance
        if shown.max() > 1e-6:
            total = variance * shown.sum() / (shown @ shown)
            squares = np.minimum(model.corrections[:, kind] ** 2 / variance, _WILD * shown)
            square = total * squares.sum() / shown.sum()
            count, noise = shown.sum() * total / variance, max(total - variance, 1e-3 * total)
            usual = model.usual[_KINDS[kind]]
            _, mean = infer_variance(usual, _SPREAD_WIDTH, count, square, noise)
            spreads[BEAM_TERMS + kind] = np.sqrt(mean)
    return spreads


def _jitter(model: LidarModel, samples: Array) -> Array:
    """Let what the model left unexplained in these scans correct the jitter."""
    jitter, crossed = model.jitter.copy(), samples['count'] > 0
    for kind in range(2 if model.scans and crossed.any() else 0):
        count, square, noise = samples['evidence'][crossed, kind].T
        unit = samples['units'][crossed, 1 + kind] ** 2
        square, noise = square / unit, noise / unit
        weights = samples['weight'][crossed] * count / (noise + jitter[kind] ** 2) ** 2
        typical = weights @ noise / weights.sum()
        excess = weights @ (square - noise) / weights.sum()
        draws = weights.sum() * (typical + jitter[kind] ** 2) ** 2
        variance, _ = infer_variance(
            jitter[kind], _JITTER_WIDTH, draws, max(typical + excess, 0.0), typical
        )
        jitter[kind] = max(np.sqrt(variance), _LEAST_JITTER * model.usual[kind])
    return jitter
