"""`hyperfit track`: track targets through the clouds of a bag or a folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from hyperfit_ros.cli import common, options
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.limits import MAX_TARGETS
from hyperfit_ros.settings import Setting

TOPIC = Setting('topic', str, 'The topic of clouds or depth images, if there are several.')
FRAME = Setting(
    'frame',
    str,
    "The frame of the ROI and the results, from the bag's TF; by default the cloud's own.",
)
COUNT = Setting(
    'count',
    int,
    'How many targets have this size. Several are named ball1, ball2 and so on.',
    default=1,
    at_least=1,
    at_most=MAX_TARGETS,
)


@click.command('track', cls=common.Command)
@click.argument('source', type=common.INPUT, metavar='BAG|FOLDER')
@options.size_options
@options.option(TOPIC, 'T')
@options.option(FRAME, 'F')
@options.option(COUNT, 'N')
@options.roi_option('Report only centres between these corners.')
@options.origin_option
@click.option(
    '--output', type=common.OUTPUT, metavar='FILE.csv', help='Write one row for each measurement.'
)
@common.json_option
@common.plot_option
def command(
    source: Path,
    topic: str | None,
    frame: str | None,
    count: int,
    roi: options.Numbers | None,
    origin: options.Numbers | None,
    output: Path | None,
    as_json: bool,
    plot: Path | None,
    **sizes: Any,
) -> None:
    """Track a sphere or an ellipsoid through a ROS 1 or ROS 2 bag, or a folder of scans.

    Results are in `--frame` or else the cloud's own, at the times when the target was seen.
    """
    size = options.given_size(sizes)
    if not size:
        raise click.UsageError('give --radius, --semi-axes or --semi-axis-range')
    common.check_outputs(source, output, plot)

    from hyperfit_ros.cli.track_log import TrackLog
    from hyperfit_ros.io.frames import MissingTransform, read_frames
    from hyperfit_ros.io.recordings import read_clouds
    from hyperfit_ros.tracking import Box, Target, Tracker
    from hyperfit_ros.warmup import announcing

    stem = 'ball' if 'radius' in size else 'ellipsoid'
    names = [stem] if count == 1 else [f'{stem}{index + 1}' for index in range(count)]
    box = Box(roi[:3], roi[3:]) if roi else None
    tracker = Tracker([Target(name, roi=box, **size) for name in names])
    log, tree, uncovered = TrackLog(names), read_frames(source), []
    with announcing(common.note):
        for sensor, cloud in read_clouds(source, topic):
            topic, own_frame = sensor, cloud.frame_id
            try:
                tracks = tracker.update(
                    cloud.points,
                    cloud.stamp,
                    times=cloud.times,
                    rings=cloud.rings,
                    sensor_pose=tree.path(frame, own_frame) if frame else None,
                    origin=origin or (0, 0, 0),
                )
            except MissingTransform as error:
                uncovered.append(str(error))
            else:
                log.add(tracks)
    if uncovered and not log.clouds:
        raise InputError(f'TF covers none of the clouds: {uncovered[0]}')
    if not any(log.rows.values()):
        raise FitError(f'nothing to track on {topic}: {log.summary(names[0])}')
    if uncovered:
        common.note(f'Warning: {len(uncovered):,} clouds were left out: {uncovered[0]}')
    if not frame and (fixed := tree.moved_in(own_frame)):
        common.note(
            f"Warning: the results are in '{own_frame}', which moves against '{fixed}'; "
            f'give --frame {fixed} for positions and velocities there'
        )
    frame = frame or own_frame
    for warning in log.warnings():
        common.note(f'Warning: {warning}')

    if output:
        log.write_csv(output)
    if as_json:
        tracks_by_name = {name: log.arrays(name) for name in names}
        common.print_json(
            {
                'topic': topic,
                'frame_id': frame,
                'clouds': log.clouds,
                'tracks': tracks_by_name,
            }
        )
    else:
        click.echo(f'{topic} in frame {frame!r}')
        for name in names:
            click.echo(f'  {log.summary(name)}')
        click.echo(f'Wrote {output}' if output else 'Add --output tracks.csv for the positions.')
    if plot:
        from hyperfit_ros.cli.plots import draw_tracks

        draw_tracks(plot, {name: log.arrays(name) for name in names if log.rows[name]})
