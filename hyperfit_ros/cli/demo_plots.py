"""The demos' pictures."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperfit_ros.cli.common import picture
from hyperfit_ros.simulation import FLOOR
from hyperfit_ros.simulation.rig import optical

if TYPE_CHECKING:
    from hyperfit_ros.vision import Camera

_ABOVE_FLOOR, _BELOW_CEILING = FLOOR + 0.1, 1.0


def _from_above(axes: Any, points: np.ndarray, color: str, label: str) -> None:
    standing = points[(points[:, 2] > _ABOVE_FLOOR) & (points[:, 2] < _BELOW_CEILING)]
    axes.plot(*standing[:, :2].T, ',', color=color, alpha=0.6)
    axes.plot([], [], '.', color=color, label=label)
    axes.set(xlabel='x (m)', ylabel='y (m)', aspect='equal')


def tracking(
    path: Path,
    scan: np.ndarray,
    tracks: Mapping[str, tuple[np.ndarray, np.ndarray, np.ndarray]],
    raw: np.ndarray,
    calibrated: np.ndarray,
) -> None:
    """Draw the tracks in the last scan, their errors, and the magnetometer's field strength."""
    with picture(path, (11, 5)) as figure:
        panels = figure.subplot_mosaic([['room', 'error'], ['room', 'field']])
        room, error, field = panels['room'], panels['error'], panels['field']
        room.plot(*scan[scan[:, 2] <= _ABOVE_FLOOR, :2].T, ',', color='0.75')
        _from_above(room, scan, '0.2', 'last scan')
        room.plot(0, 0, 'k^', label='LIDAR')
        start = raw[0, 0]
        for index, (name, (stamps, estimates, truths)) in enumerate(tracks.items()):
            color = f'C{index}'
            room.plot(*estimates[:, :2].T, 'o', color=color, markersize=3, label=name)
            room.plot(*truths[:, :2].T, 'k', linewidth=0.7, label='truth' if index else None)
            misses = 1e3 * np.linalg.norm(estimates - truths, axis=1)
            error.plot(stamps - start, misses, '.-', color=color, linewidth=0.6, label=name)
        room.set(title='Tracked from their sizes alone', xlim=(-0.7, 6.3), ylim=(-3.3, 3.3))
        error.set(title="Error of each scan's centre, with 20 mm of range noise", ylabel='mm')
        error.set_ylim(0, 1.25 * error.get_ylim()[1])
        for rows, color, label in [(raw, '0.6', 'raw'), (calibrated, 'C2', 'calibrated')]:
            strength = 1e6 * np.linalg.norm(rows[:, 1:], axis=1)
            field.plot(rows[:, 0] - start, strength, color=color, linewidth=0.9, label=label)
        field.set(
            title='A tumbled magnetometer in a field of 50 µT', xlabel='time (s)', ylabel='µT'
        )
        field.set_ylim(0, 110)
        room.legend(loc='upper left', framealpha=1)
        for axes in (error, field):
            axes.legend(loc='upper right', ncol=2)


def two_lidars(path: Path, first: np.ndarray, second: np.ndarray, pose: np.ndarray) -> None:
    """Draw both scans from above, without and with the second LIDAR's estimated pose."""
    with picture(path, (11, 5)) as figure:
        moved = second @ pose[:3, :3].T + pose[:3, 3]
        views = {'As published': second, 'Calibrated': moved}
        for axes, (title, points) in zip(figure.subplots(1, 2), views.items(), strict=True):
            _from_above(axes, first, 'C0', 'first LIDAR')
            _from_above(axes, points, 'C1', 'second LIDAR')
            axes.set_title(title)
            axes.legend(loc='upper left')


def rig(path: Path, scan: np.ndarray, image: np.ndarray, camera: Camera, pose: np.ndarray) -> None:
    """Draw a scan on a picture, without and with the camera's estimated pose."""
    views = {'As if the camera were at the LIDAR': optical((0, 0, 0), 0), 'Calibrated': pose}
    with picture(path, (12, 4.2)) as figure:
        for axes, (title, matrix) in zip(figure.subplots(1, 2), views.items(), strict=True):
            points = (scan - matrix[:3, 3]) @ matrix[:3, :3]
            axes.imshow(image[..., ::-1])
            axes.autoscale(False)
            axes.scatter(
                *camera.project(points).T, s=2, c=points[:, 2], cmap='turbo_r', vmin=1, lw=0
            )
            axes.set(title=title, xticks=[], yticks=[])
