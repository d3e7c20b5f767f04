import numpy as np
import pytest

from hyperfit_ros import find_spheres
from hyperfit_ros import simulation as sim

UTM = np.array([500_000.0, 5_400_000.0, 300.0])
CENTER = np.array([3.0, 0.5, 0.0])
LIDAR = sim.Lidar(rings=64, columns=512, range_noise=0.005)
PILLAR = sim.Cylinder((3, 2, sim.FLOOR), (3, 2, 2), 0.2)


def merged(scene, stations):
    rng, clouds = np.random.default_rng(0), []
    for angle in np.linspace(0, 2 * np.pi, stations, endpoint=False):
        place = CENTER - 2.5 * sim.turned(angle)[:, 0]
        cloud = LIDAR.scan([sim.ground(), *scene], rng, pose=sim.rigid(place, np.eye(3))).returns()
        clouds.append(cloud + place + UTM)
    return np.vstack(clouds)


@pytest.mark.parametrize('stations', [1, 2, 4])
def test_a_ball_is_found_whatever_sides_it_was_scanned_from(stations):
    cloud = merged([PILLAR, *sim.on_stand(sim.Sphere(CENTER, 0.2))], stations)
    (fit,) = find_spheres(cloud, (0.17, 0.25), origin=None)
    np.testing.assert_allclose([*fit.center - UTM, fit.radius], [*CENTER, 0.2], atol=0.005)


@pytest.mark.parametrize('stations', [1, 4])
def test_a_pillar_and_a_box_are_no_balls(stations):
    cloud = merged([PILLAR, sim.Cuboid(CENTER, (0.35, 0.35, 0.35))], stations)
    assert find_spheres(cloud, 0.2, origin=None) == []


@pytest.mark.parametrize('cloud', [np.empty((0, 3)), np.ones((50, 3)), np.full((50, 3), np.nan)])
def test_a_cloud_without_a_surface_gives_nothing(cloud):
    assert find_spheres(cloud, 0.2, origin=None) == []


def test_real_survey_spheres_are_found_when_georeferenced(data, manifest):
    for name in (name for name in manifest if 'nist' in name):
        (fit,) = find_spheres(np.loadtxt(data / name) + UTM, (0.04, 0.06), origin=None)
        np.testing.assert_allclose(fit.center - UTM, manifest[name]['center'], atol=0.0005)
