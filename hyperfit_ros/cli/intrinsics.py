"""`hyperfit intrinsics`: learn a LIDAR's ring offsets and beam from a recording of a ball."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import FitError
from hyperfit_ros.settings import Setting

if TYPE_CHECKING:
    from hyperfit_ros.calibration.intrinsics import Intrinsics
    from hyperfit_ros.sensors.lidar_model import LidarModel

TOPIC = Setting('topic', str, "The LIDAR's topic or folder, if the recording has several.")
EXPORT = Setting(
    'export',
    str,
    "Print the driver's calibration file with the offsets applied. It needs `--base`.",
    choices=('velodyne',),
)


@click.command('intrinsics', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@options.radius_option()
@options.option(TOPIC, 'T')
@options.origin_option
@click.option('--output', type=common.OUTPUT, metavar='FILE.yaml', help='Save the model.')
@options.option(EXPORT)
@click.option(
    '--base',
    type=common.INPUT,
    metavar='FACTORY.yaml',
    help="The driver's calibration file with which the clouds were made.",
)
@common.json_option
@common.plot_option
def command(
    source: Path,
    radius: Any,
    topic: str | None,
    origin: options.Numbers | None,
    output: Path | None,
    export: str | None,
    base: Path | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Learn a LIDAR's ring offsets and beam width from a ball that is carried across its rings."""
    if bool(export) != bool(base):
        raise click.UsageError('--export and --base go together')
    for path in filter(None, (source, base)):
        common.check_outputs(path, output, plot)

    from hyperfit_ros.calibration.intrinsics import calibrate_intrinsics
    from hyperfit_ros.io import velodyne
    from hyperfit_ros.io.recordings import read_clouds
    from hyperfit_ros.warmup import announcing

    factory = velodyne.read_base(base) if base else None
    named: dict[str, str] = {}

    def clouds() -> Iterator[Any]:
        for sensor, cloud in read_clouds(source, topic):
            named.update(topic=sensor, frame_id=cloud.frame_id)
            yield cloud

    with announcing(common.note):
        result = calibrate_intrinsics(clouds(), radius, origin or (0, 0, 0))
    model = result.model
    if not len(model.elevations):
        raise FitError(f'{named["topic"]} has no rings, so there are no offsets to learn')
    exported = velodyne.export(model, factory) if factory else None
    if factory and len(factory['lasers']) == velodyne.IGNORES_RANGES:
        common.note('Warning: with 128 lasers the driver applies the angles, but not the ranges')
    if output:
        model.save(output)
    if as_json:
        common.print_json({**named, **_document(result), 'export': exported})
    else:
        for line in (*_report(named['topic'], result), *([f'Wrote {output}'] if output else [])):
            click.echo(line, err=bool(exported))
        click.echo(exported or '', nl=False)
    if plot:
        _draw(plot, model)


def _document(result: Intrinsics) -> dict[str, Any]:
    from hyperfit_ros.io.lidar_file import as_document

    return {
        'clouds': result.clouds,
        'measured': result.measured,
        **as_document(result.model),
        'unvisited': result.model.unvisited,
        'held_out': result.held_out and result.held_out._asdict(),
        'warnings': result.model.warnings,
    }


def _report(topic: str, result: Intrinsics) -> Iterator[str]:
    model, check = result.model, result.held_out
    visited = model.visits > 0
    azimuth, elevation, length = (model.corrections[visited] ** 2).mean(axis=0) ** 0.5
    yield f'{topic}: {model.description}; a ball in {result.measured} of {result.clouds} clouds'
    yield (
        f'  ring offsets  range {1e3 * length:.1f} mm, azimuth {math.degrees(azimuth):.3f}°, '
        f'elevation {math.degrees(elevation):.3f}° (RMS)'
    )
    yield (
        f'  beam          acts as if {1e3 * model.beam_width:.0f} mrad wide; '
        f'a grazing range is {1e3 * model.incidence_bias:+.1f} mm off'
    )
    if check:
        yield (
            f'  held out      range residual {1e3 * check.before:.1f} mm before and '
            f'{1e3 * check.after:.1f} mm after, on {check.scans} scans'
        )
    else:
        yield '  held out      too few scans to check the model'
    yield f'  not visited   {_unvisited(model)}'


def _unvisited(model: LidarModel) -> str:
    """Name the runs of rings, counted from the lowest, that the ball has not crossed."""
    runs = []
    for _, run in groupby(enumerate(model.unvisited.tolist()), lambda pair: pair[1] - pair[0]):
        rings = [ring for _, ring in run]
        ends = sorted({rings[0], rings[-1]})
        angles = ' to '.join(f'{math.degrees(model.elevations[end]):.1f}°' for end in ends)
        runs.append(f'{"-".join(map(str, ends))} ({angles})')
    return f'rings {", ".join(runs)}' if runs else 'none'


def _draw(path: Path, model: LidarModel) -> None:
    """Draw each ring's three offsets with their 95% intervals."""
    elevations, visited = model.elevations * 180 / math.pi, model.visits > 0
    panels = [
        ('range offset (mm)', 2, -1e3),
        ('azimuth offset (°)', 0, 180 / math.pi),
        ('elevation offset (°)', 1, 180 / math.pi),
    ]
    with common.picture(path, (9, 6.5)) as figure:
        rows = figure.subplots(3, 1, sharex=True)
        for axes, (label, kind, unit) in zip(rows, panels, strict=True):
            values, bars = (
                unit * model.corrections[:, kind],
                abs(2 * unit) * model.deviations[:, kind],
            )
            axes.axhline(0, color='0.8', linewidth=0.8)
            for shown, color, name in (
                (visited, 'C0', 'learned'),
                (~visited, '0.7', 'not visited'),
            ):
                style = {'fmt': '.', 'color': color, 'label': name, 'elinewidth': 1}
                axes.errorbar(elevations[shown], values[shown], bars[shown], **style)
            axes.set(ylabel=label)
        rows[0].legend(ncol=2, fontsize=8)
        rows[-1].set(xlabel='elevation of the ring (°)')
        figure.suptitle(f'{model.description}, from {model.scans} scans; bars are 95% intervals')
