"""The one score: the log odds that a fitted shape is the target, and not some look-alike.

The rays in and around the shape's outline are summed in cells. In each cell the target predicts
where they end, and a look-alike only roughly does:

    score = Σ surface cells log p(mean range error | target) / p(... | look-alike)
          + Σ outline sectors log p(where the rays stop | target) / p(... | look-alike)
          - what the fit's own parameters have bought  -  the cost of a size that is off

One look-alike does predict its ranges: on two rings a pole can match the target in every cell. So
the first sum counts only as far as the rays also rule that out.

A cell that is hidden or has no rays counts for neither. Lengths are in radii.
"""

from __future__ import annotations

import math

from hyperfit_ros.fitting.beam.state import CELLS
from hyperfit_ros.jit import Array, Record, record, subkernel
from hyperfit_ros.sensors.memory import clear
from hyperfit_ros.sensors.patch import LEFT, NO_RAY, RIGHT, UP

_SECTORS = 12
_CELL_EDGES = (0.07, 0.5, 0.85)
"""One cell in the middle, then rings of 6 and of 12, which end at these squared distances."""
_BINS, _FIRST_BIN, _BIN = 20, 0.6, 0.04
"""The outline is sought at 21 distances, from 0.6 to 1.4."""
_CROPPED = 0.76
"""Rays that are missing from the cloud further in than this were cropped away, and say nothing."""
_HIDDEN = 1.5
"""A ray that ends this far before the centre has met something that stands clear of the target."""
_OUTSIDE, _CREASE = 1.15, 4.0
"""Rays from here on are clearly beyond the outline. One ray on the rim outweighs this many."""

# What the two hypotheses expect. These part balls from clutter in `benchmarks/detection.py`.
_TARGET_DEPTH, _OTHER_DEPTH = 0.03, 0.15
"""The deviation of a cell's true surface from the fitted one."""
_TARGET_SPOILT, _OTHER_SPOILT = 0.1, 0.45
"""The chance that a cell's rays end elsewhere altogether, as on a hand."""
_PARTLY_SPOILT = 0.1
"""The least likelihood of that, since a hand may cover only some of a cell."""
_TARGET_SHORT, _OTHER_SHORT = 0.015, 0.12
"""The chance that a sector's outline lies further in than is sought,"""
_TARGET_ASTRAY, _OTHER_ASTRAY = 0.075, 0.42
"""that it lies anywhere that is sought,"""
_TARGET_TOUCHED, _OTHER_TOUCHED = 0.1, 0.2
"""that it lies further out, because something touches the rim,"""
_TARGET_RUNS_ON, _OTHER_RUNS_ON = 0.015, 0.7
"""and that it does so because the front itself goes on, like a pole's."""
_POLE_SHARE = 0.0025
"""The share of look-alikes that are poles or drums of the target's own thickness."""
_RIM_WIDTH, _RIM_BINS = 0.03, (4, 14)
"""The scale of a Cauchy prior on how much wider the sensor shows the whole outline, and the
distances that this can reach."""
_SIZE_SPREAD, _BLUR_SPREAD = 0.05, 0.05
"""The usual relative error of a given size, and the most blur that a sensor usually adds."""
_NOISE_SPREAD = 0.03
"""The most range noise that a sensor usually has, as a share of the range."""
_USUAL_NOISE_WORTH = 10.0
"""The sensor's noise on other surfaces says as much of the target's as this many of its rays."""
_STOPS_OUTSIDE, _PASSES_INSIDE = math.exp(-2.0), math.exp(-1.0)
"""The odds of a ray that stops outside the outline, and of one that passes inside it."""

TALLY = record(
    errors=(float, CELLS),  # weighted by
    precisions=(float, CELLS),
    spoilt=(float, CELLS),  # the log odds, by its rays, that the cell is spoilt
    stopping=(float, (_SECTORS, _BINS)),  # rays that stop, and rays that pass
    passing=(float, (_SECTORS, _BINS)),
    level=(float, _SECTORS),  # rays beyond the outline that are level with the front, less the rest
    likelihoods=(float, _BINS + 1),  # of one sector's outline lying at each distance
    products=(float, _BINS + 1),  # over the sectors, for each common distance
)


@subkernel
def weigh_evidence(
    fit: Record, patch: Record, rays: Array, tally: Record, measurement: Record
) -> None:
    """Fill in what the surface and the outline of a settled fit say."""
    evidence, fitted_noise = measurement.evidence, math.exp(fit.estimate.log_noise)
    roughness = _roughness(
        patch, rays, measurement.usual_noise / (patch.scale * fitted_noise), evidence
    )
    _count(fit, patch, rays, roughness * fitted_noise, tally, evidence)
    bought = 3.0 if fit.estimate.shape.is_sphere else 5.0  # cells of each kind
    other, pole = _score_surface(tally, roughness, bought), _odds_against_pole(patch, rays)
    evidence.surface = min(other, pole) - math.log1p(math.exp(-abs(other - pole)))
    evidence.outline = _score_outline(tally, bought, evidence)
    evidence.outline -= 0.5 * (math.exp(fit.estimate.log_blur) / _BLUR_SPREAD) ** 2
    evidence.surface -= 0.5 * (fitted_noise / patch.distance / _NOISE_SPREAD) ** 2


@subkernel
def score(evidence: Record, size_error2: float) -> float:
    """Return the score, given the squared log of the factor by which the size is off."""
    evidence.size = -0.5 * size_error2 / _SIZE_SPREAD**2
    return evidence.surface + evidence.outline + evidence.size


@subkernel
def _roughness(patch: Record, rays: Array, usual: float, evidence: Record) -> float:
    """Return the share of the fitted noise that neighbouring rays do not have in common.

    A look-alike's misfit swells the fitted noise, but it cancels in second differences.
    """
    count = _USUAL_NOISE_WORTH if usual > 0.0 else 2.0
    total = count * min(usual, 1.0) ** 2 if usual > 0.0 else count
    evidence.stacked = 0.0
    for i in range(patch.returns):
        ray, sides = rays[i], rays[i].neighbours
        if ray.weight > 0.1 and sides[UP] != NO_RAY:
            evidence.stacked += ray.share * ray.weight * rays[sides[UP]].weight
        if ray.weight > 0.1 and sides[LEFT] != NO_RAY and sides[RIGHT] != NO_RAY:
            left, right = rays[sides[LEFT]], rays[sides[RIGHT]]
            weight = ray.weight * left.weight * right.weight
            if weight > 0.1 and max(left.aside, right.aside) < 0.95:
                variance = 1.0 / left.precision + 4.0 / ray.precision + 1.0 / right.precision
                total += weight * (left.error - 2.0 * ray.error + right.error) ** 2 / variance
                count += weight
    return math.sqrt(min(total / count, 1.0))


@subkernel
def cell_of(shape: Record, ray: Record) -> int:
    """Return the cell in which a ray meets the shape, or CELLS if it passes further out."""
    sector = _sector(shape, ray)
    if ray.aside > _CELL_EDGES[1]:
        return sector if ray.aside < _CELL_EDGES[2] else CELLS
    return _SECTORS + sector // 2 if ray.aside > _CELL_EDGES[0] else CELLS - 1


@subkernel
def _sector(shape: Record, ray: Record) -> int:
    """Return in which twelfth of a turn about the centre a ray passes."""
    center = shape.center
    x, y = ray.x * center[2] - ray.z * center[0], ray.y * center[2] - ray.z * center[1]
    steep = (3.0 * y * y > x * x) + (y * y > 3.0 * x * x)
    half = steep if x > 0.0 else 5 - steep
    return half if y > 0.0 else 11 - half


@subkernel
def _count(
    fit: Record, patch: Record, rays: Array, noise: float, tally: Record, evidence: Record
) -> None:
    clear(tally)
    evidence.hidden = evidence.through = 0.0
    shape, behind = fit.estimate.shape, min(0.3 + 2.0 * noise, 0.7)
    for i in range(patch.count):
        ray = rays[i]
        if ray.depth < -_HIDDEN - 2.0 * noise:
            evidence.hidden += ray.share * (ray.aside < 1.0)
            continue
        sector = _sector(shape, ray)
        if ray.aside > (_FIRST_BIN if i < patch.returns else _CROPPED) ** 2:
            place = min(int((math.sqrt(ray.aside) - _FIRST_BIN) / _BIN), _BINS - 1)
            tally.stopping[sector, place] += ray.share * (ray.depth < behind)
            tally.passing[sector, place] += ray.share * (ray.depth >= behind)
        if ray.aside > _OUTSIDE**2:
            tally.level[sector] += ray.share if ray.depth < -0.5 else -ray.share
        elif ray.aside > _CELL_EDGES[2] and -0.5 < ray.depth < behind:  # a crease, as by a floor
            tally.level[sector] -= _CREASE * ray.share
        if ray.aside < _CELL_EDGES[2] and i < patch.returns:
            cell = cell_of(shape, ray)
            on, off = ray.share * ray.weight, ray.share * (1.0 - ray.weight)
            # Rays that stop short count in full: the fit has set them aside, but they are there.
            counted = ray.precision * (ray.share if ray.error < 0.0 else on)
            tally.errors[cell] += counted * ray.error
            tally.precisions[cell] += counted
            tally.spoilt[cell] += off * (2.0 if ray.error < 0.0 else 0.7) - 1.2 * on
            evidence.through += off * (ray.error > 0.0)


@subkernel
def _score_surface(tally: Record, roughness: float, bought: float) -> float:
    total = best = 0.0
    for cell in range(CELLS):
        precision = tally.precisions[cell] + 1e-9
        error2 = (tally.errors[cell] / precision) ** 2
        target = roughness**2 / precision + _TARGET_DEPTH**2
        other = target + _OTHER_DEPTH**2
        ratio = math.sqrt(other / target) * math.exp(0.5 * error2 * (1.0 / other - 1.0 / target))
        spoilt = math.exp(min(tally.spoilt[cell], 30.0)) + _PARTLY_SPOILT
        gain = math.log(
            ((1.0 - _TARGET_SPOILT) * ratio + _TARGET_SPOILT * spoilt)
            / (1.0 - _OTHER_SPOILT + _OTHER_SPOILT * spoilt)
        )
        total, best = total + gain, max(best, gain)
    return total - bought * best


@subkernel
def _odds_against_pole(patch: Record, rays: Array) -> float:
    """Return the log odds that the surface bends across the rings, as a pole's does not.

    On a pole the step in range from a ring to the next is the same all along, whatever its tilt
    and the rings' offsets. On the target it is the step in the fitted surface.
    """
    total = weights = steps = misfits = 1e-9
    for i in range(patch.returns):
        ray = rays[i]
        if ray.weight > 0.1 and ray.neighbours[UP] != NO_RAY:
            above = rays[ray.neighbours[UP]]
            if above.weight > 0.1:
                weight = ray.share * ray.weight * above.weight
                weight /= 1.0 / ray.precision + 1.0 / above.precision
                step, misfit = above.range - ray.range, above.error - ray.error
                total, weights = total + weight * (step * step - misfit * misfit), weights + weight
                steps, misfits = steps + weight * step, misfits + weight * misfit
    gain = 0.5 * (total - (steps * steps - misfits * misfits) / weights)
    return max(gain, 0.0) - math.log(_POLE_SHARE)


@subkernel
def _score_outline(tally: Record, bought: float, evidence: Record) -> float:
    """Score where the rays stop, for each width at which the sensor may show the whole target."""
    likelihoods, products = tally.likelihoods, tally.products
    for place in range(_BINS + 1):
        products[place] = 1.0
    best, evidence.runs_on = 1.0, 0.0
    for sector in range(_SECTORS):
        anywhere = _locate_outline(tally, sector)
        level = 1.0 / (1.0 + math.exp(min(-1.5 * tally.level[sector], 30.0)))
        short, touched, runs_on = (
            likelihoods[0],
            likelihoods[_BINS] * (1.0 - level),
            likelihoods[_BINS] * level,
        )
        other = _OTHER_SHORT * short + _OTHER_ASTRAY * anywhere
        other += _OTHER_TOUCHED * touched + _OTHER_RUNS_ON * runs_on
        astray = _TARGET_SHORT * short + _TARGET_ASTRAY * anywhere
        astray += _TARGET_TOUCHED * touched + _TARGET_RUNS_ON * runs_on
        sharp = 1.0 - _TARGET_SHORT - _TARGET_ASTRAY - 0.5 * (_TARGET_TOUCHED + _TARGET_RUNS_ON)
        for place in range(_RIM_BINS[0], _RIM_BINS[1]):
            near = (
                0.25 * (likelihoods[place - 1] + likelihoods[place + 1]) + 0.5 * likelihoods[place]
            )
            products[place] *= (sharp * near + astray) / other
            if place == _BINS // 2:
                best = max(best, (sharp * near + astray) / other)
        evidence.runs_on += runs_on > 0.5 and tally.level[sector] > 0.0
    total = priors = 0.0
    for place in range(_RIM_BINS[0], _RIM_BINS[1]):
        prior = 1.0 / (_RIM_WIDTH**2 + (_FIRST_BIN + place * _BIN - 1.0) ** 2)
        total, priors = total + prior * products[place], priors + prior
    return math.log(total / priors) - bought * math.log(best)


@subkernel
def _locate_outline(tally: Record, sector: int) -> float:
    """Fill in the likelihood of each distance, the greatest being 1, and return their mean."""
    likelihoods, value, top = tally.likelihoods, 0.0, 0.0
    likelihoods[0] = 0.0
    for place in range(_BINS):
        value += math.log(_PASSES_INSIDE) * tally.passing[sector, place]
        value -= math.log(_STOPS_OUTSIDE) * tally.stopping[sector, place]
        likelihoods[place + 1], top = value, max(top, value)
    total, last, likelihood = 0.0, math.nan, 0.0
    for place in range(_BINS + 1):
        if likelihoods[place] != last:  # most bins are empty
            last = likelihoods[place]
            likelihood = math.exp(last - top)
        likelihoods[place] = likelihood
        total += likelihood
    return total / (_BINS + 1)
