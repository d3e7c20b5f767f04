"""Draw targets for RViz: shape, ROI, uncertainty, trail and label."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from hyperfit_ros.nodes.common import markers
from hyperfit_ros.tracking import Box, Target, Track

TRAIL_LENGTH = 40
"""Positions in a trail."""
_REGION_95 = 2.796  # Standard deviations that hold 95% of a 3-D normal distribution.
_OPEN_SIDE = 20.0  # Metres at which an unbounded side of an ROI is drawn.
_LINE_WIDTH = 0.01
_TEXT_HEIGHT = 0.15


class Part(IntEnum):
    """The marker ids within a target's namespace."""

    SHAPE = 0
    ROI = 1
    UNCERTAINTY = 2
    TRAIL = 3
    LABEL = 4


class TrackMarkers:
    """The `~/markers` topic of the tracker. Each target has the namespace of its name."""

    def __init__(self, node: Node) -> None:
        self._publisher = markers.MarkerPublisher(node)
        self._trails: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=TRAIL_LENGTH))

    def publish(
        self, header: Header, targets: Sequence[Target], tracks: Mapping[str, Track]
    ) -> None:
        """Draw every ROI, and each target that has a position."""
        if not self._publisher.wanted:
            self._trails.clear()
            return
        drawn = [_roi(target.name, target.roi) for target in targets if target.roi]
        for target in targets:
            track = tracks.get(target.name)
            if track is None or track.center is None:
                self._trails.pop(target.name, None)
            else:
                drawn += self._draw(track, track.center)
        self._publisher.publish(header, drawn)

    def _draw(self, track: Track, center: np.ndarray) -> Iterator[Marker]:
        assert track.semi_axes is not None and track.covariance is not None
        name, trail = track.name, self._trails[track.name]
        color = markers.GREEN if track.state == 'tracking' else markers.AMBER
        rotation = track.rotation if track.radius is None else None
        yield markers.ellipsoid(
            name, Part.SHAPE, center, track.semi_axes, (*color[:3], 0.5), rotation
        )
        variances, axes = np.linalg.eigh(track.covariance[:3, :3])
        region = _REGION_95 * np.sqrt(np.maximum(variances, 0))
        yield markers.ellipsoid(
            name, Part.UNCERTAINTY, center, region, (*markers.RED[:3], 0.4), axes
        )
        if track.fit is not None:
            trail.append(center)
        if len(trail) > 1:
            yield markers.line(name, Part.TRAIL, trail, color, _LINE_WIDTH)
        above = center + (0, 0, max(track.semi_axes) + _TEXT_HEIGHT)
        yield markers.label(name, Part.LABEL, above, name, markers.WHITE, _TEXT_HEIGHT)


def _roi(name: str, roi: Box) -> Marker:
    lower = np.where(np.isfinite(roi.lower), roi.lower, np.minimum(roi.upper, 0) - _OPEN_SIDE)
    upper = np.where(np.isfinite(roi.upper), roi.upper, np.maximum(roi.lower, 0) + _OPEN_SIDE)
    return markers.box(name, Part.ROI, lower, upper, markers.BLUE, _LINE_WIDTH)
