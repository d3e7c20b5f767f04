"""Where a sensor can see, as limits on azimuth and elevation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hyperfit_ros.sensors.scan import are_returns

_OPTICAL_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_SECTORS = 72  # of a turn, each of which is seen or not


def axes_of(kind: str) -> np.ndarray:
    """Return the rows forward, left and up in the frame of a sensor of this kind."""
    return _OPTICAL_AXES if kind in ('camera', 'depth') else np.eye(3)


class FieldOfView(NamedTuple):
    axes: np.ndarray
    """The rows are forward, left and up."""
    elevations: np.ndarray
    """(sectors, 2) The lowest and the highest in each sector of azimuth; infinite if unseen."""

    @classmethod
    def of(cls, rays: np.ndarray, kind: str) -> FieldOfView:
        """Return the field that holds these (n, 3) rays, of which some may be missing."""
        view = cls(axes_of(kind), np.tile([np.inf, -np.inf], (_SECTORS, 1)))
        azimuths, elevations = view._angles(rays[are_returns(rays)])
        np.minimum.at(view.elevations[:, 0], _sector(azimuths), elevations)
        np.maximum.at(view.elevations[:, 1], _sector(azimuths), elevations)
        return view

    def holds(self, centers: np.ndarray, margin: float) -> np.ndarray:
        """Tell which (n, 3) centres lie `margin` metres inside it; if negative, that near to it."""
        azimuths, elevations = self._angles(centers)
        angles = margin / np.linalg.norm(centers, axis=1)
        lowest, highest = np.moveaxis(
            self.elevations[_sector(azimuths + np.outer([-1, 0, 1], abs(angles)))], -1, 0
        )
        return np.all((lowest < elevations - angles) & (elevations + angles < highest), axis=0)

    def _angles(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        forward, left, up = self.axes @ rays.T
        return np.arctan2(left, forward), np.arctan2(up, np.hypot(forward, left))


def _sector(azimuths: np.ndarray) -> np.ndarray:
    return np.floor(azimuths * _SECTORS / (2 * np.pi)).astype(int) % _SECTORS
