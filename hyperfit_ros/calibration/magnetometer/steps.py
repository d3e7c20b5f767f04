"""Find a step in the offset that a fit has averaged in.

Such a fit lies between two surfaces and takes the step for noise, so no sample stands out.
Here the run is cut into blocks of time, and each block may have one of two offsets.
"""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer.uncertainty import correlation_length

# A step must move the residuals by this share of the field, and by more than the noise.
LEAST_EFFECT = 0.02
# It must also lower the sum of squares by this many variances. Over the thousand spans that are
# tried, noise alone reaches 30.
LEAST_EVIDENCE = 60.0
# An offset that may switch at every block explains two thirds of any smooth misfit. So it is
# preferred to a single span only if it leaves less than this share of the sum of squares.
SWITCHING_RATIO = 0.2
# A twentieth of a sample holds the part of a shift that a short span cannot see.
_RIDGE = 0.05
_BLOCKS, _BLOCK_ROWS, _SPAN_ENDS = 288, 6, 48


def shifted(residuals: np.ndarray, slopes: np.ndarray, dimension: int) -> np.ndarray:
    """Mark the lesser part of a run that has two offsets; nothing if it has one.

    `slopes` are the residuals' derivatives, the first `dimension` of them by the offset.
    """
    count = len(residuals)
    blocks = min(_BLOCKS, count // _BLOCK_ROWS)
    if blocks < 8 or np.std(residuals) < LEAST_EFFECT / 4:
        return np.zeros(count, bool)
    block_of = np.arange(count) * blocks // count
    run = _TwoOffsetModel(residuals, slopes, dimension, block_of)
    if not run.blocks_disagree():
        return np.zeros(count, bool)
    ends = min(blocks, _SPAN_ENDS)
    first, last = np.array(np.triu_indices(ends, 1)) * blocks // ends
    spans = (np.arange(blocks) >= first[:, None]) & (np.arange(blocks) < last[:, None])
    gains = run.solve(spans)[0]

    # A motor that goes on and off: grow the best short and long spans by relabelling the blocks.
    shares = (last - first) / blocks
    labels = spans[[np.argmax(gains * (shares <= share)) for share in (0.03, 0.06, 0.12, 1)]]
    for _ in range(6):
        labels = run.relabel(labels)
    switching = run.solve(labels)[0]
    total = run.residuals @ run.residuals
    if total - switching.max() < SWITCHING_RATIO * total:
        best = labels[switching.argmax()]
    else:
        best = spans[gains.argmax()]

    (gain,), (shift,), (change,) = run.solve(best[None])
    effect = slopes[:, :dimension] @ shift
    left = run.residuals - slopes @ change - best[block_of] * effect
    mask = best[block_of] if best.mean() <= 0.5 else ~best[block_of]
    if (
        not mask.any()
        or np.mean(effect[mask] ** 2) < max(LEAST_EFFECT**2, np.var(left))
        or gain < LEAST_EVIDENCE * np.var(left) * correlation_length(left)
    ):
        return np.zeros(count, bool)
    return mask


class _TwoOffsetModel:
    """The linear model r = J θ + label · J[:, :k] δ, in sums over blocks."""

    def __init__(
        self, residuals: np.ndarray, slopes: np.ndarray, k: int, block_of: np.ndarray
    ) -> None:
        self.inverse = np.linalg.pinv(slopes.T @ slopes)
        self.residuals = residuals - slopes @ (self.inverse @ (slopes.T @ residuals))
        terms = np.column_stack([slopes, self.residuals])
        starts = np.flatnonzero(np.diff(block_of, prepend=-1))
        self.sums = np.add.reduceat(terms[:, :k, None] * terms[:, None], starts)
        self.k = k

    def blocks_disagree(self) -> bool:
        """Tell whether an offset for each block explains more than it would of noise.

        Any step that could be reported does, so most runs need no search.
        """
        informations, pulls = self.sums[:, :, : self.k], self.sums[:, :, -1:]
        inverses = np.linalg.inv(informations + _RIDGE * np.eye(self.k))
        freedom = np.sum(inverses * informations)
        score = np.sum(pulls * (inverses @ pulls)) / np.mean(self.residuals**2)
        return bool(score > freedom + 2 * np.sqrt(2 * freedom))

    def solve(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each labelling of the blocks, return the squares explained, δ and θ."""
        sums = np.tensordot(labels.astype(float), self.sums, 1)
        cross, pull = sums[:, :, :-1], sums[:, :, -1:]
        absorbed = cross @ self.inverse
        information = cross[:, :, : self.k] - absorbed @ cross.transpose(0, 2, 1)
        shifts = np.linalg.solve(information + _RIDGE * np.eye(self.k), pull)
        return (shifts * pull).sum(axis=(1, 2)), shifts[..., 0], -(shifts * absorbed).sum(axis=1)

    def relabel(self, labels: np.ndarray) -> np.ndarray:
        """Give each block the offset that fits it better."""
        _, shifts, changes = self.solve(labels)
        changes[:, : self.k] += shifts / 2
        midway = np.column_stack([-changes, np.ones(len(labels))])
        return np.einsum('si,bij,sj->sb', shifts, self.sums, midway) > 0
