"""A ball's outline as a circle on the sphere of bearings, fitted to sub-pixel edges.

The picture is sampled along short profiles that cross a rough outline. An edge on the profile at
the turn t lies outside that outline by the angle

    d(t) = x cos t + y sin t + a

if the cone's axis is off by (x, y) and its half-angle by a. That is fitted robustly, and the
profiles are then laid again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hyperfit_ros.vision.camera import Camera
from hyperfit_ros.vision.opencv import cv2

_PROFILES = 72
_STRANDS = 3  # averaged into each profile, which evens out noise and texture
_SAMPLES = 25  # along each profile
_FIRST_REACH = 0.12  # radii to each side of a rough outline
_LAST_REACH = 0.04
_LEAST_REACH = 6.0  # pixels, which hold a blurred edge
_CLEAR_STEP = (
    6.0  # of 255 on square-root intensity; a stronger edge is no likelier to be the ball's
)
_ROUNDNESS = 0.012  # radii by which a real ball's outline strays from a circle
_EDGE_ERROR = 0.5  # pixels by which a weak edge does
_EDGE_BIAS = 0.03  # pixels that shading and blur move a whole side of the outline, at the least
_HARMONICS = np.arange(2, 6)

_STRAND_TURNS = 2 * np.pi * (np.arange(_PROFILES * _STRANDS) - _STRANDS // 2) / _PROFILES / _STRANDS
_TURNS = _STRAND_TURNS[_STRANDS // 2 :: _STRANDS]
_DESIGN = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), np.ones(_PROFILES)])
_ALONG = np.linspace(-1, 1, _SAMPLES, dtype=np.float32)


class Cone(NamedTuple):
    """The rays that touch a ball."""

    axis: np.ndarray
    """The unit bearing of the centre."""
    half_angle: float

    def tangents(self) -> np.ndarray:
        """Return (2, 3): unit vectors across the axis, to the right and downwards."""
        x, y, z = self.axis
        k = 1 / (1 + z)
        return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y]])

    def bearings(self, turns: np.ndarray, widening: float = 0.0) -> np.ndarray:
        """Return (n, 3) unit vectors on the outline, or on one that is wider by an angle."""
        outwards = np.column_stack([np.cos(turns), np.sin(turns)]) @ self.tangents()
        angle = self.half_angle + widening
        return np.cos(angle) * self.axis + np.sin(angle) * outwards

    def moved(self, change: np.ndarray) -> Cone:
        axis = self.axis + change[:2] @ self.tangents()
        return Cone(axis / np.linalg.norm(axis), self.half_angle + change[2])


class Outline(NamedTuple):
    cone: Cone
    covariance: np.ndarray
    """3x3, of the angles along the cone's `tangents`, then of its half-angle."""
    radius: float
    """In pixels."""
    visible: float
    """The share of the outline that lies in the picture."""
    support: float
    """The share of the visible outline on which there is an edge."""
    chance: float
    """The same share for the circles just inside and outside."""
    scatter: float
    """RMS distance of the edges from the outline, in pixels."""


class _Edges(NamedTuple):
    """The peaks of the gradient along every profile; arrays of (profiles, samples)."""

    offsets: np.ndarray
    """Angle outside the outline that the profiles were laid on."""
    clarity: np.ndarray
    """From 0 where there is no peak to 1 for a clear edge."""
    visible: np.ndarray
    """(profiles,)"""


def fit_outline(image: np.ndarray, camera: Camera, cone: Cone) -> Outline | None:
    """Refine a rough cone. Return None if the picture has no such outline near it."""
    pixel = _pixel_angle(camera, cone)
    for share in (_FIRST_REACH, _LAST_REACH):
        if not pixel < cone.half_angle < np.pi / 3:
            return None
        reach = max(share * cone.half_angle, _LEAST_REACH * pixel)
        tolerance = np.hypot(_EDGE_ERROR * pixel, _ROUNDNESS * cone.half_angle)
        edges = _find_edges(image, camera, cone, reach, pixel)
        start = reach / 3 if share == _FIRST_REACH else tolerance
        change = np.zeros(3)
        for width in np.geomspace(start, tolerance, 4):
            misses, weights = _nearest_edges(edges, change, width)
            if weights.sum() < _PROFILES / 8:
                return None
            information = _DESIGN.T @ (weights[:, None] * _DESIGN)
            change += np.linalg.solve(information, _DESIGN.T @ (weights * misses))
        cone = cone.moved(change)

    misses, weights = _nearest_edges(edges, change, tolerance)
    step, covariance, scatter = _final_fit(misses, weights, pixel)
    beside = [
        _nearest_edges(edges, change + (0, 0, side * 3.5 * tolerance), tolerance)[1].sum()
        for side in (-1, 1)
    ]
    visible = edges.visible.sum()
    return Outline(
        cone.moved(step),
        covariance,
        radius=cone.half_angle / pixel,
        visible=visible / _PROFILES,
        support=weights.sum() / visible,
        chance=np.mean(beside) / visible,
        scatter=scatter / pixel,
    )


def _pixel_angle(camera: Camera, cone: Cone) -> float:
    """Return the angle that a pixel spans at the cone, or NaN outside the lens's field."""
    step = 1e-4
    middle, *beside = camera.project(cone.axis + step * np.vstack([np.zeros(3), cone.tangents()]))
    return float(step / np.mean(np.linalg.norm(beside - middle, axis=1)))


def _find_edges(
    image: np.ndarray, camera: Camera, cone: Cone, reach: float, pixel: float
) -> _Edges:
    ends = np.stack([cone.bearings(_STRAND_TURNS, side * reach) for side in (-1, 0, 1)])
    inner, middle, outer = camera.project(ends).astype(np.float32)
    size = np.array(image.shape[1::-1]) - 1
    inside = (np.minimum(inner, outer) >= 0) & (np.maximum(inner, outer) <= size)
    visible = inside.reshape(_PROFILES, -1).all(axis=1)
    places = middle.T[:, :, None] + (outer - inner).T[:, :, None] / 2 * _ALONG
    columns, rows = np.ascontiguousarray(np.fmax(places, -1))  # NaN is outside too
    strands = cv2.remap(image, columns, rows, cv2.INTER_LINEAR).astype(np.float32)
    profiles = cv2.resize(strands, (_SAMPLES, _PROFILES), interpolation=cv2.INTER_AREA)
    profiles = profiles.reshape(_PROFILES, _SAMPLES, -1)

    # Square roots tell which edges are clear. They would move an edge towards its darker side,
    # so its place comes from the intensities themselves.
    spacing = 2 * reach / (_SAMPLES - 1)
    blur = max(0.8 * pixel / spacing, 0.8)
    slopes, steps = (_gradient(values, blur) for values in (profiles, np.sqrt(255 * profiles)))
    before, peak, after = slopes[:, :-2], slopes[:, 1:-1], slopes[:, 2:]
    is_peak = (peak > before) & (peak >= after) & visible[:, None]
    shifts = 0.5 * (before - after) / np.where(is_peak, before - 2 * peak + after, -np.inf)
    steps = steps[:, 1:-1] * is_peak
    # Beside a strong edge, a weak one is ringing or texture.
    clear = np.maximum(_CLEAR_STEP, 0.3 * steps.max(axis=1, keepdims=True))
    clarity = steps**2 / (steps**2 + clear**2)
    return _Edges(reach * _ALONG[1:-1] + spacing * shifts, clarity, visible)


def _gradient(profiles: np.ndarray, blur: float) -> np.ndarray:
    """Return the height of the step at each sample, as the RMS over the channels."""
    taps = np.arange(-np.ceil(2.5 * blur), np.ceil(2.5 * blur) + 1)
    kernel = taps * np.exp(-0.5 * (taps / blur) ** 2)
    kernel *= 2 / abs(kernel).sum()
    steps = cv2.filter2D(profiles, -1, kernel[None], borderType=cv2.BORDER_REPLICATE)
    steps = steps.reshape(profiles.shape)
    return np.sqrt(np.einsum('psc,psc->ps', steps, steps) / profiles.shape[2])


def _nearest_edges(edges: _Edges, change: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    """Return each profile's likeliest edge: its distance from an outline, and its weight."""
    misses = edges.offsets - (_DESIGN @ change)[:, None]
    weights = edges.clarity * np.maximum(1 - (misses / (3 * width)) ** 2, 0) ** 2
    best = np.arange(_PROFILES), weights.argmax(axis=1)
    return misses[best], weights[best]


def _final_fit(
    misses: np.ndarray, weights: np.ndarray, pixel: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit with Student-t tails at the edges' own scatter. Return step, covariance and scatter.

    Errors of neighbouring edges are alike. The outline's lowest harmonics above the fitted ones
    show how large such errors are, so they set the covariance when they exceed the noise.
    """
    robust, residuals = weights, misses
    for _ in range(4):
        variance = robust @ residuals**2 / robust.sum() + (_EDGE_BIAS * pixel) ** 2
        robust = weights / (1 + residuals**2 / (4 * variance))
        inverse = np.linalg.inv(_DESIGN.T @ (robust[:, None] * _DESIGN) + 1e-9 * np.eye(3))
        step = inverse @ (_DESIGN.T @ (robust * misses))
        residuals = misses - _DESIGN @ step
    waves = np.exp(1j * _HARMONICS[:, None] * _TURNS) @ (robust * residuals)
    power = max(variance, np.mean(abs(waves) ** 2) / robust.sum())
    floor = (_EDGE_BIAS * pixel) ** 2 * _PROFILES / 2
    return step, (power + floor) * inverse, float(np.sqrt(variance))
