"""From a whole scan to a short list of shapes that are worth a fit."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from hyperfit_ros.fitting import Size
from hyperfit_ros.tracking.detection.evidence import Candidates
from hyperfit_ros.tracking.detection.rays import Rays
from hyperfit_ros.tracking.detection.seeds import find_seeds
from hyperfit_ros.tracking.detection.sketch import sketch

# One pass over the scan covers sizes within this ratio.
_SPHERE_RUNG, _ELLIPSOID_RUNG = 1.5, 2.1
# A range that starts at zero or has no end is cut to this ratio.
_WIDEST_RANGE = 200
# A sketch's size may be off by this factor: it is rough, and nominal sizes are too.
_SPHERE_PLAY, _ELLIPSOID_PLAY = 1.25, 1.6


def ladder(size: Size, scale: float) -> np.ndarray:
    """Return the sizes at which one pass ends and the next begins; `scale` ends an open range."""
    largest = size.largest if math.isfinite(size.largest) else max(scale, size.smallest, 1e-30)
    smallest = max(size.smallest, largest / _WIDEST_RANGE)
    rung = _SPHERE_RUNG if size.is_sphere else _ELLIPSOID_RUNG
    return np.geomspace(
        smallest, largest, max(math.ceil(math.log(largest / smallest, rung)), 1) + 1
    )


def propose(rays: Rays, size: Size) -> tuple[Candidates, float]:
    """Sketch all that stands out and is about the right size; also return the scan's noise."""
    sizes = ladder(size, float(np.median(rays.beams[::100, 3])))
    found, noises = [], []
    for low, high in pairwise(sizes):
        radius = math.sqrt(low * high)
        bounds = (low / _SPHERE_PLAY, high * _SPHERE_PLAY) if size.is_sphere else None
        seeds, noise = find_seeds(rays, radius)
        found.append(sketch(rays, seeds, radius, bounds))
        noises.append(noise)
    candidates = Candidates(*map(np.concatenate, zip(*found, strict=True)))
    if size.is_sphere:
        return candidates, min(noises)
    axes, semi_axes, _ = np.linalg.svd(candidates.shapes)
    low, high = size.bounds(3)[:, ::-1]
    fitting = (semi_axes > low / _ELLIPSOID_PLAY) & (semi_axes < high * _ELLIPSOID_PLAY)
    symmetric = axes * semi_axes[:, None] @ axes.swapaxes(1, 2)
    return candidates._replace(shapes=symmetric).take(np.flatnonzero(fitting.all(axis=1))), min(
        noises
    )
