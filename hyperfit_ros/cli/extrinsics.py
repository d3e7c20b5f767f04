"""`hyperfit extrinsics`: the poses and clock offsets between the sensors of a bag or a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import InputError
from hyperfit_ros.settings import CALIBRATION_TOPICS, NOMINAL_RADIUS

if TYPE_CHECKING:
    from hyperfit_ros.calibration.extrinsics import Extrinsics
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.io.recordings import Recording

TOPICS = replace(
    CALIBRATION_TOPICS,
    default=(),
    meaning='Two or more topics or subfolders, the reference first; by default all of them.',
)


@click.command('extrinsics', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@options.option(TOPICS, 'REFERENCE OTHER...')
@options.radius_option(NOMINAL_RADIUS)
@click.option('--output', type=common.OUTPUT, metavar='FILE.yaml', help='Save the calibration.')
@click.option(
    '--report', type=common.OUTPUT, metavar='FILE.html', help='Write the evidence as one web page.'
)
@common.json_option
@common.plot_option
def command(
    source: Path,
    topics: tuple[str, ...],
    radius: float | tuple[float, float],
    output: Path | None,
    report: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Calibrate LIDARs, cameras, depth cameras and 2-D scanners from one moved ball."""
    from hyperfit_ros.io import extrinsics_file
    from hyperfit_ros.io.recordings import open_recording
    from hyperfit_ros.warmup import announcing

    common.check_outputs(source, output, report, plot)
    with open_recording(source) as recording:
        for path in (path for path in (output, report, plot) if path and path.exists()):
            if any(file.exists() and path.samefile(file) for file in recording.files):
                raise click.UsageError(f'{path} is an input; choose another name for the output')
        names = _choose(recording, topics)
        with announcing(common.note):
            session = _record(recording, names, radius, are_named=bool(topics))
        result = session.solve()
        _print(result, as_json)
        if output:
            extrinsics_file.save(output, result)
            common.note(f'Saved {output}')
        if report:
            from hyperfit_ros.cli.report import write_report

            write_report(report, result, recording, names)
            common.note(f'Wrote {report}')
    if plot:
        from hyperfit_ros.cli.extrinsics_plot import draw

        with common.picture(plot) as figure:
            draw(figure, result)


def _choose(recording: Recording, topics: tuple[str, ...]) -> dict[str, str]:
    """Map the recording's name for each sensor to the user's, the reference first."""
    from hyperfit_ros.calibration.extrinsics.sightings import KINDS

    names = {recording.choose(topic): topic for topic in topics}
    if not topics:
        ranked = sorted(recording.sensors, key=lambda name: KINDS.index(recording.kind(name)))
        names = {name: name for name in ranked}
    listed = f'{recording.path} has: {", ".join(recording.sensors) or "none"}'
    if topics and len(names) < max(2, len(topics)):
        raise click.UsageError(
            f'--topics takes two or more different sensors, the reference first; {listed}'
        )
    if len(names) < 2:
        raise InputError(f'a calibration needs two or more sensors; {listed}')
    return names


def _record(
    recording: Recording,
    names: dict[str, str],
    radius: float | tuple[float, float],
    are_named: bool,
) -> ExtrinsicsSession:
    """Follow the ball through the recording. A sensor that was not asked for may be unreadable."""
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.io.readings import add_reading

    session = ExtrinsicsSession([*names.values()], radius, counted=recording.is_counted([*names]))
    readable = []
    for sensor, name in names.items():
        try:
            recording.check(sensor)
            readable.append(sensor)
        except InputError as error:
            if are_named or len(names) == 2:
                raise
            session.absences[name] = str(error)
    for sensor, reading in recording.readings(readable, lambda s, t: session.wants(names[s], t)):
        add_reading(session, names[sensor], recording.kind(sensor), reading)
    return session


def _print(result: Extrinsics, as_json: bool) -> None:
    from hyperfit_ros.io.extrinsics_file import as_document

    if not as_json:
        click.echo(result.describe())
        return
    document = as_document(result)
    shared = {key: document[key] for key in ('radius', 'nominal_radius', 'warnings', 'guidance')}
    shared['reference_check'] = document['checks'][result.reference]
    entries: dict[str, Any] = {
        name: {**pose, 'check': document['checks'][name], **shared}
        for name, pose in document['poses'].items()
    }
    common.print_json(entries | {name: {'reason': why} for name, why in result.unplaced.items()})
    for name, why in result.unplaced.items():
        common.note(f'Warning: {name} could not be placed: {why}')
    for warning in result.warnings:
        common.note(f'Warning: {warning}')
