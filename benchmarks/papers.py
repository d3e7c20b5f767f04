"""The experiments of Lesouple et al., Figs. 1-6: hyperfit beside the paper as printed."""

from __future__ import annotations

from functools import partial
from itertools import islice

import numpy as np

from benchmarks.peers import least_squares, lesouple
from benchmarks.report import IMAGES, table
from benchmarks.synthetic import LESOUPLE_MU, Sample, lesouple_sample
from benchmarks.trials import attempts
from hyperfit_ros import fit_sphere
from hyperfit_ros.cli.common import picture

VARIANCES = (0.01, 0.1, 0.3, 0.6, 1.0)
FIGURES = {
    'Fig. 2: circle, uniform': (2, 0.0),
    'Fig. 4: sphere, uniform': (3, 0.0),
    'Fig. 5: circle, κ = 2': (2, 2.0),
    'Fig. 6: sphere, κ = 2': (3, 2.0),
}
METHODS = ('hyperfit', 'Paper, 40 steps', 'Geometric', 'Algebraic', 'hyperfit, robust')


def squared_error(fit, truth) -> float:
    if fit is None:
        return np.nan
    return np.sum((fit.center - truth.center) ** 2) + (fit.radius - truth.radius) ** 2


def convergence(runs: int) -> None:
    shown, rows = (0, 1, 2, 5, 10, 20), []
    for name, dimension in (('Fig. 1: circle', 2), ('Fig. 3: sphere', 3)):
        rng = np.random.default_rng(dimension)
        errors, passes = [], []
        for _ in range(runs):
            points, truth, _ = lesouple_sample(rng, dimension, 0.1)
            steps = list(islice(lesouple.iterates(points), shown[-1] + 1))
            fit = fit_sphere(points, kappa=0, robust=False)
            fits = [*((steps[i], steps[i].sigma) for i in shown), (fit, fit.sigma_range)]
            errors.append([squared_error(f, truth) + (s - truth.sigma) ** 2 for f, s in fits])
            passes.append(fit.iterations)
        rows.append([name, *np.mean(errors, axis=0), np.mean(passes)])
    header = ['', *(f'Paper, step {step}' for step in shown), 'hyperfit', 'Its passes']
    table(f'MSE of (r, c, σ) at σ² = 0.1, {runs} runs', header, rows)


def errors_of_methods(samples: list[Sample], mu: np.ndarray, kappa: float) -> np.ndarray:
    """Squared errors, (methods, samples); NaN where a method refused."""
    fits = (
        partial(fit_sphere, mu=mu, kappa=kappa, robust=False),
        partial(lesouple.fit_sphere, mu=mu, kappa=kappa),
        least_squares.geometric_sphere,
        least_squares.algebraic_sphere,
        partial(fit_sphere, mu=mu, kappa=kappa),
    )
    points, truths, _ = zip(*samples, strict=True)
    return np.array([list(map(squared_error, attempts(fit, points), truths)) for fit in fits])


def run(quick: bool) -> None:
    runs = 10 if quick else 500
    convergence(runs)
    rows, curves = [], {}
    for seed, (name, (dimension, kappa)) in enumerate(FIGURES.items()):
        rng = np.random.default_rng(seed)
        for variance in VARIANCES:
            samples = [lesouple_sample(rng, dimension, variance, kappa) for _ in range(runs)]
            errors = errors_of_methods(samples, LESOUPLE_MU[dimension], kappa)
            refused = np.isnan(errors)
            mse = np.nanmean(errors[:, ~refused[0]], axis=1)
            counts = f'{refused[0].sum()}, {refused[-1].sum()}'
            rows.append([name, variance, *mse, mse[0] / mse[1], counts])
            curves.setdefault(name, []).append(mse)
    table(
        f"MSE of (r, c) with the paper's model, over those of {runs} runs that hyperfit answers",
        ['', 'σ²', *METHODS, 'hyperfit / paper', 'Refused: plain, robust'],
        rows,
    )
    if not quick:
        draw(curves)


def draw(curves: dict[str, list[np.ndarray]]) -> None:
    with picture(IMAGES / 'sphere-paper.png', (11, 3)) as figure:
        panels = figure.subplots(1, len(curves), sharey=True)
        for axes, (name, mse) in zip(panels, curves.items(), strict=True):
            styles = ('o-', 'x--', 's:', '^:', '.-')
            for method, values, style in zip(METHODS, np.transpose(mse), styles, strict=True):
                axes.loglog(VARIANCES, values, style, label=method, markersize=4)
            axes.set(title=name, xlabel='noise variance σ²')
        panels[0].set_ylabel('MSE of (r, c)')
        panels[0].legend(fontsize=8)
