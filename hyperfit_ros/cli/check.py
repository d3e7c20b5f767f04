"""`hyperfit check`: does a rig's calibration still hold?"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.cli.rig_input import TOPICS, choose_sensors, record_ball
from hyperfit_ros.errors import InputError
from hyperfit_ros.settings import NOMINAL_RADIUS

if TYPE_CHECKING:
    from hyperfit_ros.calibration.extrinsics import Extrinsics

MOVED, UNKNOWN = 3, 1
"""Exit statuses."""


@click.command('check', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@options.radius_option(NOMINAL_RADIUS)
@click.option(
    '--against',
    type=common.INPUT,
    metavar='FILE.yaml',
    help="The calibration to check; by default the bag's TF.",
)
@options.option(TOPICS, 'REFERENCE OTHER...')
@common.json_option
@common.plot_option
def command(
    source: Path,
    radius: float | tuple[float, float],
    against: Path | None,
    topics: tuple[str, ...],
    as_json: bool,
    plot: Path | None,
) -> None:
    """Tell from a short run with the ball whether any sensor has moved.

    Exit status: 0 if the calibration holds, 3 if a sensor has moved, 1 if the run cannot tell.
    """
    from hyperfit_ros.calibration.extrinsics import check
    from hyperfit_ros.io import extrinsics_file
    from hyperfit_ros.io.frames import FrameTree, read_frames
    from hyperfit_ros.io.recordings import open_recording
    from hyperfit_ros.warmup import announcing

    common.check_outputs(source, plot)
    saved = extrinsics_file.load(against) if against else None
    with open_recording(source) as recording:
        tree = FrameTree() if saved else read_frames(source)
        if not (saved or tree.edges):
            raise InputError(f'{source} has no TF to check; name a calibration with --against')
        names = choose_sensors(recording, topics)
        if saved and not topics:
            names = _as_saved(names, saved)
        with announcing(common.note):
            result = record_ball(recording, names, radius, are_named=bool(topics)).solve()
    record = check.saved_record(saved, result.reference) if saved else check.tree_record(tree.pose)
    verdicts = check.check_extrinsics(result, record)
    if saved and not topics:
        verdicts |= check.absent(saved, result)

    for warning in result.warnings:
        common.note(f'Warning: {warning}')
    if as_json:
        common.print_json({name: verdict._asdict() for name, verdict in verdicts.items()})
    else:
        click.echo(f'Against {result.reference}:')
        for name, verdict in verdicts.items():
            click.echo(f'  {name}: {verdict.verdict}: {verdict.reason}')
    if plot:
        from hyperfit_ros.cli.extrinsics_plot import draw

        with common.picture(plot) as figure:
            draw(figure, result)
    found = {verdict.verdict for verdict in verdicts.values()}
    raise SystemExit(MOVED if 'moved' in found else UNKNOWN if 'unknown' in found else 0)


def _as_saved(names: dict[str, str], saved: Extrinsics) -> dict[str, str]:
    """Keep to the file's sensors, in its order, if the recording names them all alike."""
    topics = {name.strip('/'): name for name in names}
    wanted = [name.strip('/') for name in (saved.reference, *saved.poses)]
    return {topics[n]: topics[n] for n in wanted} if set(wanted) <= set(topics) else names
