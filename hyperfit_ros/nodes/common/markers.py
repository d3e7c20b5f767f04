"""Build RViz markers, and publish them so that those no longer drawn are deleted.

A marker is known by its namespace and index. Colours are (r, g, b, a) from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Pose
from numpy.typing import ArrayLike
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from hyperfit_ros.nodes.common.endpoints import publisher
from hyperfit_ros.nodes.common.messages import point, quaternion, vector

Color = Sequence[float]
GREEN = (0.1, 0.8, 0.3, 0.8)
AMBER = (1.0, 0.65, 0.0, 0.8)
RED = (0.9, 0.15, 0.15, 0.8)
BLUE = (0.2, 0.5, 1.0, 0.8)
WHITE = (1.0, 1.0, 1.0, 0.9)

LIFETIME = 3
"""Seconds that a marker outlives its node. Draw at least once a second."""
_SMALLEST_SCALE = 1e-4  # RViz reports a scale of zero as an error.
_CORNERS = list(product((False, True), repeat=3))
_EDGES = np.array(
    [
        c
        for a, b in product(_CORNERS, repeat=2)
        if a < b and np.not_equal(a, b).sum() == 1
        for c in (a, b)
    ]
)


def _color(color: Color) -> ColorRGBA:
    r, g, b, a = map(float, color)
    return ColorRGBA(r=r, g=g, b=b, a=a)


def _marker(
    kind: int, namespace: str, index: int, color: Color, scale: ArrayLike, **fields: object
) -> Marker:
    size = vector(np.maximum(np.broadcast_to(scale, 3), _SMALLEST_SCALE))
    return Marker(type=kind, ns=namespace, id=int(index), color=_color(color), scale=size, **fields)


def ellipsoid(
    namespace: str,
    index: int,
    center: ArrayLike,
    semi_axes: ArrayLike,
    color: Color,
    rotation: ArrayLike | None = None,
) -> Marker:
    """Draw an ellipsoid whose axes are the columns of `rotation`, or a sphere of one radius."""
    if rotation is not None:
        rotation = np.multiply(rotation, (1, 1, np.sign(np.linalg.det(np.asarray(rotation)))))
    pose = Pose(position=point(center), orientation=quaternion(rotation))
    return _marker(Marker.SPHERE, namespace, index, color, np.multiply(semi_axes, 2), pose=pose)


def line(
    namespace: str, index: int, path: Iterable[ArrayLike], color: Color, width: float
) -> Marker:
    """Draw a line through two or more points."""
    return _marker(Marker.LINE_STRIP, namespace, index, color, width, points=[*map(point, path)])


def box(
    namespace: str, index: int, lower: ArrayLike, upper: ArrayLike, color: Color, width: float
) -> Marker:
    """Draw the edges of an axis-aligned box."""
    ends = [*map(point, np.where(_EDGES, upper, lower))]
    return _marker(Marker.LINE_LIST, namespace, index, color, width, points=ends)


def dots(
    namespace: str,
    index: int,
    centers: Iterable[ArrayLike],
    color: Color,
    diameter: float,
    colors: Iterable[Color] = (),
) -> Marker:
    """Draw one or more small spheres, in one colour or each in its own."""
    points, own = [*map(point, centers)], [*map(_color, colors)]
    return _marker(Marker.SPHERE_LIST, namespace, index, color, diameter, points=points, colors=own)


def arrow(
    namespace: str, index: int, tail: ArrayLike, tip: ArrayLike, color: Color, width: float
) -> Marker:
    """Draw an arrow."""
    scale, ends = np.multiply(width, (1, 2, 3)), [point(tail), point(tip)]
    return _marker(Marker.ARROW, namespace, index, color, scale, points=ends)


def label(
    namespace: str, index: int, position: ArrayLike, text: str, color: Color, height: float
) -> Marker:
    """Draw text that faces the viewer."""
    pose = Pose(position=point(position))
    return _marker(Marker.TEXT_VIEW_FACING, namespace, index, color, height, pose=pose, text=text)


class MarkerPublisher:
    """The `~/markers` topic of a node."""

    def __init__(self, node: Node, topic: str = '~/markers') -> None:
        self._publisher = publisher(node, MarkerArray, topic)
        self._shown: set[tuple[str, int]] = set()

    @property
    def wanted(self) -> bool:
        """Whether anyone listens, so that markers are worth building."""
        return self._publisher.get_subscription_count() > 0

    def publish(self, header: Header, markers: Iterable[Marker]) -> None:
        """Show exactly these markers."""
        batch = list(markers)
        shown = {(marker.ns, marker.id) for marker in batch}
        batch += [
            Marker(ns=ns, id=i, action=Marker.DELETE) for ns, i in sorted(self._shown - shown)
        ]
        self._shown = shown
        lifetime = Duration(sec=LIFETIME)
        for marker in batch:
            marker.header, marker.lifetime = header, lifetime
        if batch:
            self._publisher.publish(MarkerArray(markers=batch))
