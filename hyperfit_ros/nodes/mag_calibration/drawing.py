"""Draw a magnetometer run around the sensor, with the field scaled to one metre."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from visualization_msgs.msg import Marker

from hyperfit_ros.calibration.magnetometer.coverage import cell_centers
from hyperfit_ros.calibration.magnetometer.live import Outcome
from hyperfit_ros.calibration.magnetometer.thinning import evenly
from hyperfit_ros.nodes.common import markers
from hyperfit_ros.nodes.common.markers import AMBER, BLUE, GREEN, RED, WHITE

# Each dot is a Python object, built while samples wait.
_DOTS = 300
_GLASS = (*BLUE[:3], 0.25)
_LABEL_AT = (0.0, 0.0, 1.5)


def draw(outcome: Outcome, latest: Sequence[float]) -> Iterator[Marker]:
    """Yield the samples, the fitted surface, the visited and missing directions, and the field."""
    surface, calibration = outcome.surface, outcome.calibration
    text = 'good enough' if outcome.good_enough else 'keep turning'
    if surface is not None:
        text += f', coverage {outcome.visited.mean():.0%}'
    yield markers.label('status', 0, _LABEL_AT, text, GREEN if outcome.good_enough else AMBER, 0.15)
    if surface is None:
        yield markers.dots('missing', 0, cell_centers(3), RED, 0.1)
        return

    shown = (evenly(outcome.samples, _DOTS) - surface.center) / surface.radius
    yield markers.dots('samples', 0, np.clip(shown, -3, 3), WHITE, 0.02)
    stretch = surface.shape @ surface.axes / surface.radius
    cells = cell_centers(len(stretch)) @ stretch
    if outcome.visited.any():
        yield markers.dots('coverage', 0, cells[outcome.visited], GREEN, 0.06)
    is_aided = calibration is not None and calibration.reference is not None
    if not outcome.visited.all() and (not is_aided or surface.model == 'planar'):
        yield markers.dots('missing', 0, cells[~outcome.visited], RED, 0.1)
    if calibration is not None:
        squares, axes = np.linalg.eigh(stretch.T @ stretch)
        yield markers.ellipsoid('ellipsoid', 0, np.zeros(3), np.abs(squares) ** 0.5, _GLASS, axes)
    tip = np.clip((latest - surface.center) / surface.radius, -3, 3)
    yield markers.arrow('field', 0, np.zeros(3), tip, AMBER, 0.03)
