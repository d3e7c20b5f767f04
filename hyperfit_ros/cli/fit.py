"""`hyperfit fit`: one sphere or ellipsoid from a point file."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import FitError
from hyperfit_ros.settings import Setting

if TYPE_CHECKING:
    import numpy as np

# Points that span this many radii are a whole scene. With no sensor position, that takes a search.
_SCENE = 20

SHAPE = Setting(
    'shape',
    str,
    'A sphere by default, or an ellipsoid if semi-axes are given.',
    choices=('sphere', 'ellipsoid'),
)


@click.command('fit', cls=common.Command)
@click.argument('file', type=common.INPUT)
@options.option(SHAPE)
@options.size_options
@options.roi_option('Use only the points between these corners.')
@options.origin_option
@options.columns_option
@common.json_option
@common.plot_option
def command(
    file: Path,
    shape: str | None,
    roi: options.Numbers | None,
    origin: options.Numbers | None,
    columns: tuple[str, ...],
    as_json: bool,
    plot: Path | None,
    **sizes: Any,
) -> None:
    """Fit a sphere or an ellipsoid to the points in FILE.

    FILE is PCD, PLY, LAS, E57, PTX, a mesh, NPY, KITTI .bin or a table. Without --origin,
    (0, 0, 0) counts as the sensor only if the target's points face it.
    """
    size = options.given_size(sizes)
    implied = 'ellipsoid' if size and 'radius' not in size else 'sphere'
    if size and shape not in (None, implied):
        raise click.UsageError(f'--{next(iter(size)).replace("_", "-")} is not for --shape {shape}')
    common.check_outputs(file, plot)

    import numpy as np

    from hyperfit_ros.cli import fit_report
    from hyperfit_ros.cli.viewpoint import Result, find_from, fit_from_unknown_side
    from hyperfit_ros.fitting import Size, fit_ellipsoid, fit_sphere
    from hyperfit_ros.io.point_files import read_points
    from hyperfit_ros.warmup import announcing

    cloud = read_points(file, columns)
    dimension = cloud.points.shape[-1]
    if dimension == 2 and (roi or origin or 'semi_axes' in size):
        raise FitError(f'{file} has two coordinates; --roi, --origin and --semi-axes need three')
    points = cloud.points.reshape(-1, dimension)
    kept = _select(points, roi)
    points, rings = points[kept], None if cloud.rings is None else cloud.rings.ravel()[kept]
    function: Any = fit_sphere if (shape or implied) == 'sphere' else fit_ellipsoid
    fit = partial(function, rings=rings, **size)
    guess = np.array(origin or cloud.viewpoint or np.zeros(dimension))
    with announcing(common.note):
        found: list[Result] = []
        if not origin and 'radius' in size and _is_scene(points, Size.of(**size).largest):
            found, _ = find_from(points, rings, Size.of(**size), guess, certain=False)
        if found:
            result = found[0]
            if len(found) > 1:
                common.note(f'This is the best of {len(found)} spheres; `find` lists them all.')
        elif origin:
            result = Result(fit(points, origin=guess), guess)
        elif dimension == 2:
            result = Result(fit(points), None)
        else:
            result = fit_from_unknown_side(fit, points, guess)
    for warning in result.fit.warnings:
        common.note(f'Warning: {warning}')

    if as_json:
        common.print_json(fit_report.as_dict(result, bool(size) and Size.of(**size).known))
    else:
        click.echo(f'{fit_report.shape_name(result)} in {file}')
        why = '' if origin else fit_report.why_guessed(result, guess)
        click.echo(fit_report.describe(result, why))
    if plot:
        from hyperfit_ros.cli.plots import draw_fit

        draw_fit(plot, result)


def _is_scene(points: np.ndarray, radius: float) -> bool:
    if points.shape[1] != 3 or not len(points):
        return False
    return bool((points.max(axis=0) - points.min(axis=0)).max() > _SCENE * radius)


def _select(points: np.ndarray, roi: options.Numbers | None) -> np.ndarray:
    """Return the indices of the returns in the box. Drivers write missing ones as NaN or zeros."""
    import numpy as np

    zeros = ~points.any(axis=1)
    repeated = zeros & (np.count_nonzero(zeros) > 1)
    returns = np.flatnonzero(np.isfinite(points).all(axis=1) & ~repeated)
    if roi is None or not len(returns):
        return returns
    points = points[returns]
    inside = ((roi[:3] <= points) & (points <= roi[3:])).all(axis=1)
    if not inside.any():
        span = ' '.join(f'{value:.2f}' for value in (*points.min(axis=0), *points.max(axis=0)))
        raise FitError(f'the ROI holds none of the {len(points):,} points, which span {span}')
    return returns[inside]
