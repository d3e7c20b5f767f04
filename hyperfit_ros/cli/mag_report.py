"""What `hyperfit mag` says about each compass, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration, units
from hyperfit_ros.calibration.magnetometer.compass import CompassLog, HeadingResiduals
from hyperfit_ros.io import mag_file

_SPANS_SHOWN = 5
# A report explains the rows that were left out for one cause, above this share.
_MANY = 0.05
_CAUSES = {
    'invalid': 'are not finite, all zero or saturated',
    'repeated': 'repeat the row before them, as when a sensor is read faster than it measures',
    'thinned': 'were taken at rest, in a crowded direction, or beyond what the fit needs',
    'glitches': 'lie far off the surface that the others form',
}


@dataclass
class Result:
    """One compass's calibration, or the `reason` why it has none."""

    log: CompassLog
    calibration: MagnetometerCalibration | None = None
    reason: str = ''
    residuals: HeadingResiduals | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        device = self.log.slot and self.log.slot.device_id
        return f'Compass {self.log.instance}' + (f', device {device}' if device else '')

    @property
    def old_parameters(self) -> dict[str, float | None]:
        slot = self.log.slot
        return {name: slot.logged.get(name) for name in self.parameters} if slot else {}


def sources(log: CompassLog) -> str:
    """Say what was read."""
    aids = [
        f'the {kind} from {each.name}'
        for kind, each in (('gyro', log.gyro), ('current', log.current))
        if each
    ]
    text = f'Read {len(log.samples):,} rows from {log.name}'
    if aids:
        text += f', with {" and ".join(aids)}'
    if log.instance is not None and log.slot is None:
        return f"{text}. The autopilot's calibration is not in the log, and is not undone."
    return f'{text}.'


def as_dict(result: Result) -> dict[str, Any]:
    log = result.log
    entries: dict[str, Any] = {}
    if log.instance is not None:
        device = log.slot and log.slot.device_id
        entries = {'instance': log.instance, 'device_id': device, 'unit': log.unit}
    if result.calibration is None:
        return entries | {'reason': result.reason}
    extras = {
        'warnings': result.warnings,
        'heading_residual_deg': result.residuals and result.residuals.rms(),
        'export': result.parameters,
        'old_parameters': result.old_parameters,
    }
    return entries | mag_file.payload(result.calibration) | {k: v for k, v in extras.items() if v}


def describe(result: Result, unit: str | None) -> Iterator[str]:
    calibration = result.calibration
    if result.log.instance is not None:
        yield result.title
    if calibration is None:
        yield f'Not calibrated: {result.reason}'
        return
    yield f'Calibrated: {calibration.summary()}'
    yield from _iron(calibration, unit)
    yield from _aided(calibration)
    if result.residuals:
        rms = result.residuals.rms()
        state = 'as flown' if result.log.instance is not None else 'raw'
        yield f'heading    {rms["before"]:.2f}° RMS from the gyro {state}, {rms["after"]:.2f}° now'
    yield from _rows(calibration)
    if result.old_parameters:
        yield f'{"parameter":19}{"old":>12} {"new":>12}'
    for name, old in result.old_parameters.items():
        before = 'unset' if old is None else _value(old)
        yield f'{name:19}{before:>12} {_value(result.parameters[name]):>12}'


def _value(value: float) -> str:
    return f'{value:.0f}' if value % 1 == 0 else f'{value:.5g}'


def _row(title: str, values: Iterable[Any], form: str, remark: str = '') -> str:
    cells = (value if isinstance(value, str) else f'{value:{form}}' for value in values)
    return f'{title:11}' + ' '.join(f'{cell:>12}' for cell in cells) + (remark and f'   ({remark})')


def _matrix(title: str, matrix: np.ndarray, form: str) -> Iterator[str]:
    return (_row(name, row, form) for name, row in zip((title, '', ''), matrix, strict=True))


def _iron(calibration: MagnetometerCalibration, unit: str | None) -> Iterator[str]:
    axis, motor = calibration.unobserved_axis, calibration.motor
    likely = units.likely_unit(calibration.raw_strength, axis is not None)
    hint = unit or (f'{likely}, or counts' if likely else 'counts, it seems')
    yield f'corrected = matrix @ (raw - offset{"" if motor is None else " - motor * current"})'
    yield _row('offset', calibration.offset, '.6g', hint)
    spread = calibration.covariance[:3, :3]
    if axis is None:
        yield _row('  ± 1 σ', spread.diagonal() ** 0.5, '.2g')
    else:
        in_plane = np.linalg.eigvalsh(spread)[1].clip(0) ** 0.5
        yield f'  ± 1 σ    at most {in_plane:.2g} in the plane; not observed along the axis'
        yield _row('unobserved', axis, '.3f', 'along this axis the offset holds the field too')
    yield from _matrix('matrix', calibration.matrix, '.6g')
    yield f'  ± 1 σ    at most {calibration.covariance.diagonal()[3:].max() ** 0.5:.2g}'
    if motor is not None and calibration.motor_error is not None:
        peak = calibration.peak_current or 0.0
        share = np.linalg.norm(motor * peak) / calibration.raw_strength
        yield _row('motor', motor, '.4g', f'per ampere: {share:.0%} of the field at {peak:.3g} A')
        yield _row('  ± 1 σ', calibration.motor_error, '.2g')
    where = ' in the plane' if axis is not None else ''
    if calibration.is_scaled_to_model:
        where = f' by the World Magnetic Model ({calibration.raw_strength:.5g} measured)'
    strength, scatter = calibration.field_strength, calibration.norm_spread
    yield f'field      {strength:.5g}{where}, norm spread {scatter:.1%}'


def _aided(calibration: MagnetometerCalibration) -> Iterator[str]:
    if calibration.rotation is not None:
        yield from _matrix('rotation', calibration.rotation, '.4f')
    if calibration.delay is not None:
        yield f'delay      {1e3 * calibration.delay:.1f} ms behind the gyro'
    if calibration.gyro_bias is not None:
        yield _row('gyro bias', calibration.gyro_bias, '.4f', 'rad/s')


def _rows(calibration: MagnetometerCalibration) -> Iterator[str]:
    counts = calibration.counts
    yield 'rows       ' + ', '.join(f'{count:,} {name}' for name, count in counts.items() if count)
    for name, cause in _CAUSES.items():
        if (share := counts[name] / sum(counts.values())) > _MANY:
            yield f'           {share:.0%} {cause}'
    if spans := [f'{first:,}-{last:,}' for first, last in calibration.disturbed]:
        more = f' and {len(spans) - _SPANS_SHOWN} more' if len(spans) > _SPANS_SHOWN else ''
        yield f'disturbed  rows {"; ".join(spans[:_SPANS_SHOWN])}{more}'
