"""`hyperfit register`: join scans by the spheres that they share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import FitError, InputError

if TYPE_CHECKING:
    import numpy as np

    from hyperfit_ros.fitting import SphereFit


@click.command('register', cls=common.Command)
@click.argument('file')
@click.argument('others', nargs=-1, required=True, metavar='OTHER...')
@options.radius_option()
@options.columns_option
@click.option(
    '--output',
    type=common.OUTPUT,
    metavar='MERGED.ply',
    help="Write all points in the first file's frame.",
)
@click.option(
    '--write-map',
    type=common.OUTPUT,
    metavar='SPHERES.csv',
    help='Write the adjusted spheres, as a map for `locate`.',
)
@common.json_option
@common.plot_option
def command(
    file: str,
    others: tuple[str, ...],
    radius: float | options.Numbers,
    columns: tuple[str, ...],
    output: Path | None,
    write_map: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Find the pose of each OTHER scan in FILE's frame, from the spheres in them.

    Each scan must share three spheres with the rest. The files are those that `find` reads.
    """
    names = (file, *others)
    if len(set(names)) < len(names):
        raise click.UsageError('a scan is named twice')
    if output and output.suffix.lower() != '.ply':
        raise click.UsageError('the merged cloud is a PLY file, so its name must end in .ply')
    for name in names:
        common.check_outputs(Path(name), output, write_map, plot)

    from hyperfit_ros.cli import register_report
    from hyperfit_ros.io.files import check_readable
    from hyperfit_ros.io.merged_cloud import write_merged
    from hyperfit_ros.registration import register_scans
    from hyperfit_ros.warmup import announcing

    for name in names:
        check_readable(Path(name))
    with announcing(common.note):
        found = {name: _find_spheres(name, radius, columns) for name in names}
    network = register_scans({name: fits for name, (fits, _) in found.items()})
    for warning in network.warnings:
        common.note(f'Warning: {warning}')

    def merged(name: str) -> np.ndarray:
        """Read a scan again, so that only one is in memory at a time."""
        from hyperfit_ros.io.point_files import read_points

        return network.scans[name].apply(_returns(read_points(name, columns).points))

    if output:
        write_merged(output, map(merged, names), sum(count for _, count in found.values()))
    if write_map:
        network.landmarks.save(write_map)
    if as_json:
        common.print_json({name: register_report.as_dict(network, name) for name in others})
    else:
        click.echo(register_report.describe(network))
        for path in filter(None, (output, write_map)):
            click.echo(f'Wrote {path}')
    if plot:
        register_report.draw(plot, network, map(merged, names))


def _find_spheres(
    name: str, radius: float | options.Numbers, columns: tuple[str, ...]
) -> tuple[list[SphereFit], int]:
    """Return a file's spheres, and the number of its returns."""
    import numpy as np

    from hyperfit_ros.cli.fit_report import unit_hint
    from hyperfit_ros.cli.viewpoint import find_from
    from hyperfit_ros.fitting import Size
    from hyperfit_ros.io.point_files import read_points

    points, viewpoint, rings = read_points(name, columns)
    if points.shape[-1] != 3:
        raise InputError(f'{name} has two coordinates; `register` needs three')
    size = Size.of(radius=radius)
    results, reason = find_from(points, rings, size, np.array(viewpoint or np.zeros(3)), False)
    if not results:
        cause = unit_hint(points, size.largest) or reason
        raise FitError(f'no sphere of radius {size} m in {name}' + f': {cause}' * bool(cause))
    for warning in dict.fromkeys(each for result in results for each in result.fit.warnings):
        common.note(f'Warning: {name}: {warning}')
    return [result.fit for result in results], len(_returns(points))


def _returns(points: np.ndarray) -> np.ndarray:
    """Return (n, 3) points, less those that stand for a ray without an echo."""
    from hyperfit_ros.sensors.scan import are_returns

    return points[are_returns(points)].astype(float)
