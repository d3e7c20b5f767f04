"""What surrounds the target's rim, sector by sector: gaps, mixed returns and things that touch it.

The cosine law divides by the silhouette's area, which presses the rim inwards until it meets the
outermost hits. Where the target is hidden no hit presses back, and the fit would slide towards the
visible part. Where a stand or a hand touches it, their points would push it out. So the pressure
acts only where rays reached a clear rim, and touching points get a clutter density of their own.

Lengths are in the space where the target is the unit sphere.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.state import LOG_LATERAL, LOG_RANGE, OUTLIERS
from hyperfit_ros.jit import subkernel

_SECTORS = 16
_ARC = 2.0 * np.pi / _SECTORS
_COS = np.cos(np.arange(_SECTORS) * _ARC)
_SIN = np.sin(np.arange(_SECTORS) * _ARC)

_PRESSURE = 0.63
"""A sharp edge of hits pushes on a soft wall with only ln 2 of the force that balances the area,
and a little less once the outermost are part outliers. A blurred edge pushes with all of it."""

_TOUCHED_PRESSURE = 0.6
"""The share of the pressure that a touched sector keeps, lest the ball grow into its holder."""

_GAP = 1.5
"""A sector is empty if no hit comes within this many point spacings of the rim."""

_BAND, _DEPTH = 0.3, 0.15
"""Touching points lie this far outside the rim, and this far plus the noise behind it or before
it."""

_FLOOR = 0.75
"""A floor leaves the rim towards the sensor, so touching points are counted this far before it."""

_CONTACT = 3.0
"""Touching things are surfaces, so at the contact they are this much denser than in the band."""

_USUAL = (4, 3.0)
"""What touches even the 4th clearest sector is the target itself, larger than thought. Three times
that count is taken from every sector."""

_SKIRT, _SKIRT_LENGTH = 0.15, 0.7
"""Mixed returns lie this close to the rim, and are counted over this length behind it."""

_SOFTNESS = 0.125
"""The least sigma_lateral, over the geometric mean of the point spacing and sigma_range. With a
harder wall, the few outermost hits would decide the fit and its covariance."""

_MAX_LATERAL = 0.03
"""A soft wall swallows what touches the target. So sigma_lateral stays below this until the fit has
settled, and where something touches, below the greater of this and sigma_range."""

_SOFTEST = 0.15
"""With more sigma_lateral than this there is no outline left."""

_TURN, _RHO, _HEIGHT = range(3)
_ALL, _RIM, _TOUCHING, _OPEN = range(4)


@subkernel
def _locate(
    z: Array, origin: Array, theta: Array, axes: Array, rotation: Array, frame: Array, place: Array
) -> float:
    """Fill each point's `place`: its bearing in sectors, rho, and its height above the rim.

    `frame` gets the direction to the sensor and two lateral ones, which the first point fixes so
    that they turn with the data. Returns the rim's own height, which perspective lifts above zero.
    """
    distance = along = width = 0.0
    for j in range(3):
        for k in range(3):
            frame[0, j] += rotation[k, j] * (origin[k] - theta[k]) / axes[j]
            frame[1, j] += rotation[k, j] * (z[0, k] - theta[k]) / axes[j]
        distance += frame[0, j] ** 2
        along += frame[0, j] * frame[1, j]
    for j in range(3):
        frame[1, j] += 1e-12 * (j + 1) - along / distance * frame[0, j]
        width += frame[1, j] ** 2
    distance = math.sqrt(distance)
    for j in range(3):
        frame[0, j] /= distance
        frame[1, j] /= math.sqrt(width)
    for j in range(3):
        k, last = (j + 1) % 3, (j + 2) % 3
        frame[2, j] = frame[0, k] * frame[1, last] - frame[0, last] * frame[1, k]
    for row in range(3):  # the covectors that measure z - c along those directions
        for j in range(3):
            for k in range(3):
                frame[3 + row, k] += rotation[k, j] * frame[row, j] / axes[j]
    lift = min(1.0 / distance, 0.9)
    focal = distance * math.sqrt(1.0 - lift * lift)
    for i in range(z.shape[0]):
        x0, x1, x2 = z[i, 0] - theta[0], z[i, 1] - theta[1], z[i, 2] - theta[2]
        a = frame[3, 0] * x0 + frame[3, 1] * x1 + frame[3, 2] * x2
        p = frame[4, 0] * x0 + frame[4, 1] * x1 + frame[4, 2] * x2
        q = frame[5, 0] * x0 + frame[5, 1] * x1 + frame[5, 2] * x2
        slope = min(abs(p), abs(q)) / (max(abs(p), abs(q)) + 1e-300)
        turn = slope * (2.0 + 0.695 * (1.0 - slope))  # the arc tangent to 0.2 degrees
        turn = 4.0 - turn if abs(q) > abs(p) else turn
        turn = 8.0 - turn if p < 0.0 else turn
        turn = _SECTORS - turn if q < 0.0 else turn
        place[_TURN, i] = turn if 0.0 <= turn < _SECTORS else 0.0
        place[_RHO, i] = math.sqrt(p * p + q * q) * focal / max(distance - a, 1e-9)
        place[_HEIGHT, i] = a - lift
    return lift


@subkernel
def _press(
    frame: Array,
    lift: float,
    rotation: Array,
    whole: float,
    pressures: Array,
    force: Array,
) -> None:
    """Take back each sector's `whole` pressure, and apply its own, in perspective.

    `force` gets the resulting gradient in the fixed frame: a row for c, then three for A.
    """
    for j in range(4):
        for k in range(3):
            force[j, k] = 0.0
    for row in range(3):  # `frame` is needed only in the fixed frame from here on
        x, y, z = frame[row, 0], frame[row, 1], frame[row, 2]
        for k in range(3):
            frame[row, k] = rotation[k, 0] * x + rotation[k, 1] * y + rotation[k, 2] * z
    for sector in range(_SECTORS):
        for own in range(2):
            push, up = (-2.0 * pressures[sector], lift) if own else (2.0 * whole, 0.0)
            flat = math.sqrt(1.0 - up * up)
            cos, sin = flat * _COS[sector], flat * _SIN[sector]
            for j in range(3):
                normal = push * (up * frame[3, j] + cos * frame[4, j] + sin * frame[5, j])
                force[0, j] += normal
                for k in range(3):
                    force[1 + j, k] += normal * (
                        up * frame[0, k] + cos * frame[1, k] + sin * frame[2, k]
                    )


@subkernel
def to_own_axes(force: Array, rotation: Array, tilt: Array) -> None:
    """Fill `tilt` with `force` as a score along the shape's present axes, which may have turned."""
    for j in range(tilt.size):
        tilt[j] = 0.0
    for j in range(3):
        for a in range(3):
            tilt[j] += rotation[a, j] * force[0, a]
        if tilt.size == 6:
            tilt[3] += force[1 + j, j]
        for k in range(0 if tilt.size == 6 else 3):
            for a in range(3):
                for b in range(3):
                    entry = rotation[a, j] * force[1 + a, b] * rotation[b, k]
                    tilt[3 + j if j == k else 5 + j + k] += entry


@subkernel
def survey(
    z: Array,
    weights: Array,
    fresh: bool,
    sharp: bool,
    origin: Array,
    theta: Array,
    axes: Array,
    rotation: Array,
    uniform: float,
    clutter: Array,
    force: Array,
    rim: Array,
) -> tuple[float, float, float]:
    """Update each point's own `clutter` density, and fill the rim's `force` on the shape.

    A `fresh` survey guesses the weights, and a `sharp` one keeps the wall hard.
    `rim` gets its clear share and its touched share.
    Returns the bounds of log sigma_lateral, and the change that this makes to the log-likelihood.
    """
    n = z.shape[0]
    frame, place, counts = np.zeros((6, 3)), np.empty((3, n)), np.zeros((4, _SECTORS + 1))
    lift = _locate(z, origin, theta, axes, rotation, frame, place)
    sigma, blur = math.exp(theta[LOG_RANGE]), math.exp(theta[LOG_LATERAL]) / axes[1]
    depth = 2.0 * sigma / axes[1] + _DEPTH
    inliers = 1e-9
    for i in range(n):
        if fresh:
            rho, a = place[_RHO, i], place[_HEIGHT, i]
            on_shell = abs(math.sqrt(rho * rho + a * a) - 1.0) < depth
            weights[i] = on_shell and rho < 1.0 + 0.5 * blur and a > -depth
        inliers += weights[i]
    spacing = math.sqrt(math.pi / max(inliers, 1.0))
    inner, band = 1.0 - _GAP * spacing - 2.0 * blur, max(_BAND, _GAP * spacing)
    fringe = min(0.3 * spacing + blur, band)  # here, outliers may be the target's own stragglers
    area = _ARC * (band - 0.7 * fringe) * (1.0 + 0.5 * band)  # of one sector of the band
    rays = inliers / math.pi * area

    skirt = spoilt = 0.0  # mixed returns far behind the rim, and other rim rays that went astray
    for i in range(n):
        turn, rho, a, w = place[_TURN, i], place[_RHO, i], place[_HEIGHT, i], weights[i]
        counts[_ALL, int(turn + 0.5)] += w
        counts[_RIM, int(turn + 0.5)] += w if rho > inner else 0.0
        if 1.0 < rho < 1.0 + band and -depth < a < max(depth, _FLOOR):
            other = (1.0 - w) * min(max(rho - 1.0 - blur, 0.0) / fringe, 1.0) ** 2
            counts[_TOUCHING, int(turn)] += other * (int(turn) + 1 - turn)
            counts[_TOUCHING, int(turn) + 1] += other * (turn - int(turn))
        elif abs(rho - 1.0) < _SKIRT and -depth - _SKIRT_LENGTH < a < -depth:
            skirt += 1.0 - w
        elif 1.0 - _SKIRT < rho < 1.0 and abs(a) < 0.5 and w < 0.1:
            spoilt += 1.0
    for kind in range(3):
        counts[kind, 0] = counts[kind, _SECTORS] = counts[kind, 0] + counts[kind, _SECTORS]

    rim[0] = rim[1] = reached = seen = contact = 0.0
    usual = np.inf
    for k in range(_SECTORS):
        touched = counts[_TOUCHING, k] > 0.2 * rays
        rim[0] += (counts[_RIM, k] > 0.5 and not touched) / _SECTORS
        rim[1] += touched / _SECTORS
        beside = min(counts[_RIM, (k - 1) % _SECTORS], counts[_RIM, k + 1])
        if max(counts[_RIM, k], beside) > 0.5:  # one empty sector is only the gap between two rings
            counts[_OPEN, k] = 1.0
            reached += 1.0
            seen += counts[_ALL, k]
        clearer = 0
        for other in range(_SECTORS):
            clearer += counts[_TOUCHING, other] <= counts[_TOUCHING, k]
        usual = min(usual, counts[_TOUCHING, k]) if clearer >= _USUAL[0] else usual
    floor = _SOFTNESS * math.sqrt(spacing * math.sqrt(max(reached / _SECTORS, 0.25)) * sigma)
    pressure = (
        _PRESSURE if sharp else 1.0 - (1.0 - _PRESSURE) * min(floor / blur / axes[1], 1.0) ** 2
    )
    # Mixed returns thin out the hits that press back.
    pressure *= seen / max(reached, 1.0) / (1.0 + (skirt + spoilt) / (_SKIRT * seen + 1.0))
    for k in range(_SECTORS + 1):
        counts[_TOUCHING, k] = max(counts[_TOUCHING, k] - _USUAL[1] * usual - 0.15, 0.0)
        contact += counts[_TOUCHING, k]
        share = 1.0 - 0.5 * _CONTACT * counts[_TOUCHING, k] / rays
        counts[_OPEN, k] *= pressure * max(share, _TOUCHED_PRESSURE)
    _press(frame, lift, rotation, inliers / _SECTORS, counts[_OPEN], force)

    change, per_point = 0.0, 1.0 / (n * axes[0] * axes[1] * axes[2])
    for i in range(n):
        turn, rho, a = place[_TURN, i], place[_RHO, i], place[_HEIGHT, i]
        density = 0.0
        if 1.0 - _SKIRT < rho < 1.0 + band and a < depth:
            touching = counts[_TOUCHING, int(turn)] * (int(turn) + 1 - turn)
            touching += counts[_TOUCHING, int(turn) + 1] * (turn - int(turn))
            density = per_point * _CONTACT * touching / (area * 2.0 * depth)
            if a < 0.5 * depth and rho < 1.0 + _SKIRT:
                density += per_point * skirt / (2.0 * math.pi * _SKIRT * _SKIRT_LENGTH)
        if density != clutter[i] and not fresh:
            before = theta[OUTLIERS] * uniform + clutter[i]
            change += math.log(1.0 + (1.0 - weights[i]) * (density - clutter[i]) / before)
        clutter[i] = density

    ceiling = max(1.2 * floor if sharp else sigma, _MAX_LATERAL * axes[1])
    ceiling = ceiling if sharp or contact > 0.01 * inliers else _SOFTEST * axes[1]
    return math.log(min(floor, sigma)), math.log(max(ceiling, min(floor, sigma))), change
