"""`hyperfit mag`: calibrate a magnetometer from a log or a bag."""

from __future__ import annotations

import math
from collections.abc import Iterator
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

if TYPE_CHECKING:
    import numpy as np

    from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration

_SPELLS_SHOWN = 5


@click.command('mag', cls=Command, variadic=['--columns'])
@click.argument('source', type=INPUT, metavar='FILE|BAG')
@click.option(
    '--columns', multiple=True, metavar='X Y [Z]', help='Names, or numbers from 1, in a text log.'
)
@click.option('--topic', help='The topic in a bag that has several with a MagneticField.')
@click.option(
    '--field-strength', type=float, metavar='F', help='Scale the result to this local field.'
)
@click.option('--output', type=OUTPUT, metavar='FILE.yaml', help='Save a file that the node loads.')
@click.option(
    '--export',
    'consumer',
    type=click.Choice(['px4', 'ardupilot', 'madgwick'], case_sensitive=False),
    help='Print its parameters. An autopilot needs --unit, --frame and --raw.',
)
@click.option('--unit', metavar='T|G|uT|mG|nT', help='The unit of the samples.')
@click.option(
    '--frame',
    type=click.Choice(['flu', 'frd'], case_sensitive=False),
    help='The axes of the samples: forward-left-up (ROS) or forward-right-down.',
)
@click.option('--raw', is_flag=True, help='State that no calibration was applied to the samples.')
@json_option
@plot_option
def command(
    source: Path,
    columns: tuple[str, ...],
    topic: str | None,
    field_strength: float | None,
    output: Path | None,
    consumer: str | None,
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
    if len(columns) not in (0, 2, 3):
        raise click.BadParameter('expected two or three columns', param_hint='--columns')
    if field_strength is not None and not 0 < field_strength < math.inf:
        raise click.BadParameter('expected a positive number', param_hint='--field-strength')
    try:
        unit = unit and units.unit_named(unit)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint='--unit') from None
    stated = {'--unit': unit, '--frame': frame, '--raw': raw}
    if consumer in ('px4', 'ardupilot') and not all(stated.values()):
        missing = ', '.join(option for option, value in stated.items() if not value)
        raise click.UsageError(
            f'--export {consumer} needs {missing}: a wrong unit or frame, or telemetry that the '
            'autopilot had already calibrated, would give a wrong compass'
        )

    with announcing(note):
        samples = _read(source, columns, topic)
        calibration = calibrate_magnetometer(samples, field_strength=field_strength)
    parameters = None
    if consumer:
        parameters = exports.export(calibration, consumer, unit=unit, frame=frame, raw=raw)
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
        click.echo('\n'.join(_verdict(calibration, unit)), err=bool(consumer))
        if consumer and parameters:
            click.echo(exports.export_text(consumer, parameters))
    doubt = unit and units.unit_doubt(unit, calibration.raw_strength, calibration.model == 'planar')
    for warning in filter(None, [*calibration.warnings, doubt]):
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
    if spells := [f'{first:,}-{last:,}' for first, last in calibration.disturbed]:
        more = f' and {len(spells) - _SPELLS_SHOWN} more' if len(spells) > _SPELLS_SHOWN else ''
        yield f'disturbed  rows {"; ".join(spells[:_SPELLS_SHOWN])}{more}'
