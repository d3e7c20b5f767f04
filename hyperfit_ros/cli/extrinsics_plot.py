"""The picture of a calibration: every sensor's sightings in the reference's frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.calibration.extrinsics.field_of_view import axes_of
from hyperfit_ros.cli.common import escaped

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plain(name: str) -> str:
    """Return a user's name as Matplotlib shows it unchanged: no mathematics, no hidden label."""
    return ' ' + escaped(name)


def draw(
    figure: Figure, result: Extrinsics, clouds: Mapping[str, np.ndarray] | None = None
) -> None:
    """Draw the sensors, the ball's places and any `clouds`, from above and from the side."""
    above, side = figure.subplots(1, 2)
    level = axes_of(result.checks[result.reference].kind)
    for index, (name, check) in enumerate(result.checks.items()):
        matrix, color, label = result.matrix(name), f'C{index}', plain(name)
        if name in result.poses:
            label += f', held-out residual {1e3 * result.poses[name].held_out_residual:.1f} mm'
        origin, forward = level @ matrix[:3, 3], level @ matrix[:3, :3] @ axes_of(check.kind)[0]
        for axes, shown in ((above, [0, 1]), (side, [0, 2])):
            if clouds is None:
                _dots(axes, result.residuals[name].positions @ level[shown].T, color, 5)
            elif name in clouds:
                _dots(axes, clouds[name] @ level[shown].T, color, 1.5, alpha=0.5)
            axes.plot(*origin[shown], 'o', color=color, markeredgecolor='k', label=label, zorder=3)
            axes.arrow(*origin[shown], *0.4 * forward[shown], color='k', head_width=0.05, zorder=3)
    if result.guidance:
        x, y, z = level @ result.guidance.place
        for axes, place in ((above, (x, y)), (side, (x, z))):
            axes.plot(*place, 'k*', markersize=12, label=' where the ball should go next', zorder=4)
    above.set(title='From above', xlabel='forward (m)', ylabel='left (m)')
    side.set(title='From the right', xlabel='forward (m)', ylabel='up (m)')
    side.legend(loc='upper left', fontsize='small')
    for axes in (above, side):
        axes.set_aspect('equal', adjustable='datalim')


def _dots(axes: Any, points: np.ndarray, color: str, size: float, alpha: float = 1.0) -> None:
    axes.plot(*points.T, '.', color=color, markersize=size, markeredgewidth=0, alpha=alpha)
