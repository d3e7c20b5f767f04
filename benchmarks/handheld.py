"""A real ball held against a person, in 100 frames from Penn State's IVSG. There is no truth."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import IMAGES, table
from hyperfit_ros.tracking import Target, Track, Tracker

NOMINAL = 0.151
CHIN = -0.05
"""Metres. The ball's centre stays below this height, and the holder's head above it."""


def handheld_frames(data: Path, corrected: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Read the points and times of the Penn State sequence of a ball held against a person.

    In the file the ball is 1.5 times as tall as it is wide, as if rings 1.33° apart had been
    decoded as 2° apart. `corrected` scales every elevation angle by 2/3.
    """
    from scipy.io import loadmat

    content = loadmat(data / 'lidar' / 'psu_handheld_100frames.mat', simplify_cells=True)
    frames = []
    for rings in content['ptCloud_pts_filtered_rings_cell_save']:
        rows = np.vstack([np.reshape(ring, (-1, 6)) for ring in rings.values()])
        points = rows[:, :3]
        if corrected:
            ranges, level = np.linalg.norm(points, axis=1), np.hypot(*points[:, :2].T)
            elevations = np.arctan2(points[:, 2], level) * 2 / 3
            points[:, :2] *= (ranges * np.cos(elevations) / level)[:, None]
            points[:, 2] = ranges * np.sin(elevations)
        frames.append((points, rows[:, 5]))
    return frames


def follow(data: Path, corrected: bool, **size: Any) -> list[Track]:
    """Track with no ROI and no seed. The file has no stamps; its sensor turns at 10 Hz."""
    tracker = Tracker([Target('ball', **size)])
    frames = enumerate(handheld_frames(data, corrected))
    return [tracker.update(points, k / 10, times=times)['ball'] for k, (points, times) in frames]


def on_ball(tracks: list[Track]) -> list[Track]:
    return [track for track in tracks if track.fit and track.fit.center[2] < CHIN]


def _draw(tracks: list[Track], clouds: list[np.ndarray]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle

    figure = Figure(figsize=(10, 4.2), layout='constrained')
    grid = figure.add_gridspec(2, 7, height_ratios=(1, 1.2))
    for column, frame in enumerate(range(5, 100, 15)):
        axes, points, fit = figure.add_subplot(grid[0, column]), clouds[frame], tracks[frame].fit
        ahead = np.median(points[:, :2], axis=0)
        ahead /= np.linalg.norm(ahead)
        view = np.array([[ahead[1], -ahead[0], 0], [0, 0, 1]]).T
        axes.scatter(
            *(points @ view).T, c=np.linalg.norm(points, axis=1), s=4, cmap='gray', vmax=3.4
        )
        if fit:
            axes.scatter(*(fit.points[fit.weights > 0.5] @ view).T, s=4, color='C1')
            axes.add_patch(Circle(fit.center @ view, fit.radius, fill=False, color='C1'))
        axes.set(title=f'frame {frame}', aspect='equal', xlim=(-0.45, 0.45), ylim=(-0.65, 0.4))
        axes.set(xticks=[], yticks=[])
    axes = figure.add_subplot(grid[1, :])
    centers = np.array([track.fit.center if track.fit else [np.nan] * 3 for track in tracks])
    for name, values in zip('xyz', (centers - np.nanmean(centers, axis=0)).T, strict=True):
        axes.plot(values, '.-', label=name)
    axes.set(xlabel='frame', ylabel='centre - mean (m)')
    axes.legend(ncol=3)
    figure.savefig(IMAGES / 'handheld.png', dpi=90)


def run(quick: bool) -> None:
    if not os.environ.get('HYPERFIT_DATA'):
        print('Set HYPERFIT_DATA to run the hand-held sequence.')
        return
    data, rows = Path(os.environ['HYPERFIT_DATA']), []
    for corrected, size in [
        (False, {'radius': NOMINAL}),
        (False, {'semi_axis_range': (0.12, 0.25)}),
        (True, {'radius': (0.12, 0.19)}),
        (True, {'radius': NOMINAL}),
    ]:
        tracks = follow(data, corrected, **size)
        ball, fits = on_ball(tracks), sum(bool(track.fit) for track in tracks)
        axes = ', '.join(f'{1e3 * axis:.0f}' for axis in ball[-1].semi_axes) if ball else '-'
        rows.append(['x 2/3' if corrected else 'as filed', size, len(ball), fits - len(ball), axes])
    header = ['Elevations', 'Target', 'Fits on the ball', 'Fits elsewhere', 'Semi-axes, mm']
    table('A real hand-held ball, 100 frames', header, rows)
    if not quick:
        _draw(tracks, [points for points, _ in handheld_frames(data, True)])
