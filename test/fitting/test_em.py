"""The shell model's E-steps and M-steps, against formulas that share no code with them."""

from itertools import islice

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import hyperfit_ros as hf
from benchmarks.peers import least_squares, lesouple, zhao
from benchmarks.synthetic import LESOUPLE_MU, lesouple_sample
from hyperfit_ros.fitting import Size
from hyperfit_ros.fitting.shell.model import Guess, Model
from hyperfit_ros.fitting.shell.state import FIXED
from test.fitting.clouds import shell


def after(steps, points, guess, sphere=True, m=()):
    """The run of some plain EM steps. Its likelihood is that before the last."""
    options = {'robust': False, 'plain': True, 'most_passes': steps, 'tolerance': 0.0}
    model = Model(Size(sphere), points.shape[1], FIXED, m, **options)
    return model.run(model.workspace(guess), points, 50.0, final=False)


@pytest.mark.parametrize('d', [2, 3, 4, 9])
@pytest.mark.parametrize('noise', [0.01, 0.3])
def test_plain_steps_are_the_papers_equations(d, noise):
    rng = np.random.default_rng(d)
    points, mu = 5 + shell(rng, 100, (1,) * d, noise), np.eye(d)[0]
    start, *_, printed = islice(lesouple.iterates(points, mu, 2.0), 4)
    guess = Guess(start.center, float(start.radius), start.sigma, 0.0)
    fit = after(3, points, guess, m=tuple(2 * mu)).fit
    np.testing.assert_allclose(fit.center, printed.center, atol=1e-8)
    assert (fit.radius, fit.sigma_range) == pytest.approx((printed.radius, printed.sigma), abs=1e-8)


@pytest.mark.parametrize('d', [2, 3])
def test_a_plain_step_never_lowers_the_likelihood(d):
    points = lesouple_sample(np.random.default_rng(1), d, 0.3, 2.0).points
    guess = Guess(points.mean(axis=0), 2.0, 1.0, 0.0)
    runs = [after(steps, points, guess, m=tuple(2 * LESOUPLE_MU[d])) for steps in range(1, 30)]
    gains = np.diff([run.likelihood for run in runs])
    assert gains.min() > -1e-9
    assert gains.sum() > 10


@pytest.mark.parametrize('d', [2, 3])
@pytest.mark.parametrize('kappa', [0.0, 2.0])
def test_the_papers_error_and_its_lead_over_least_squares(d, kappa):
    rng, errors = np.random.default_rng(2), []
    for _ in range(100):
        points, truth, _ = lesouple_sample(rng, d, 0.6, kappa)
        fits = (
            hf.fit_sphere(points, mu=LESOUPLE_MU[d], kappa=kappa, robust=False),
            lesouple.fit_sphere(points, LESOUPLE_MU[d], kappa),
            least_squares.algebraic_sphere(points),
        )
        errors.append(
            [np.sum((f.center - truth.center) ** 2) + (f.radius - truth.radius) ** 2 for f in fits]
        )
    ours, printed, algebraic = np.mean(errors, axis=0)
    assert ours == pytest.approx(printed, rel=0.1)
    assert ours < 0.7 * algebraic


@pytest.mark.parametrize('semi_axes', [(1, 2.5), (1, 1.5, 2.5)])
def test_the_saddlepoint_matches_a_fine_grid(semi_axes):
    d, sigma = len(semi_axes), 0.15
    points = shell(np.random.default_rng(3), 100, semi_axes, sigma)
    axes, center = np.multiply(semi_axes, 1.05), np.full(d, 0.05)
    run = after(1, points, Guess(center, np.diag(axes), sigma, 0.0), sphere=False)
    fit = run.fit

    u = zhao.grid(20_000, d)
    log_p = norm.logpdf((points - center)[:, None] - u * axes, scale=sigma).sum(axis=2)
    likelihood = np.sum(logsumexp(log_p, axis=1) - np.log(len(u)))
    assert run.likelihood == pytest.approx(likelihood, abs=0.3)
    # The M-step's normal equations hold with the grid's moments.
    posterior = np.exp(log_p - logsumexp(log_p, axis=1, keepdims=True))
    first, second, x = posterior @ u, (u.T * posterior.sum(axis=0)) @ u, points - fit.center
    np.testing.assert_allclose((x - first @ fit.shape).mean(axis=0), 0, atol=1e-3)
    lyapunov = (x.T @ first - fit.shape @ second) / len(points)
    np.testing.assert_allclose(lyapunov + lyapunov.T, 0, atol=2e-3)


def test_both_kinds_of_step_reach_one_answer_and_newtons_saves_passes():
    points = shell(np.random.default_rng(5), 300, (1, 1.7, 3), 0.1)
    guess = Guess(np.full(3, 0.1), np.diag([1.2, 1.6, 2.7]), 0.3, 0.0)
    models = (Model(Size(False), plain=plain, most_passes=999) for plain in (False, True))
    newton, plain = (model.run(model.workspace(guess), points, 500.0).fit for model in models)
    np.testing.assert_allclose(plain.shape, newton.shape, atol=1e-3)
    assert newton.iterations < plain.iterations
