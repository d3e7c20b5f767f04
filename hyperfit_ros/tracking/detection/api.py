"""`find_spheres`."""

from __future__ import annotations

from typing import Any, cast

from hyperfit_ros.fitting import Size, SphereFit
from hyperfit_ros.tracking.detection.finder import search
from hyperfit_ros.tracking.strided import as_cloud


def find_spheres(points: Any, radius: Any, *, origin: Any = (0, 0, 0)) -> list[SphereFit]:
    """Find the balls in a whole scan, best first.

    Args:
        points: (n, 3) or (rows, columns, 3), in any order. Non-finite rows are ignored.
        radius: The balls' radius, or (min, max).
        origin: Where the sensor was. None for a cloud that was merged or georeferenced, which is
            slower, and fitted under isotropic noise.
    """
    size = Size.of(radius=radius)
    if origin is None:
        # It brings in SciPy's trees, which a node does not need.
        from hyperfit_ros.tracking.detection.registered import search_registered

        return cast(list[SphereFit], search_registered(as_cloud(points), size))
    return cast(list[SphereFit], search(points, origin, size).fits)
