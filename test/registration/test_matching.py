import numpy as np
import pytest

from benchmarks.landmark_scenes import scattered
from benchmarks.landmarks import matches, spheres
from hyperfit_ros import FitError
from hyperfit_ros import simulation as sim
from hyperfit_ros.registration.landmarks import numbered
from hyperfit_ros.registration.matching import match_spheres


def match(seen, known):
    seen, known = np.array(seen, float) @ sim.turned(1.0, 0.3) + 5, np.array(known, float)
    return match_spheres(spheres(seen, 0.002), spheres(known, 0.0), numbered(len(known)))


@pytest.mark.parametrize('case', [(4, 4, 0), (30, 4, 2), (30, 30, 0)])
def test_random_layouts_are_matched_rightly(case):
    right, _, wrong, _ = matches(*case, 40)
    assert right >= 38 and wrong == 0


def test_two_shared_spheres_among_many_others_give_no_match():
    assert matches(30, 2, 15, 30)[:3] == [0, 30, 0]


@pytest.mark.parametrize(
    'centers',
    [
        [(0, 0, 0), (3, 0, 0), (3, 2, 0), (0, 2, 0)],
        [(-1, 0, 0), (1, 0, 0), (0, 3, 0)],
        [(x, y, 0) for x in range(6) for y in range(5)],
    ],
    ids=['rectangle', 'isosceles', 'grid'],
)
def test_symmetric_layout_is_named(centers):
    with pytest.raises(FitError, match=r'symmetric.*S1'):
        match(centers, centers)


def test_one_more_sphere_breaks_a_symmetry():
    centers = [(0, 0, 0), (3, 0, 0), (3, 2, 0), (0, 2, 0), (1, 0.5, 0)]
    assert match(centers[::-1], centers).known.tolist() == [4, 3, 2, 1, 0]


def test_mirror_image_is_no_match_of_all_spheres():
    centers = scattered(np.random.default_rng(0), 4, 5.0) * (1, 1, 5)
    with pytest.raises(FitError):
        match(centers * (1, 1, -1), centers)


def test_spheres_in_a_row_leave_a_rotation_open():
    centers = [(0, 0, 0), (1, 0.01, 0), (3, 0, 0), (7, 0, 0)]
    with pytest.raises(FitError, match='in a row: rotation about the line'):
        match(centers, centers)
