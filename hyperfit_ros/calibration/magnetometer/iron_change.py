"""Tell iron that has moved for good from a disturbance that passes.

After the iron has moved, most of the log describes a calibration that no longer holds.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hyperfit_ros.calibration.magnetometer import robust
from hyperfit_ros.calibration.magnetometer.disturbances import MODEL_ERROR, SWITCH_COST, runs
from hyperfit_ros.calibration.magnetometer.thinning import MIN_SAMPLES
from hyperfit_ros.errors import FitError

# After a change at least this share of the samples is marked disturbed. The others lie where the
# old and the new surface cross.
MARKED_SHARE = 0.3
# A new offset must bring the misfit down to the first share, or to the second and twice the noise.
EXPLAINED, IMPROVED = 0.4, 0.7
# A real sensor's offset wanders by this share of the field with warmth and load.
LEAST_SHIFT = 0.03
# Some offset fits any short arc, so a change needs this share of the run after it.
LEAST_SHARE = 0.04
_TRIED = 5

ShiftEquations = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Given rows of the log, returns A and b of the equations A δ = b for a shift δ of the field."""


class IronChanged(FitError):
    """The log ends with other iron than most of it had. `row` is the first with the new iron."""

    def __init__(self, row: int, shift: float) -> None:
        super().__init__(
            f'the iron changed at about row {row:,}: the offset moved by {shift:.0%} of the field'
        )
        self.row = row


def check_iron(
    fields: np.ndarray,
    numbers: np.ndarray,
    disturbed: np.ndarray,
    equations: ShiftEquations | None = None,
) -> None:
    """Raise IronChanged if the log ends in a disturbance that a new offset explains.

    `fields` are the corrected samples in units of the field, and `numbers` their rows in the log.
    """
    count, old = len(fields), np.linalg.norm(fields, axis=1) - 1
    noise = robust.deviation(old[~disturbed])
    spans = runs(disturbed)
    found = []
    for first in spans[np.argsort(spans[:, 0] - spans[:, 1])[:_TRIED], 0]:
        if count - first < LEAST_SHARE * count or disturbed[first:].mean() < MARKED_SHARE:
            continue
        if (shift := explaining_shift(fields, np.arange(first, count), noise, equations)) is None:
            continue
        new = np.linalg.norm(fields - shift, axis=1) - 1
        # Does the old offset fit the last rows better, by enough to pay for a switch back?
        spread = max(noise, robust.deviation(new[first:]), MODEL_ERROR['full'])
        better = np.minimum((new / spread) ** 2, 9) - np.minimum((old / spread) ** 2, 9)
        if np.cumsum(better[:first:-1]).max(initial=0) < 4 * SWITCH_COST:
            gain = np.sum(np.abs(old[first:]) - np.abs(new[first:]))
            found.append((gain, int(numbers[first]), float(np.linalg.norm(shift))))
    if found:
        raise IronChanged(*max(found)[1:])


def explaining_shift(
    fields: np.ndarray, rows: np.ndarray, noise: float, equations: ShiftEquations | None = None
) -> np.ndarray | None:
    """Return the shift that gives some rows the field's strength again, if there is one.

    Without `equations`, it is the centre of a sphere through them.
    """
    lengths = np.linalg.norm(fields[rows], axis=1)
    near = lengths < 4 * np.median(lengths)
    rows, old = rows[near], lengths[near] - 1
    if len(rows) < MIN_SAMPLES:
        return None
    terms, values = equations(rows) if equations else _sphere_equations(fields[rows])
    shift = robust.regress(terms, values, prior=100.0)
    if np.linalg.norm(shift) < max(LEAST_SHIFT, 3 * noise):
        return None
    before = robust.deviation(old)
    after = robust.deviation(np.linalg.norm(fields[rows] - shift, axis=1) - 1)
    if after > max(EXPLAINED * before, min(2 * noise, IMPROVED * before)):
        return None
    # Samples alone say little if a field that is merely stronger or weaker fits them as well.
    is_telling = equations is not None or after < IMPROVED * robust.deviation(old - np.median(old))
    return shift if is_telling else None


def _sphere_equations(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """|y|² / 2 = y · δ + constant. The constant takes up a field that is merely stronger."""
    halves = np.sum(fields**2, axis=1) / 2
    return fields - fields.mean(axis=0), halves - halves.mean()
