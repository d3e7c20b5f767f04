"""What RViz shows of a calibration run, in the reference sensor's frame."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import numpy as np
from visualization_msgs.msg import Marker

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings
from hyperfit_ros.calibration.extrinsics.field_of_view import axes_of
from hyperfit_ros.nodes.common import markers

_COLORS = (markers.BLUE, markers.AMBER, markers.GREEN, markers.RED)
_TARGET = (1.0, 0.3, 0.9, 0.4)
_MAX_DOTS = 300  # per sensor; more cost milliseconds to build and show nothing new
_AXIS_LENGTH = 0.3
_LINE = 50  # characters


def draw(
    reference: str, seen: Sightings, result: Extrinsics | None, progress: str
) -> Iterator[Marker]:
    """Draw the progress, each placed sensor with where it has seen the ball, and where to go next.

    `seen` is what the reference saw, which is all that can be drawn without a result.
    """
    up = axes_of(seen.kind)[2]
    yield markers.label('progress', 0, up, textwrap.fill(progress, _LINE), markers.WHITE, 0.12)
    if result is None:
        yield from _sensor(0, reference, seen.kind, np.eye(4), seen.centers, up)
        return
    for index, (name, check) in enumerate(result.checks.items()):
        places = result.residuals[name].positions
        yield from _sensor(index, name, check.kind, result.matrix(name), places, up)
    if result.guidance:
        place, text = result.guidance.place, textwrap.fill(result.guidance.text, _LINE)
        yield markers.ellipsoid('guidance', 0, place, result.radius, _TARGET)
        yield markers.label(
            'guidance', 1, place + 2 * result.radius * up, text, markers.WHITE, 0.08
        )


def _sensor(
    index: int, name: str, kind: str, matrix: np.ndarray, places: np.ndarray, up: np.ndarray
) -> Iterator[Marker]:
    color, origin = _COLORS[index % len(_COLORS)], matrix[:3, 3]
    tip = origin + _AXIS_LENGTH * matrix[:3, :3] @ axes_of(kind)[0]
    yield markers.arrow('sensor', index, origin, tip, color, 0.03)
    yield markers.label('name', index, origin + 0.2 * up, name, color, 0.1)
    if len(places):
        yield markers.dots('coverage', index, places[:: 1 + len(places) // _MAX_DOTS], color, 0.04)
