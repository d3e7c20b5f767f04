import numpy as np
import pytest

from hyperfit_ros import InputError
from hyperfit_ros.registration import Landmarks, Localizer

CENTERS = [(1.5, 2.0, 0.25), (-3.0, 0.5, 0.0), (0.0, -2.5, 1.0)]
ROWS = 'a,1.5,2,0.25\nb,-3,0.5,0\nc,0,-2.5,1\n'


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / 'map.csv').write_text(text, encoding='utf-8')
        return tmp_path / 'map.csv'

    return save


@pytest.mark.parametrize(
    ('text', 'names'),
    [
        (f'name,x,y,z\n{ROWS}', 'abc'),
        (ROWS, 'abc'),
        ('Hall 2\n\nName;X;Y;Z\na;1,5;2;0,25\n\nb;-3;0,5;0\nc;0;-2,5;1\n', 'abc'),
        ('id x y z\n7 1.5 2 0.25\n8 -3 0.5 0\n9 0 -2.5 1\n', '789'),
        ('z (mm),y (mm),x (mm),name\n250,2000,1500,a\n0,500,-3000,b\n1000,-2500,0,c\n', 'abc'),
        ('1.5 2 0.25\n-3 0.5 0\n0 -2.5 1\n', ['S1', 'S2', 'S3']),
    ],
)
def test_maps_as_people_save_them(saved, text, names):
    landmarks = Landmarks.load(saved(text))
    assert landmarks.names == tuple(names) and np.isnan(landmarks.radii).all()
    np.testing.assert_allclose(landmarks.centers, CENTERS)


def test_row_without_numbers_is_named(saved, caplog):
    assert Landmarks.load(saved(f'name,x,y,z\n{ROWS}d,,,\n')).names == tuple('abc')
    assert "line 5 of the map has no numbers: 'd,,,'" in caplog.text


def test_radius_of_the_call_fills_blanks_only(saved):
    path = saved('name,x,y,z,radius\na,1.5,2,0.25,0.2\nb,-3,0.5,0,\nc,0,-2.5,1,0.1\n')
    assert Localizer(path, 0.15).landmarks.radii.tolist() == [0.2, 0.15, 0.1]


def test_saved_map_reads_back_with_awkward_names_and_map_coordinates(tmp_path):
    names = ('dock, left', 'Tür "2"', '007')
    landmarks = Landmarks(names, np.add(CENTERS, 5_412_345.678901), np.array([0.1, 0.2, np.nan]))
    landmarks.save(tmp_path / 'map.csv')
    again = Landmarks.load(tmp_path / 'map.csv')
    assert again.names == names
    np.testing.assert_allclose(again.centers, landmarks.centers, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(again.radii, landmarks.radii)


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'is empty'),
        ('name,x,y,z\n', 'no rows'),
        (f'name,x,y,z\n{ROWS}d,4,4\n', 'line 5'),
        (f'name,x,y,z\nd,4,4\n{ROWS}', 'line 2'),
        (f'name,x,y,z\n{ROWS}d,4,,1\n', 'line 5: a coordinate is missing'),
        (f'name,x,y,z\n{ROWS}d,4,1O,1\n', "line 5: '1O' is not a number"),
        (f'name,x,y,z\n{ROWS}a,4,4,1\n', "two spheres are named 'a'"),
        (f'name,x,y,z\n{ROWS}d,1.5,2,0.25\n', "'a' and 'd' overlap"),
        (f'name,x,y,radius\n{ROWS}', 'only 2 columns hold coordinates'),
        ('1,1.5,2,0.25\n2,-3,0.5,0.2\n3,0,-2.5,1\n', 'need a header'),
    ],
)
def test_bad_map_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        Localizer(saved(text), 0.15)
