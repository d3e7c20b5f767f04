"""`hyperfit locate`: a sensor's poses in a map of spheres, through a bag or a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from hyperfit_ros import settings
from hyperfit_ros.cli import common, options
from hyperfit_ros.cli.track import TOPIC
from hyperfit_ros.errors import FitError

RADIUS = replace(settings.RADIUS, meaning='Radius of the spheres that have none in the map.')


@click.command('locate', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@click.option(
    '--map',
    'map_file',
    type=common.INPUT,
    required=True,
    metavar='SPHERES.csv',
    help='A table of name, x, y, z and optionally radius.',
)
@options.option(RADIUS, 'R')
@options.option(TOPIC, 'T')
@options.origin_option
@click.option(
    '--output', type=common.OUTPUT, metavar='POSES.csv', help='Write a row for each pose.'
)
@common.json_option
@common.plot_option
def command(
    source: Path,
    map_file: Path,
    radius: float | None,
    topic: str | None,
    origin: options.Numbers | None,
    output: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Locate a sensor in a map of spheres, in each cloud of a bag or a folder of scans.

    Each pose is that of the cloud's frame, at the mean time at which the spheres were seen.
    """
    for given in (source, map_file):
        common.check_outputs(given, output, plot)

    from hyperfit_ros.cli import locate_report
    from hyperfit_ros.io.pose_table import write_poses
    from hyperfit_ros.io.recordings import read_clouds
    from hyperfit_ros.registration import Localizer
    from hyperfit_ros.warmup import announcing

    localizer = Localizer(map_file, radius)
    with announcing(common.note):
        locations = [
            localizer.update(
                cloud.points,
                cloud.stamp,
                times=cloud.times,
                rings=cloud.rings,
                origin=origin or (0, 0, 0),
            )
            for _, cloud in read_clouds(source, topic)
        ]
    located, misses = [each for each in locations if each.pose], locate_report.misses(locations)
    if not located:
        raise FitError('\n'.join([f'no pose from {source}', *misses]))
    for line in misses:
        common.note(line)

    if output:
        write_poses(output, located)
    if as_json:
        common.print_json([locate_report.as_dict(location) for location in located])
    else:
        click.echo(locate_report.describe(located, len(locations)))
        click.echo(f'Wrote {output}' if output else 'Add --output poses.csv for the poses.')
    if plot:
        locate_report.draw(plot, localizer.landmarks, located)
