"""The E-step for points that lie on rays from a sensor.

A^-1 maps the target to the unit sphere. There a point has height `a` along its ray, towards the
sensor, and distance `rho` from the parallel axis through the centre. With h = cos t and s = sin t,
the cosine law gives

    p = 1/pi  integral of  h N(a - h; sigma_a) N(rho - s; sigma_rho) dt

which Laplace's method evaluates at the integrand's own mode, so it holds at any ratio of the two
sigmas, and at the rim, where it becomes a soft wall.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.fitting import saddlepoint as sp
from hyperfit_ros.fitting.algebra import Array
from hyperfit_ros.fitting.state import BLOCK
from hyperfit_ros.jit import subkernel

# Rows of the work table: each point's geometry, the mode, and log p's derivatives. The table has a
# fixed shape so that the compiler can vectorise the loops over it.
_RAY, _OUT = 0, 3
_A, _RHO, _ALPHA, _BETA, _H, _S, _SCALE, _LOG_P = range(6, 14)
_BY_A, _BY_RHO, _BY_RANGE, _BY_LATERAL, _BEND, _SURFACE, _RIM, _RIM_WIDTH, _ROWS = range(14, 23)
_MODE_STEPS = 4

_WALL = 1.3
"""At the rim, the wall's true curvature (2/pi) over the one that the mode gives (1/2)."""


@subkernel
def expect_beam(
    x: Array,
    count: int,
    axes: Array,
    sensor: Array,
    sigma_range: float,
    sigma_lateral: float,
    m: Array,
    cosine: bool,
    log_p: Array,
    u: Array,
    rows: Array,
) -> None:
    """Fill log p(z), u's mode, the scores, and Gauss-Newton rows for the surface and the rim.

    Without `cosine`, the prior is exp(m.u), and its normaliser is left out.
    """
    t = np.empty((_ROWS, BLOCK))
    b0, b1, b2 = 1.0 / axes[0], 1.0 / axes[1], 1.0 / axes[2]
    o0, o1, o2 = sensor[0], sensor[1], sensor[2]
    for j in range(3):
        for i in range(count):
            t[_OUT + j, i] = x[j, i]
    for i in range(count):
        x0, x1, x2 = t[_OUT, i], t[_OUT + 1, i], t[_OUT + 2, i]
        e0, e1, e2 = (o0 - x0) * b0, (o1 - x1) * b1, (o2 - x2) * b2
        inverse = 1.0 / math.sqrt(e0 * e0 + e1 * e1 + e2 * e2)
        e0, e1, e2 = e0 * inverse, e1 * inverse, e2 * inverse
        a = x0 * b0 * e0 + x1 * b1 * e1 + x2 * b2 * e2
        n0, n1, n2 = x0 * b0 - a * e0 + 1e-12, x1 * b1 - a * e1, x2 * b2 - a * e2
        rho = math.sqrt(n0 * n0 + n1 * n1 + n2 * n2)
        n0, n1, n2 = n0 / rho, n1 / rho, n2 / rho
        distance = (o0 - x0) ** 2 + (o1 - x1) ** 2 + (o2 - x2) ** 2
        t[_ALPHA, i] = distance * (inverse / sigma_range) ** 2
        t[_BETA, i] = 1.0 / (sigma_lateral**2 * ((n0 * b0) ** 2 + (n1 * b1) ** 2 + (n2 * b2) ** 2))
        t[_RAY, i], t[_RAY + 1, i], t[_RAY + 2, i] = e0, e1, e2
        t[_OUT, i], t[_OUT + 1, i], t[_OUT + 2, i] = n0, n1, n2
        t[_A, i], t[_RHO, i] = a, rho

    if cosine:
        for i in range(count):  # blend what the range alone and the bearing alone say of h
            a, alpha, beta = t[_A, i], t[_ALPHA, i], t[_BETA, i]
            excess = 0.5 * (t[_RHO, i] ** 2 - 1.0)
            square = min(math.sqrt(excess * excess + 2.0 / beta) - excess + 1e-30, 1.0)
            by_range = min(0.5 * (a + math.sqrt(a * a + 4.0 / alpha)), 1.0)
            weight, other = beta * (square + 2.0 * max(excess, 0.0)), alpha * (1.0 - square)
            h = (weight * math.sqrt(square) + other * by_range) / (weight + other)
            t[_H, i], t[_S, i] = h, math.sqrt(max(1.0 - h * h, 0.0))
        for _ in range(_MODE_STEPS):
            for i in range(count):
                alpha, beta, h, s = t[_ALPHA, i], t[_BETA, i], t[_H, i], t[_S, i]
                pull_a = alpha * (t[_A, i] - h)
                pull_rho = beta * (math.sqrt(t[_RHO, i] ** 2 + 1.0 / beta) - s)
                plain = 1.0 + h * h * (alpha * s * s + beta * h * h)
                curve = max(plain + h * h * (pull_a * h + pull_rho * s), 0.3 * plain)
                turn = min((h * h * (pull_rho * h - pull_a * s) - s * h) / curve, 0.7 * h)
                inverse = 1.0 / math.sqrt(1.0 + turn * turn)
                t[_H, i], t[_S, i] = (h - s * turn) * inverse, (s + h * turn) * inverse
        for i in range(count):
            alpha, beta, h, s = t[_ALPHA, i], t[_BETA, i], t[_H, i], t[_S, i]
            rho = math.sqrt(t[_RHO, i] ** 2 + 1.0 / beta)  # allows for noise round the axis
            off_a, off_rho, secant = t[_A, i] - h, rho - s, 1.0 / h
            plain = alpha * s * s + beta * h * h
            bend = secant * secant + alpha * off_a * h + beta * off_rho * s
            inverse = 1.0 / max(plain + bend, 0.3 * (plain + secant * secant))
            slope = beta * off_rho * h - alpha * off_a * s
            turn = min((slope - s * secant) * inverse, 0.7 * h)
            off_a, off_rho = off_a + s * turn, off_rho - h * turn
            skew = (2.0 * s * secant**3 + 3.0 * (alpha - beta) * s * h + slope) * inverse
            by_rho = -beta * (off_rho + 0.5 * (s + skew * h) * inverse) / rho
            t[_BY_A, i] = -alpha * (off_a + 0.5 * (h - skew * s) * inverse)
            t[_BY_RHO, i] = by_rho * t[_RHO, i]
            t[_BY_RANGE, i] = alpha * (off_a**2 + (s * s + off_a * (h - skew * s)) * inverse) - 1.0
            t[_BY_LATERAL, i] = (
                beta * (off_rho**2 + (h * h + off_rho * (s + skew * h)) * inverse)
                + by_rho / beta
                - 1.0
            )
            t[_LOG_P, i] = -0.5 * (alpha * off_a**2 + beta * off_rho**2)
            t[_SCALE, i] = h * h * inverse / (2.0 * math.pi**3)
            t[_BEND, i] = max(bend, 0.0)
    else:
        table = np.zeros((3, sp.ROWS, BLOCK))
        for i in range(count):
            table[0, sp.POINT, i], table[1, sp.POINT, i] = t[_A, i], t[_RHO, i]
            for j in range(3):
                table[j, sp.PRECISION, i] = t[_BETA if j else _ALPHA, i]
                table[0, sp.PRIOR, i] += m[j] * t[_RAY + j, i]
                table[1, sp.PRIOR, i] += m[j] * t[_OUT + j, i]
        sp.integrate(table, count, log_p)
        for i in range(count):
            t[_LOG_P, i], t[_SCALE, i] = log_p[i], t[_BETA, i] / (2.0 * math.pi) ** 3
            t[_BY_RANGE, i], t[_BY_LATERAL, i] = -1.0, -2.0
            for j in range(3):
                misfit = table[j, sp.RESIDUAL, i] ** 2 + table[j, sp.VARIANCE, i]
                t[_BY_LATERAL if j else _BY_RANGE, i] += table[j, sp.PRECISION, i] * misfit
            t[_BY_A, i] = -t[_ALPHA, i] * table[0, sp.RESIDUAL, i]
            t[_BY_RHO, i] = -t[_BETA, i] * table[1, sp.RESIDUAL, i]
            t[_H, i], t[_S, i] = table[0, sp.MEAN, i], table[1, sp.MEAN, i]
            t[_BEND, i] = max(-t[_BY_RHO, i], 0.0)

    for i in range(count):
        alpha, beta, h, s = t[_ALPHA, i], t[_BETA, i], t[_H, i], t[_S, i]
        inverse = 1.0 / (alpha * s * s + beta * h * h + t[_BEND, i])
        wall, reach = math.sqrt(_WALL * beta * t[_BEND, i] * inverse), 2.0 / math.sqrt(beta)
        t[_SCALE, i] *= alpha * beta * (b0 * b1 * b2) ** 2
        t[_SURFACE, i], t[_RIM, i] = math.sqrt(alpha * beta * inverse), wall
        t[_RIM_WIDTH, i] = wall * min(max(t[_RHO, i] - 1.0, -reach), 2.0 * reach)
        t[_ALPHA, i] = math.sqrt(2.0) * beta * h * h * inverse  # each sigma's share of the noise
        t[_BETA, i] = math.sqrt(2.0) * (alpha * s * s + 0.5 * t[_BEND, i]) * inverse
    for i in range(count):
        log_p[i] = t[_LOG_P, i] + 0.5 * math.log(t[_SCALE, i])

    # The chain rule. A change (dc, dA) moves the mapped point y by -A^-1 (dc + dA y), and turns
    # its ray e by -A^-1 dA e.
    noise = rows.shape[1] - 2
    for j in range(3):
        b = 1.0 / axes[j]
        for i in range(count):
            e, n = t[_RAY + j, i], t[_OUT + j, i]
            u[j, i] = t[_H, i] * e + t[_S, i] * n
            rows[0, j, i] = -(t[_BY_A, i] * e + t[_BY_RHO, i] * n) * b
            rows[1, j, i], rows[2, j, i] = t[_SURFACE, i] * u[j, i] * b, t[_RIM, i] * n * b
    for i in range(count):
        rows[0, noise, i], rows[0, noise + 1, i] = t[_BY_RANGE, i], t[_BY_LATERAL, i]
        rows[2, noise + 1, i] = t[_RIM_WIDTH, i]  # the wall depends on (rho - 1) / sigma_rho
        rows[3, noise, i], rows[3, noise + 1, i] = t[_ALPHA, i], t[_BETA, i]
    for i in range(count):  # from here on, derivatives by a stretch along the ray and across it
        t[_BY_RANGE, i] += t[_BY_A, i] * t[_A, i]
        t[_BY_LATERAL, i] += t[_BY_RHO, i] * t[_RHO, i]
    if noise == 4:
        for i in range(count):
            rows[0, 3, i] = -(t[_BY_RANGE, i] + t[_BY_LATERAL, i] + 3.0) * b0
            rows[1, 3, i], rows[2, 3, i] = t[_SURFACE, i] * b0, t[_RIM, i] * b0
        return
    for j in range(3):
        for k in range(3):  # an entry above the diagonal gets two terms
            row, kept, b = 3 + j if j == k else 5 + j + k, 1.0 * (k < j), 1.0 / axes[j]
            for i in range(count):
                e, n, f, o = t[_RAY + j, i], t[_OUT + j, i], t[_RAY + k, i], t[_OUT + k, i]
                stretch = t[_BY_RANGE, i] * e * f + t[_BY_LATERAL, i] * n * o + 1.0 * (j == k)
                score = -b * (stretch + t[_BY_A, i] * t[_RHO, i] * (e * o + n * f))
                rows[0, row, i] = kept * rows[0, row, i] + score
                rows[1, row, i] = kept * rows[1, row, i] + rows[1, j, i] * u[k, i]
                rows[2, row, i] = kept * rows[2, row, i] + rows[2, j, i] * o
