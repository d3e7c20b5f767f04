"""`hyperfit find`: every ball of a given size in a whole scan."""

from __future__ import annotations

from pathlib import Path

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import InputError


@click.command('find', cls=common.Command)
@click.argument('file', type=common.INPUT)
@options.radius_option()
@options.origin_option
@options.columns_option
@common.json_option
@common.plot_option
def command(
    file: Path,
    radius: float | options.Numbers,
    origin: options.Numbers | None,
    columns: tuple[str, ...],
    as_json: bool,
    plot: Path | None,
) -> None:
    """Find the spheres of a given radius in FILE, best first.

    FILE is PCD, PLY, LAS, E57, PTX, a mesh, NPY, KITTI .bin or a table. Without --origin,
    (0, 0, 0) counts as the sensor only if the spheres' points face it.
    """
    common.check_outputs(file, plot)

    import numpy as np

    from hyperfit_ros.cli import fit_report
    from hyperfit_ros.cli.viewpoint import find_from
    from hyperfit_ros.fitting import Size
    from hyperfit_ros.io.point_files import read_points
    from hyperfit_ros.warmup import announcing

    points, viewpoint, _ = cloud = read_points(file, columns)
    if points.shape[-1] != 3:
        raise InputError(f'{file} has two coordinates; `find` needs three')
    guess, size = np.array(origin or viewpoint or np.zeros(3)), Size.of(radius=radius)
    with announcing(common.note):
        results, reason = find_from(points, cloud.rings, size, guess, certain=bool(origin))
    for number, result in enumerate(results, 1):
        for warning in result.fit.warnings:
            common.note(f'Warning: sphere {number}: {warning}')

    if not results and (hint := fit_report.unit_hint(points, size.largest)):
        common.note(f'Warning: {hint}')
    if as_json:
        common.print_json([fit_report.as_dict(result, size.known) for result in results])
    elif not results:
        click.echo(f'No sphere of radius {size} m in {file}.')
        if reason:
            click.echo(f'Seen from {fit_report.place(guess)}: {reason}')
    else:
        for number, result in enumerate(results, 1):
            why = '' if origin else fit_report.why_guessed(result, guess)
            click.echo(f'Sphere {number} of {len(results)}\n{fit_report.describe(result, why)}')
    if plot:
        from hyperfit_ros.cli.plots import draw_found

        draw_found(plot, points, [result.fit for result in results])
