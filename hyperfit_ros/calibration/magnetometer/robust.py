"""The robust weights and the linear solver that the magnetometer's fits share."""

from __future__ import annotations

import numpy as np

# A residual of so many deviations gets half the weight.
HALF_WEIGHT_SCORE = 3.0
# The weight of what is to be ignored. Zero would make equations singular.
NO_WEIGHT = 1e-9
_MAD_TO_DEVIATION = 1.4826
_REWEIGHTINGS = 4


def cauchy_weights(squares: np.ndarray) -> np.ndarray:
    """Return the weights of residuals, given their squares in variances."""
    return np.maximum(1 / (1 + squares / HALF_WEIGHT_SCORE**2), NO_WEIGHT)


def deviation(residuals: np.ndarray) -> float:
    """Return the standard deviation about zero of all but the outliers."""
    return float(_MAD_TO_DEVIATION * np.median(np.abs(residuals))) + 1e-300


def regress(terms: np.ndarray, values: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """Solve `terms @ x = values` robustly, where each x has a `prior` deviation about zero."""
    solution = np.zeros(terms.shape[1])
    for _ in range(_REWEIGHTINGS):
        residuals = values - terms @ solution
        noise = max(deviation(residuals), 1e-6)
        weighted = terms.T * cauchy_weights((residuals / noise) ** 2)
        ridge = np.eye(len(solution)) * (noise / prior) ** 2
        solution = np.linalg.solve(weighted @ terms + ridge, weighted @ values)
    return solution
