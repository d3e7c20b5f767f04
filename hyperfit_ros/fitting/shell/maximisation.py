"""The M-steps: Newton's or the exact one for the shape, and exact ones for the mixture's parts."""

from __future__ import annotations

import math

from hyperfit_ros.fitting.shape import LEAST_NOISE, bound_step, newton_step
from hyperfit_ros.fitting.shell.state import FIXED, FREE, FREE_KAPPA, TOWARDS_SENSOR
from hyperfit_ros.fitting.shell.vmf import concentration
from hyperfit_ros.jit import Record, subkernel

TRUST = 0.9
"""The share of the missing information that is subtracted. It is a noisy sum, and all of it can
leave a nearly singular matrix."""
_DENIAL = (6.0, 0.002)
"""The chi-square, in all and per point, at which the points deny an estimated prior."""
_THIN_SHELL = 0.22
"""The noise, in least semi-axes, up to which a point has a well-defined normal."""


@subkernel
def accelerated_step(work: Record, trust: float) -> float:
    """Find Newton's step on the observed information, and return its length as `newton_step` does.

    Less of the missing information is subtracted while the matrix is not definite.
    """
    equations, sums, length = work.equations, work.sums, math.nan
    _bound(work)
    for share in (trust, 0.6 * trust, 0.0):
        for j in range(equations.count):
            for k in range(j + 1):
                equations.information[j, k] = sums.known[j, k] - share * sums.missing[j, k]
        length = newton_step(equations)
        if length >= 0.0:
            break
    return length


@subkernel
def _bound(work: Record) -> None:
    equations, shape, log_noise = work.equations, work.estimate.shape, work.estimate.log_noise
    d, noise = shape.dimension, equations.count - 1
    bound_step(shape, equations)
    if shape.is_sphere:  # below the noise, the likelihood is flat in the radius
        equations.down[d] = max(equations.down[d], min(math.exp(log_noise) - shape.axes[0], 0.0))
    equations.down[noise] = min(math.log(LEAST_NOISE * shape.axes[0]) - log_noise, 0.0)


@subkernel
def exact_step(work: Record) -> float:
    """Find the EM's own step, a regression of z on u, and return the change in log σ.

    Q is quadratic in (c, A), so the step is the score over the complete data's information.
    """
    equations, sums, shape = work.equations, work.sums, work.estimate.shape
    d, noise, variance = (
        shape.dimension,
        equations.count - 1,
        math.exp(2.0 * work.estimate.log_noise),
    )
    _bound(work)
    equations.down[noise] = equations.up[noise] = 0.0
    for a in range(noise + 1):
        for b in range(a + 1):
            equations.information[a, b] = 0.0
    for j in range(d):
        equations.information[j, j] = sums.inliers / variance
    if shape.is_sphere:
        for j in range(d):
            equations.information[d, j] = sums.means[j] / variance
        equations.information[d, d] = sums.inliers / variance
    else:  # the residual's entry j depends on c_j and on A's row j
        for j in range(d):
            for k in range(d):
                equations.information[_entry(d, j, k), j] = sums.means[k] / variance
                for other in range(d):
                    a, b = _entry(d, j, k), _entry(d, j, other)
                    if a >= b:
                        equations.information[a, b] += _second_moment(work, k, other) / variance
    misfit = equations.gradient[noise] - newton_step(equations)
    return 0.5 * math.log(max(1.0 + misfit / (sums.inliers * d), 1e-12))


@subkernel
def _entry(d: int, j: int, k: int) -> int:
    """Return the place of A's entry (j, k) among the parameters."""
    low, high = min(j, k), max(j, k)
    return d + j if j == k else 2 * d + low * (2 * d - low - 3) // 2 + high - 1


@subkernel
def _second_moment(work: Record, j: int, k: int) -> float:
    """Return Σ w E[u_j u_k], which A's score holds."""
    axes, cross = work.estimate.shape.axes, work.sums.cross
    score = work.equations.gradient[_entry(work.estimate.shape.dimension, j, k)]
    score *= math.exp(2.0 * work.estimate.log_noise) * (2.0 if j == k else 1.0)
    return (cross[j, k] + cross[k, j] - score) / (axes[j] + axes[k])


@subkernel
def update_outliers(work: Record, count: int) -> float:
    """Give w its M-step, with half a point more of them so that it stays above zero.

    Returns the change's squared length in deviations, as does `update_prior`.
    """
    share = min((count - work.sums.inliers + 0.5) / (count + 0.5), 0.995) if work.robust else 0.0
    change, work.estimate.outliers = share - work.estimate.outliers, share
    return count * change * change / (share * (1.0 - share) + 0.01)


@subkernel
def update_prior(work: Record) -> float:
    """Point μ at the sensor or along the mean of u, and match κ to that mean's length."""
    estimate, shape, kind = work.estimate, work.estimate.shape, work.prior_kind
    d, direction, prior = shape.dimension, work.mean, estimate.prior
    if kind == FIXED:
        return 0.0
    for k in range(d):
        direction[k] = 0.0
    for j in range(d):
        towards = 0.0 if kind == TOWARDS_SENSOR else work.sums.means[j] / work.sums.inliers
        for k in range(d if kind == TOWARDS_SENSOR else 0):  # A⁻¹ (origin - c)
            towards += shape.rotation[k, j] * (work.origin[k] - shape.center[k]) / shape.axes[j]
        for k in range(d):
            direction[k] += shape.rotation[k, j] * towards
    kappa2 = length2 = along = 1e-300
    for j in range(d):
        kappa2, length2 = kappa2 + prior[j] ** 2, length2 + direction[j] ** 2
        along += direction[j] * prior[j]
    kappa = wanted = math.sqrt(kappa2)
    if kind in (FREE, FREE_KAPPA):
        wanted = concentration(d, math.sqrt(length2) if kind == FREE else along / kappa)
    change2 = 0.0
    for j in range(d):
        entry = direction[j] / math.sqrt(length2) * wanted
        entry = prior[j] / kappa * max(wanted, 1e-9) if kind == FREE_KAPPA else entry
        change2, prior[j] = change2 + (entry - prior[j]) ** 2, entry
    return work.sums.inliers * change2 / (d + kappa2)


@subkernel
def denies_prior(work: Record) -> bool:
    """Test whether the points' directions deny the estimated prior (Hausman).

    Part of each score moves the surface along its normal, and has mean zero however the points are
    spread. The rest has mean zero only under the prior, and on a band, a cap or a path it drags the
    shape away.
    """
    sums, d = work.sums, work.estimate.shape.dimension
    limit, drag, variance = max(_DENIAL[0], _DENIAL[1] * sums.inliers), 0.0, 0.0
    for j in range(d):  # the centre as a whole, so that the frame does not matter
        drag, variance = drag + sums.sideways[j] ** 2, variance + sums.sideways2[j] / d
    denied = drag > variance * limit
    # A radius only ever moves the surface along its normal.
    for j in range(d, d if work.estimate.shape.is_sphere else work.equations.count - 1):
        denied |= sums.sideways[j] ** 2 > sums.sideways2[j] * limit
    return denied and math.exp(work.estimate.log_noise) < _THIN_SHELL * work.estimate.shape.axes[0]
