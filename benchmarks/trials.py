"""Running a fit over many samples, and judging the results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.stats import chi2

from hyperfit_ros import FitError


def attempts(fit: Callable[[Any], Any], samples: Iterable[Any]) -> list[Any]:
    """The fit of each sample, or None where there is no answer."""
    results = []
    for sample in samples:
        try:
            with np.errstate(all='ignore'):
                results.append(fit(sample))
        except (FitError, np.linalg.LinAlgError):
            results.append(None)
    return results


def answered(fits: Sequence[Any], truths: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Pair each fit that gave an answer with its truth."""
    return [(fit, truth) for fit, truth in zip(fits, truths, strict=True) if fit is not None]


def center_coverage(pairs: Sequence[tuple[Any, Any]]) -> str:
    """How often the 95% confidence region of the centre holds the true one."""
    errors = [(fit.center - truth.center, fit.covariance[:3, :3]) for fit, truth in pairs]
    inside = [error @ np.linalg.solve(cov, error) <= chi2.ppf(0.95, 3) for error, cov in errors]
    return f'{np.mean(inside):.1%}'
