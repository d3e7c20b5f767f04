"""The report's pictures."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.cli import extrinsics_plot
from hyperfit_ros.cli.extrinsics_plot import plain
from hyperfit_ros.cli.report.snapshots import Snapshot

_WIDTH = 11.0  # inches, at 100 pixels each
_DRAWN_POINTS = 9000  # more would hide the picture
_CLOSE_UP = 1.8  # radii to each side of the ball
_SURROUNDINGS = 2.0  # times the ball's distance, out to which merged clouds are shown


def overlay(result: Extrinsics, name: str, snapshot: Snapshot, source: str | None) -> Figure:
    """Draw a range sensor's points and the expected outline on a camera's picture."""
    from hyperfit_ros.vision.outline import Cone

    assert snapshot.picture is not None
    image, camera = snapshot.picture.image, snapshot.picture.camera
    matrix, check = result.matrix(name), result.checks[name]

    def to_camera(points: np.ndarray) -> np.ndarray:
        return (points - matrix[:3, 3]) @ matrix[:3, :3] * (1, 1, check.focal_scale or 1.0)

    ball, points = (
        to_camera(snapshot.ball),
        to_camera(snapshot.clouds.get(source or '', np.empty((0, 3)))),
    )
    distance, distances = np.linalg.norm(ball), np.linalg.norm(points, axis=1)
    cone = Cone(ball / distance, np.arcsin(min(check.radius / distance, 1.0)))
    outline, pixels = (
        camera.project(cone.bearings(np.linspace(0, 2 * np.pi, 90))),
        camera.project(points),
    )
    middle, reach = (
        np.nanmean(outline, axis=0),
        np.ptp(outline[np.isfinite(outline[:, 0])], axis=0).max() / 2,
    )

    rows, columns = image.shape[:2]
    figure = Figure(figsize=(_WIDTH, _WIDTH / (1 + columns / rows) + 0.1), constrained_layout=True)
    panels = figure.subplots(1, 2, gridspec_kw={'width_ratios': [columns / rows, 1]})
    shown = image[..., ::-1] if image.ndim == 3 else np.dstack([image] * 3)
    windows = ((0, 0), (columns, rows)), (middle - _CLOSE_UP * reach, middle + _CLOSE_UP * reach)
    for axes, (lower, upper), size in zip(panels, windows, (2, 7), strict=True):
        axes.imshow(np.nan_to_num(shown / max(float(np.nanmax(shown)), 1e-9)).clip(0, 1))
        inside = np.flatnonzero(np.all((pixels > lower) & (pixels < upper), axis=1))
        inside = inside[: 2 * _DRAWN_POINTS // size]
        inside = inside[np.argsort(-distances[inside])]
        colours = np.log(distances[inside] / distance)
        axes.scatter(*pixels[inside].T, s=size, c=colours, cmap='turbo_r', vmin=-0.5, vmax=1, lw=0)
        axes.plot(*outline.T, color='white', linewidth=0.8, linestyle='--')
        axes.set(xlim=(lower[0], upper[0]), ylim=(upper[1], lower[1]), xticks=[], yticks=[])
    return figure


def merged_clouds(result: Extrinsics, snapshot: Snapshot) -> Figure:
    reach = _SURROUNDINGS * np.linalg.norm(snapshot.ball)
    clouds = {
        name: points[np.linalg.norm(points - snapshot.ball, axis=1) < reach]
        for name, points in snapshot.clouds.items()
    }
    figure = Figure(figsize=(_WIDTH, 5), constrained_layout=True)
    extrinsics_plot.draw(figure, result, clouds)
    return figure


def path(result: Extrinsics) -> Figure:
    figure = Figure(figsize=(_WIDTH, 4.5), constrained_layout=True)
    extrinsics_plot.draw(figure, result)
    return figure


def residuals(result: Extrinsics) -> Figure:
    """Draw each sensor's held-out residuals over time, in pixels or millimetres."""
    count, unit = len(result.residuals), next(iter(result.poses.values())).time_unit
    start = min(each.times.min(initial=np.inf) for each in result.residuals.values())
    figure = Figure(figsize=(_WIDTH, 0.5 + 1.3 * count), constrained_layout=True)
    panels = figure.subplots(count, 1, sharex=True)
    for index, (axes, (name, each)) in enumerate(
        zip(panels, result.residuals.items(), strict=True)
    ):
        values, label = (1e3 * each.distances, 'mm') if each.pixels is None else (each.pixels, 'px')
        axes.plot(each.times - (start if unit == 's' else 0), values, '.', color=f'C{index}')
        axes.set_title(plain(name), loc='left', fontsize='medium')
        axes.set(ylabel=label, ylim=(0, None))
    panels[-1].set_xlabel('time (s)' if unit == 's' else 'frame')
    return figure
