"""Cold fits to scans from sensors with real faults."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import hyperfit_ros as hf
from benchmarks import spheres
from benchmarks.report import rms
from benchmarks.sensors import faulty
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.point_files import read_points

ORIGIN = (0, 0, 0)


def coverage(fits, truths):
    errors = [(fit.center - truth.center, fit) for fit, truth in zip(fits, truths, strict=True)]
    return np.mean([e @ np.linalg.solve(fit.covariance[:3, :3], e) < 7.815 for e, fit in errors])


@pytest.mark.parametrize('mix', ['faulty', 'wide beam'])
@pytest.mark.parametrize('rings', spheres.SCENES)
def test_error_bars_are_honest(mix, rings):
    scene = spheres.SCENES[rings]
    views = spheres.views_of(scene, mix, 80)
    for radius, limit in ((None, 0.0075), (scene.radius, 0.0055)):
        fits = [hf.fit_sphere(view.points, origin=ORIGIN, radius=radius) for view in views]
        error = rms(fit.center - view.target.center for fit, view in zip(fits, views, strict=True))
        assert error < limit
        assert coverage(fits, [view.target for view in views]) > 0.88
        assert rms(np.sqrt(fit.covariance.diagonal()[:3]) for fit in fits) < 2 * error


@pytest.mark.parametrize('kind', ['on a chair', 'in two hands', 'ten scans stacked'])
def test_they_stay_honest_with_a_support_or_stacked_scans(kind):
    cases = [spheres.hard_view(kind, spheres.SCENES['16 rings'], run) for run in range(30)]
    fits = [hf.fit_sphere(points, origin=ORIGIN, radius=0.25) for points, _ in cases]
    assert coverage(fits, [ball for _, ball in cases]) > 0.85


def test_bare_points_rows_and_a_field_give_one_result():
    lidar = faulty(sim.VLP_16)
    scene = [*sim.room(), *sim.on_stand(sim.Sphere((3, 0, 0), 0.25))]
    sweep = lidar.scan(scene, np.random.default_rng(0), window=lidar.window((3, 0, 0), 0.6))
    flat = sweep.points.reshape(-1, 3)
    by_field = hf.fit_sphere(flat, origin=ORIGIN, radius=0.25, rings=sweep.rings.ravel())
    for points in (sweep.points, flat):
        fit = hf.fit_sphere(points, origin=ORIGIN, radius=0.25)
        np.testing.assert_allclose(fit.center, by_field.center, atol=1e-7)
        np.testing.assert_allclose(fit.covariance, by_field.covariance, rtol=1e-3, atol=1e-12)
        np.testing.assert_allclose(fit.weights, by_field.weights, atol=1e-4)


def test_errors_that_neighbouring_pixels_share_widen_the_covariance():
    rng, fits, balls = np.random.default_rng(0), [], []
    rows, columns = np.mgrid[-40:40, -40:40] / 300
    rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    for _ in range(40):
        balls.append(sim.Sphere((0, 0, 2) + rng.uniform(-0.02, 0.02, 3), 0.15))
        blobs = gaussian_filter(rng.normal(size=rows.shape), 3)
        ranges = np.minimum(balls[-1].hit(np.zeros(3), rays), 3.0)
        ranges += 0.003 * blobs / blobs.std() + 0.002 * rng.normal(size=rows.shape)
        fits.append(hf.fit_sphere(rays * ranges[..., None], origin=ORIGIN, radius=(0.1, 0.2)))
    assert coverage(fits, balls) > 0.85


def test_a_dual_return_on_the_rim_is_not_taken_for_a_miss():
    scene = replace(spheres.SCENES['128 rings'], margin=2.2)  # the wall behind is in the crop
    views = spheres.views_of(scene, 'dual returns', 20)
    fits = [hf.fit_sphere(view.points, origin=ORIGIN, radius=scene.radius) for view in views]
    assert np.mean([fit.measured_radius for fit in fits]) == pytest.approx(0.15, abs=0.007)


@pytest.mark.parametrize('name', ['elte_hall', 'elte_room', 'nist_tls'])
def test_the_radius_of_a_real_ball_varies_about_as_stated(data, manifest, name):
    fits = []
    for path, entry in manifest.items():
        if f'/{name}' in path:
            points = read_points(data / path).points
            crop = points[hf.Box(entry['roi_min'], entry['roi_max']).contains(points)]
            fits.append(hf.fit_sphere(crop, origin=ORIGIN))
    assert 0.5 < spheres.radius_spread(fits) / spheres.stated(fits) < 2
