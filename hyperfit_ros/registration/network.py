"""Register scans by their spheres: match them one by one, and adjust them all together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.fitting import SphereFit
from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.registration.adjustment import Station, adjust
from hyperfit_ros.registration.landmarks import Landmarks, numbered
from hyperfit_ros.registration.matching import Spheres, match_spheres
from hyperfit_ros.registration.rigid import (
    Pose,
    align,
    block_diagonal,
    fit_without_outliers,
)

_LEAST_DEVIATION = 1e-6
"""Radii. Fits to noise-free points state no error, which would give them infinite weight."""


@dataclass(frozen=True, eq=False)
class Registration(Pose):
    """A scan's pose in the reference scan's frame, and what became of each of its spheres."""

    spheres: np.ndarray
    """Each fit's index in the map, whose first spheres are the reference scan's, in order."""
    residuals: np.ndarray
    """(n, 3): each fit's centre less the adjusted one. NaN if no other scan has that sphere."""


class Network(NamedTuple):
    scans: dict[str, Registration]
    landmarks: Landmarks
    """Every sphere, in the reference scan's frame."""
    covariances: np.ndarray
    """(n, 3, 3), of the landmarks' centres."""
    variance_factor: float
    """The squared residuals over what the fits' covariances expect."""
    warnings: tuple[str, ...]


def register_spheres(fits: Sequence[SphereFit], other_fits: Sequence[SphereFit]) -> Registration:
    """Return the pose of the other scan's frame in the first's, from their spheres in any order.

    Raises FitError if they share fewer than three, or if those leave the pose open or ambiguous.
    """
    scans = {'the first scan': fits, 'the other scan': other_fits}
    return register_scans(scans).scans['the other scan']


def register_scans(scans: Mapping[str, Sequence[SphereFit]]) -> Network:
    """Register named scans to the first. Each must share three spheres with the others together."""
    if len(scans) < 2:
        raise ValueError(f'expected two or more scans, got {len(scans)}')
    waiting = {name: _as_spheres(name, fits) for name, fits in scans.items()}
    reference = next(iter(waiting))
    known = waiting.pop(reference)
    stations = {reference: Station(known, np.arange(len(known.radii)), np.eye(4))}
    warnings: list[str] = []
    while waiting:
        name, station, moved = _place_next(waiting, known)
        stations[name] = station
        del waiting[name]
        warnings += [f'{name}: {warning}' for warning in moved]
        solution = adjust(list(stations.values()))
        known = solution.spheres
        for (name, station), pose in zip(list(stations.items()), solution.poses, strict=True):
            stations[name] = station._replace(matrix=pose.matrix)

    sightings = np.bincount(np.concatenate([each.indices for each in stations.values()]))
    registered = {}
    for (name, station), pose in zip(stations.items(), solution.poses, strict=True):
        residuals = pose.apply(station.spheres.centers) - known.centers[station.indices]
        residuals[sightings[station.indices] < 2] = np.nan
        registered[name] = Registration(pose.matrix, pose.covariance, station.indices, residuals)
    return Network(
        {name: registered[name] for name in scans},
        Landmarks(numbered(len(known.radii)), known.centers, known.radii),
        known.covariances,
        solution.variance_factor,
        tuple(warnings),
    )


def _as_spheres(name: str, fits: Sequence[SphereFit]) -> Spheres:
    if not all(isinstance(fit, SphereFit) and len(fit.center) == 3 for fit in fits):
        raise ValueError(f'{name}: expected a list of 3-D SphereFits, as find_spheres gives')
    if len(fits) > MAX_TARGETS:
        raise InputError(f'{name} has {len(fits)} spheres; the limit is {MAX_TARGETS}')
    radii = np.array([fit.radius for fit in fits])
    covariances = np.reshape([fit.covariance[:3, :3] for fit in fits], (-1, 3, 3))
    floor = (_LEAST_DEVIATION * radii[:, None, None]) ** 2 * np.eye(3)
    return Spheres(np.reshape([fit.center for fit in fits], (-1, 3)), covariances + floor, radii)


def _place_next(waiting: Mapping[str, Spheres], known: Spheres) -> tuple[str, Station, list[str]]:
    """Place the first scan that matches the spheres known so far."""
    refusals = []
    for name, seen in waiting.items():
        try:
            return name, *_place(seen, known)
        except FitError as error:
            refusals.append(f'cannot register {name}: {error}')
    raise FitError('\n'.join(refusals))


def _place(seen: Spheres, known: Spheres) -> tuple[Station, list[str]]:
    """Return a scan as a station. A sphere that has been moved counts as new, with a warning."""
    names = numbered(len(known.radii))
    match = match_spheres(seen, known, names)
    ours, theirs = seen.take(match.seen), known.take(match.known)
    rotation, _ = align(ours.centers, theirs.centers, np.ones(len(ours.radii)))
    covariance = block_diagonal(ours.covariances + rotation.T @ theirs.covariances @ rotation)
    fit, kept = fit_without_outliers(ours.centers, theirs.centers, covariance, theirs.radii.min())

    indices = np.full(len(seen.radii), -1)
    indices[match.seen[kept]] = match.known[kept]
    new = np.flatnonzero(indices < 0)
    indices[new] = len(names) + np.arange(len(new))
    gaps = np.linalg.norm(fit.pose.apply(seen.centers[new])[:, None] - known.centers, axis=2)
    warnings = [
        f'{names[k]} has moved by {1000 * gaps[row, k]:.3g} mm, so it is left out of the match'
        for row, k in np.argwhere(gaps < 2 * known.radii)
    ]
    return Station(seen, indices, fit.pose.matrix), warnings
