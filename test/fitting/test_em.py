"""The E-steps and M-steps, against formulas that share no code with them."""

from itertools import islice

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import hyperfit_ros as hf
from benchmarks.peers import least_squares, lesouple, zhao
from benchmarks.synthetic import LESOUPLE_MU, lesouple_sample
from hyperfit_ros.fitting import Size, report, state
from hyperfit_ros.fitting.model import NO_ORIGIN, Guess, Model, solve
from test.fitting.clouds import shell


def after(steps, points, guess, sphere=True, origin=NO_ORIGIN, **options):
    """The fit after some plain EM steps. Its likelihood is that before the last."""
    options = {'prior': state.FIXED, 'method': state.PLAIN, 'robust': False} | options
    model = Model(Size(sphere), points.shape[1], max_steps=steps, tolerance=0.0, **options)
    return solve(model, points, origin, guess, 50.0)


@pytest.mark.parametrize('d', [2, 3, 4, 9])
@pytest.mark.parametrize('noise', [0.01, 0.3])
def test_plain_steps_are_the_papers_equations(d, noise):
    rng = np.random.default_rng(d)
    points, mu = 5 + shell(rng, 100, (1,) * d, noise), np.eye(d)[0]
    start, *_, printed = islice(lesouple.iterates(points, mu, 2.0), 4)
    guess = Guess(start.center, float(start.radius), start.sigma, 0.0)
    fit = after(3, points, guess, m=tuple(2 * mu))
    np.testing.assert_allclose(fit.center, printed.center, atol=1e-8)
    assert (fit.radius, fit.sigma_range) == pytest.approx((printed.radius, printed.sigma), abs=1e-8)


@pytest.mark.parametrize('d', [2, 3])
def test_a_plain_step_never_lowers_the_likelihood(d):
    points = lesouple_sample(np.random.default_rng(1), d, 0.3, 2.0).points
    guess = Guess(points.mean(axis=0), 2.0, 1.0, 0.0)
    fits = [after(steps, points, guess, m=tuple(2 * LESOUPLE_MU[d])) for steps in range(1, 30)]
    gains = np.diff([fit.summary[report.LIKELIHOOD] for fit in fits])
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
    fit = after(1, points, Guess(center, np.diag(axes), sigma, 0.0), sphere=False)

    u = zhao.grid(20_000, d)
    log_p = norm.logpdf((points - center)[:, None] - u * axes, scale=sigma).sum(axis=2)
    likelihood = np.sum(logsumexp(log_p, axis=1) - np.log(len(u)))
    assert fit.summary[report.LIKELIHOOD] == pytest.approx(likelihood, abs=0.3)
    # The M-step's normal equations hold with the grid's moments.
    posterior = np.exp(log_p - logsumexp(log_p, axis=1, keepdims=True))
    first, second, x = posterior @ u, (u.T * posterior.sum(axis=0)) @ u, points - fit.center
    np.testing.assert_allclose((x - first @ fit.shape).mean(axis=0), 0, atol=1e-3)
    lyapunov = (x.T @ first - fit.shape @ second) / len(points)
    np.testing.assert_allclose(lyapunov + lyapunov.T, 0, atol=2e-3)


@pytest.mark.parametrize('ratio', [0.02, 0.2, 1, 4])
def test_the_beam_integral_matches_quadrature(ratio):
    rng, sigma = np.random.default_rng(4), 0.12 / max(ratio, 1) ** 1.5
    lateral, rho = ratio * sigma, np.sqrt(rng.random(300))
    a = np.sqrt(1 - rho**2) + rng.normal(0, sigma, 300)
    rho = np.abs(rho + rng.normal(0, lateral, 300))
    points = np.column_stack([a, rho, np.zeros(300)])
    guess = Guess(np.zeros(3), 1.0, sigma, 0.0, lateral)
    fit = after(1, points, guess, True, np.array([1e7, 0, 0]), prior=state.COSINE, beam_noise=True)

    t, width = np.linspace(-np.pi / 2, np.pi / 2, 20_000, retstep=True)
    along = norm.pdf(a[:, None] - np.cos(t), scale=sigma)
    across = norm.pdf(np.hypot(rho, lateral)[:, None] - np.sin(t), scale=lateral)
    likelihood = np.log((np.cos(t) * along * across).sum(axis=1) * width / np.pi).sum()
    assert fit.summary[report.LIKELIHOOD] / 300 == pytest.approx(likelihood / 300, abs=0.02)


def test_all_three_kinds_of_step_reach_one_answer_and_acceleration_saves_passes():
    points = shell(np.random.default_rng(5), 300, (1, 1.7, 3), 0.1)
    guess = Guess(np.full(3, 0.1), np.diag([1.2, 1.6, 2.7]), 0.3, 0.0)
    newton, epsilon, plain = (
        solve(Model(Size(False), method=method, max_steps=999), points, NO_ORIGIN, guess, 500.0)
        for method in (state.NEWTON, state.EPSILON, state.PLAIN)
    )
    np.testing.assert_allclose(epsilon.shape, newton.shape, atol=1e-3)
    np.testing.assert_allclose(plain.shape, newton.shape, atol=1e-3)
    assert newton.iterations < epsilon.iterations < plain.iterations
