import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks import landmark_scenes as scenes
from benchmarks.survey import UTM
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.point_files import read_points
from hyperfit_ros.registration import Landmarks
from hyperfit_ros.registration.rigid import transformed

CENTERS = scenes.layout(np.random.default_rng(0), 6, 4.0)
STATION = sim.rigid((1.5, -1.0, 0.2), sim.turned(2.0, 0.02, -0.01))
RADIUS = '--radius', scenes.SURVEY_RADIUS


@pytest.fixture(scope='module')
def scans():
    rng = np.random.default_rng(0)
    return scenes.survey(CENTERS[:5], np.eye(4), rng), scenes.survey(CENTERS[1:], STATION, rng)


@pytest.mark.parametrize('frame', [np.eye(4), UTM], ids=['local', 'UTM'])
def test_survey_scans_are_joined_to_a_tenth_of_a_millimetre(
    hyperfit_json, scans, tmp_path, monkeypatch, frame
):
    monkeypatch.chdir(tmp_path)
    np.save('a.npy', transformed(frame, scans[0]))
    np.save('b.npy', scans[1])
    outputs = '--output', 'merged.ply', '--write-map', 'map.csv', '--plot', 'plot.png'
    ((name, pose),) = hyperfit_json('register', 'a.npy', './b.npy', *RADIUS, *outputs).items()
    truth = frame @ STATION
    assert name == './b.npy' and np.linalg.norm(pose['translation'] - truth[:3, 3]) < 1e-4
    np.testing.assert_allclose(
        Rotation.from_quat(pose['quaternion']).as_matrix(), truth[:3, :3], atol=2e-5
    )
    assert (
        len(pose['spheres']) == 4 and len(pose['unmatched']) == 1 and max(pose['residuals']) < 1e-4
    )

    expected = np.vstack([transformed(frame, scans[0]), transformed(truth, scans[1])])
    np.testing.assert_allclose(read_points('merged.ply').points, expected, rtol=0, atol=3e-4)
    mapped = Landmarks.load('map.csv').centers
    gaps = np.linalg.norm(mapped[:, None] - transformed(frame, CENTERS), axis=2)
    assert len(mapped) == 6 and gaps.min(axis=0).max() < 2e-4
    assert (tmp_path / 'plot.png').stat().st_size > 10_000


def test_text_names_each_residual_and_a_refusal_harms_no_file(hyperfit, scans, tmp_path):
    a, b, c, merged = (tmp_path / name for name in ('a.npy', 'b.npy', 'c.npy', 'merged.ply'))
    two = scenes.survey(CENTERS[:2], STATION, np.random.default_rng(0))
    for path, points in zip((a, b, c), (*scans, two), strict=True):
        np.save(path, points)
    text = hyperfit('register', a, b, *RADIUS)
    assert text.count('  residual ') == 8 and text.count('only in this scan') == 2

    merged.write_text('earlier')
    text = hyperfit('register', a, b, c, *RADIUS, '--output', merged, status=1)
    assert f'cannot register {c}: only two spheres' in text and merged.read_text() == 'earlier'
    assert 'is the input' in hyperfit('register', a, b, *RADIUS, '--write-map', b, status=2)
