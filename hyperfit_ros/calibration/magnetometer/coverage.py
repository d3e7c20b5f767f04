"""Which directions of the field a run has visited, and how to reach the others."""

from __future__ import annotations

from functools import cache

import numpy as np

# Cells about 20° wide: a hand passes through all of them in a minute.
SPHERE_CELLS = 100
RING_CELLS = 24
_SIDES = ('+x', '+y', '+z', '-x', '-y', '-z')


@cache
def cell_centers(dimension: int) -> np.ndarray:
    """Return unit vectors spread evenly over the circle or the sphere."""
    if dimension == 2:
        angles = 2 * np.pi * np.arange(RING_CELLS) / RING_CELLS
        return np.column_stack([np.cos(angles), np.sin(angles)])
    index = np.arange(SPHERE_CELLS)
    z = 1 - (2 * index + 1) / SPHERE_CELLS
    angles = np.pi * (3 - np.sqrt(5)) * index
    across = np.sqrt(1 - z**2)
    return np.column_stack([across * np.cos(angles), across * np.sin(angles), z])


def cells(directions: np.ndarray) -> np.ndarray:
    """Return the number of the nearest cell for each direction."""
    centers = cell_centers(directions.shape[1]).T.astype(np.float32)
    pieces = np.array_split(directions.astype(np.float32), len(directions) // 2048 + 1)
    return np.concatenate([(piece @ centers).argmax(axis=1) for piece in pieces]).astype(np.uint8)


def visited(directions: np.ndarray) -> np.ndarray:
    """Return a mask of the cells that hold a direction."""
    return np.bincount(cells(directions), minlength=len(cell_centers(directions.shape[1]))) > 0


def advice_from_gaps(directions: np.ndarray) -> str:
    """Say which sides of the sensor have yet to face the field."""
    sides = cell_centers(3) @ np.vstack([np.eye(3), -np.eye(3)]).T
    missing = sides[~visited(directions)].argmax(axis=1)
    shares = np.bincount(missing, minlength=6) / np.bincount(sides.argmax(axis=1))
    mean = directions.mean(axis=0)
    farthest_first = np.argsort(np.r_[mean, -mean])
    names = [_SIDES[side] for side in farthest_first if shares[side] > 0.4][:3]
    if not names:
        return 'keep turning the sensor about all three axes'
    return (
        f'turn the sensor to point its {" axis, then its ".join(names)} axis along the field '
        '(north, and steeply down in the northern hemisphere)'
    )


def advice_from_plane(normal: np.ndarray) -> str:
    """Say how to leave a patch or an arc of samples with this normal."""
    first, second = np.delete(['x', 'y', 'z'], np.abs(normal).argmax())
    return (
        f'turn the sensor right over about its {first} and {second} axes, '
        'or drive a vehicle through full circles'
    )
