"""A shell's score: its log odds against the likeliest other account of the same points."""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.outcome import DETERMINED, OUT_OF_BOUNDS
from hyperfit_ros.fitting.results import Fit
from hyperfit_ros.fitting.shell.model import Model, Run

_SIMPLER = 4.0
"""The prior log odds of a plane or a cylinder, and twice that of a filled body."""
_LUCK = 6.0
"""The most evidence per parameter that a search through clutter finds by chance."""
_BLURRED, _THICK = 0.22, 0.7
"""The noise, in least semi-axes, from which a shell must be told from a filled body, and from
which there is no shell."""
_LOOSE_RADIUS, _LOOSE_AXIS, _SPAN = 0.5, 0.12, 0.25
"""The greatest relative deviation of a radius and of a semi-axis that a covariance describes, and
the least extent of the inliers along an estimated semi-axis, as a share of it."""
_SHEET = (6.0, 2.5)
"""An ellipsoid whose least semi-axis is k < 6 deviations of the noise has merely wrapped a noisy
sheet if it is over 2.5 k times as long, or 2.5 times with the points on one face."""


def score(model: Model, run: Run) -> tuple[float, str]:
    """Return the score, which a fit needs above zero, and what speaks most against the fit."""
    name, count, needed = model.name, len(run.points), model.fewest_points
    if not run.inliers > needed - 0.9:
        if not model.size.is_sphere and count > 10 * needed:  # the fit ran away
            return (
                -math.inf,
                f'the points do not determine the {name}: a small cap, or no such shape',
            )
        found = f'only {np.nan_to_num(run.inliers):.0f} of {count} lie on one {name}'
        return -math.inf, f'too few points: {found}, and it takes {needed}'
    flat = 'a line' if model.d == 2 else 'a plane or one ring only'
    simpler = _SIMPLER if model.robust else -2 * _SIMPLER  # else the caller vouches for each point
    odds = [
        (
            run.plane_lead - simpler,
            f'the points lie on {flat}, or on too small a cap to show the {name}',
        ),
        (
            run.cylinder_lead - simpler,
            f'the points lie on a pole or cylinder, and determine no {name}',
        ),
    ]
    if model.robust:
        luck = needed * min(_LUCK, math.log(1 + max(count - run.inliers, 0)))
        if run.inliers < 2 * needed and run.outliers > 0.6:  # any few points lie on some shape
            luck = math.inf
        odds.append(
            (run.evidence - luck, f'no {name} stands out from the clutter among {count} points')
        )
        if run.noise > _BLURRED:
            lead = run.likelihood - _filled(run.fit) - 2 * _SIMPLER if run.noise < _THICK else -1.0
            odds.append((lead, f'the points form no {name} surface: their scatter fills it'))
    weakest = odds[0] if odds[0][0] <= 0 else min(odds)  # a plane is a kind of cylinder
    flaw = _undetermined(model, run) if weakest[0] > 0 else ''
    return (-math.inf, flaw) if flaw else weakest


def _filled(fit: Fit) -> float:
    """Return the log-likelihood of a filled box, a filled ball or a Gaussian blob."""
    x = np.ascontiguousarray(fit.points[fit.weights > 0].T)
    d, n = x.shape
    box = np.log((np.ptp(x, axis=1) + 1e-300) * (n + 1) / (n - 1)).sum()
    x -= x.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(x @ x.T / n)
    values = np.maximum(values, 1e-12 * values[-1])
    spread, farthest = 0.5 * np.log(values).sum(), (1 / values @ (vectors.T @ x) ** 2).max()
    ball = spread + d / 2 * math.log(math.pi * farthest) - math.lgamma(d / 2 + 1)
    blob = spread + d / 2 * math.log(2 * math.pi * math.e)
    return -n * min(box, ball, blob)


def _undetermined(model: Model, run: Run) -> str:
    """Say why the points leave the shape open, if they do."""
    if run.status == DETERMINED and model.size.is_sphere and not model.robust:
        return ''
    fit, size, d = run.fit, model.size, model.d
    if run.status == OUT_OF_BOUNDS:
        return size.out_of_bounds(fit.measured_semi_axes)
    cause = f'the points do not determine the {model.name}: they'
    if run.status != DETERMINED:
        return f'{cause} cover too small a cap of it'
    if size.known:
        return ''
    if size.is_sphere:
        variance = fit.covariance[d, d]
        return (
            f'{cause} cover only a small cap'
            if variance > (_LOOSE_RADIUS * fit.semi_axes[0]) ** 2
            else ''
        )
    axes, thickness = fit.semi_axes, 1 / run.noise
    if (
        thickness < _SHEET[0]
        and axes[-1] > _SHEET[1] * (1 if fit.kappa > 1 else thickness) * axes[0]
    ):
        return f'{cause} form one sheet, such as a plane, a small cap or the side of a cylinder'
    on = fit.points[fit.weights >= 0.5 * fit.weights.max()]
    loose = fit.covariance.diagonal()[d : 2 * d] > (_LOOSE_AXIS * axes) ** 2
    narrow = np.ptp(fit.rotation.T @ on.T, axis=1) < _SPAN * axes
    return f'{cause} cover only a small cap, a band or a cylinder' if (loose | narrow).any() else ''
