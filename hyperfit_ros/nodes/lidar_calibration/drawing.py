"""What RViz shows of a LIDAR calibration run, in the reference sensor's frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from visualization_msgs.msg import Marker

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings
from hyperfit_ros.nodes.common import markers

_COLORS = (markers.BLUE, markers.AMBER, markers.GREEN, markers.RED)
_MAX_DOTS = 300  # per sensor; more cost milliseconds to build and show nothing new
_AXIS_LENGTH = 0.3


def draw(
    sightings: Mapping[str, Sightings], result: Extrinsics | None, progress: str
) -> Iterator[Marker]:
    """Draw the progress, and each placed sensor with where it has seen the ball."""
    yield markers.label('progress', 0, (0, 0, 1), progress, markers.WHITE, 0.12)
    for index, (name, seen) in enumerate(sightings.items()):
        if index and result is None:
            return
        matrix = result.matrix(name) if result else np.eye(4)
        color, origin = _COLORS[index % len(_COLORS)], matrix[:3, 3]
        tip = origin + _AXIS_LENGTH * matrix[:3, 0]
        yield markers.arrow('sensor', index, origin, tip, color, 0.03)
        yield markers.label('name', index, origin + (0, 0, 0.2), name, color, 0.1)
        if len(seen):
            centers = seen.centers[:: 1 + len(seen) // _MAX_DOTS] @ matrix[:3, :3].T + origin
            yield markers.dots('coverage', index, centers, color, 0.04)
