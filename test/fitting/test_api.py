import pickle

import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros import simulation as sim
from hyperfit_ros.fitting.beam.measure import measure
from hyperfit_ros.fitting.shell.em import fit_shell
from hyperfit_ros.limits import MAX_CLOUD_POINTS
from test.fitting.clouds import ORIGIN, shell

SCENES = {hf.fit_sphere: sim.SPHERE_SCENES[0], hf.fit_ellipsoid: sim.ELLIPSOID_SCENE}


@pytest.mark.parametrize('fit', SCENES)
@pytest.mark.parametrize('seen', [True, False])
@pytest.mark.parametrize(
    ('scale', 'shift'), [(1, 2.0), (1e-6, 0), (1e6, 0), (1, (5e5, 5.4e6, 300))], ids=str
)
def test_the_answer_follows_rigid_motion_scale_and_point_order(fit, seen, scale, shift):
    rng = np.random.default_rng(0)
    for _ in range(3):
        points = SCENES[fit].view(rng).points
        if not seen:
            on = shell(rng, 200, SCENES[fit].semi_axes, 0.005)
            points = np.vstack([on, rng.uniform(-0.4, 0.4, (100, 3))])
        turn, order = sim.random_rotation(rng), rng.permutation(len(points))
        plain = fit(points, origin=ORIGIN if seen else None)
        origin = np.zeros(3) + shift if seen else None
        moved = fit(scale * points[order] @ turn.T + shift, origin=origin)
        # A search of rays sorts them into cells, which turn with the frame. That moves its start.
        within = 0.05 * np.sqrt(np.trace(plain.covariance[:3, :3])) if seen else 1e-6
        np.testing.assert_allclose((moved.center - shift) / scale, turn @ plain.center, atol=within)
        np.testing.assert_allclose(moved.shape / scale, turn @ plain.shape @ turn.T, atol=within)
        np.testing.assert_allclose(moved.weights, plain.weights[order], atol=0.2 if seen else 1e-3)
        expected = plain.moved(sim.rigid((0, 0, 0), turn)).covariance[:3, :3]
        actual = moved.covariance[:3, :3] / scale**2
        np.testing.assert_allclose(actual, expected, atol=0.05 * expected.max())


def test_missing_returns_and_any_layout_give_the_same_fit_with_one_compilation():
    points = sim.SPHERE_SCENES[0].view(np.random.default_rng(1)).points.astype(np.float32)
    junk = np.zeros((5000 + len(points) % 2, 3))
    junk[:3, 0] = np.nan, np.inf, -np.inf
    both = np.vstack([points, junk])
    buffer = np.zeros(len(both), [('pad', 'u1'), ('xyz', '>f4', 3), ('more', 'u2')])
    buffer['xyz'] = both
    view = np.frombuffer(buffer.tobytes(), buffer.dtype)['xyz']
    expected = hf.fit_sphere(points, origin=ORIGIN)
    for cloud in (view, view.reshape(2, -1, 3), both.tolist(), np.asfortranarray(both)):
        fit = hf.fit_sphere(cloud, origin=ORIGIN)
        np.testing.assert_array_equal(fit.center, expected.center)
        np.testing.assert_array_equal(fit.points, points)
    hf.fit_sphere(expected.points, origin=expected.center * 0, init=expected)
    hf.fit_sphere(expected.points)
    assert len(measure.signatures) == 1
    assert len({signature[1:] for signature in fit_shell.signatures}) == 1


@pytest.mark.parametrize('fit', SCENES)
def test_a_fit_is_immutable_even_after_pickling(fit):
    points = shell(np.random.default_rng(2))
    first = fit(points)
    points[:] = 0
    assert first.points.any()
    for result in (first, pickle.loads(pickle.dumps(first))):
        for name in ('center', 'semi_axes', 'rotation', 'covariance', 'weights', 'mu', 'points'):
            with pytest.raises(AttributeError):
                setattr(result, name, 0)
            with pytest.raises(ValueError, match='read-only'):
                getattr(result, name)[0] = 0


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'radius': -1}, 'radius must be positive'),
        ({'radius': (2, 1)}, 'min <= max'),
        ({'radius': 'big'}, 'radius must be a number'),
        ({'radius': np.nan}, 'radius must be positive'),
        ({'noise': 'beam'}, 'origin'),
        ({'noise': 'pink'}, 'isotropic'),
        ({'origin': (0, 0)}, 'origin must be 3'),
        ({'mu': (0, 0, 0)}, 'direction'),
        ({'kappa': -1}, 'kappa'),
        ({'init': 3}, 'earlier fit'),
        ({'points': np.zeros(9)}, r'shape \(n, d\)'),
        ({'points': np.broadcast_to(0.0, (MAX_CLOUD_POINTS + 1, 3))}, 'limit'),
    ],
)
def test_a_wrong_call_says_what_was_expected(options, message):
    with pytest.raises(ValueError, match=message):
        hf.fit_sphere(**{'points': shell(np.random.default_rng(3))} | options)


def test_odd_clouds_give_a_finite_fit_or_a_refusal():
    rng, refused = np.random.default_rng(4), 0
    for trial in range(400):
        count, d = rng.integers(6, 80), rng.integers(2, 4)
        points = shell(rng, count, 10 ** rng.uniform(-1, 1, d), 10 ** rng.uniform(-9, 0))
        points = (points, points.round(), points.repeat(3, 0), points**7)[rng.integers(4)]
        origin = rng.normal(0, 10 ** rng.uniform(-1, 2), 3) if d == 3 and trial % 3 else None
        try:
            fit = list(SCENES)[trial % 2](points, origin=origin, robust=trial % 5 > 0)
        except hf.FitError:
            refused += 1
        else:
            assert np.isfinite([*fit.center, *fit.semi_axes, *fit.covariance.ravel()]).all()
    assert 0 < refused < 400
