"""Registered scans in words, as JSON and as a picture."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.cli.common import escaped, picture
from hyperfit_ros.registration import Network

_MOST_DOTS = 15_000


def as_dict(network: Network, name: str) -> dict[str, Any]:
    scan, (names, centers, _) = network.scans[name], network.landmarks
    shared, lengths = _shared(network, name)
    spheres = [
        {'name': names[k], 'center': centers[k], 'residual': length, 'offset': offset}
        for k, length, offset in zip(
            scan.spheres[shared], lengths, scan.residuals[shared], strict=True
        )
    ]
    unmatched = [names[k] for k in scan.spheres[~shared]]
    return scan.as_dict() | {'residuals': lengths, 'spheres': spheres, 'unmatched': unmatched}


def describe(network: Network) -> str:
    reference, lines = next(iter(network.scans)), []
    for name, scan in network.scans.items():
        if name == reference:
            lines.append(f'{name} is the reference')
        else:
            deviations = np.sqrt(scan.covariance.diagonal())
            lines += [
                f'{name} in the frame of {reference}',
                f'  translation  {_row(scan.translation, ".5f")} m',
                f'  quaternion   {_row(scan.quaternion, ".14f")}',
                f'  deviations   {_row(1000 * deviations[:3], ".2g")} mm, '
                f'{_row(np.degrees(deviations[3:]), ".2g")} degrees',
            ]
        for k, residual in sorted(
            zip(scan.spheres, np.linalg.norm(scan.residuals, axis=1), strict=True)
        ):
            verdict = (
                'only in this scan' if np.isnan(residual) else f'residual {1000 * residual:.3f} mm'
            )
            lines.append(f'  {network.landmarks.names[k]:<12} {verdict}')
    ratio = network.variance_factor**0.5
    return '\n'.join([*lines, f'The residuals are {ratio:.2g} times what the fits expect.'])


def draw(path: Path, network: Network, clouds: Iterable[np.ndarray]) -> None:
    """Draw the merged scans from above, and each sphere's residuals."""
    names, centers, _ = network.landmarks
    with picture(path, (11, 5)) as figure:
        above, errors = figure.subplots(1, 2)
        for (name, scan), points in zip(network.scans.items(), clouds, strict=True):
            dots = points[:: 1 + len(points) // _MOST_DOTS, :2]
            above.plot(*dots.T, '.', markersize=1, rasterized=True)
            shared, lengths = _shared(network, name)
            errors.plot(scan.spheres[shared], 1000 * lengths, 'o', label=escaped(name))
        above.plot(*centers[:, :2].T, 'ko', fillstyle='none')
        for name, center in zip(names, centers, strict=True):
            above.annotate(name, tuple(center[:2]), xytext=(5, 5), textcoords='offset points')
        above.set(xlabel='x (m)', ylabel='y (m)', title='from above')
        above.set_aspect('equal', 'datalim')
        errors.set(xticks=range(len(names)), xticklabels=names, ylabel='residual (mm)')
        errors.set_ylim(bottom=0)
        errors.legend()


def _shared(network: Network, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return which of a scan's spheres another scan has too, and the lengths of their residuals."""
    lengths = np.linalg.norm(network.scans[name].residuals, axis=1)
    return np.isfinite(lengths), lengths[np.isfinite(lengths)]


def _row(values: np.ndarray, form: str) -> str:
    return ' '.join(format(value, form) for value in values)
