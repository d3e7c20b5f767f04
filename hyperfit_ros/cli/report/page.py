"""The report's HTML. Every piece of text passes through `_tag`, which escapes it."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure

from hyperfit_ros import __version__
from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.cli.report import figures
from hyperfit_ros.cli.report.snapshots import Snapshot, take_snapshots
from hyperfit_ros.io.files import replacing
from hyperfit_ros.io.recordings import Recording

_POINTS = 'The points of {}, from red (near) to blue (far), with those hidden from the camera. '
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em;
       color: #1d2127; background: white; overflow-wrap: anywhere; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #d5d9de; }
h3 { margin-bottom: 0.3em; }
img { max-width: 100%; }
figure { margin: 1em 0; }
figcaption, footer { color: #59616b; }
pre { background: #f3f5f7; padding: 0.7em; margin: 0; white-space: pre-wrap; font-size: 13px; }
table { border-collapse: collapse; }
th, td { padding: 0.3em 1.2em 0.3em 0; text-align: left; border-bottom: 1px solid #e6e9ec; }
.warning, .advice { padding: 0.5em 0.8em; margin: 0.4em 0; border-left: 4px solid; }
.warning { background: #fff6e0; border-color: #e0a010; }
.advice { background: #e9f3ff; border-color: #3b82d6; }
"""


def write_report(
    path: Path, result: Extrinsics, recording: Recording, names: Mapping[str, str]
) -> None:
    """Write the page. `names` maps the recording's topics to the result's sensors."""
    snapshots = take_snapshots(result, recording, names)
    title = f'Calibration of {recording.path.resolve().name}'
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'{_tag("title", title)}<style>{_STYLE}</style></head><body>',
        _tag('h1', title),
        *_verdict(result),
        *_poses(result),
        *_held_out(result),
        *_views(result, snapshots),
        _tag('h2', 'Sensor check'),
        _table(
            ['Sensor', 'What the run shows'], [(n, c.describe()) for n, c in result.checks.items()]
        ),
        f'<p></p>{_tag("footer", f"Written by hyperfit_ros {__version__}")}</body></html>\n',
    ]
    with replacing(path) as file:
        file.write('\n'.join(parts))


def _verdict(result: Extrinsics) -> Iterator[str]:
    count = len(result.checks)
    yield _tag(
        'p',
        f'{count} of {count + len(result.unplaced)} sensors are placed in the frame of '
        f'{result.reference}, from a ball of radius {1e3 * result.radius:.1f} mm.',
    )
    for name, reason in result.unplaced.items():
        yield _tag('p', f'{name} could not be placed: {reason}', 'warning')
    yield from (_tag('p', f'Warning: {warning}', 'warning') for warning in result.warnings)
    if result.guidance:
        yield _tag('p', f'To improve it, {result.guidance.text}.', 'advice')


def _poses(result: Extrinsics) -> Iterator[str]:
    yield _tag('h2', 'Poses')
    for name, pose in result.poses.items():
        yield _tag('h3', name)
        lines = [*pose.describe(), '', pose.static_transform_publisher, pose.urdf_origin]
        yield _tag('pre', '\n'.join(lines))


def _held_out(result: Extrinsics) -> Iterator[str]:
    yield _tag('h2', 'Held-out residuals')
    yield _tag(
        'p',
        'Each tenth of the run is checked with a calibration made without it. A cell is the RMS '
        "distance of the row's ball from the column's, and for a camera also in its picture.",
    )
    rows = [
        [
            name,
            *(check.held_out[k].describe() if k in check.held_out else '' for k in result.checks),
        ]
        for name, check in result.checks.items()
    ]
    yield _table(['', *result.checks], rows)
    yield _figure(
        figures.residuals(result),
        'Each sensor against the path that all others give. A step or a trend means that something '
        'moved, or that its intrinsics are off.',
    )


def _views(result: Extrinsics, snapshots: Mapping[str, Snapshot]) -> Iterator[str]:
    for name, snapshot in snapshots.items():
        if snapshot.picture is None:
            continue
        yield _tag('h2', f'Picture of {name}')
        for source in [*snapshot.clouds] or ['']:
            points = _POINTS.format(source) if source else ''
            caption = f'{points}The dashed line is where the calibration expects the outline.'
            yield _figure(figures.overlay(result, name, snapshot, source), caption, 'jpeg')
    if (merged := snapshots.get(result.reference)) and merged.clouds:
        yield _tag('h2', 'Merged clouds')
        caption = 'One cloud of each range sensor. Walls and the floor should coincide.'
        yield _figure(figures.merged_clouds(result, merged), caption)
    yield _tag('h2', "The ball's path")
    yield _figure(figures.path(result), 'Where each sensor saw the ball. Arrows point forward.')


def _tag(name: str, text: str, style: str = '') -> str:
    attribute = f' class="{style}"' if style else ''
    return f'<{name}{attribute}>{escape(text)}</{name}>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [''.join(_tag('th', cell) for cell in header)]
    lines += [_tag('th', first) + ''.join(_tag('td', c) for c in cells) for first, *cells in rows]
    return '<table>' + ''.join(f'<tr>{line}</tr>' for line in lines) + '</table>'


def _figure(figure: Figure, caption: str, form: str = 'png') -> str:
    data = BytesIO()
    options = (
        {'pil_kwargs': {'quality': 90}} if form == 'jpeg' else {'metadata': {'Software': None}}
    )
    figure.savefig(data, format=form, dpi=120, **options)  # type: ignore[arg-type]
    source = f'data:image/{form};base64,{b64encode(data.getvalue()).decode()}'
    image = f'<img alt="{escape(caption)}" src="{source}">'
    return f'<figure>{image}{_tag("figcaption", caption)}</figure>'
