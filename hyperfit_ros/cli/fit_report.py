"""A fit in words, and as JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from hyperfit_ros.cli.viewpoint import Result
from hyperfit_ros.fitting import SphereFit

_ATTRIBUTES = (
    'covariance',
    'sigma_range',
    'sigma_lateral',
    'mu',
    'kappa',
    'iterations',
    'inliers',
    'score',
    'warnings',
)

# Enough rows to show how far apart a scan's points lie.
_SPACING_POINTS = 100_000


def as_dict(result: Result, size_given: bool) -> dict[str, Any]:
    """The fit's attributes under their Python names, and the model that gave them."""
    fit, origin = result
    size = ['radius'] if isinstance(fit, SphereFit) else ['semi_axes', 'rotation']
    if size_given:
        size.append(f'measured_{size[0]}')
    values = {name: getattr(fit, name) for name in ('center', *size, *_ATTRIBUTES)}
    model = {'noise': 'isotropic' if origin is None else 'beam', 'origin': origin}
    return values | model | {'weights': fit.weights}


def place(origin: Iterable[float]) -> str:
    return '(' + ', '.join(f'{value:.10g}' for value in origin) + ')'


def shape_name(result: Result) -> str:
    names = ('Circle', 'Sphere') if isinstance(result.fit, SphereFit) else ('Ellipse', 'Ellipsoid')
    return names[len(result.fit.center) > 2]


def describe(result: Result, why: str) -> str:
    """A few aligned lines. `why` says how the model was chosen."""
    fit, origin = result
    d, deviations = len(fit.center), np.sqrt(np.diag(fit.covariance))
    # Two digits of the largest deviation; exact data would ask for more than there are.
    digits = int(np.clip(1 - np.floor(np.log10(max(deviations[:d].max(), 1e-300))), 0, 12))

    def numbers(values: Iterable[float]) -> str:
        return ' '.join(f'{value:.{digits}f}' for value in values)

    def lengths(values: np.ndarray, errors: np.ndarray) -> str:
        return f'{numbers(values)} m  ' + (f'+- {numbers(errors)}' if errors.any() else '(given)')

    lines = {'centre': lengths(fit.center, deviations[:d])}
    if isinstance(fit, SphereFit):
        lines['radius'] = lengths(fit.semi_axes[:1], deviations[d:])
    else:
        lines['semi-axes'] = lengths(fit.semi_axes, deviations[d : 2 * d])
        lines['along'] = ' '.join(place(axis.round(3) + 0.0) for axis in fit.rotation.T)
    lines['inliers'] = f'{fit.inliers:,.0f} of {len(fit.weights):,} points'
    lines['noise'] = f'{fit.sigma_range:.2g} m'
    lines['model'] = f'isotropic noise, no sensor position{why}'
    if origin is not None:
        lines['noise'] += f' along the beam, {fit.sigma_lateral:.2g} m across it'
        lines['model'] = f'beam noise, sensor at the origin {place(origin)}{why}'
    return '\n'.join(f'  {label:<10} {text}' for label, text in lines.items())


def why_guessed(result: Result, guess: np.ndarray) -> str:
    """The reason for the model, when the user gave no origin."""
    if result.origin is not None:
        return ', which the points face'
    if len(guess) < 3:
        return ''
    return f': the points do not face {place(guess)}. Give --origin if you know it'


def unit_hint(points: np.ndarray, radius: float) -> str | None:
    """Say so if the points lie too far apart to show a ball of this radius, as in another unit."""
    from scipy.spatial import KDTree

    points = points.reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1)]
    points = np.unique(points[:_SPACING_POINTS], axis=0)
    if len(points) < 2:
        return None
    spacing = np.median(KDTree(points).query(points[:: len(points) // 500 + 1], 2)[0][:, 1])
    if spacing < 3 * radius:
        return None
    unit = 'millimetres' if spacing > 50 * radius else 'centimetres, or too sparse'
    return (
        f'the points lie about {spacing:.3g} apart, too far for a radius of {radius:g}: they are '
        f"probably in {unit}; give the radius in the file's unit, or name that unit in a header"
    )
