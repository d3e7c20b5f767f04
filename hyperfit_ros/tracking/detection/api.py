"""`find_spheres`."""

from __future__ import annotations

from typing import Any, cast

from hyperfit_ros.fitting import Size, SphereFit
from hyperfit_ros.tracking.detection.finder import search


def find_spheres(points: Any, radius: Any, *, origin: Any = (0, 0, 0)) -> list[SphereFit]:
    """Find the balls in a whole scan, best first.

    Args:
        points: (n, 3) or (rows, columns, 3), in any order. Non-finite rows are ignored.
        radius: The balls' radius, or (min, max).
        origin: Where the sensor was.
    """
    return cast(list[SphereFit], search(points, origin, Size.of(radius=radius)).fits)
