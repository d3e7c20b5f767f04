"""`hyperfit mag`: calibrate a magnetometer from a log or a bag."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hyperfit_ros.cli.common import (
    INPUT,
    OUTPUT,
    Command,
    check_outputs,
    json_option,
    note,
    picture,
    plot_option,
    print_json,
)
from hyperfit_ros.cli.options import columns_option, option
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.settings import FIELD_STRENGTH, Setting

if TYPE_CHECKING:
    from hyperfit_ros.calibration.magnetometer.compass import CompassLog
    from hyperfit_ros.cli.mag_report import Result

TOPIC = Setting('topic', str, 'The topic in a bag that has several with a MagneticField.')
ROWS = Setting('rows', str, 'Take only the rows with this tag or instance number.')
NO_GYRO = Setting('no_gyro', bool, 'Leave out the gyro.')
EXPORT = Setting(
    'export',
    str,
    "Print this program's parameters. An autopilot needs its log, or --unit, --frame and --raw.",
    choices=('px4', 'ardupilot', 'madgwick'),
)
UNIT = Setting('unit', str, 'The unit of the samples.')
FRAME = Setting(
    'frame',
    str,
    'The axes of the samples: forward-left-up (ROS) or forward-right-down.',
    choices=('flu', 'frd'),
)
RAW = Setting('raw', bool, 'State that no calibration was applied to the samples.')


def _full_unit_name(name: str) -> str:
    from hyperfit_ros.calibration.magnetometer.units import unit_named

    return unit_named(name)


@click.command('mag', cls=Command)
@click.argument('source', type=INPUT, metavar='FILE|BAG')
@columns_option
@option(ROWS, 'VALUE')
@option(TOPIC, 'T')
@option(NO_GYRO)
@option(replace(FIELD_STRENGTH, unit='the unit of the samples'), 'F')
@click.option('--output', type=OUTPUT, metavar='FILE.yaml', help='Save a file that the node loads.')
@option(EXPORT)
@option(UNIT, 'T|G|uT|mG|nT', _full_unit_name)
@option(FRAME)
@option(RAW)
@json_option
@plot_option
def command(
    source: Path,
    columns: tuple[str, ...],
    rows: str | None,
    topic: str | None,
    no_gyro: bool,
    field_strength: float | None,
    output: Path | None,
    export: str | None,
    unit: str | None,
    frame: str | None,
    raw: bool,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Calibrate a magnetometer from a table, a bag, or a PX4 or ArduPilot log.

    A gyro and a current in the log are used too. With a gyro, ordinary motion is enough.
    """
    from hyperfit_ros.cli import mag_report
    from hyperfit_ros.io import mag_file
    from hyperfit_ros.io.flight_logs import is_flight_log

    check_outputs(source, output, plot)
    stated = {'--unit': unit, '--frame': frame, '--raw': raw}
    if not is_flight_log(source):
        _require_stated(export, stated)
    logs = _read(source, columns, rows, topic, no_gyro)
    if any(log.slot is None for log in logs):
        _require_stated(export, stated)
    for log in logs:
        note(mag_report.sources(log))
    if logs[0].instance is not None:
        unit = logs[0].unit
    results = [_calibrate(log, field_strength, unit) for log in logs]
    _require_any([result.reason for result in results], results)
    if export:
        _export(results, export, unit, frame)

    first = next(result for result in results if result.calibration)
    if output and first.calibration:
        mag_file.save(output, first.calibration)
        if len(results) > 1:
            note(f'{output} holds compass {first.log.instance}; --rows picks another.')
    if plot:
        from hyperfit_ros.cli import mag_plot

        with picture(plot, mag_plot.size(results)) as figure:
            mag_plot.draw_results(figure, results)
    _print(results, first, export, unit, as_json)


def _require_stated(export: str | None, stated: Mapping[str, object]) -> None:
    if export in ('px4', 'ardupilot') and not all(stated.values()):
        missing = ', '.join(flag for flag, value in stated.items() if not value)
        raise click.UsageError(
            f'--export {export} needs {missing}: a wrong unit or frame, or telemetry that the '
            'autopilot had already calibrated, would give a wrong compass'
        )


def _read(
    source: Path, columns: tuple[str, ...], rows: str | None, topic: str | None, no_gyro: bool
) -> list[CompassLog]:
    from hyperfit_ros.io.bags import is_bag
    from hyperfit_ros.io.flight_logs import is_flight_log, read_flight_log
    from hyperfit_ros.io.mag_bag import read_bag
    from hyperfit_ros.io.mag_log import read_log

    bag, flight = is_bag(source), is_flight_log(source)
    if source.exists() and ((columns and (bag or flight)) or (rows if bag else topic)):
        raise click.UsageError(
            '--columns is for tables, --rows for tables and flight logs, and --topic for bags'
        )
    if bag:
        logs = [read_bag(source, topic, with_gyro=not no_gyro)]
    elif flight:
        every = read_flight_log(source)
        if not (logs := [log for log in every if rows in (None, str(log.instance))]):
            numbers = ', '.join(str(log.instance) for log in every)
            raise InputError(f'{source} has no compass {rows}; --rows takes one of {numbers}')
    else:
        logs = [read_log(source, columns, rows)]
    return [replace(log, gyro=None) for log in logs] if no_gyro else logs


def _calibrate(log: CompassLog, field_strength: float | None, unit: str | None) -> Result:
    from hyperfit_ros.calibration.magnetometer.units import unit_mismatch
    from hyperfit_ros.cli.mag_report import Result
    from hyperfit_ros.warmup import announcing

    try:
        with announcing(note):
            calibration = replace(log, unit=unit or log.unit).calibrate(field_strength)
    except FitError as error:
        return Result(log, reason=str(error))
    wrong_unit = unit and unit_mismatch(
        unit, calibration.raw_strength, calibration.model == 'planar'
    )
    warnings = [*calibration.warnings, *([wrong_unit] if wrong_unit else [])]
    return Result(log, calibration, '', log.heading_residuals(calibration), warnings=warnings)


def _require_any(reasons: list[str], results: list[Result]) -> None:
    """Raise FitError if every compass has a reason for failing."""
    if all(reasons):
        named = [f'{each.title}: {reason}' for each, reason in zip(results, reasons, strict=True)]
        raise FitError('\n'.join(named if len(named) > 1 else reasons))


def _export(results: list[Result], consumer: str, unit: str | None, frame: str | None) -> None:
    """Give each result its parameters. Without slots in a log, there is room for only one."""
    from hyperfit_ros.calibration.magnetometer import exports

    reasons = [result.reason for result in results]
    for number, result in enumerate(results):
        calibration, slot = result.calibration, result.log.slot
        if calibration is None:
            continue
        if slot and consumer not in (slot.consumer, 'madgwick'):
            raise click.UsageError(
                f'this log is from {slot.consumer}: use --export {slot.consumer}'
            )
        try:
            if slot and consumer == slot.consumer:
                result.parameters, warnings = exports.export_to_slot(calibration, slot)
                result.warnings += warnings
            elif len(results) > 1:
                raise click.UsageError('this export holds one compass: pick it with --rows')
            else:
                result.parameters = exports.export(
                    calibration, consumer, unit=unit, frame=frame, raw=True
                )
        except FitError as error:
            reasons[number] = str(error)
            result.warnings.append(f'not exported: {error}')
    _require_any(reasons, results)


def _print(
    results: list[Result], first: Result, export: str | None, unit: str | None, as_json: bool
) -> None:
    from hyperfit_ros.calibration.magnetometer.exports import export_text
    from hyperfit_ros.cli import mag_report

    parameters = {name: value for each in results for name, value in each.parameters.items()}
    if slot := first.log.slot:
        parameters |= slot.stale_motor_terms(parameters)
    if as_json:
        report = mag_report.as_dict(first) | ({'export': parameters} if parameters else {})
        if first.log.instance is not None:
            report['compasses'] = [mag_report.as_dict(each) for each in results]
        print_json(report)
    else:
        # An export has standard output to itself, so that it can be redirected to a file.
        texts = ('\n'.join(mag_report.describe(each, unit)) for each in results)
        click.echo('\n\n'.join(texts), err=bool(export))
        if export:
            click.echo(export_text(export, parameters))
    for result in results:
        name = f'compass {result.log.instance}: ' if len(results) > 1 else ''
        for warning in result.warnings:
            note(f'Warning: {name}{warning}')
