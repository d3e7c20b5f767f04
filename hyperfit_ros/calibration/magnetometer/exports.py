"""A calibration as the parameters of PX4, ArduPilot and imu_filter_madgwick."""

from __future__ import annotations

import numpy as np

from hyperfit_ros.calibration.magnetometer import units
from hyperfit_ros.calibration.magnetometer.autopilots import SLOTS, Correction, Slot, tidied
from hyperfit_ros.calibration.magnetometer.orientations import TOLERANCE_DEG, degrees_between
from hyperfit_ros.calibration.magnetometer.result import MagnetometerCalibration
from hyperfit_ros.errors import FitError

# Signs that take a vector into the forward-right-down frame of an autopilot.
_TO_FRD = {'flu': np.array([1.0, -1.0, -1.0]), 'frd': np.ones(3)}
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
    they were `raw`: its telemetry is usually calibrated already. With a `unit`, Madgwick's
    bias is in tesla.
    """
    if consumer == 'madgwick':
        tesla = units.TESLA_PER_UNIT[units.unit_named(unit)] if unit else 1.0
        biases = zip('xyz', calibration.offset * tesla, strict=True)
        return {f'mag_bias_{axis}': tidied(value) for axis, value in biases}
    if consumer not in SLOTS:
        raise ValueError(f'expected the consumer px4, ardupilot or madgwick, got {consumer!r}')
    if unit is None or frame not in _TO_FRD or not raw:
        raise ValueError(f"an export to {consumer} needs unit, frame ('flu' or 'frd') and raw=True")
    turn = np.diag(_TO_FRD[str(frame)])
    return _parameters(calibration, SLOTS[consumer](), units.unit_named(unit), turn)


def export_to_slot(
    calibration: MagnetometerCalibration, slot: Slot
) -> tuple[dict[str, float], list[str]]:
    """Return the parameters for a compass of a flight log, and warnings about them."""
    orientation: dict[str, float] = {}
    turn, warnings = np.eye(3), []
    measured, configured = calibration.rotation, slot.mounting
    if measured is None or configured is None:
        warnings.append('the orientation could not be checked, and is left as it is')
    elif (error := degrees_between(measured, configured)) > TOLERANCE_DEG:
        wrong = f'the compass is turned by {error:.0f}° from its configured orientation'
        if change := slot.reoriented(measured):
            orientation, turn = change
            warnings.append(f'{wrong}; the export sets {next(iter(orientation))}')
        else:
            raise FitError(
                f'{wrong}, and it is internal or no standard orientation fits: '
                "correct the board's orientation or the mount first"
            )
    return orientation | _parameters(calibration, slot, slot.unit, turn), warnings


def _parameters(
    calibration: MagnetometerCalibration, slot: Slot, unit: str, turn: np.ndarray
) -> dict[str, float]:
    """`turn` takes the samples into the axes in which the autopilot calibrates."""
    if calibration.model == 'planar':
        raise FitError(
            'a planar calibration cannot go to an autopilot, which uses all three axes: '
            'tilt the vehicle too, and log its gyro'
        )
    if wrong_unit := units.unit_mismatch(unit, calibration.raw_strength):
        raise FitError(wrong_unit)
    matrix = turn @ calibration.matrix @ turn.T
    gain = calibration.field_strength / calibration.raw_strength
    if not 1 / _LARGEST_GAIN < gain < _LARGEST_GAIN:
        matrix = matrix / gain
    convert = turn * units.TESLA_PER_UNIT[unit] / units.TESLA_PER_UNIT[slot.unit]
    motor = calibration.motor
    if motor is not None:  # An autopilot counts what is drawn as positive, and ROS as negative.
        motor = convert @ motor * np.sign(calibration.peak_current or 1)
    return slot.parameters(Correction(convert @ calibration.offset, matrix, motor))


def export_text(consumer: str, parameters: dict[str, float]) -> str:
    """Write parameters for PX4's shell, an ArduPilot .param file, or a ROS parameter file."""
    if consumer == 'px4':
        lines = [f'param set {name} {_number(value)}' for name, value in parameters.items()]
    elif consumer == 'ardupilot':
        lines = [f'{name},{_number(value)}' for name, value in parameters.items()]
    else:
        lines = [
            '# Hard iron only. To correct soft iron too, leave these',
            "# at zero and remap the filter's imu/mag to imu/mag_calibrated.",
            '/**:',
            '  ros__parameters:',
            # YAML takes 1e-05 for text and 12 for an integer; this form is always a real number.
            *(f'    {name}: {value:.6e}' for name, value in parameters.items()),
        ]
    return '\n'.join(lines)


def _number(value: float) -> str:
    """A device id has up to eight digits, and must keep them all."""
    return str(value) if isinstance(value, int) else f'{value:.7g}'
