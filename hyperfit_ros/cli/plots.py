"""The pictures of `fit`, `find` and `track`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from hyperfit_ros.cli.common import picture
from hyperfit_ros.cli.fit_report import shape_name
from hyperfit_ros.cli.viewpoint import Result, surface_distances
from hyperfit_ros.fitting import Fit

_MOST_DOTS = 30_000
_VIEWS = {'from above': [0, 1], 'along y': [0, 2], 'along x': [1, 2]}
_OTHER, _INLIER, _SHAPE = '0.65', 'tab:blue', 'tab:red'


def draw_fit(path: Path, result: Result) -> None:
    """Draw the fit along each axis, and how far its inliers lie from the surface."""
    fit = result.fit
    views = _VIEWS if len(fit.center) == 3 else {'': [0, 1]}
    with picture(path, (3.4 * (len(views) + 1), 3.8)) as figure:
        *panels, last = figure.subplots(1, len(views) + 1)
        for axes, (title, view) in zip(panels, views.items(), strict=True):
            _close_up(axes, fit, view, title)
        panels[0].legend(loc='upper left', fontsize=8, markerscale=2)
        distances = 1000 * surface_distances(fit, fit.points)[0]
        reach = 5000 * fit.sigma_range
        parts = [distances[fit.weights > 0.5], distances[fit.weights <= 0.5]]
        last.hist(parts, 41, range=(-reach, reach), stacked=True, color=[_INLIER, _OTHER])
        last.set(xlabel='distance outside the surface (mm)', ylabel='points')
        figure.suptitle(f'{shape_name(result)}, {_size(fit)}, {fit.inliers:,.0f} inliers')


def draw_found(path: Path, points: np.ndarray, fits: Sequence[Fit]) -> None:
    """Draw the scene from above with each sphere numbered, and the first ones close up."""
    points = points[np.isfinite(points).all(axis=-1)]
    shown = fits[:3]
    with picture(path, (5.5 + 3.2 * len(shown), 4.6)) as figure:
        ratios = {'width_ratios': [1.6] + [1] * len(shown)}
        scene, *panels = figure.subplots(1, 1 + len(shown), squeeze=False, gridspec_kw=ratios)[0]
        _dots(scene, points[:, :2], _OTHER)
        if len(points):  # a few far returns would shrink everything else
            bulk = np.percentile(points[:, :2], [2, 98], axis=0)
            corners = np.vstack([bulk, *(fit.center[:2] for fit in fits)])
            middle, half = (
                (corners.max(0) + corners.min(0)) / 2,
                0.6 * np.ptp(corners, axis=0).max(),
            )
            _frame(scene, [0, 1], middle, half or 1.0, f'{len(fits)} found, from above')
        for number, fit in enumerate(fits, 1):
            _outline(scene, fit, [0, 1])
            label = {'xytext': (6, 6), 'textcoords': 'offset points', 'color': _SHAPE}
            scene.annotate(str(number), tuple(fit.center[:2]), weight='bold', **label)
        for number, (axes, fit) in enumerate(zip(panels, shown, strict=True), 1):
            side = [int(abs(fit.mu[0]) > abs(fit.mu[1])), 2]
            _close_up(axes, fit, side, f'{number}: {_size(fit)}')


def draw_tracks(path: Path, tracks: dict[str, dict[str, np.ndarray]]) -> None:
    """Draw each target's path from above, and its coordinates and speed over time."""
    start = min(track['stamp'].min() for track in tracks.values())
    with picture(path, (11, 5.5)) as figure:
        grid = figure.add_gridspec(4, 2)
        above = figure.add_subplot(grid[:, 0], xlabel='x (m)', ylabel='y (m)', title='from above')
        labels = ('x (m)', 'y (m)', 'z (m)', 'speed (m/s)')
        series = [
            figure.add_subplot(grid[row, 1], ylabel=label) for row, label in enumerate(labels)
        ]
        for name, track in tracks.items():
            above.plot(*track['center'][:, :2].T, '.', markersize=4, label=name)
            speed = np.linalg.norm(track['velocity'], axis=1)
            for axes, values in zip(series, (*track['center'].T, speed), strict=True):
                axes.plot(track['stamp'] - start, values, '.', markersize=3)
        for axes in series[:-1]:
            axes.tick_params(labelbottom=False)
        series[-1].set_xlabel('time since the first measurement (s)')
        above.set_aspect('equal', 'datalim')
        above.legend()


def _size(fit: Fit) -> str:
    if np.ptp(fit.semi_axes) == 0:
        return f'radius {fit.semi_axes[0]:.4g} m'
    return 'semi-axes ' + ', '.join(f'{axis:.4g}' for axis in fit.semi_axes) + ' m'


def _close_up(axes: Axes, fit: Fit, view: list[int], title: str) -> None:
    half = 1.6 * fit.semi_axes[-1]
    near = (np.abs(fit.points - fit.center) < half).all(axis=1)
    _dots(axes, fit.points[near & (fit.weights <= 0.5)][:, view], _OTHER, 'other points')
    _dots(axes, fit.points[fit.weights > 0.5][:, view], _INLIER, 'inliers')
    _outline(axes, fit, view)
    _frame(axes, view, fit.center[view], half, title)


def _dots(axes: Axes, points: np.ndarray, color: str, label: str | None = None) -> None:
    points = points[:: 1 + len(points) // _MOST_DOTS]
    size = 3 if len(points) < 2000 else 1
    axes.plot(*points.T, '.', color=color, markersize=size, label=label, rasterized=True)


def _outline(axes: Axes, fit: Fit, view: list[int]) -> None:
    angles = np.linspace(0, 2 * np.pi, 100)
    shadow = np.linalg.cholesky(fit.shape[view] @ fit.shape[view].T)
    curve = fit.center[view, None] + shadow @ [np.cos(angles), np.sin(angles)]
    axes.plot(*curve, color=_SHAPE, linewidth=1)


def _frame(axes: Axes, view: list[int], middle: np.ndarray, half: float, title: str) -> None:
    axes.set(xlim=(middle[0] - half, middle[0] + half), ylim=(middle[1] - half, middle[1] + half))
    axes.set(xlabel=f'{"xyz"[view[0]]} (m)', ylabel=f'{"xyz"[view[1]]} (m)', title=title, aspect=1)
    axes.locator_params(nbins=5)
