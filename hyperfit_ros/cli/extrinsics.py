"""`hyperfit extrinsics`: the poses and clock offsets between the LIDARs of a bag."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.settings import CALIBRATION_TOPICS, NOMINAL_RADIUS


@click.command('extrinsics', cls=common.Command)
@click.argument('bag', type=common.INPUT)
@options.option(replace(CALIBRATION_TOPICS, default=()), 'REFERENCE OTHER...')
@options.radius_option(NOMINAL_RADIUS)
@click.option('--output', type=common.OUTPUT, metavar='FILE.yaml', help='Save the calibration.')
@common.json_option
@common.plot_option
def command(
    bag: Path,
    topics: tuple[str, ...],
    radius: float | tuple[float, float],
    output: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Calibrate LIDARs against each other from a bag of one moved ball."""
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.cli.extrinsics_plot import draw
    from hyperfit_ros.io import extrinsics_file
    from hyperfit_ros.io.bags import Bag
    from hyperfit_ros.warmup import announcing

    common.check_outputs(bag, output, plot)
    with Bag(bag) as recording, announcing(common.note):
        given = {recording.cloud_topic(topic): topic for topic in topics}
        if len(given) < max(2, len(topics)):
            clouds = [name for name, kind in recording.topics.items() if 'PointCloud2' in kind]
            raise click.UsageError(
                '--topics takes two or more different cloud topics, the reference first; '
                f'the bag has: {", ".join(clouds) or "none"}'
            )
        session = ExtrinsicsSession(topics, radius)
        for topic, cloud in recording.clouds(list(given)):
            points, times, stamp, frame = cloud
            session.add(given[topic], points, stamp, times=times, rings=cloud.rings, frame=frame)
    result = session.solve()

    if as_json:
        document = extrinsics_file.as_document(result)
        shared = {'radius': result.radius, 'nominal_radius': result.nominal_radius}
        shared['reference_check'] = document['checks'][result.reference]
        common.print_json(
            {
                name: {**pose, 'check': document['checks'][name], **shared}
                for name, pose in document['poses'].items()
            }
        )
        for warning in result.warnings:
            common.note(f'Warning: {warning}')
    else:
        click.echo(result.describe())
    if output:
        extrinsics_file.save(output, result)
        common.note(f'Saved {output}')
    if plot:
        with common.picture(plot) as figure:
            draw(figure, result, session.sightings())
