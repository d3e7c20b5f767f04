"""`find_spheres_in_image`, and following one ball from picture to picture."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.limits import MAX_PICTURE_PIXELS
from hyperfit_ros.vision.camera import Camera
from hyperfit_ros.vision.circles import find_circles
from hyperfit_ros.vision.opencv import cv2
from hyperfit_ros.vision.outline import Cone, Outline, fit_outline
from hyperfit_ros.vision.stereographic import view_of

_CANDIDATES = 6  # rough circles that are refined
_LEAST_VISIBLE = 0.4  # of an outline that the frame cuts off
_LEAST_SUPPORT = 0.5  # above chance, of the visible outline. Hands and shade hide the rest.
_LEAST_SCORE = 15.0  # nats; small blobs in real rooms reach 14, and their balls 40 or more
_EDGE_LENGTH = 5.0  # pixels of outline that are one independent piece of evidence
_MOST_PIECES = 72
_FOLLOW_REACH = 1.9  # radii from the expected centre to the side of the window that is searched
_FOLLOW_GROWTH = 1.3  # the most that a ball's outline grows or shrinks from the expected one
_AS_EXPECTED = 0.07  # radii; an outline this near was wholly within reach of the first fit
_DARK = 64  # of 255; a picture with nothing brighter is amplified before edges are looked for


@dataclass(frozen=True, eq=False)
class ImageSphere:
    """A ball of a given radius in a camera's optical frame: x right, y down, z forward."""

    center: np.ndarray
    covariance: np.ndarray
    """3x3, of the centre. It is tight across the ray and loose along it."""
    pixel: np.ndarray
    """The projection of the centre, which is not the middle of the outline."""
    radius: float
    """As given. The centre's distance is in proportion to it."""
    half_angle: float
    """Of the cone that touches the ball, in radians."""
    scatter: float
    """RMS distance of the edges from the fitted outline, in pixels."""
    score: float
    """The log likelihood ratio of an outline against edges that lie there by chance."""


def find_spheres_in_image(image: ArrayLike, camera: Camera, radius: float) -> list[ImageSphere]:
    """Find the round outlines in a picture, best first, and place each as a ball of `radius`.

    `image` is (rows, columns) or (rows, columns, 3), with its channels in either order. One
    picture cannot tell a ball from a disc that faces the camera, so a clock is found too.
    """
    picture = _checked(image, camera, radius)
    view = view_of(camera, *picture.shape[1::-1])
    circles = find_circles(view.draw(picture), view.valid, _CANDIDATES)
    fitted = (_fit(picture, camera, radius, view.cone(circle)) for circle in circles)
    found: list[ImageSphere] = []
    for sphere in sorted(filter(None, fitted), key=lambda sphere: -sphere.score):
        if not any(_lies_within(sphere, better) for better in found):
            found.append(sphere)
    return found


def follow_sphere(
    image: ArrayLike, camera: Camera, radius: float, expected: np.ndarray
) -> ImageSphere | None:
    """Find the ball within about a radius of an `expected` centre, or return None."""
    picture = _checked(image, camera, radius)
    distance = float(np.linalg.norm(expected))
    if distance <= radius or expected[2] <= 0:
        return None
    cone = Cone(expected / distance, np.arcsin(radius / distance))
    sphere = _fit(picture, camera, radius, cone)
    if sphere and _is_as_expected(sphere, cone):
        return sphere
    view = view_of(camera, *picture.shape[1::-1])
    circle = view.circle(cone)
    (left, top), (right, bottom) = (
        np.maximum(circle[:2] + side * _FOLLOW_REACH * circle[2], 0).astype(int) for side in (-1, 1)
    )
    window = slice(top, bottom), slice(left, right)
    if not view.valid[window].any():
        return None
    radii = circle[2] / _FOLLOW_GROWTH, circle[2] * _FOLLOW_GROWTH
    for rough in find_circles(view.draw(picture, window), view.valid[window], 2, radii):
        if sphere := _fit(picture, camera, radius, view.cone(rough + (left, top, 0))):
            return sphere
    return None


def _checked(image: ArrayLike, camera: Camera, radius: float) -> np.ndarray:
    """Return the picture with 8 bits, and one or three channels."""
    picture = np.asarray(image)
    if not isinstance(camera, Camera):
        raise ValueError(f'expected a Camera with the intrinsics, got {camera!r}')
    if np.ndim(radius) or not 0 < radius < np.inf:
        raise ValueError(f'expected one positive radius, got {radius!r}')
    has_channels = picture.ndim == 3 and picture.shape[2] in (1, 3, 4)
    if not (picture.ndim == 2 or has_channels) or picture.dtype.kind not in 'buif':
        raise ValueError(
            'expected a picture of shape (rows, columns) or (rows, columns, 3), '
            f'got {picture.dtype} of shape {picture.shape}'
        )
    rows, columns = picture.shape[:2]
    if min(rows, columns) < 16 or rows * columns > MAX_PICTURE_PIXELS:
        raise ValueError(
            f'expected 16 x 16 to {MAX_PICTURE_PIXELS:,} pixels, got {columns} x {rows}'
        )
    camera.check_size(picture)
    picture = picture[..., :3] if has_channels else picture
    if picture.dtype != np.uint8 or picture[::8, ::8].max() < _DARK:
        values = np.nan_to_num(picture.astype(np.float32), posinf=0, neginf=0).clip(0, None)
        return cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1))
    return np.ascontiguousarray(picture)


def _fit(picture: np.ndarray, camera: Camera, radius: float, rough: Cone) -> ImageSphere | None:
    outline = fit_outline(picture, camera, rough)
    if outline is None or (score := _score(outline)) < _LEAST_SCORE:
        return None
    cone = outline.cone
    distance = radius / np.sin(cone.half_angle)
    slopes = distance * np.vstack([cone.tangents(), -cone.axis / np.tan(cone.half_angle)])
    return ImageSphere(
        center=distance * cone.axis,
        covariance=slopes.T @ outline.covariance @ slopes,
        pixel=camera.project(cone.axis),
        radius=float(radius),
        half_angle=float(cone.half_angle),
        scatter=outline.scatter,
        score=score,
    )


def _score(outline: Outline) -> float:
    """Weigh the share of the outline that has edges against the share that chance gives."""
    support, chance = np.clip([outline.support, outline.chance], 0.1, 0.99)
    if outline.visible < _LEAST_VISIBLE or support - chance < _LEAST_SUPPORT * (1 - chance):
        return 0.0
    pieces = outline.visible * min(2 * np.pi * outline.radius / _EDGE_LENGTH, _MOST_PIECES)
    hits = support * np.log(support / chance)
    return float(pieces * (hits + (1 - support) * np.log((1 - support) / (1 - chance))))


def _is_as_expected(sphere: ImageSphere, cone: Cone) -> bool:
    shift = np.linalg.norm(sphere.center / np.linalg.norm(sphere.center) - cone.axis)
    return bool(shift + abs(sphere.half_angle - cone.half_angle) < _AS_EXPECTED * cone.half_angle)


def _lies_within(sphere: ImageSphere, other: ImageSphere) -> bool:
    """Whether one outline is the other again, or a highlight or a pattern on it."""
    cosine = (
        sphere.center @ other.center / np.linalg.norm([sphere.center, other.center], axis=1).prod()
    )
    return bool(np.arccos(min(cosine, 1.0)) + sphere.half_angle < 1.2 * other.half_angle)
