"""Rings are found from a field, from rows, or from bare directions, at any attitude."""

import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.sensors.rings import BY_COLUMN, BY_ELEVATION, BY_FIELD, BY_ROW, find_rings
from hyperfit_ros.sensors.scan import Scan
from test.tracking.helpers import cap

TILT = sim.random_rotation(np.random.default_rng(5))
TILT = TILT if TILT[2, 2] > 0 else TILT * (1, -1, -1)


def swept(lidar, crop=False):
    window = lidar.window((3, 0, 0), 0.4) if crop else None
    return lidar.scan(sim.room(), np.random.default_rng(0), window=window)


def assert_rings_of(lidar, rings, source, axis=(0, 0, 1)):
    assert rings.source == source
    assert rings.axis == pytest.approx(axis, abs=1e-3)
    expected = np.linspace(*lidar.vertical_fov, lidar.rings)
    assert np.degrees(rings.elevations) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize('lidar', [sim.VLP_16, sim.OS1_128, sim.Lidar(columns=512)])
@pytest.mark.parametrize('turn', [np.eye(3), TILT], ids=['level', 'tilted'])
@pytest.mark.parametrize('crop', [False, True], ids=['whole', 'sector'])
def test_every_source_gives_the_same_rings(lidar, turn, crop):
    sweep, origin = swept(lidar, crop), np.array([0.5, -0.2, 1.0])
    points = sweep.points.astype(float) @ turn.T + origin
    order = np.random.default_rng(1).permutation(sweep.rings.size)
    bare, labels = points.reshape(-1, 3)[order], sweep.rings.ravel()[order]
    for source, scan in [
        (BY_FIELD, Scan(bare, origin, rings=labels)),
        (BY_ROW, Scan(points, origin)),
        (BY_COLUMN, Scan(points.swapaxes(0, 1), origin)),
        (BY_ELEVATION, Scan(bare, origin)),
    ]:
        assert_rings_of(lidar, find_rings(scan), source, turn[:, 2])


def test_a_field_of_zeros_is_passed_over():
    points = swept(sim.VLP_16).returns()
    rings = find_rings(Scan(points, rings=np.zeros(len(points), int)))
    assert_rings_of(sim.VLP_16, rings, BY_ELEVATION)


def test_points_rounded_to_millimetres_keep_their_rings():
    rings = find_rings(Scan(swept(sim.OS1_128).returns().round(3)))
    assert_rings_of(sim.OS1_128, rings, BY_ELEVATION)


def test_other_sensors_have_none():
    scattered = swept(sim.MID_360).returns()
    rows, columns = np.mgrid[-120:120, -160:160] / 300
    depth_image = 2.0 * np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    clumps = np.vstack([cap(k, (3, 0, k)) for k in range(3)])
    for points in (scattered, np.repeat(scattered, 2, axis=0), depth_image, clumps, clumps[:3]):
        assert find_rings(Scan(points)) is None
