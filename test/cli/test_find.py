import numpy as np
import pytest

from hyperfit_ros import simulation as sim

CENTERS = np.array([(3, -1, 0), (2, 2, -0.2)])


def scan(balls):
    scene = [*sim.room(), *(part for c in balls for part in sim.on_stand(sim.Sphere(c, 0.2)))]
    return sim.OS1_64.scan(scene, np.random.default_rng(0)).points


def centers(results):
    return sorted((result['center'] for result in results), key=lambda center: center[1])


def test_every_ball_is_listed_and_drawn(hyperfit, hyperfit_json, tmp_path):
    np.save(tmp_path / 'scan.npy', scan(CENTERS))
    results = hyperfit_json('find', tmp_path / 'scan.npy', '--radius', 0.15, 0.3)
    np.testing.assert_allclose(centers(results), CENTERS, atol=0.015)
    assert [result['noise'] for result in results] == ['beam', 'beam']
    text = hyperfit('find', tmp_path / 'scan.npy', '--radius', 0.2, '--plot', tmp_path / 'a.png')
    assert 'Sphere 2 of 2' in text
    assert (tmp_path / 'a.png').stat().st_size > 10_000


def test_fit_finds_its_ball_in_a_whole_scene(hyperfit_json, tmp_path):
    np.save(tmp_path / 'scan.npy', scan(CENTERS[:1]))
    result = hyperfit_json('fit', tmp_path / 'scan.npy', '--radius', 0.15, 0.3)
    np.testing.assert_allclose(result['center'], CENTERS[0], atol=0.015)


def test_finding_nothing_is_a_result(hyperfit, hyperfit_json, tmp_path):
    np.save(tmp_path / 'scan.npy', scan([]))
    assert hyperfit_json('find', tmp_path / 'scan.npy', '--radius', 0.2) == []
    assert 'No sphere of radius 0.2 m' in hyperfit('find', tmp_path / 'scan.npy', '--radius', 0.2)


@pytest.mark.parametrize('shift', [(500_000, 5_400_000, 300), (-6, 1, 0), (0, 0, 1.5)])
def test_balls_are_found_in_a_registered_cloud(hyperfit_json, tmp_path, shift):
    np.save(tmp_path / 'scan.npy', scan(CENTERS).astype(float) + shift)
    for words, noise in (([], 'isotropic'), (['--origin', *shift], 'beam')):
        results = hyperfit_json('find', tmp_path / 'scan.npy', '--radius', 0.2, *words)
        assert [result['noise'] for result in results] == [noise, noise]
        np.testing.assert_allclose(centers(results), CENTERS + shift, atol=0.015, rtol=0)


@pytest.mark.parametrize('radius', [0.15, 0.3])
def test_real_scans_without_a_ball_give_none(hyperfit_json, data, radius):
    for path in (data / 'scans').glob('*.pcd'):
        assert hyperfit_json('find', path, '--radius', radius) == [], path.name


def test_a_scan_in_millimetres_gets_a_hint(hyperfit, tmp_path):
    np.save(tmp_path / 'scan.npy', 1000 * scan(CENTERS)[::4, ::8])
    assert 'probably in millimetres' in hyperfit('find', tmp_path / 'scan.npy', '--radius', 0.15)
