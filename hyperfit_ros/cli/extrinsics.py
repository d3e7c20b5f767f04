"""`hyperfit extrinsics`: the poses and clock offsets between the sensors of a bag or a folder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.cli.rig_input import TOPICS, choose_sensors, record_ball
from hyperfit_ros.settings import NOMINAL_RADIUS

if TYPE_CHECKING:
    from hyperfit_ros.calibration.extrinsics import Extrinsics


@click.command('extrinsics', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@options.option(TOPICS, 'REFERENCE OTHER...')
@options.radius_option(NOMINAL_RADIUS)
@click.option('--output', type=common.OUTPUT, metavar='FILE.yaml', help='Save the calibration.')
@click.option(
    '--urdf',
    type=common.INPUT,
    metavar='IN.urdf',
    help="The robot's joints; by default the bag's TF.",
)
@click.option(
    '--write-urdf',
    type=common.OUTPUT,
    metavar='OUT.urdf',
    help='Save that file with the new origins.',
)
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
    urdf: Path | None,
    write_urdf: Path | None,
    report: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Calibrate LIDARs, cameras, depth cameras and 2-D scanners from one moved ball."""
    if write_urdf and not urdf:
        raise click.UsageError('--write-urdf needs --urdf')

    from hyperfit_ros.io import extrinsics_file, joints
    from hyperfit_ros.io.frames import read_frames
    from hyperfit_ros.io.recordings import open_recording
    from hyperfit_ros.io.urdf import Urdf
    from hyperfit_ros.warmup import announcing

    for path in filter(None, (source, urdf)):
        common.check_outputs(path, output, write_urdf, report, plot)
    robot = Urdf(urdf) if urdf else None
    with open_recording(source) as recording:
        for path in (path for path in (output, write_urdf, report, plot) if path and path.exists()):
            if any(file.exists() and path.samefile(file) for file in recording.files):
                raise click.UsageError(f'{path} is an input; choose another name for the output')
        names = choose_sensors(recording, topics)
        with announcing(common.note):
            session = record_ball(recording, names, radius, are_named=bool(topics))
        result, tree = session.solve(), read_frames(source)
        if robot:
            robot.enter(tree)
        if tree.edges or robot:
            result = joints.with_joints(result, tree, robot)
        _print(result, as_json)
        if output:
            extrinsics_file.save(output, result, str(source))
            common.note(f'Saved {output}')
        if report:
            from hyperfit_ros.cli.report import write_report

            write_report(report, result, recording, names)
            common.note(f'Wrote {report}')
    if plot:
        from hyperfit_ros.cli.extrinsics_plot import draw

        with common.picture(plot) as figure:
            draw(figure, result)
    if robot and write_urdf:
        joints.write_urdf(write_urdf, robot, result)
        common.note(f'Wrote {write_urdf}')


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
