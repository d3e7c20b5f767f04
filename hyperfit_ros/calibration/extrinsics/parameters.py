"""The layout of a sensor's parameters, and what is believed of them before the run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hyperfit_ros.calibration.extrinsics.factors import FOCAL_LENGTH, MOST_TERMS, Factor

OFFSET, SWEEP, TERMS, WIDTH = 6, 7, 8, 8 + MOST_TERMS
"""A sensor's parameters: translation, rotation about the reference's axes, two times, terms."""
DAMPING = np.array([1.0] * OFFSET + [100.0] + [0.0] * (WIDTH - SWEEP))
"""Inverse variances that hold a step of a poorly observed parameter to 1 m, 1 rad or 0.1 s."""

_SWEEP_PRIOR = 0.1  # s per turn, in either direction
_DOF = 3.0  # the given priors have Student-t tails, so that clear evidence overrules them
_CONTRADICTED = 3.0  # deviations
_CALIBRATED_FOCAL_ERROR = 0.002  # as a calibration with a board leaves it
_POOL_GROWTH = 2.0  # times its starting value; a larger prior would let terms mimic a pose
_POOL_INERTIA = 0.1  # terms that a pool's starting value counts for


class Priors:
    """Zero-mean priors on all parameters. Arrays are (sensors, WIDTH)."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.deviations = np.full((len(factors), WIDTH), np.inf)
        self.deviations[:, SWEEP] = _SWEEP_PRIOR
        self.deviations[:, TERMS:] = [padded(factor.priors) for factor in factors]
        self.weights = np.ones(self.deviations.shape)
        self._pools = [
            (np.s_[sensor, TERMS + pool.start : TERMS + pool.stop], factor.priors[pool.start])
            for sensor, factor in enumerate(factors)
            for pool in factor.pools
        ]
        self._is_given = np.ones(self.deviations.shape, bool)
        for at, _ in self._pools:
            self._is_given[at] = False

    def information(self, values: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Return the inverse variances of the `free` parameters, at their present values."""
        variances = self.deviations**2 + self._is_given * values**2 / _DOF
        return self.weights[free] / variances[free]

    def strengthen(self, factor: float) -> None:
        """Give the priors their due when errors persist, and sightings count for less than one."""
        self.weights[self._is_given] = factor

    def learn_pools(self, values: np.ndarray, determined: np.ndarray) -> None:
        """Set each pool's prior from its terms, given the share of each that the data determine."""
        for at, start in self._pools:
            squares = np.sum(values[at] ** 2) + _POOL_INERTIA * start**2
            learned = np.sqrt(squares / (determined[at].sum() + _POOL_INERTIA))
            self.deviations[at] = min(learned, _POOL_GROWTH * start)

    def trust_focal_lengths(self, values: np.ndarray, variances: np.ndarray) -> None:
        """Hold each focal length near the given one, unless the run clearly contradicts it.

        Users project with the given one, so a pose that rested on a chance value would harm them.
        """
        at = np.s_[:, TERMS + FOCAL_LENGTH]
        agrees = values[at] ** 2 < _CONTRADICTED**2 * variances[at]
        self.deviations[at] = np.where(agrees, _CALIBRATED_FOCAL_ERROR, self.deviations[at])


def padded(terms: np.ndarray) -> np.ndarray:
    """Fill the last axis with zeros up to the most terms that a factor has."""
    zeros = np.zeros((*terms.shape[:-1], MOST_TERMS - terms.shape[-1]))
    return np.concatenate([terms, zeros], axis=-1)
