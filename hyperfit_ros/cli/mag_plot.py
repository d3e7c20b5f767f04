"""A magnetometer's samples, or its headings, before and after calibration."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.compass import CompassLog, HeadingResiduals
from hyperfit_ros.calibration.magnetometer.thinning import evenly
from hyperfit_ros.cli.mag_report import Result

# More dots than this only hide each other.
_DOTS = 5000
_RAW, _CORRECTED, _LEFT_OUT = 'tab:orange', 'tab:blue', '0.65'


def size(results: list[Result]) -> tuple[float, float]:
    """Return the figure's size in inches."""
    return 12, sum(3.5 if each.residuals else 7 for each in results if each.calibration)


def draw_results(figure: Figure, results: list[Result]) -> None:
    """Draw each compass's headings if a gyro can judge them, and else its samples."""
    drawn = [(each, each.calibration) for each in results if each.calibration]
    heights = [size([each])[1] for each, _ in drawn]
    parts = figure.subfigures(len(drawn), squeeze=False, height_ratios=heights)[:, 0]
    for part, (result, calibration) in zip(parts, drawn, strict=True):
        if result.residuals:
            _draw_headings(part, result.log, result.residuals)
        else:
            draw(part, result.log.samples, calibration, result.log.amperes)
        name = '' if result.log.instance is None else f'{result.title}: '
        part.suptitle(name + calibration.summary())


def _draw_headings(figure: Figure, log: CompassLog, residuals: HeadingResiduals) -> None:
    """Draw the heading residuals against time, and against the current if there is one."""
    shown = evenly(np.arange(len(residuals.rows)), _DOTS)
    rows, times, amperes = residuals.rows[shown], np.asarray(log.times), log.amperes
    abscissae = {'time (s)': times[rows] - times[rows[0]]}
    if amperes is not None:
        abscissae['current (A)'] = amperes[rows]
    widths = {'width_ratios': (2, 1)[: len(abscissae)]}
    panels = figure.subplots(1, len(abscissae), sharey=True, squeeze=False, gridspec_kw=widths)[0]
    for axes, (label, values) in zip(panels, abscissae.items(), strict=True):
        for (name, rms), color in zip(residuals.rms().items(), (_RAW, _CORRECTED), strict=True):
            angles = getattr(residuals, name)[shown]
            axes.plot(
                values, angles, '.', color=color, markersize=2, label=f'{name}: {rms:.1f}° RMS'
            )
        axes.set(xlabel=label)
    panels[0].set(ylabel="heading less the gyro's (°)")
    panels[0].legend(markerscale=5, ncol=2, loc='upper left')


def draw(
    figure: Figure,
    samples: np.ndarray,
    calibration: MagnetometerCalibration,
    current: np.ndarray | None = None,
) -> None:
    """Draw the samples from each side, in units of the field, and their norm over the log."""
    if current is not None and calibration.motor is not None:
        samples = samples - np.outer(current, calibration.motor[: samples.shape[1]])
    planes = [(0, 1), (0, 2), (1, 2)] if samples.shape[1] == 3 else [(0, 1)]
    grid = figure.add_gridspec(2, len(planes), height_ratios=(3, 2))
    used = samples[evenly(calibration.used, _DOTS)]
    before = used / calibration.raw_strength
    after = calibration.apply(used) / calibration.field_strength
    angles = np.linspace(0, 2 * np.pi, 200)
    for column, (a, b) in enumerate(planes):
        axes = figure.add_subplot(grid[0, column])
        axes.plot(before[:, a], before[:, b], '.', color=_RAW, markersize=2, label='raw')
        axes.plot(after[:, a], after[:, b], '.', color=_CORRECTED, markersize=2, label='corrected')
        if calibration.model != 'planar' or (a, b) == (0, 1):
            axes.plot(np.cos(angles), np.sin(angles), 'k', linewidth=0.8)
        axes.set(xlabel=f'{"xyz"[a]} / field', ylabel=f'{"xyz"[b]} / field')
        axes.set_aspect('equal', 'datalim')
        if column == 0:
            axes.legend(markerscale=5)
    _draw_norms(figure.add_subplot(grid[1, :]), samples, calibration)
    figure.suptitle(calibration.summary())


def _draw_norms(axes: Axes, samples: np.ndarray, calibration: MagnetometerCalibration) -> None:
    others = np.setdiff1d(np.flatnonzero(np.isfinite(samples).all(axis=1)), calibration.used)
    for rows, color, label in (
        (others, _LEFT_OUT, 'left out'),
        (calibration.used, _CORRECTED, 'used'),
    ):
        rows = evenly(rows, _DOTS)
        norms = calibration.strength(samples[rows]) / calibration.field_strength
        axes.plot(rows, norms, '.', color=color, markersize=2, label=label)
    for index, (first, last) in enumerate(calibration.disturbed):
        label = 'disturbed' if index == 0 else '_'
        axes.axvspan(first, last, color='tab:red', alpha=0.15, linewidth=0, label=label)
    reach = max(6 * calibration.norm_spread, 0.4 if calibration.disturbed else 0.02)
    axes.set(xlabel='row', ylabel='corrected norm / field', ylim=(1 - reach, 1 + reach))
    axes.legend(markerscale=5, ncol=3, loc='upper left')
