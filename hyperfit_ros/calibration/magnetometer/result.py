"""The result of a magnetometer calibration."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hyperfit_ros.calibration.magnetometer.disturbances import runs
from hyperfit_ros.calibration.magnetometer.readings import Readings
from hyperfit_ros.calibration.magnetometer.surface import Surface

if TYPE_CHECKING:
    from hyperfit_ros.calibration.magnetometer.gyro.reference import HeadingReference

MODELS = {
    'full': 'hard and soft iron',
    'offset': 'hard iron only',
    'planar': 'for a vehicle that stays level',
}
# Heading errors are stated for a field that dips by 60°, whose horizontal part is half of it.
HORIZONTAL_SHARE = 0.5
# Half of a direction's variance lies across the heading.
HEADING_PER_DIRECTION = 0.5**0.5 / HORIZONTAL_SHARE


@dataclass(frozen=True, eq=False)
class MagnetometerCalibration:
    """`corrected = matrix @ (raw - offset - motor * current)`, in the unit of the samples."""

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
    """The turning axis of a planar calibration, along which the offset holds the field too."""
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
    heading_error_deg: float = 0.0
    """Expected RMS heading error: on site if planar, else where the field dips by 60°."""
    motor: np.ndarray | None = None
    """What a unit of current adds to a sample. This and the next five are None if not estimated."""
    motor_error: np.ndarray | None = None
    """The standard deviations of `motor`."""
    peak_current: float | None = None
    """The run's largest current, with its sign."""
    rotation: np.ndarray | None = None
    """From the magnetometer's axes to the gyro's."""
    delay: float | None = None
    """A sample stamped t was measured at t - delay, in seconds on the gyro's clock."""
    gyro_bias: np.ndarray | None = None
    """What the gyro reads at rest, in rad/s."""
    advice: str | None = None
    """With a gyro, the motion that would help most. Not saved."""
    reference: HeadingReference | None = field(default=None, repr=False)
    """With a gyro, the headings that it gives. Not saved."""
    is_scaled_to_model: bool = False
    """Whether `field_strength` is that of the World Magnetic Model. Not saved."""
    used: np.ndarray = field(default_factory=lambda: np.zeros(0, int), repr=False)
    """Numbers of the rows that were used. Not saved."""
    surface: Surface | None = field(default=None, repr=False)
    """The fitted ellipsoid, from which a later refit starts. Not saved."""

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

    def noting(self, *warnings: str) -> MagnetometerCalibration:
        """Return a copy with further warnings."""
        return replace(self, warnings=(*self.warnings, *warnings)) if warnings else self

    def scaled_to(self, field_strength: float) -> MagnetometerCalibration:
        """Return a copy whose corrected samples have this norm."""
        gain = field_strength / self.field_strength
        gains = np.r_[np.ones(3), np.full(6, gain)]
        covariance = self.covariance * np.outer(gains, gains)
        return replace(
            self, matrix=self.matrix * gain, field_strength=field_strength, covariance=covariance
        )

    def apply(self, samples: ArrayLike, current: ArrayLike | None = None) -> np.ndarray:
        """Correct samples of shape (..., 3), or (..., 2) if only x and y were calibrated.

        `current` has one value per sample, or one for all. Without it the motors count as off.
        """
        raw = np.asarray(samples, dtype=float)
        if raw.shape[-1:] != (3,) and not (self.ignores_z and raw.shape[-1:] == (2,)):
            raise ValueError(f'expected samples of shape (..., 3), got {raw.shape}')
        width = raw.shape[-1]
        if current is not None and self.motor is not None:
            if np.shape(current) not in ((), raw.shape[:-1]):
                raise ValueError(
                    f'expected current of shape {raw.shape[:-1]}, got {np.shape(current)}'
                )
            raw = raw - np.multiply.outer(np.asarray(current, dtype=float), self.motor[:width])
        return (raw - self.offset[:width]) @ self.matrix[:width, :width]

    def strength(self, samples: ArrayLike, current: ArrayLike | None = None) -> np.ndarray:
        """Return each corrected sample's counterpart of `field_strength`."""
        corrected = self.apply(samples, current)
        if self.unobserved_axis is not None:
            axis = self.unobserved_axis[: corrected.shape[-1]]
            corrected = corrected - (corrected @ axis)[..., None] * axis
        return np.linalg.norm(corrected, axis=-1)


def planar_warnings(field_strength: float | None) -> list[str]:
    warnings = [
        'the sensor turned about one axis only, so the field along that axis is not observed: '
        'headings hold while it stays level'
    ]
    if field_strength is not None:
        warnings.append('the field strength was not used: only its horizontal part was seen')
    return warnings


def row_account(
    readings: Readings,
    first: np.ndarray,
    sizes: np.ndarray,
    disturbed: np.ndarray,
    used: np.ndarray,
) -> dict[str, Any]:
    """Return the attributes that say what became of each row of the log.

    The fit saw groups of `sizes` readings, from the indices `first` on. The masks are over those.
    """
    numbers, kept = readings.numbers, sizes[used]
    within = np.arange(kept.sum()) - np.repeat(np.cumsum(kept) - kept, kept)
    counts = {
        'used': int(kept.sum()),
        **readings.left_out,
        'thinned': len(numbers) - int(sizes.sum()),
        'disturbed': int(sizes[disturbed].sum()),
        'glitches': int(sizes[~used & ~disturbed].sum()),
    }
    last = first + sizes - 1
    warnings = []
    if disturbed.any():
        share = f'{disturbed.mean():.0%}' if disturbed.mean() >= 0.01 else 'less than 1%'
        warnings.append(f'the field was disturbed during {share} of the run, which was left out')
    if disturbed[-1]:
        warnings.append(
            'the run ends disturbed, with too little turning to tell why: if the iron changed '
            'then, this calibration is out of date'
        )
    return {
        'counts': counts,
        'used': numbers[np.repeat(first[used], kept) + within],
        'disturbed': tuple(
            (int(numbers[first[a]]), int(numbers[last[b - 1]])) for a, b in runs(disturbed)
        ),
        'warnings': tuple(warnings),
    }
