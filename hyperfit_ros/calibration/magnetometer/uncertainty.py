"""How well a run determines a calibration.

The parameters are those of `design`: a shift δ and a symmetric distortion E of the corrected
unit sphere.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer.surface import Surface, design, distortion_basis

# Size of each of the five soft-iron terms in an ordinary installation: an axis ratio of 1.1.
TYPICAL_SOFT_IRON = 0.035
# The logarithm of an axis ratio is up to so many times one of those terms.
_RATIO_PER_TERM = 5
# Field of the motors at the highest current of a run, as a share of the Earth's.
TYPICAL_MOTOR = 0.5
# A misfit that is smooth in time has a cause, such as a current or a place that goes with the
# attitude, and more samples do not average it away. Each parameter is taken to have absorbed this
# share of the variance that is still visible.
ABSORBED_MISFIT = 0.1
# Share of the samples that might be stray points which the surface bent to meet.
STRAY_SHARE = 0.03


def direction_error(covariance: np.ndarray, k: int) -> float:
    """Return the RMS turn of a corrected direction, over all in k dimensions, in radians."""
    variances = np.diag(covariance)
    stretches = variances[k + 1 : _shape_unknowns(k)].sum()
    shifts = variances.sum() - variances[k] - stretches  # δ, and the motor term if there is one
    return float(np.sqrt(shifts * (k - 1) / k + stretches / (k + 2)))


def _shape_unknowns(k: int) -> int:
    return k + len(distortion_basis(k))


def leverage(directions: np.ndarray, surface: Surface) -> float:
    """Return the direction error that a misfit of the surface can cause, per unit of misfit.

    It is 2 for an even tumble, and infinite where only noise or a few strays fix a parameter.
    """
    terms = design(directions)[:, : surface.parameters]
    influence = np.sum(terms @ np.linalg.pinv(terms.T @ terms) * terms, axis=1)
    kept = np.argsort(influence)[: len(terms) - int(STRAY_SHARE * len(terms))]
    information = terms[kept].T @ terms[kept] / len(kept)
    # Noise scatters the directions, which looks like coverage. Take that away, with a margin.
    for nudge in surface.noise * np.linalg.inv(surface.shape / surface.radius):
        moved = directions[kept] + nudge
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        change = design(moved)[:, : surface.parameters] - terms[kept]
        information -= 1.5 * change.T @ change / len(kept)
    if np.linalg.eigvalsh(information)[0] <= 1e-12:
        return np.inf
    return direction_error(np.linalg.inv(information), directions.shape[1])


def parameter_covariance(
    samples: np.ndarray, surface: Surface, load: np.ndarray | None = None
) -> np.ndarray:
    """Return the covariance of (δ, E), with the soft iron that an offset model leaves in.

    With a `load` at each sample, the change of δ per unit of it follows them.
    """
    residuals, slopes = surface.linearise(samples)
    k, shape_unknowns = len(surface.axes), slopes.shape[1]
    if load is not None:
        slopes = np.hstack([slopes, slopes[:, :k] * load[:, None]])
    is_fitted = np.ones(slopes.shape[1], bool)
    is_fitted[surface.parameters : shape_unknowns] = False
    fitted, ignored = slopes[:, is_fitted], slopes[:, ~is_fitted]
    inverse = np.linalg.pinv(fitted.T @ fitted, 1e-13, hermitian=True)
    # Residuals that follow each other in time are fewer samples than they seem.
    length = correlation_length(residuals)
    # The fit absorbs the slowest part of the errors, so the residuals understate the correlation.
    # A ring's errors come from the vehicle's wobble, which has no such part.
    if surface.model != 'planar':
        length = 2 * length - 1
    independent = len(samples) / length
    spare = max(independent - len(inverse), independent / 4)
    variance = max(np.mean(residuals**2), surface.noise**2)
    uncertain = variance / spare
    if surface.model != 'planar':
        uncertain += smooth_variance(residuals) * ABSORBED_MISFIT
    # The least-squares step that these residuals would still cause counts as an error too.
    pull = inverse @ (residuals @ fitted)
    covariance = np.zeros((len(is_fitted), len(is_fitted)))
    covariance[np.ix_(is_fitted, is_fitted)] = inverse * len(samples) * uncertain + np.outer(
        pull, pull
    )
    if surface.model != 'offset':
        return covariance
    response = np.zeros((len(is_fitted), 5))
    response[is_fitted], response[~is_fitted] = -inverse @ fitted.T @ ignored, np.eye(5)
    visible = slopes @ response
    explained = visible @ np.linalg.lstsq(visible, residuals, rcond=None)[0]
    evident = (explained @ explained - 5 * variance) / np.sum(visible**2)
    return covariance + (TYPICAL_SOFT_IRON**2 + max(evident, 0)) * (response @ response.T)


def smooth_variance(residuals: np.ndarray) -> float:
    """Return the variance that successive residuals share, beyond what chance gives."""
    products = residuals[1:] * residuals[:-1]
    return max(float(products.mean() - 3 * products.std() / np.sqrt(len(products))), 0.0)


def at_load(covariance: np.ndarray, surface: Surface, load: float) -> np.ndarray:
    """Return the covariance of (δ, E) at one load, from one that includes the motor term."""
    k = len(surface.axes)
    jacobian = np.eye(len(covariance))[:-k]
    jacobian[:k, -k:] = load * np.eye(k)
    return jacobian @ covariance @ jacobian.T


def motor_error(covariance: np.ndarray, surface: Surface) -> np.ndarray:
    """Return the deviations of the motor term in the samples' unit and axes, per unit of load."""
    k, jacobian = len(surface.axes), surface.axes.T @ surface.shape
    return np.sqrt(np.diag(jacobian @ covariance[-k:, -k:] @ jacobian.T))


def level_heading_error(direction_error_deg: float, rocking: float, matrix: np.ndarray) -> float:
    """Return the RMS heading error of a planar calibration, in degrees.

    A tilt lets the vertical field into the ring's plane, along the ring as much as across it.
    So `rocking`, the variance of the ring's smooth misfit, is one of the heading too. The soft
    iron that a ring hides adds an error of second order, and may be as strong as `matrix`'s.
    """
    soft_iron = max(TYPICAL_SOFT_IRON, np.log(np.linalg.cond(matrix)) / _RATIO_PER_TERM)
    unseen = np.sqrt(rocking + (2 * soft_iron**2) ** 2)
    return float(np.hypot(direction_error_deg, np.degrees(unseen)))


def correlation_length(series: np.ndarray) -> float:
    """Return how many successive values are worth one independent value."""
    size = 1 << (2 * len(series)).bit_length()
    power = np.abs(np.fft.rfft(series - series.mean(), size)) ** 2
    correlation = np.fft.irfft(power)[: len(series)]
    if correlation[0] <= 0:
        return 1.0
    return float(2 * correlation[: np.argmax(correlation <= 0)].sum() / correlation[0] - 1)


def calibration_covariance(
    covariance: np.ndarray, surface: Surface, gain: float | None
) -> np.ndarray:
    """Carry the covariance of (δ, E) over to the offset and the matrix's upper triangle.

    `gain` scales a matrix to a given field strength. Without it the determinant is held at 1.
    """
    k = len(surface.axes)
    values, vectors = np.linalg.eigh(np.linalg.inv(surface.shape / surface.radius))
    # The symmetric M with M² = W (I + E)² W changes by dM, where M dM + dM M = 2 W E W.
    weights = 2 * np.outer(values, values) / np.add.outer(values, values)
    back = surface.axes.T @ vectors
    changes = (
        back @ (weights * (vectors.T @ distortion_basis(k) @ vectors)) @ back.T * (gain or 1.0)
    )
    if gain is None:
        changes[0] = 0
    jacobian = np.zeros((9, len(covariance)))
    jacobian[:3, :k] = surface.axes.T @ surface.shape
    jacobian[3:, k:] = changes[(slice(None), *np.triu_indices(3))].T
    return allowing_for_axis(jacobian @ covariance @ jacobian.T, surface)


def allowing_for_axis(covariance: np.ndarray, surface: Surface) -> np.ndarray:
    """Give a ring's offset the error along its axis that stands for "not observed"."""
    if surface.model == 'planar':
        along = np.zeros(len(covariance))
        along[:3] = surface.normal
        across = np.eye(len(along)) - np.outer(along, along)
        covariance = across @ covariance @ across + (10 * surface.radius) ** 2 * np.outer(
            along, along
        )
    return (covariance + covariance.T) / 2
