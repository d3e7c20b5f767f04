import csv

import numpy as np
import pytest

from hyperfit_ros import simulation as sim
from hyperfit_ros.io.layouts import plain_message
from test.io.bag_writing import STORAGES, write_bag

START = 1_700_000_000.0
LIDAR = sim.Lidar(rings=64, columns=256, horizontal_fov=(-45, 45), range_noise=0.01)


def position(time):
    """1 m/s sideways."""
    return np.array([3.0, time - START - 0.5, 0.0])


def clouds(shapes, count=8):
    """As a Velodyne sends them: stamped at the end of the sweep, with negative point times."""
    rng = np.random.default_rng(0)
    for index in range(count):
        scan = LIDAR.scan([*sim.room(), *shapes], rng, stamp=START + index / 10)
        yield '/points', plain_message(scan.points, scan.times - 0.1, 'velodyne', scan.stamp + 0.1)


BALL = sim.Moving([sim.Sphere((0, 0, 0), 0.2)], position)


@pytest.mark.parametrize('storage', STORAGES)
def test_positions_agree_with_their_stamps_whatever_the_bags_times(hyperfit, tmp_path, storage):
    bag = write_bag(tmp_path / 'run', clouds([BALL]), storage)
    text = hyperfit('track', bag, '--radius', 0.2, '--output', tmp_path / 'tracks.csv')
    with (tmp_path / 'tracks.csv').open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) >= 7 and f'seen in {len(rows)} of 8 clouds' in text
    for row in rows[2:]:
        for prefix in ('', 'fit_'):
            center = [float(row[prefix + axis]) for axis in 'xyz']
            np.testing.assert_allclose(center, position(float(row['stamp'])), atol=0.006)
    assert float(rows[-1]['vy']) == pytest.approx(1, abs=0.1)


def test_a_wrong_radius_is_reported_once(hyperfit, tmp_path):
    bag = write_bag(tmp_path / 'run', clouds([BALL]))
    text = hyperfit('track', bag, '--radius', 0.18)
    assert text.count('Warning: ball, in ') == text.count('not 0.18') == 1
    assert 'Warning' not in hyperfit('track', bag, '--radius', 0.2)


def test_several_balls_are_tracked_and_drawn(hyperfit_json, tmp_path):
    bag = write_bag(tmp_path / 'run', clouds([BALL, sim.Sphere((3, 1.5, 0), 0.2)]))
    words = ['--radius', 0.15, 0.3, '--count', 2, '--plot', tmp_path / 'tracks.png']
    result = hyperfit_json('track', bag, *words)
    assert (result['topic'], result['frame_id'], result['clouds']) == ('/points', 'lidar', 8)
    speeds = sorted(abs(track['velocity'][-1][1]) for track in result['tracks'].values())
    np.testing.assert_allclose(speeds, [0, 1], atol=0.1)
    assert (tmp_path / 'tracks.png').stat().st_size > 10_000


def test_an_ellipsoid_has_semi_axes_and_an_orientation(hyperfit_json, tmp_path):
    bag = write_bag(tmp_path / 'run', clouds([sim.Ellipsoid((3, 0, 0), (0.2, 0.25, 0.35))], 3))
    track = hyperfit_json('track', bag, '--semi-axes', 0.2, 0.25, 0.35)['tracks']['ellipsoid']
    np.testing.assert_allclose(track['center'][-1], (3, 0, 0), atol=0.01)
    assert np.abs(track['quaternion'][-1]).max() > 0.98


def test_a_bag_without_the_ball_says_why_and_keeps_the_old_output(hyperfit, tmp_path):
    bag, output = write_bag(tmp_path / 'run', clouds([], 2)), tmp_path / 'tracks.csv'
    output.write_text('earlier')
    text = hyperfit('track', bag, '--radius', 0.2, '--output', output, status=1)
    assert 'seen in 0 of 2 clouds' in text and 'reason' in text
    assert output.read_text() == 'earlier'


def test_the_bag_is_never_overwritten(hyperfit, tmp_path):
    bag = write_bag(tmp_path / 'run', clouds([], 1))
    for path in bag.iterdir():
        for source in (bag, bag / 'metadata.yaml', path):
            words = ['--radius', 0.2, '--output', path]
            assert 'is the input' in hyperfit('track', source, *words, status=2)
