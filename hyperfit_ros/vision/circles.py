"""Rough circles in a picture, from three points of an edge chain at a time."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.vision.opencv import cv2

SMALLEST_RADIUS = 5.0
"""Pixels. Any blob looks like a smaller circle."""
_FAINTEST = 8.0  # Sobel response of the weakest edge in a clean picture: a step of about 3 in 255
_ABOVE_NOISE = 2.5  # times the median response, which noise and texture set
_SPANS = (6, 12, 24, 48, 96)  # pixels along a chain, from the middle point to each outer one
_ON_CIRCLE = 1.0  # pixels within which the chain must follow the circle between the three points
_LEAST_ARC = 0.7  # radians between the outer points; a flatter arc says little of its circle
_SAMPLES = 32
_TURNS = 2 * np.pi * np.arange(_SAMPLES) / _SAMPLES
_DESIGN = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), np.ones(_SAMPLES)]).astype(np.float32)
_SNAPPED = 24  # seeds that are moved onto the edges, for each circle that is asked for
_SNAP_ROUNDS = 3
_SNAP_OFFSETS = np.array([0.0, 2, -2, 4, -4, 6, -6])  # pixels to look for an edge at, nearest first
_BINS = 8  # of an edge's orientation, each one bit of a byte
_LEAST_SUPPORT = 0.3  # of a rough circle's outline; the fit that follows asks for more
_SQUARE_ROOT = np.round(20 * np.sqrt(np.arange(256) + 16) - 80).astype(np.uint8)
"""Evens out the contrast of an outline's lit and shaded sides. The 16 holds down noise in black."""


def find_circles(
    image: np.ndarray, valid: np.ndarray, limit: int, radii: tuple[float, float] = (0, np.inf)
) -> np.ndarray:
    """Return up to `limit` distinct circles as rows of (column, row, radius), best first.

    `image` has 8 bits and any channels. Only its `valid` pixels count.
    """
    smooth = cv2.GaussianBlur(cv2.LUT(image, _SQUARE_ROOT), (5, 5), 0)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    responses = np.hypot(dx[::5, ::5], dy[::5, ::5])
    weakest = max(_FAINTEST, _ABOVE_NOISE * float(np.median(responses)))
    edges = cv2.Canny(dx, dy, weakest, 2 * weakest, L2gradient=True) * valid
    circles = _seeds(edges, max(radii[0], SMALLEST_RADIUS), min(radii[1], max(edges.shape)))
    if not len(circles):
        return circles
    near = _orientations(edges, dx, dy)
    rounds = [_ranked(circles, near, 0.0)[: _SNAPPED * limit]]
    for _ in range(_SNAP_ROUNDS):
        rounds.append(_snapped(rounds[-1], near))
    circles = np.concatenate(rounds)
    circles = circles[(circles[:, 2] > max(radii[0], SMALLEST_RADIUS)) & (circles[:, 2] < radii[1])]
    return _distinct(_ranked(circles, near, _LEAST_SUPPORT), limit)


def _seeds(edges: np.ndarray, smallest: float, largest: float) -> np.ndarray:
    """Return the circles that stretches of edge chains follow."""
    chains = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    chains = [chain for chain in chains if len(chain) > 3 * _SPANS[0]]
    if not chains:
        return np.empty((0, 3))
    points = np.concatenate(chains).astype(np.float32).view(np.complex64).ravel()
    # A stretch that runs from one chain into the next fails the test of following a circle.
    stretches = np.concatenate(
        [
            np.arange(span, len(points) - span, span // 2)[:, None]
            + np.array([-2, 0, 2, -1, 1]) * (span // 2)
            for span in _SPANS
        ]
    )
    first, middle, last, early, late = points[stretches.T]
    a, b = first - middle, last - middle
    with np.errstate(divide='ignore', invalid='ignore'):
        offsets = (abs(a) ** 2 * b - abs(b) ** 2 * a) / (2j * (a.conj() * b).imag)
        centers, radii = middle + offsets, abs(offsets)
        strays = np.maximum(abs(abs(early - centers) - radii), abs(abs(late - centers) - radii))
        good = (strays < _ON_CIRCLE) & (radii >= smallest) & (radii <= largest)
        good &= np.minimum(abs(a), abs(b)) > _LEAST_ARC / 2 * radii
    return np.column_stack([centers.real, centers.imag, radii])[good]


def _orientations(edges: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Return for each pixel one bit for each orientation of edge within a pixel of it."""
    at = np.flatnonzero(edges)
    gradients = dx.reshape(edges.size, -1)[at] + np.complex64(1j) * dy.reshape(edges.size, -1)[at]
    doubled = np.angle(np.sum(gradients**2, axis=1))  # an edge is the same with either sign
    bits = np.zeros(edges.shape, np.uint8)
    bits.flat[at] = 1 << (np.floor(doubled * _BINS / (2 * np.pi)).astype(int) % _BINS)
    for lines in (bits, bits.T):
        lines[1:-1] |= lines[:-2] | lines[2:]
    return bits


def _sample(bits: np.ndarray, circles: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """Return `bits` around each circle, widened by `offsets`: (circles, offsets, turns)."""
    height, width = bits.shape
    x, y, radii = circles.T[:, :, None, None].astype(np.float32)
    radii = radii + np.asarray(offsets, np.float32)[..., None]
    columns, rows = (x + radii * _DESIGN[:, 0] + 0.5), (y + radii * _DESIGN[:, 1] + 0.5)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return bits.take(rows.astype(np.int32) * width + columns.astype(np.int32), mode='clip') * inside


def _ranked(circles: np.ndarray, near: np.ndarray, least_support: float) -> np.ndarray:
    """Sort circles by how many more edges run along them than across; texture has both alike."""
    found = _sample(near, circles)[:, 0]
    along, across = (((found & _facing(_TURNS + turn)) > 0).mean(axis=1) for turn in (0, np.pi / 2))
    order = np.argsort((across - along) * np.sqrt(circles[:, 2]))
    return circles[order[along[order] > least_support]]


def _snapped(circles: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Fit each circle to the nearest edges that run along it. A short arc gives only a start."""
    hits = (_sample(near, circles, _SNAP_OFFSETS) & _facing(_TURNS)) > 0
    misses = _SNAP_OFFSETS[hits.argmax(axis=1)]
    weighted = hits.any(axis=1)[:, :, None] * _DESIGN
    normal = weighted.transpose(0, 2, 1) @ _DESIGN + 0.1 * np.eye(3)
    return (
        circles + np.linalg.solve(normal, weighted.transpose(0, 2, 1) @ misses[..., None])[..., 0]
    )


def _facing(turns: np.ndarray) -> np.ndarray:
    """Return the bits of the two orientations nearest to each direction of a gradient."""
    above = np.rint(turns * _BINS / np.pi - 0.01).astype(int)
    return ((1 << above % _BINS) | (1 << (above - 1) % _BINS)).astype(np.uint8)


def _distinct(circles: np.ndarray, limit: int) -> np.ndarray:
    """Keep the first of each group of circles that would be refined to the same outline."""
    kept: list[np.ndarray] = []
    while len(circles) and len(kept) < limit:
        kept.append(circles[0])
        circles = circles[np.linalg.norm(circles - circles[0], axis=1) > 0.25 * circles[0, 2]]
    return np.reshape(kept, (-1, 3))
