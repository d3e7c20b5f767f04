"""Ellipsoid fits on default settings: the experiments of Zhao et al., clutter, and one LIDAR view.

The centre error is the distance from the true centre. The axis error is the length of the
difference between the ascending semi-axes and the true ones.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.peers import zhao
from benchmarks.peers.least_squares import algebraic_ellipsoid, geometric_ellipsoid
from benchmarks.report import IMAGES, rms, table
from benchmarks.synthetic import (
    ELLIPSOID_CASES,
    POSTER_SEMI_AXES,
    Sample,
    ellipsoid_case,
    ellipsoid_sample,
)
from benchmarks.trials import attempts
from hyperfit_ros import fit_ellipsoid
from hyperfit_ros.cli.common import picture

METHODS = {
    'hyperfit': fit_ellipsoid,
    'Grid mixture': zhao.fit_ellipsoid,
    'Algebraic': algebraic_ellipsoid,
    'Huber': partial(geometric_ellipsoid, loss='huber'),
    'Tukey': partial(geometric_ellipsoid, loss='tukey'),
}


class Experiment(NamedTuple):
    label: str
    levels: tuple[int, ...]
    sample: Callable[[np.random.Generator, int], Sample]


def poster_sample(rng, noise=5, outliers=0, semi_axes=POSTER_SEMI_AXES) -> Sample:
    """200 points. Noise, in percent, is added to the unit sphere before the affine map."""
    return ellipsoid_sample(
        rng, semi_axes, 200, relative_noise=noise / 100, outliers=outliers / 100
    )


EXPERIMENTS = {
    'noise': Experiment('Noise (%)', (5, 10, 15, 20, 25), poster_sample),
    'outliers': Experiment(
        'Outliers (%)', (5, 20, 40, 60, 80), lambda rng, share: poster_sample(rng, outliers=share)
    ),
    'axis-ratio': Experiment(
        'Axis ratio',
        (1, 2, 4, 6, 8),
        lambda rng, ratio: poster_sample(rng, semi_axes=(90 / ratio, 90 / ratio**0.5, 90)),
    ),
}


def errors(fits: list, truths: list) -> np.ndarray:
    """The centre error and the axis error of each fit; infinite where there is none."""
    return np.array(
        [
            np.linalg.norm([fit.center - truth.center, fit.semi_axes - truth.semi_axes], axis=1)
            if fit
            else (np.inf, np.inf)
            for fit, truth in zip(fits, truths, strict=True)
        ]
    )


def poster(name: str, experiment: Experiment, quick: bool) -> None:
    label, levels, sample = experiment
    runs, levels = (2, levels[1:2]) if quick else (21, levels)
    rng = np.random.default_rng(len(name))
    rows, medians = [], []
    for level in levels:
        points, truths, _ = zip(*(sample(rng, level) for _ in range(runs)), strict=True)
        found = np.array([errors(attempts(fit, points), truths) for fit in METHODS.values()])
        medians.append(np.median(found, axis=1))
        cells = [f'{center:.3g} / {axes:.3g}' for center, axes in medians[-1]]
        rows.append([level, *cells, int(np.isinf(found[0, :, 0]).sum())])
    title = f'Median centre error / axis error against {label.lower()}, {runs} runs'
    table(title, [label, *METHODS, 'hyperfit refused'], rows)
    if quick:
        return
    with picture(IMAGES / f'ellipsoid-{name}.png', (8, 3)) as figure:
        panels = figure.subplots(1, 2)
        for axes, what, curves in zip(
            panels, ('centre', 'axis'), np.transpose(medians), strict=True
        ):
            for method, curve, style in zip(METHODS, curves, 'osv^x', strict=True):
                width = 2.5 if method == 'hyperfit' else 1
                axes.semilogy(levels, curve, f'{style}-', label=method, lw=width, markersize=4)
            axes.set(xlabel=label, ylabel=f'median {what} error', xticks=levels)
        panels[1].legend(fontsize=8, loc='upper left', bbox_to_anchor=(1, 1))


def clutter(runs: int) -> None:
    rows = []
    for seed, case in enumerate(ELLIPSOID_CASES):
        rng = np.random.default_rng(1000 + seed)
        samples = [ellipsoid_case(rng, *case) for _ in range(runs)]
        points, truths, _ = zip(*samples, strict=True)
        ours = errors(attempts(fit_ellipsoid, points), truths)
        oracle = errors([geometric_ellipsoid(s.points[s.inlier]) for s in samples], truths)
        kept = np.isfinite(ours[:, 0])
        row = ['{}, {}, {:.0%}'.format(*case)]
        for kind in (0, 1):
            mine, best = rms(ours[kept, kind]), rms(oracle[kept, kind])
            row += [mine, best, mine / best]
        rows.append([*row, int((~kept).sum())])
    table(
        f'RMS error beside least squares on the true inliers, 500 inliers, {runs} runs',
        ['Axis ratio, noise, outliers', 'Centre', 'Least squares', 'Ratio']
        + ['Axes', 'Least squares', 'Ratio', 'Refused'],
        rows,
    )


def run(quick: bool) -> None:
    for name, experiment in EXPERIMENTS.items():
        poster(name, experiment, quick)
    clutter(5 if quick else 100)
