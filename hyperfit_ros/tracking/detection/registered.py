"""Find balls in a cloud that was merged or georeferenced, so that no sensor position is known.

Surface normals vote for centres. Each peak is then searched as if it had been scanned from the
side that its points face. A ball that was scanned from all round has no such side, and is known by
its points alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.spatial import cKDTree

from hyperfit_ros.errors import FitError
from hyperfit_ros.fitting import Fit, Size, SphereFit, fit_sphere
from hyperfit_ros.fitting.beam.search import apart, ladder
from hyperfit_ros.tracking.detection.api import search

# Lengths are in radii. The cloud is thinned to one point per voxel, and normals come from patches.
_VOXEL, _PATCH, _PATCH_POINTS = 0.25, 0.9, 24
# Votes within this distance of each other agree. A peak needs this many, from normals so diverse
# that they spread by this much in their second direction: a pole's spread in one only.
_AGREEMENT, _FEWEST_VOTES, _DIVERSITY = 0.4, 8, 0.17
_MOST_PEAKS = 300
# The surroundings that are searched, what of them lies too far before the ball, and the viewpoint.
_SURROUNDINGS, _IN_FRONT, _VIEWPOINT = 7.0, 2.0, 25.0
# Points this near a centre are fitted.
_REACH = 1.3
# Points that cover this share of all directions, with this little scatter and error of shape, show
# a ball by themselves, unless this share of those around it stray, as where a pole runs on.
_WRAPPED, _ROUGHNESS, _MISFIT, _STRAYS = 0.62, 0.14, 0.045, 0.3
# A viewpoint that was chosen to suit a candidate flatters it, so it needs a higher score.
_GUESSED_VIEW_SCORE = 13.0
_CHUNK = 50_000


def search_registered(cloud: np.ndarray, size: Size) -> list[Fit]:
    """Return fits under isotropic noise, those with the most inliers first."""
    points = cloud[np.isfinite(cloud).all(axis=-1)].astype(float)
    if len(points) < _PATCH_POINTS:
        return []
    tree = cKDTree(points, balanced_tree=False)
    fits: list[Fit] = []
    for low, high in pairwise(ladder(size, 0.0, float(np.ptp(points, axis=0).max()) / 2)):
        radius = math.sqrt(low * high)
        for center, facing in _peaks(_thin(points, _VOXEL * radius), radius):
            if any(np.linalg.norm(fit.center - center) < radius for fit in fits):
                continue
            near = points[tree.query_ball_point(center, _SURROUNDINGS * radius)]
            found = _seen_from(near, center, facing, radius, size)
            fits += found or _seen_all_round(near, center, radius, size)
    fits.sort(key=lambda fit: -fit.inliers)
    return [fits[k] for k in apart(fits)]


def _seen_from(
    near: np.ndarray, center: np.ndarray, facing: np.ndarray, radius: float, size: Size
) -> list[Fit]:
    offsets = (near - center) / radius
    ahead = offsets @ facing
    aside = (offsets**2).sum(axis=1) - ahead**2
    in_the_way = (ahead > _IN_FRONT) & (aside < _IN_FRONT**2)
    # What a sensor there could not have seen would count as rays that pass through.
    shadowed = (ahead < -0.3) & (aside < 1.1**2)
    found = search(
        near[~in_the_way & ~shadowed],
        center + _VIEWPOINT * radius * facing,
        size,
        keep=lambda centers: np.linalg.norm(centers - center, axis=1) < radius,
        limit=1,
    )
    bounds = size.smallest, size.largest
    try:
        return [
            fit_sphere(
                near[np.linalg.norm(near - fit.center, axis=1) < _REACH * fit.semi_axes[0]],
                radius=bounds,
                init=fit,
            )
            for fit in found.fits
            if fit.score > _GUESSED_VIEW_SCORE
        ]
    except FitError:
        return []


def _seen_all_round(near: np.ndarray, center: np.ndarray, radius: float, size: Size) -> list[Fit]:
    own = near[np.linalg.norm(near - center, axis=1) < _REACH * radius]
    # One view leaves the points' mean two thirds of a radius from the centre.
    if len(own) < _PATCH_POINTS or np.linalg.norm(own.mean(axis=0) - center) > 0.55 * radius:
        return []
    try:
        fit = fit_sphere(own, radius=(size.smallest, size.largest))
    except FitError:
        return []
    return [fit] if _wraps(fit) else []


def _wraps(fit: SphereFit) -> bool:
    """Tell whether several views show more of a smooth ball than one can."""
    offsets = (fit.points - fit.center) / fit.radius
    errors, roughness = np.linalg.norm(offsets, axis=1) - 1, fit.sigma_range / fit.radius
    on_it = np.abs(errors) < 2.5 * roughness
    if roughness > _ROUGHNESS or on_it.mean() < 1 - _STRAYS:
        return False
    (x, y, z), errors = offsets[on_it].T, errors[on_it]
    # Fifty parts of equal area. Noise averages out within a part, and a corner's shape does not.
    parts = z / (1 + errors), np.arctan2(y, x), (5, 10), [(-1, 1), (-np.pi, np.pi)]
    counts, sums = np.histogram2d(*parts)[0], np.histogram2d(*parts, weights=errors)[0]
    shared = np.sum(sums**2 / np.maximum(counts, 1))
    by_chance = np.count_nonzero(counts) * (errors @ errors - shared) / len(errors)
    covered = np.mean(counts > max(0.2 * counts.mean(), 1))
    return bool(covered > _WRAPPED and shared - by_chance < _MISFIT**2 * len(errors))


def _thin(points: np.ndarray, side: float) -> np.ndarray:
    """Return the mean point of each voxel."""
    voxels = np.floor((points - points[0]) / side)
    order = np.lexsort(voxels.T)
    starts = np.flatnonzero(np.diff(voxels[order], axis=0, prepend=np.inf).any(axis=1))
    return np.add.reduceat(points[order], starts) / np.diff(starts, append=len(points))[:, None]


def _neighbourhoods(
    places: np.ndarray, values: np.ndarray, reach: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, in chunks, the count, mean and covariance of the `values` near each place."""
    tree = cKDTree(places, balanced_tree=False)
    for start in range(0, len(places), _CHUNK):
        distances, index = tree.query(
            places[start : start + _CHUNK], _PATCH_POINTS, distance_upper_bound=reach, workers=-1
        )
        present = np.isfinite(distances)[..., None]
        count = present.sum(axis=1)
        near = values[index % len(places)]
        mean = (near * present).sum(axis=1) / count
        offsets = (near - mean[:, None]) * present
        yield count[:, 0], mean, offsets.swapaxes(1, 2) @ offsets / count[..., None]


def _peaks(points: np.ndarray, radius: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield likely centres, best first, each with the direction that its surface faces."""
    count, _, scatter = map(
        np.concatenate, zip(*_neighbourhoods(points, points, _PATCH * radius), strict=True)
    )
    normals = np.linalg.eigh(scatter[count > 4])[1][..., 0]
    normals = np.concatenate([normals, -normals])
    votes = np.tile(points[count > 4], (2, 1)) - radius * normals
    if not len(votes):
        return
    count, facing, scatter = map(
        np.concatenate, zip(*_neighbourhoods(votes, normals, _AGREEMENT * radius), strict=True)
    )
    diversity = np.sqrt(np.maximum(np.linalg.eigvalsh(scatter)[:, 1], 0))
    peaks = np.flatnonzero((count >= _FEWEST_VOTES) & (diversity > _DIVERSITY))
    peaks = peaks[np.argsort(-(count * diversity)[peaks], kind='stable')]
    for _ in range(_MOST_PEAKS):
        if not len(peaks):
            return
        best = peaks[0]
        yield votes[best], facing[best] / np.linalg.norm(facing[best])
        peaks = peaks[np.linalg.norm(votes[peaks] - votes[best], axis=1) > 0.6 * radius]
