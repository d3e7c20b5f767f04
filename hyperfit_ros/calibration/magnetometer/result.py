"""The result of a magnetometer calibration."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer.surface import Surface

MODELS = {
    'full': 'hard and soft iron',
    'offset': 'hard iron only',
    'planar': 'for a vehicle that stays level',
}


@dataclass(frozen=True, eq=False)
class MagnetometerCalibration:
    """`corrected = matrix @ (raw - offset)`, with `offset` in the unit of the samples."""

    model: str
    """'full', 'offset' (`matrix` is a multiple of I) or 'planar' (the sensor only yawed)."""
    offset: np.ndarray
    matrix: np.ndarray
    """Symmetric positive definite. Its determinant is 1 unless the field strength was given."""
    field_strength: float
    """Norm of a corrected sample; of its horizontal part for a planar calibration."""
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((9, 9)), repr=False)
    """Of `offset`, then the upper triangle of `matrix` row by row."""
    unobserved_axis: np.ndarray | None = None
    """The unit vector along which a planar calibration corrects nothing."""
    direction_error_deg: float = 0.0
    """Expected RMS error that the calibration leaves in the field's direction."""
    norm_spread: float = 0.0
    """Standard deviation of the corrected norm over the samples used, as a share of it."""
    coverage: float = 1.0
    """Share of all directions that were visited; of all headings for a planar calibration."""
    counts: dict[str, int] = field(default_factory=dict)
    """Rows that were `used`, and that were left out, by cause."""
    disturbed: tuple[tuple[int, int], ...] = ()
    """First and last row, counted from 0, of each disturbance that was left out."""
    warnings: tuple[str, ...] = ()
    used: np.ndarray = field(default_factory=lambda: np.zeros(0, int), repr=False)
    """Numbers of the rows that were used. Not saved."""
    surface: Surface | None = field(default=None, repr=False)
    """The fitted ellipsoid, from which a later refit starts. Not saved."""

    @property
    def heading_error_deg(self) -> float:
        """Expected RMS heading error: on site if planar, else where the field dips by 60°."""
        # Half the variance lies across the heading, and the horizontal field is cos 60° as long.
        return self.direction_error_deg * (1.0 if self.model == 'planar' else 2**0.5)

    @property
    def raw_strength(self) -> float:
        """The field strength in the unit of the samples."""
        return self.field_strength / float(np.cbrt(np.linalg.det(self.matrix)))

    @property
    def ignores_z(self) -> bool:
        """Whether only x and y were calibrated, so that samples need no z."""
        return self.unobserved_axis is not None and abs(self.unobserved_axis[2]) == 1

    def summary(self) -> str:
        """Say in one line what was calibrated, and how well."""
        return (
            f'{self.model} model ({MODELS[self.model]}), coverage {self.coverage:.0%}, '
            f'expected heading error {self.heading_error_deg:.2f}°'
        )

    def apply(self, samples: ArrayLike) -> np.ndarray:
        """Correct samples of shape (..., 3), or (..., 2) if only x and y were calibrated."""
        raw = np.asarray(samples, dtype=float)
        if raw.shape[-1:] != (3,) and not (self.ignores_z and raw.shape[-1:] == (2,)):
            raise ValueError(f'expected samples of shape (..., 3), got {raw.shape}')
        width = raw.shape[-1]
        return (raw - self.offset[:width]) @ self.matrix[:width, :width]

    def strength(self, samples: ArrayLike) -> np.ndarray:
        """Return each corrected sample's counterpart of `field_strength`."""
        corrected = self.apply(samples)
        if self.unobserved_axis is not None:
            axis = self.unobserved_axis[: corrected.shape[-1]]
            corrected = corrected - (corrected @ axis)[..., None] * axis
        return np.linalg.norm(corrected, axis=-1)
