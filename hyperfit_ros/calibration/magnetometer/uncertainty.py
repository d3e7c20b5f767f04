"""How well a run determines a calibration.

The parameters are those of `design`: a shift δ and a symmetric distortion E of the corrected
unit sphere.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer.surface import Surface, design, distortion_basis

# Size of each of the five soft-iron terms in an ordinary installation: an axis ratio of 1.1.
TYPICAL_SOFT_IRON = 0.035
# Share of the samples that might be stray points which the surface bent to meet.
STRAY_SHARE = 0.03


def direction_error(covariance: np.ndarray) -> float:
    """Return the RMS turn of a corrected direction, over all directions, in radians."""
    k = 2 if len(covariance) == 5 else 3
    variances = np.diag(covariance)
    return float(np.sqrt(variances[:k].sum() * (k - 1) / k + variances[k + 1 :].sum() / (k + 2)))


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
    return direction_error(np.linalg.inv(information))


def parameter_covariance(samples: np.ndarray, surface: Surface) -> np.ndarray:
    """Return the covariance of (δ, E), with the soft iron that an offset model leaves in."""
    residuals, slopes = surface.linearise(samples)
    fitted, ignored = np.hsplit(slopes, [surface.parameters])
    inverse = np.linalg.inv(fitted.T @ fitted)
    # Residuals that follow each other in time are fewer samples than they seem.
    length = correlation_length(residuals)
    # The fit absorbs the slowest part of the errors, so the residuals understate the correlation.
    # A ring's errors come from the vehicle's wobble, which has no such part.
    if surface.model != 'planar':
        length = 2 * length - 1
    independent = len(samples) / length
    spare = max(independent - surface.parameters, independent / 4)
    variance = max(np.mean(residuals**2), surface.noise**2)
    # The least-squares step that these residuals would still cause counts as an error too.
    pull = inverse @ fitted.T @ residuals
    covariance = inverse * variance * len(samples) / spare + np.outer(pull, pull)
    if surface.model != 'offset':
        return covariance
    aliasing = inverse @ fitted.T @ ignored
    visible = ignored - fitted @ aliasing
    explained = visible @ np.linalg.lstsq(visible, residuals, rcond=None)[0]
    evident = (explained @ explained - 5 * variance) / np.sum(visible**2)
    response = np.vstack([-aliasing, np.eye(5)])
    return np.pad(covariance, (0, 5)) + (TYPICAL_SOFT_IRON**2 + max(evident, 0)) * (
        response @ response.T
    )


def correlation_length(series: np.ndarray) -> float:
    """Return how many successive values are worth one independent value."""
    size = 1 << (2 * len(series)).bit_length()
    power = np.abs(np.fft.rfft(series - series.mean(), size)) ** 2
    correlation = np.fft.irfft(power)[: len(series)]
    if correlation[0] <= 0:
        return 1.0
    return float(2 * correlation[: np.argmax(correlation <= 0)].sum() / correlation[0] - 1)


def calibration_covariance(
    covariance: np.ndarray, samples: np.ndarray, surface: Surface, gain: float | None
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
    result = jacobian @ covariance @ jacobian.T
    if k == 2:
        normal = surface.normal
        heights = (samples - surface.center) @ normal / surface.radius
        tilt = 2 * np.var(heights) * correlation_length(heights) / len(samples)
        result[:3, :3] += tilt * (surface.center @ normal) ** 2 * surface.axes.T @ surface.axes
        # Nothing is known along the normal: allow an offset of several times the whole field.
        result[:3, :3] += (10 * surface.radius) ** 2 * np.outer(normal, normal)
    return (result + result.T) / 2
