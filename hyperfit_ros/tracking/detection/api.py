"""`find_spheres` and `search`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from hyperfit_ros.fitting import Fit, Size, SphereFit
from hyperfit_ros.fitting.beam.search import Searcher, needed_score
from hyperfit_ros.jit import Array
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.sensors.scan import Scan, as_cloud
from hyperfit_ros.tracking.detection.scans import detect


class Search(NamedTuple):
    fits: list[Fit]
    """Accepted fits in the cloud's frame, best first."""
    reason: str
    """Why there is none; empty if there is."""
    counts: dict[str, int]
    """What was left after each stage."""


def find_spheres(
    points: Any,
    radius: Any,
    *,
    origin: Any = (0, 0, 0),
    rings: Any = None,
    lidar: LidarModel | None = None,
) -> list[SphereFit]:
    """Find the balls in a whole scan, best first.

    Args:
        points: (n, 3) or (rows, columns, 3), in any order. Non-finite rows are ignored.
        radius: The balls' radius, or (min, max).
        origin: Where the sensor was. None for a cloud that was merged or georeferenced, which is
            slower, and fitted under isotropic noise.
        rings: Each point's ring, if a spinning LIDAR's driver gives one.
        lidar: What has been learned of the sensor.
    """
    size = Size.of(radius=radius)
    if origin is None:
        if lidar is not None:
            raise ValueError("lidar needs the sensor's origin")
        # It brings in SciPy's trees, which a node does not need.
        from hyperfit_ros.tracking.detection.registered import search_registered

        return cast(list[SphereFit], search_registered(as_cloud(points), size))
    return cast(list[SphereFit], search(points, origin, size, rings=rings, lidar=lidar).fits)


def search(
    points: Any,
    origin: Any,
    size: Size,
    *,
    rings: Any = None,
    lidar: LidarModel | None = None,
    keep: Callable[[Array], Array] | None = None,
    limit: int | None = None,
) -> Search:
    """Find up to `limit` targets of one size in a scan that was taken from `origin`.

    `keep` maps centres (m, 3) to a mask of those worth fitting.
    """
    size.bounds(3)
    searcher = Searcher.of(Scan(points, origin, rings=rings), lidar)
    returns = searcher.index.size
    found, reason = detect(searcher, size, needed_score(returns), keep)
    fits = [one.fit for one in found[:limit]]
    counts = {
        'points': returns,
        'candidates': searcher.candidates,
        'fitted': searcher.trials,
        'accepted': len(fits),
    }
    return Search(fits, reason, counts)
