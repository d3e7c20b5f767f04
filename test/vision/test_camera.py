import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros.simulation import turned
from test.io.sensor_messages import camera_info, camera_yaml

MATRIX = np.array([[500.0, 0, 330], [0, 510, 235], [0, 0, 1]])
LENSES = {
    'plumb_bob': (-0.3, 0.1, 0.001, -0.002, -0.01),
    'rational_polynomial': (0.5, -0.1, 0.001, -0.002, 0.01, 0.8, 0.02, 0.01),
    'equidistant': (-0.02, 0.004, -0.001, 0.0002),
}
CAMERA = hf.Camera(MATRIX, LENSES['plumb_bob'], size=(640, 480))


def by_the_book(point, model):
    x, y = point[:2] / point[2]
    r2, d = x * x + y * y, [*LENSES[model], 0, 0, 0]
    if model == 'equidistant':
        angle = np.arctan(r2**0.5)
        gain = angle * np.polyval([*d[3::-1], 1], angle**2) / r2**0.5
        return (MATRIX @ (gain * x, gain * y, 1))[:2]
    gain = np.polyval([d[4], d[1], d[0], 1], r2) / np.polyval([d[7], d[6], d[5], 1], r2)
    u = gain * x + 2 * d[2] * x * y + d[3] * (r2 + 2 * x * x)
    v = gain * y + d[2] * (r2 + 2 * y * y) + 2 * d[3] * x * y
    return (MATRIX @ (u, v, 1))[:2]


@pytest.mark.parametrize('model', LENSES)
def test_each_lens_projects_as_its_formula_and_back(model):
    camera, point = hf.Camera(MATRIX, LENSES[model], model), np.array([1.3, -0.8, 2.0])
    assert camera.project(point) == pytest.approx(by_the_book(point, model))
    assert camera.rays(camera.project(point)) == pytest.approx(point / 2, abs=1e-5)


def test_points_behind_the_camera_or_past_the_fold_of_its_lens_have_no_pixel():
    assert np.isnan(CAMERA.project([[0, 0, -1], [2.9, 0, 1]])).all()


@pytest.mark.parametrize('storage', ['mcap', 'ros1'])
def test_a_message_gives_the_raw_and_the_rectified_camera(storage):
    rectified, turn = MATRIX * [[0.9], [0.9], [1]], turned(0.01, 0.02, -0.01)
    info, point = camera_info(CAMERA, storage, p=rectified, r=turn), np.array([0.4, 0.2, 2.0])
    assert hf.Camera.from_message(info).project(point) == pytest.approx(CAMERA.project(point))
    u, v, w = rectified @ turn @ point
    found = hf.Camera.from_message(info, rectified=True).project(point)
    assert found == pytest.approx((u / w, v / w))


def test_binning_and_a_region_of_interest_move_the_pixels():
    camera = hf.Camera.from_message(camera_info(CAMERA, roi=(40, 20, 200, 400), binning=2))
    assert camera.size == (200, 100)
    assert camera.project([0, 0, 1]) == pytest.approx(((330 - 40.5) / 2, (235 - 20.5) / 2))


def test_an_uncalibrated_camera_is_named():
    info = camera_info(CAMERA)
    info.k[:] = 0
    with pytest.raises(hf.InputError, match='no usable intrinsics.*calibrate it'):
        hf.Camera.from_message(info)


def test_a_file_gives_the_camera(tmp_path):
    (tmp_path / 'camera.yaml').write_text(camera_yaml(CAMERA).replace('0.001', '1e-3'))
    assert repr(hf.Camera.load(tmp_path / 'camera.yaml')) == repr(CAMERA)


@pytest.mark.parametrize(
    ('old', 'new', 'cause'),
    [
        ('camera_matrix', 'matrix', 'no camera_matrix'),
        ('500.0, ', '', 'has 8 numbers'),
        ('500.0', 'wide', 'wide'),
        ('500.0', '-500.0', 'fx, fy > 0'),
        ('plumb_bob', 'double_sphere', 'one of the models'),
        ('plumb_bob', 'equidistant', 'up to 4'),
        ('distortion_coefficients', 'd', 'no distortion_coefficients'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / 'camera.yaml').write_text(camera_yaml(CAMERA).replace(old, new))
    with pytest.raises(hf.InputError, match=cause):
        hf.Camera.load(tmp_path / 'camera.yaml')
