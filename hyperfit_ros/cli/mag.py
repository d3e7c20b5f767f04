"""`hyperfit mag`: calibrate a magnetometer from a log or a bag."""

from __future__ import annotations

from collections.abc import Iterator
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
from hyperfit_ros.settings import FIELD_STRENGTH, Setting

if TYPE_CHECKING:
    import numpy as np

    from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration

_SPANS_SHOWN = 5

TOPIC = Setting('topic', str, 'The topic in a bag that has several with a MagneticField.')
EXPORT = Setting(
    'export',
    str,
    "Print this program's parameters. An autopilot needs --unit, --frame and --raw.",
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
@option(TOPIC, 'T')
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
    topic: str | None,
    field_strength: float | None,
    output: Path | None,
    export: str | None,
    unit: str | None,
    frame: str | None,
    raw: bool,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Calibrate a magnetometer from a text log or a bag."""
    from hyperfit_ros.calibration.magnetometer import calibrate_magnetometer, exports, units
    from hyperfit_ros.io import mag_file
    from hyperfit_ros.warmup import announcing

    check_outputs(source, output, plot)
    stated = {'--unit': unit, '--frame': frame, '--raw': raw}
    if export in ('px4', 'ardupilot') and not all(stated.values()):
        missing = ', '.join(flag for flag, value in stated.items() if not value)
        raise click.UsageError(
            f'--export {export} needs {missing}: a wrong unit or frame, or telemetry that the '
            'autopilot had already calibrated, would give a wrong compass'
        )

    with announcing(note):
        samples = _read(source, columns, topic)
        calibration = calibrate_magnetometer(samples, field_strength=field_strength)
    parameters = None
    if export:
        parameters = exports.export(calibration, export, unit=unit, frame=frame, raw=raw)
    if output:
        mag_file.save(output, calibration)
    if plot:
        from hyperfit_ros.cli.mag_plot import draw

        with picture(plot, (12, 7)) as figure:
            draw(figure, samples, calibration)

    if as_json:
        print_json(mag_file.payload(calibration) | ({'export': parameters} if parameters else {}))
    else:
        # An export has standard output to itself, so that it can be redirected to a file.
        click.echo('\n'.join(_verdict(calibration, unit)), err=bool(export))
        if export and parameters:
            click.echo(exports.export_text(export, parameters))
    wrong_unit = unit and units.unit_mismatch(
        unit, calibration.raw_strength, calibration.model == 'planar'
    )
    for warning in filter(None, [*calibration.warnings, wrong_unit]):
        note(f'Warning: {warning}')


def _read(source: Path, columns: tuple[str, ...], topic: str | None) -> np.ndarray:
    from hyperfit_ros.io.bags import is_bag
    from hyperfit_ros.io.mag_bag import read_bag
    from hyperfit_ros.io.mag_log import read_log

    bag = is_bag(source)
    if source.exists() and (columns if bag else topic):
        raise click.UsageError('--columns is for text logs, and --topic for bags')
    samples, origin = read_bag(source, topic) if bag else read_log(source, columns)
    note(f'Read {len(samples):,} rows from {origin}.')
    return samples


def _verdict(calibration: MagnetometerCalibration, unit: str | None) -> Iterator[str]:
    from hyperfit_ros.calibration.magnetometer.units import likely_unit

    def row(values: np.ndarray, form: str) -> str:
        return ' '.join(f'{value:>12{form}}' for value in values)

    planar = calibration.model == 'planar'
    likely = likely_unit(calibration.raw_strength, planar)
    hint = unit or (f'{likely}, or counts' if likely else 'counts, it seems')
    deviations = calibration.covariance.diagonal() ** 0.5
    yield f'Calibrated: {calibration.summary()}'
    yield 'corrected = matrix @ (raw - offset)'
    yield f'offset     {row(calibration.offset, ".6g")}   ({hint})'
    yield f'  ± 1 σ    {row(deviations[:3], ".2g")}'
    for title, values in zip(('matrix', '', ''), calibration.matrix, strict=True):
        yield f'{title:11}{row(values, ".6g")}'
    yield f'  ± 1 σ    at most {deviations[3:].max():.2g}'
    if calibration.unobserved_axis is not None:
        yield f'unobserved {row(calibration.unobserved_axis, ".3f")}   (axis left uncorrected)'
    yield (
        f'field      {calibration.field_strength:.5g}{" in the plane" if planar else ""}, '
        f'norm spread {calibration.norm_spread:.1%}'
    )
    counts = ', '.join(f'{count:,} {name}' for name, count in calibration.counts.items() if count)
    yield f'rows       {counts}'
    if spans := [f'{first:,}-{last:,}' for first, last in calibration.disturbed]:
        more = f' and {len(spans) - _SPANS_SHOWN} more' if len(spans) > _SPANS_SHOWN else ''
        yield f'disturbed  rows {"; ".join(spans[:_SPANS_SHOWN])}{more}'
