"""What each kind of sensor should measure, given where the ball is in that sensor's frame.

A factor gives three errors for each sighting, with their covariance and derivatives. It has
nuisance terms, each with the deviation of its prior; a term whose deviation is zero stays zero.
Terms in one of its `pools` share a prior that is learned from them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.sightings import Sightings

RANGE_OFFSET, SCALE, CURVATURE, FOCAL_LENGTH = range(4)
"""The terms. A ball at the distance d, where the usual one is u, is seen at the distance

    offset + (1 + scale) d + curvature d (d - u) / u

and a focal length that is too long stretches z by the same share.
"""

_LIDAR_PRIORS = (0.003, 0.0, 0.0, 0.0)  # time of flight keeps its scale
_DEPTH_PRIORS = (0.01, 0.03, 0.02, 0.0)  # a wrong baseline scales depths; a disparity offset bends
_SCANNER_PRIORS = (0.01, 0.02, 0.0, 0.0)  # its scale is that of the ball's radius
_OUTLINE_CURVATURE = 0.02  # blur and shading widen an outline by as much as this share of it
_FOCAL_ERROR = 0.03  # between two cameras of one model, for which one file often has to serve
_BANDS = 6  # of elevation; a ball spans several rings, so its errors vary no faster
# Of a band's azimuth and elevation in radians, and of its range, before they are learned.
_RING_PRIORS = (0.0005, 0.0005, 0.004)
MOST_TERMS = 4 + 3 * _BANDS
_ARC_TURNS = np.radians([-50.0, 0.0, 50.0])  # within the part of a circle that a scanner sees


class Linearized(NamedTuple):
    errors: np.ndarray
    """(n, 3) Measured less predicted."""
    by_position: np.ndarray
    """(n, 3, 3) How the prediction changes with the ball's position."""
    by_term: np.ndarray
    """(n, 3, terms) How it changes with the nuisance terms."""


class CenterFactor:
    """A measured centre. Its errors are two across the ray, then one along it."""

    groups = np.array([0, 0, 1])
    """Errors of one group share a noise scale."""
    pools: tuple[slice, ...] = ()

    def __init__(self, seen: Sightings, priors: tuple[float, ...], usual: float) -> None:
        self.priors = np.array(priors)
        self._centers = seen.centers
        self._usual = usual
        along = seen.centers / np.linalg.norm(seen.centers, axis=1, keepdims=True)
        up = np.eye(3)[1 if seen.kind in ('camera', 'depth') else 2]
        across = np.cross(up + 1e-6, along)  # never quite parallel
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        self._axes = np.stack([across, np.cross(along, across), along], axis=1)
        self.covariances = self._axes @ seen.covariances[:, :3, :3] @ self._axes.transpose(0, 2, 1)

    def linearize(self, positions: np.ndarray, terms: np.ndarray) -> Linearized:
        distances = np.linalg.norm(positions, axis=1, keepdims=True)
        rays, excess = positions / distances, distances / self._usual - 1
        moves = np.stack([rays, positions, excess * positions, positions * (0, 0, 1)], axis=2)
        gains = 1 + terms[RANGE_OFFSET] / distances + terms[SCALE] + terms[CURVATURE] * excess
        bends = terms[CURVATURE] * (1 + excess) - terms[RANGE_OFFSET] / distances
        slopes = gains[..., None] * np.eye(3) + (bends * rays)[..., None] * rays[:, None]
        slopes[:, 2, 2] += terms[FOCAL_LENGTH]
        errors = self._centers - positions - moves @ terms
        return Linearized(
            (self._axes @ errors[..., None])[..., 0], self._axes @ slopes, self._axes @ moves
        )

    def distances(self, errors: np.ndarray) -> np.ndarray:
        """Return (n,) lengths of errors, in metres."""
        return np.linalg.norm(errors, axis=1)

    def pixels(self, errors: np.ndarray) -> np.ndarray | None:
        """Return (n,) lengths of errors in the picture, if there is one."""
        return None


class LidarFactor(CenterFactor):
    """A LIDAR's centre, which is off by the mean error of the rings that hit the ball.

    A tracker learns how neighbouring rings differ. What varies slowly from ring to ring looks to
    it like a ball elsewhere, but other sensors show it. So azimuth, elevation and range each have
    an offset in overlapping bands of elevation.
    """

    pools = tuple(slice(4 + _BANDS * axis, 4 + _BANDS * (axis + 1)) for axis in range(3))

    def __init__(self, seen: Sightings, usual: float) -> None:
        super().__init__(seen, (*_LIDAR_PRIORS, *np.repeat(_RING_PRIORS, _BANDS)), usual)
        distances = np.linalg.norm(seen.centers, axis=1)
        elevations = np.arcsin(seen.centers[:, 2] / distances)
        self._middles = np.linspace(elevations.min(), elevations.max(), _BANDS)
        half_angle = seen.radii[0] / np.median(distances)
        self._width = max(0.7 * np.ptp(elevations) / (_BANDS - 1), 0.35 * half_angle)

    def linearize(self, positions: np.ndarray, terms: np.ndarray) -> Linearized:
        errors, by_position, by_term = super().linearize(positions, terms[:4])
        distances = np.linalg.norm(positions, axis=1, keepdims=True)
        elevations = np.arcsin(positions[:, 2:] / distances).clip(*self._middles[[0, -1]])
        bands = np.exp(-0.5 * ((elevations - self._middles) / self._width) ** 2)
        bands /= np.linalg.norm(bands, axis=1, keepdims=True)
        levers = distances ** (1, 1, 0)
        by_band = np.einsum('ni,ij,nb->nijb', levers, np.eye(3), bands).reshape(len(bands), 3, -1)
        by_term = np.concatenate([by_term, by_band], axis=2)
        return Linearized(errors - by_band @ terms[4:], by_position, by_term)

    def unknown_ring_variance(self, positions: np.ndarray) -> np.ndarray:
        """Return (n,): the variance of a centre from rings that the run has not yet met."""
        distances = np.linalg.norm(positions, axis=1)
        elevations = np.arcsin(positions[:, 2] / distances)
        beyond = (elevations - elevations.clip(*self._middles[[0, -1]])) / self._width
        return (1 - np.exp(-0.5 * beyond**2)) * (_RING_PRIORS[0] * distances) ** 2


class ConeFactor(CenterFactor):
    """A camera's cone, as the centre at which a ball of the assumed radius would fill it.

    A ball that looks smaller scales all distances alike, and an outline that is wider by a fixed
    number of pixels bends them. Neither touches the bearings, which is where a camera is precise.
    """

    def __init__(self, seen: Sightings, radius_error: float, usual: float) -> None:
        self._camera = seen.camera
        super().__init__(seen, (0.0, radius_error, _OUTLINE_CURVATURE, _FOCAL_ERROR), usual)

    def pixels(self, errors: np.ndarray) -> np.ndarray | None:
        if self._camera is None:
            return None
        predicted = self._centers - (errors[:, None] @ self._axes)[:, 0]
        seen, expected = self._camera.project(np.stack([self._centers, predicted]))
        return np.linalg.norm(seen - expected, axis=1)


class ArcFactor:
    """A 2-D scanner's points lie on the ball, whether its centre is above the plane or below.

    Three points of the fitted circle stand for all of them, with the covariance of that fit.
    """

    groups = np.array([0, 0, 0])
    pools: tuple[slice, ...] = ()

    def __init__(self, seen: Sightings, radius: float) -> None:
        self.priors, self._radius = np.array(_SCANNER_PRIORS), radius
        x, y, _ = seen.centers.T
        turns = np.arctan2(-y, -x)[:, None] + _ARC_TURNS
        normals = np.stack([np.cos(turns), np.sin(turns), 0 * turns], axis=2)
        self._points = (seen.centers * (1, 1, 0))[:, None] + seen.radii[:, None, None] * normals
        self._rays = self._points / np.linalg.norm(self._points, axis=2, keepdims=True)
        slopes = np.concatenate([normals, np.ones((*turns.shape, 1))], axis=2)
        slopes *= (seen.radii / radius)[:, None, None]
        self.covariances = slopes @ seen.covariances @ slopes.transpose(0, 2, 1)

    def linearize(self, positions: np.ndarray, terms: np.ndarray) -> Linearized:
        spokes = self._points - terms[RANGE_OFFSET] * self._rays - positions[:, None]
        lengths = np.linalg.norm(spokes, axis=2)
        normals = spokes / lengths[..., None]
        by_term = np.zeros((*lengths.shape, len(terms)))
        by_term[..., RANGE_OFFSET] = np.sum(normals * self._rays, axis=2)
        by_term[..., SCALE] = self._radius
        return Linearized(lengths - self._radius * (1 + terms[SCALE]), normals, by_term)

    def distances(self, errors: np.ndarray) -> np.ndarray:
        """Return (n,) RMS distances of the arcs from the ball's surface."""
        return np.sqrt(np.mean(errors**2, axis=1))

    def pixels(self, errors: np.ndarray) -> None:
        return None


Factor = CenterFactor | ArcFactor


def factor_of(seen: Sightings, radius: float, radius_error: float, usual: float) -> Factor:
    """Return a sensor's factor, for a ball whose `radius` is known to a share `radius_error`.

    `usual` is the ball's usual distance from the sensors.
    """
    if seen.kind == 'scanner':
        return ArcFactor(seen, radius)
    if seen.kind == 'camera':
        return ConeFactor(seen.with_radius(radius), radius_error, usual)
    if seen.kind == 'depth':  # its scale and its blurred edges change the radius that it sees
        return CenterFactor(seen.with_radius(seen.median_radius[0]), _DEPTH_PRIORS, usual)
    return LidarFactor(seen.with_radius(radius), usual)
