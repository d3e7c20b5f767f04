"""The picture of a LIDAR calibration: every sensor's sightings in the reference's frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(figure: Figure, result: Extrinsics, sightings: Mapping[str, Sightings]) -> None:
    above, ahead = figure.subplots(1, 2)
    for index, (name, seen) in enumerate(sightings.items()):
        matrix, color = result.matrix(name), f'C{index}'
        x, y, z = matrix[:3, :3] @ seen.centers.T + matrix[:3, 3:]
        label = name.replace('$', r'\$')
        if name in result.poses:
            label += f', held-out residual {1e3 * result.poses[name].held_out_residual:.1f} mm'
        above.plot(x, y, '.', color=color, markersize=3)
        above.plot(*matrix[:2, 3], 'o', color=color)
        above.arrow(*matrix[:2, 3], *0.3 * matrix[:2, 0], color=color, head_width=0.05)
        ahead.plot(y, z, '.', color=color, markersize=3, label=label)
    above.set(title='From above, with each sensor and its x axis', xlabel='x (m)', ylabel='y (m)')
    ahead.set(title='Along x', xlabel='y (m)', ylabel='z (m)')
    ahead.invert_xaxis()
    ahead.legend(markerscale=3, loc='upper left')
    for axes in (above, ahead):
        axes.set_aspect('equal', adjustable='datalim')
