"""A calibration as the parameters of PX4, ArduPilot and imu_filter_madgwick."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer import units
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration
from hyperfit_ros.errors import FitError

# Signs that take a vector into the forward-right-down frame of an autopilot.
_TO_FRD = {'flu': np.array([1.0, -1.0, -1.0]), 'frd': np.ones(3)}
# For offsets, diagonal and off-diagonal: the names, and the autopilot's offset for one tesla.
_AUTOPILOTS = {
    'px4': (('CAL_MAG0_{}OFF', 'CAL_MAG0_{}SCALE', 'CAL_MAG0_{}ODIAG'), 1e4),
    'ardupilot': (('COMPASS_OFS_{}', 'COMPASS_DIA_{}', 'COMPASS_ODI_{}'), -1e7),
}
# A matrix with a larger gain converts units, which an autopilot must not do again.
_LARGEST_GAIN = 2.0


def export(
    calibration: MagnetometerCalibration,
    consumer: str,
    *,
    unit: str | None = None,
    frame: str | None = None,
    raw: bool = False,
) -> dict[str, float]:
    """Return the parameters of 'px4', 'ardupilot' or 'madgwick', by name.

    An autopilot needs the samples' `unit`, their `frame` ('flu' or 'frd'), and your word that
    they were `raw`: its telemetry is usually calibrated already.
    """
    if consumer == 'madgwick':
        return _by_axis('mag_bias_{}', calibration.offset, 'xyz')
    if consumer not in _AUTOPILOTS:
        raise ValueError(f'expected the consumer px4, ardupilot or madgwick, got {consumer!r}')
    if unit is None or frame not in _TO_FRD or not raw:
        raise ValueError(f"an export to {consumer} needs unit, frame ('flu' or 'frd') and raw=True")
    unit = units.unit_named(unit)
    if calibration.model == 'planar':
        raise FitError(
            'a planar calibration cannot go to an autopilot, which uses all three axes: '
            'turn the vehicle about all of them'
        )
    if wrong_unit := units.unit_mismatch(unit, calibration.raw_strength):
        raise FitError(wrong_unit)

    (offsets, diagonal, off_diagonal), per_tesla = _AUTOPILOTS[consumer]
    signs = _TO_FRD[str(frame)]
    matrix = calibration.matrix * np.outer(signs, signs)
    gain = calibration.field_strength / calibration.raw_strength
    if not 1 / _LARGEST_GAIN < gain < _LARGEST_GAIN:
        matrix = matrix / gain
    return {
        **_by_axis(offsets, signs * calibration.offset * units.TESLA_PER_UNIT[unit] * per_tesla),
        **_by_axis(diagonal, np.diag(matrix)),
        **_by_axis(off_diagonal, matrix[np.triu_indices(3, 1)]),
        **({'COMPASS_SCALE': 1.0} if consumer == 'ardupilot' else {}),
    }


def export_text(consumer: str, parameters: dict[str, float]) -> str:
    """Write parameters for PX4's shell, an ArduPilot .param file, or a ROS parameter file."""
    if consumer == 'px4':
        lines = [f'param set {name} {value:.7g}' for name, value in parameters.items()]
    elif consumer == 'ardupilot':
        lines = [f'{name},{value:.7g}' for name, value in parameters.items()]
    else:
        lines = [
            '# Hard iron only, in the unit of the samples. To correct soft iron too, leave these',
            "# at zero and remap the filter's imu/mag to imu/mag_calibrated.",
            '/**:',
            '  ros__parameters:',
            # YAML takes 1e-05 for text and 12 for an integer; this form is always a real number.
            *(f'    {name}: {value:.6e}' for name, value in parameters.items()),
        ]
    return '\n'.join(lines)


def _by_axis(pattern: str, values: np.ndarray, axes: str = 'XYZ') -> dict[str, float]:
    """Name three values, without the last digits that a change of unit leaves."""
    named = zip(axes, values, strict=True)
    return {pattern.format(axis): float(f'{value:.12g}') + 0.0 for axis, value in named}
