"""How far before its closest approach a ray meets the unit sphere, when its aim is blurred."""

from __future__ import annotations

import math
from typing import NamedTuple

from hyperfit_ros.jit import subkernel


class Surface(NamedTuple):
    """The mean and the variance of h, with their derivatives by ρ² and by log s."""

    height: float
    height_by_aside: float
    height_by_blur: float
    variance: float
    variance_by_aside: float
    variance_by_blur: float


@subkernel
def blurred_surface(aside: float, blur: float) -> Surface:
    """Blur h² = 1 - ρ² by s. That makes it normal with mean q and deviation τ, cut off at zero.

    R = (q⁴ + 5 τ⁴)^¼ stands in for |q|. Within the outline, that gives h to a tenth of √τ.
    """
    s2 = blur * blur
    q, tau2 = 1.0 - aside - 2.0 * s2, 4.0 * s2 * (aside + s2)
    root = math.sqrt(math.sqrt(q * q * q * q + 5.0 * tau2 * tau2))
    inverse = 1.0 / root
    root_by_q, root_by_tau2 = (q * inverse) ** 3, 2.5 * tau2 * inverse**3
    variance = 0.25 * tau2 * inverse
    variance_by_q = -variance * inverse * root_by_q
    variance_by_tau2 = inverse * (0.25 - variance * root_by_tau2)
    positive, kept = 0.5 * (q + root) + 1e-12, 1.0 - variance * inverse
    height = math.sqrt(positive * kept)
    half = 0.5 / height
    by_q = half * (0.5 * (1.0 + root_by_q) * kept - 2.0 * positive * inverse * variance_by_q)
    by_tau2 = half * (
        0.5 * root_by_tau2 * kept
        - positive * inverse * (variance_by_tau2 - variance * inverse * root_by_tau2)
    )
    tau2_by_blur = 8.0 * s2 * (aside + 2.0 * s2)
    return Surface(
        height,
        4.0 * s2 * by_tau2 - by_q,
        tau2_by_blur * by_tau2 - 4.0 * s2 * by_q,
        variance,
        4.0 * s2 * variance_by_tau2 - variance_by_q,
        tau2_by_blur * variance_by_tau2 - 4.0 * s2 * variance_by_q,
    )
