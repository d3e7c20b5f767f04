"""The beam model's objective, against finite differences and quadrature."""

import numpy as np
import pytest
from scipy.stats import norm

from hyperfit_ros import simulation as sim
from hyperfit_ros.fitting import Size
from hyperfit_ros.fitting.beam.state import BEAM_FIT
from hyperfit_ros.fitting.beam.surface import blurred_surface
from hyperfit_ros.jit import new
from hyperfit_ros.sensors.patch import LOST_RANGE, RAY
from test.kernels import log_posterior

CENTER = np.array([0.1, -0.2, 20.0])


def rays_at(rng, shape, robust):
    """Rays that end on the shape, and if `robust` also before it and nowhere."""
    directions = CENTER + rng.uniform(-1.5, 1.5, (300, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    e, c = directions @ np.linalg.inv(shape), CENTER @ np.linalg.inv(shape)
    a, b = (e**2).sum(axis=1), e @ c
    square = b**2 - a * (c @ c - 1)
    ranges = (b - np.sqrt(np.abs(square))) / a + rng.normal(0, 0.05, len(a))
    rays = np.zeros(len(a), RAY)
    rays['x'], rays['y'], rays['z'] = directions.T
    rays['range'] = np.where(square > 0, ranges, LOST_RANGE)
    rays['share'] = rng.choice([0.5, 1.0], len(a))
    if not robust:
        return rays[square > 0]
    rays['range'][:30] = rng.uniform(18, 21, 30)
    rays['if_missed'], rays['regardless'] = 0.03, 0.02 * (rays['range'] < LOST_RANGE)
    return rays


def fit_at(axes, rotation, step):
    """The state after a step in c and A, along the shape's axes, then log σ, log s, β, ω and b."""
    is_sphere, fit = axes[0] == axes[2], new(BEAM_FIT)
    estimate, shape, matrix = fit['estimate'], fit['estimate']['shape'], np.diag(axes + step[3])
    if not is_sphere:
        matrix = np.diag(axes + step[3:6])
        matrix[np.triu_indices(3, 1)] = step[6:9]
    Size(is_sphere).enter(shape, 3)
    shape['axes'], turn = np.linalg.eigh(matrix, 'U')
    shape['rotation'] = rotation @ (turn * np.sign(turn.diagonal()))
    shape['center'] = CENTER + 0.03 + rotation @ step[:3]
    sensor = (-2.7, -3.2, 0.03, 0.001, 0.02) + step[-5:]
    for name, value in zip(
        ('log_noise', 'log_blur', 'rim', 'footprint', 'bias'), sensor, strict=True
    ):
        estimate[name] = value
    fit['noise_prior'], fit['blur_prior'] = (-3.0, 5.0), (-3.5, 2.0)
    fit['beam']['widths'], fit['steepness'], fit['refined'] = (0.02, 0.002, 0.03), 15.0, True
    return fit


@pytest.mark.parametrize('robust', [False, True])
@pytest.mark.parametrize(
    ('axes', 'count'), [((1, 1, 1), 9), ((0.7, 1, 1.3), 14)], ids=['sphere', 'ellipsoid']
)
def test_the_gradient_is_that_of_the_value(axes, count, robust):
    rng, axes = np.random.default_rng(0), np.array(axes, float)
    rotation = sim.random_rotation(rng)
    rays = rays_at(rng, rotation * axes @ rotation.T, robust)
    fit = fit_at(axes, rotation, np.zeros(count))
    log_posterior(fit, rays)
    assert fit['inliers'] > 50

    def value(step):
        return log_posterior(fit_at(axes, rotation, step), rays)

    differences = [(value(step) - value(-step)) / 2e-7 for step in 1e-7 * np.eye(count)]
    np.testing.assert_allclose(
        fit['equations']['gradient'][:count], differences, rtol=1e-5, atol=1e-3
    )


@pytest.mark.parametrize('blur', [0.003, 0.02, 0.1])
def test_the_surfaces_moments_match_quadrature(blur):
    """Within the outline, h² = 1 - |y + blur|² is taken as normal, and cut off at zero."""
    for rho in np.append(np.linspace(0, 1, 21), 1 + blur * np.linspace(-4, 0, 17)):
        mean, tau = 1 - rho**2 - 2 * blur**2, 2 * blur * np.hypot(rho, blur)
        squares = np.linspace(max(mean - 8 * tau, 0), mean + 8 * tau, 20_000)
        weights = norm.pdf(squares, mean, tau)
        height = np.average(np.sqrt(squares), weights=weights)
        deviation = np.sqrt(np.average((np.sqrt(squares) - height) ** 2, weights=weights))
        surface = blurred_surface.py_func(rho**2, blur)
        expected = pytest.approx((height, deviation), abs=0.1 * np.sqrt(tau))
        assert (surface.height, np.sqrt(surface.variance)) == expected, rho
