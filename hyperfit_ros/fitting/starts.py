"""One attempt at a fit with no guess: start somewhere promising, and run the EM near there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy import ndarray as Array

from hyperfit_ros.fitting import ellipsoid_start, state
from hyperfit_ros.fitting import report as r
from hyperfit_ros.fitting.model import NEAR, NO_ORIGIN, TAIL, Guess, Model, near_volume, solve
from hyperfit_ros.fitting.results import Fit, SphereFit
from hyperfit_ros.fitting.size import Size
from hyperfit_ros.fitting.sphere_start import propose
from hyperfit_ros.fitting.verdict import CONVINCING, Refusal
from hyperfit_ros.fitting.warm import ROUND_START, orient

_SAMPLE = 3000
"""Points from which a start is made."""

_FEW = 0.05
"""A share of outliers that is too small to have misled a start."""

_ALL_ROUND, _THIN, _THIN_ELLIPSOID, _VERY_THIN = 0.5, 0.1, 0.2, 0.03
"""A shell covered all round (kappa) and this thin (noise over least semi-axis) is no accident. A
one-sided one may have averaged a ball and its mount, unless it is very thin."""

_THINNER = 0.6
"""A proposed sphere is tried if its noise is less by this factor."""

_PICKING = 25.0
"""The log-likelihood that a shape which calls nearly all points outliers gains by luck."""

_SHRINK = 0.15
"""The most by which a start in a scan is made smaller, in radii."""

_GOOD_OUTLINE, _OTHER_SIZES = 0.75, ((0.65, 0.7), (1.4, 1.5), (2.0, 1.5))
"""With less of its rim clear than this, a noisy ball may have swallowed its stand, or be only a
part of the ball, so other starts are tried: a factor on the radius, and the factor on the inliers
that it must reach, along with a clearer rim."""

_SWOLLEN = 0.55
"""The noise, in least semi-axes, at which a shell has swallowed the clutter about it."""


def sample_of(points: Array) -> Array:
    return np.ascontiguousarray(points[:: math.ceil(len(points) / _SAMPLE)])


def within(points: Array, guess: Guess, times: float) -> Array:
    """Mark the points within `times` the shape, plus the noise's tail."""
    x = points - guess.center
    if isinstance(guess.shape, float):
        return np.einsum('ij,ij->i', x, x) < (times * guess.shape + TAIL * guess.sigma) ** 2
    x = x @ np.linalg.inv(times * guess.shape + TAIL * guess.sigma * np.eye(x.shape[1]))
    return np.einsum('ij,ij->i', x, x) < 1


def solve_near(model: Model, points: Array, origin: Array, guess: Guess) -> Fit:
    """Run the EM on the points near a guess, and follow it if it walks out of them."""
    for _ in range(4):
        near = within(points, guess, NEAR)
        everything = not model.robust or near.all()
        if not everything and np.count_nonzero(near) < model.fewest_points:
            raise Refusal(f'too few points lie near any {model.name} of that size')
        oriented = model.size.is_sphere or not model.size.known or np.ndim(guess.shape)
        inside = points if everything else points.compress(near, axis=0)
        volume = near_volume(guess.shape, guess.sigma, model.d)
        fit = (solve if oriented else orient)(model, inside, origin, guess, volume)
        if everything:
            return fit
        guess = Guess.of(fit)
        if fit.evidence == -math.inf or near[within(points, guess, 1.1)].all():
            break
    return fit.over(points, near)


def attempt(model: Model, points: Array, origin: Array) -> Fit:
    """Return the most promising fit, not yet judged."""
    sample = sample_of(points)
    if origin.size:
        return _attempt_in_scan(
            model, points, origin, _proposal(model, sample, origin, model.robust)
        )
    best = None
    for fit in _rough_fits(model, sample):
        if best is None or _merit(fit) > _merit(best) + 1:
            best = fit
        if _sure(best):
            break
    assert best is not None
    whole = len(sample) == len(points)
    if model.size.is_sphere and whole and best.summary[r.OUTLIER_SHARE] < _FEW:
        return best
    guess = Guess.of(best)
    if not (np.isfinite(guess.shape).all() and math.isfinite(guess.sigma + guess.center.sum())):
        raise Refusal(f'the points do not determine any {model.name}')
    fit = solve_near(model, points, origin, guess._replace(outliers=min(guess.outliers, 0.5)))
    if fit.sigma_range > max(_SWOLLEN * fit.summary[r.THINNEST], 2 * guess.sigma):
        return solve(model, points, origin, guess, _volume(sample, 12))
    return fit


def _proposal(model: Model, sample: Array, origin: Array, robust: bool) -> Guess:
    found = propose(sample, origin, model.size.smallest, model.size.largest, robust)
    radius, sigma, outliers = found[model.d :].tolist()
    if math.isnan(radius):
        raise Refusal(f'too few points lie on any {model.name} of that size')
    return Guess(found[: model.d], radius, sigma, outliers)


def _attempt_in_scan(model: Model, points: Array, origin: Array, proposal: Guess) -> Fit:
    """Start a little inside the target: from there its rim grows to it, but not into its stand."""
    center, radius, sigma, outliers = proposal[:4]
    size, towards = model.size, (origin - center) / math.dist(origin, center)

    def start_at(wanted: float) -> Fit:
        wanted = min(max(wanted, size.smallest), size.largest)
        start = center + (radius - wanted) * towards  # keep the nearest point where it is
        if size.is_sphere:
            guess = Guess(start, wanted, sigma, min(outliers, 0.3), 0.5 * sigma)
        else:
            guess = Guess(start, wanted, max(sigma, ROUND_START * wanted), 0.2)
        return solve_near(model, points, origin, guess)

    def clear(fit: Fit) -> float:
        """Return the clear share of the rim, unless the fit is too loose or blurred to have one."""
        head = fit.summary
        vague = head[r.LOOSENESS] > 0.2 or head[r.SIGMA_LATERAL] > 0.1 * head[r.THINNEST]
        return head[r.CLEAR] if fit.evidence > 0 and not vague else 0.0

    fit = start_at(radius - min(_SHRINK * radius, sigma) * size.is_sphere)
    sharp = fit.sigma_range < 0.05 * fit.summary[r.THINNEST] and clear(fit)
    if model.prior != state.COSINE or size.smallest == size.largest or sharp:
        return fit
    for factor, kept in _OTHER_SIZES if clear(fit) < _GOOD_OUTLINE else ():
        with suppress(Refusal):
            other = start_at(factor * radius)
            if clear(other) > clear(fit) + 0.1 and other.inliers > kept * fit.inliers:
                fit = other
        if clear(fit) >= _GOOD_OUTLINE:
            break
    return fit


def _rough_fits(model: Model, sample: Array) -> Iterator[Fit]:
    """Run the EM over the whole sample from one start after another."""
    size = model.size
    if size.is_sphere:
        guess = _proposal(model, sample, NO_ORIGIN, False)
        fit = solve(model, sample, NO_ORIGIN, guess, near_volume(guess.shape, guess.sigma, model.d))
        yield fit
        if not model.robust:
            return
        guess = _proposal(model, sample, NO_ORIGIN, True)
        if guess.sigma < _THINNER * fit.sigma_range or fit.summary[r.OUTLIER_SHARE] > _FEW:
            yield solve(model, sample, NO_ORIGIN, guess, _volume(sample, 2 * math.pi * math.e))
        return
    loose = Size(False, 0.5 * size.smallest, 2 * size.largest)
    rough, volume = replace(model, size=loose, tolerance=0.3, max_steps=100), _volume(sample, 12)
    for guess in ellipsoid_start.guesses(sample, model.robust):
        yield solve(rough, sample, NO_ORIGIN, guess, volume)


def _merit(fit: Fit) -> float:
    if fit.evidence == -math.inf:
        return -math.inf
    return fit.summary[r.LIKELIHOOD] - _PICKING * fit.summary[r.OUTLIER_SHARE]


def _sure(fit: Fit) -> bool:
    """Whether no other start could do better."""
    head = fit.summary
    noise, few = head[r.SIGMA_RANGE] / head[r.THINNEST], head[r.OUTLIER_SHARE] < _FEW
    if not fit.evidence > CONVINCING:
        return False
    if head[r.KAPPA] < _ALL_ROUND:
        return noise < (_THIN if isinstance(fit, SphereFit) else _THIN_ELLIPSOID)
    return few and noise < _VERY_THIN


def _volume(sample: Array, squared_width: float) -> float:
    """Return the volume that the sample fills: 12 takes it for a box, 2 pi e for a Gaussian."""
    x = sample - np.ones(len(sample)) @ sample / len(sample)
    scatter = squared_width * x.T @ x / len(x)
    return math.sqrt(np.linalg.det(scatter + 1e-3 * scatter.trace() * np.eye(len(scatter)))) or 1.0
