"""A sensor's locations in words, as JSON and as a picture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.cli.common import escaped, picture
from hyperfit_ros.registration import Landmarks, Location

_MOST_REASONS = 3


def as_dict(location: Location) -> dict[str, Any]:
    assert location.pose
    residuals = {name: np.linalg.norm(each) for name, each in location.residuals.items()}
    return {'stamp': location.stamp, **location.pose.as_dict(), 'residuals': residuals}


def misses(locations: Sequence[Location]) -> list[str]:
    """Return the commonest reasons for clouds without a pose, each in its latest words."""
    kinds = defaultdict(list)
    for location in locations:
        if location.reason:
            kinds[''.join(filter(str.isalpha, location.reason.partition(':')[0]))].append(
                location.reason
            )
    return [
        f'No pose in {len(reasons):,} of {len(locations):,} clouds: {reasons[-1]}'
        for reasons in sorted(kinds.values(), key=len, reverse=True)[:_MOST_REASONS]
    ]


def describe(located: Sequence[Location], clouds: int) -> str:
    position, angle = np.median(_deviations(located), axis=0)
    lines = [
        f'Located in {len(located):,} of {clouds:,} clouds, typically to {position:.2g} mm and '
        f'{angle:.2g} degrees'
    ]
    residuals = defaultdict(list)
    for location in located:
        for name, residual in location.residuals.items():
            residuals[name].append(1000 * np.linalg.norm(residual))
    for name, lengths in sorted(residuals.items()):
        lines.append(f'  {name}: in {len(lengths):,} poses, residual {np.median(lengths):.2g} mm')
    return '\n'.join(lines)


def draw(path: Path, landmarks: Landmarks, located: Sequence[Location]) -> None:
    """Draw the path among the landmarks from above, and the poses' deviations over time."""
    places = np.array([each.pose.translation for each in located if each.pose])
    times = np.array([each.stamp for each in located]) - located[0].stamp
    with picture(path, (11, 5)) as figure:
        grid = figure.add_gridspec(2, 2)
        above = figure.add_subplot(grid[:, 0], xlabel='x (m)', ylabel='y (m)', title='from above')
        above.plot(*places[:, :2].T, '.', markersize=4)
        above.plot(*landmarks.centers[:, :2].T, 'ko', fillstyle='none')
        for name, center in zip(landmarks.names, landmarks.centers, strict=True):
            text = escaped(name)
            above.annotate(text, tuple(center[:2]), xytext=(5, 5), textcoords='offset points')
        above.set_aspect('equal', 'datalim')
        for row, unit in enumerate(('mm', 'degrees')):
            axes = figure.add_subplot(grid[row, 1], ylabel=f'deviation ({unit})')
            axes.semilogy(times, _deviations(located)[:, row], '.', markersize=3)
        axes.set_xlabel('time since the first pose (s)')


def _deviations(located: Sequence[Location]) -> np.ndarray:
    """Return each pose's stated RMS error, in millimetres and in degrees."""
    variances = np.array([each.pose.covariance.diagonal() for each in located if each.pose])
    return np.sqrt(variances.reshape(-1, 2, 3).sum(axis=2)) * (1000, np.degrees(1))
