"""A series that should be constant, but drifts: a random walk seen through white noise.

Both are heavy-tailed, so that a glitch or a jump costs little. Their sizes are learned.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from hyperfit_ros.calibration.magnetometer.robust import NO_WEIGHT, cauchy_weights

# Drift variances per second that are tried, in noise variances: from none to all that is seen.
DRIFT_RATES = np.logspace(-5, 3, 17)
# Noise below this share of the field is rounding.
LEAST_NOISE = 1e-5
_SHORTEST_INTERVAL = 1e-3


@dataclass(frozen=True)
class Drift:
    """The noise model of a series of n values, each with `dimension` free components."""

    intervals: np.ndarray
    """Seconds between values; infinite where the series starts afresh."""
    dimension: int
    weights: np.ndarray
    step_weights: np.ndarray
    rate: float = 1.0
    """Variance of the drift per second, in units of `noise` squared."""
    noise: float = 1.0

    @classmethod
    def unknown(cls, intervals: np.ndarray, dimension: int, weights: np.ndarray) -> Drift:
        intervals = np.maximum(intervals, _SHORTEST_INTERVAL)
        return cls(intervals, dimension, np.maximum(weights, NO_WEIGHT), np.ones(len(intervals)))

    @property
    def freedom(self) -> float:
        """Roughly how many independent values each component of the drift takes."""
        return float(np.minimum(np.sqrt(self.rate * self.intervals) / 2, 1).sum())

    def smooth(self, series: np.ndarray) -> np.ndarray:
        """Return the most likely drift of a series of shape (n, c)."""
        pivots, factors, _ = self._factorise()
        return lapack.dpttrs(pivots, factors, series * self.weights[:, None])[0]

    def trend(self, series: np.ndarray, seconds: float) -> np.ndarray:
        """Like `smooth`, but without whatever is faster than so many seconds."""
        rate = min(self.rate, self._rate_for(seconds))
        return replace(self, rate=rate).smooth(series)

    def whiten(self, series: np.ndarray) -> np.ndarray:
        """Return a Kalman filter's innovations in deviations, for a series of shape (n, ...)."""
        innovations, variances = self._innovations(series.reshape(len(series), -1))
        innovations /= self.noise * np.sqrt(variances)[:, None]
        return innovations.reshape(series.shape)

    def learn(self, series: np.ndarray, seconds: float) -> Drift:
        """Return the most likely rate and noise for a series, with new robust weights.

        Whatever is faster than so many seconds counts as noise.
        """
        fastest = self._rate_for(seconds)
        rates = [*DRIFT_RATES[fastest > DRIFT_RATES], fastest]
        fits = [replace(self, rate=rate)._with_noise(series) for rate in rates]
        best = min(fits, key=lambda fit: fit[0])[1]
        level = best.smooth(series)
        variance = best.dimension * best.noise**2
        steps = np.sum(np.diff(level, axis=0) ** 2, axis=1) / (best.rate * best.intervals)
        return replace(
            best,
            weights=cauchy_weights(np.sum((series - level) ** 2, axis=1) / variance),
            step_weights=cauchy_weights(steps / variance),
        )

    def _rate_for(self, seconds: float) -> float:
        """Return the rate at which `smooth` averages over about so many seconds."""
        known = self.intervals[np.isfinite(self.intervals)]
        return float(np.median(known) if len(known) else seconds) / seconds**2

    def _with_noise(self, series: np.ndarray) -> tuple[float, Drift]:
        """Return the negative log-likelihood at the most likely noise, and that model."""
        innovations, variances = self._innovations(series)
        squares = np.einsum('ij,ij->i', innovations, innovations) / variances
        count = 1 + np.count_nonzero(np.isfinite(self.intervals))
        variance = max(squares.sum() / (count * self.dimension), LEAST_NOISE**2)
        cost = count * np.log(variance) + np.log(variances[1:][np.isfinite(self.intervals)]).sum()
        return cost, replace(self, noise=float(np.sqrt(variance)))

    def _factorise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return D and L of the tridiagonal normal matrix L D Lᵀ, and each step's precision."""
        links = np.maximum(self.step_weights / (self.rate * self.intervals), NO_WEIGHT)
        diagonal = self.weights + np.r_[0, links] + np.r_[links, 0]
        return *lapack.dpttrf(diagonal, -links)[:2], links

    def _innovations(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Forward elimination is the information filter: it leaves each precision and mean."""
        pivots, factors, links = self._factorise()
        band = np.array([np.ones(len(pivots)), np.r_[factors, 0]])
        sums = lapack.dtbtrs(band, series * self.weights[:, None], uplo='L', diag='U')[0]
        precisions = np.maximum(pivots[:-1] - links, NO_WEIGHT)
        innovations = np.zeros_like(series)
        innovations[1:] = series[1:] - sums[:-1] / precisions[:, None]
        return innovations, 1 / self.weights + np.r_[0, 1 / precisions + 1 / links]
