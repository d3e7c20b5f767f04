"""How noisy each sensor really is, learned from the residuals of an adjustment.

A sighting's covariance is its fit's own, scaled across and along the ray, plus the jitter of its
stamp, which moves it along the path. Each variance is multiplied by the ratio of what the
residuals show to what they show of simulated noise, the probes, which go through the same fit.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hyperfit_ros.calibration.extrinsics.factors import Factor

_DOF = 8.0  # of the Student-t errors: 98% efficient on Gaussian ones
_OUTLIER = 30.0  # squared deviations; chance gives this once in a million sightings
_CHI2_MEDIAN = 2.366  # with three degrees of freedom
_FIRST_ERROR = 0.005  # m; about what the rough poses leave
_FIRST_JITTER = 0.005  # s
_MAX_RATIO = 10.0  # by which a variance changes in one iteration


class NoiseModel:
    """The covariances and robust weights of all sightings. `rows` are each sensor's."""

    def __init__(self, factors: Sequence[Factor], rows: Sequence[slice]) -> None:
        self._factors, self._rows = factors, rows
        self._covariances = np.concatenate([factor.covariances for factor in factors])
        self.scales = np.ones((len(factors), 3))
        """What each sensor's variances are multiplied by."""
        for scales, factor in zip(self.scales, factors, strict=True):
            typical = np.median(np.diagonal(factor.covariances, axis1=1, axis2=2), axis=0)
            scales += _FIRST_ERROR**2 / (same_group(factor) @ typical / same_group(factor).sum(1))
        self.jitters = np.full(len(factors), _FIRST_JITTER)
        """The deviation of each sensor's stamps."""
        self.weights = np.ones(len(self._covariances))
        self.inliers = np.ones(len(self._covariances), bool)

    def whiteners(self, motions: np.ndarray) -> np.ndarray:
        """Return (n, 3, 3): what turns errors into deviations. `motions` are their time rates."""
        covariances = self._covariances.copy()
        for rows, scales, jitter in zip(self._rows, self.scales, self.jitters, strict=True):
            covariances[rows] *= np.sqrt(np.outer(scales, scales))
            covariances[rows] += jitter**2 * motions[rows, :, None] * motions[rows, None]
        return np.linalg.inv(np.linalg.cholesky(covariances))

    def update(self, whiteners: np.ndarray, motions: np.ndarray, residuals: np.ndarray) -> float:
        """Take whitened residuals, (n, 3, 1 + probes). Return the largest change of a scale."""
        before = self.scales.copy()
        for sensor, rows in enumerate(self._rows):
            weights = self._reweigh(rows, residuals[rows])
            pulls = whiteners[rows].transpose(0, 2, 1) @ residuals[rows]
            variances = np.diagonal(self._covariances[rows], axis1=1, axis2=2)
            shown = np.einsum('nk,ni,nik->ik', weights, variances, pulls**2)
            # The fits' own covariances are a variance floor. Without it the path would follow
            # one sensor ever more closely, and that sensor's variance would fall to zero.
            ratios = variance_ratio(same_group(self._factors[sensor]) @ shown)
            self.scales[sensor] = np.maximum(1.0, self.scales[sensor] * ratios)
            delays = np.einsum('ni,nik->nk', motions[rows], pulls)
            self.jitters[sensor] *= np.sqrt(variance_ratio(np.sum(weights * delays**2, axis=0)))
        return float(abs(np.log(self.scales / before)).max())

    def _reweigh(self, rows: slice, residuals: np.ndarray) -> np.ndarray:
        """Set one sensor's weights. Return them, and those that the probes would get."""
        squares = np.sum(residuals**2, axis=1)
        squares /= max(0.05, squares[:, 1:].mean() / 3)  # the path takes up a part of every error
        squares[:, 0] /= max(1.0, np.median(squares[:, 0]) / _CHI2_MEDIAN)
        fade = np.clip(2 - squares[:, :1] / _OUTLIER, 1e-6, 1)
        weights = fade * (_DOF + 2) / (_DOF + squares)
        self.weights[rows], self.inliers[rows] = weights[:, 0], squares[:, 0] < _OUTLIER
        return weights


def variance_ratio(sums: np.ndarray) -> np.ndarray:
    """Divide the data's sum of squares, the first along the last axis, by the probes' mean."""
    ratios = sums[..., 0] / (sums[..., 1:].mean(axis=-1) + 1e-300)
    return np.clip(ratios, 1 / _MAX_RATIO, _MAX_RATIO)


def same_group(factor: Factor) -> np.ndarray:
    """Return (3, 3): which of a sighting's errors share a variance."""
    return factor.groups[:, None] == factor.groups
