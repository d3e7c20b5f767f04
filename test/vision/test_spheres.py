import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros.simulation import FLOOR, Cuboid, chair, room
from hyperfit_ros.simulation.camera import FISHEYE, PINHOLE
from hyperfit_ros.simulation.rig import optical
from hyperfit_ros.vision import follow_sphere

POSE = optical((0, 0, 0), 0)
LENSES = {
    name: replace(lens, width=640, height=400, focal_length=lens.focal_length * 2 / 3)
    for name, lens in {'pinhole': PINHOLE, 'fisheye': FISHEYE}.items()
}
CAMERA = LENSES['pinhole'].intrinsics


@cache
def backdrop(lens):
    scene = [*room(), *chair((5, 1, FLOOR)), Cuboid((6, -1, 0.5), (0.6, 0.6, 0.6))]
    return LENSES[lens].backdrop(scene, POSE)


def render(center, lens='pinhole'):
    place, rng = POSE[:3, :3] @ center, np.random.default_rng(0)
    return LENSES[lens].render(backdrop(lens), place, 0.25, (place, place - (0, 0, 1)), rng)


def assert_at(sphere, center, camera=CAMERA, pixels=0.3):
    assert sphere.pixel == pytest.approx(camera.project(center), abs=pixels)
    miss = sphere.center - center
    assert miss @ np.linalg.solve(sphere.covariance, miss) < 40


@pytest.mark.parametrize(
    ('lens', 'center'),
    [
        ('pinhole', (0.1, 0.2, 3.0)),
        ('pinhole', (-1.6, -0.7, 2.6)),
        ('pinhole', (0.0, 0.0, 0.8)),
        ('pinhole', (-1.0, -0.5, 7.0)),
        ('fisheye', (2.0, 0.3, 1.0)),
    ],
)
def test_the_centre_is_found_through_any_lens(lens, center):
    camera = LENSES[lens].intrinsics
    (sphere,) = hf.find_spheres_in_image(render(center, lens), camera, 0.25)
    assert_at(sphere, center, camera)


@pytest.mark.parametrize(
    'form',
    [
        lambda image: image[..., ::-1],
        lambda image: image[..., 2],
        lambda image: image / 255,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: image // 6,
        lambda image: 255 - image,
    ],
)
def test_colour_and_type_do_not_matter(form):
    center = (0.4, 0.1, 2.5)
    assert_at(hf.find_spheres_in_image(form(render(center)), CAMERA, 0.25)[0], center)


def test_a_ball_that_the_frame_cuts_off_has_a_wider_covariance():
    cut, whole = (1.55, 0.0, 2.0), (0.0, 0.0, 2.5)
    found = [hf.find_spheres_in_image(render(at), CAMERA, 0.25)[0] for at in (cut, whole)]
    assert_at(found[0], cut, pixels=0.5)
    assert np.trace(found[0].covariance) > 2 * np.trace(found[1].covariance)


def test_a_picture_without_a_ball_gives_nothing():
    noise = np.random.default_rng(0).integers(0, 256, (400, 640), np.uint8)
    for image in (render((0, 0, -3)), noise, cv2.blur(noise, (9, 9)), np.zeros((400, 640))):
        assert hf.find_spheres_in_image(image, CAMERA, 0.25) == []


def test_following_looks_only_near_the_expected_place():
    center = np.array([0.4, 0.1, 2.5])
    assert_at(follow_sphere(render(center), CAMERA, 0.25, center + (0.15, -0.1, 0.2)), center)
    for elsewhere in ([-1.0, 0, 2.5], [0, 0, -2.0], [9.0, 0, 1]):
        assert follow_sphere(render(center), CAMERA, 0.25, np.array(elsewhere)) is None


@pytest.mark.parametrize(
    ('shape', 'camera', 'radius', 'cause'),
    [
        ((400, 640, 2), CAMERA, 0.25, 'shape'),
        ((200, 320), CAMERA, 0.25, 'intrinsics are for 640 x 400'),
        ((400, 640), None, 0.25, 'Camera'),
        ((400, 640), CAMERA, 0.0, 'radius'),
    ],
)
def test_wrong_arguments_are_named(shape, camera, radius, cause):
    with pytest.raises(ValueError, match=cause):
        hf.find_spheres_in_image(np.zeros(shape, np.uint8), camera, radius)


def test_the_ball_comes_first_in_real_pictures(data):
    labels = json.loads((data / 'rig/outlines.json').read_text())
    names = [name for name in labels if name.endswith('.jpg')]
    for name in names[:-16:5] + names[-16:]:
        path = data / 'rig' / name
        camera = hf.Camera.load(path.with_name('camera.yaml'))
        found = hf.find_spheres_in_image(cv2.imread(str(path)), camera, 0.2)[0]
        assert np.linalg.norm(found.pixel - labels[name][:2]) < (3 if 'hall' in name else 1.5)
