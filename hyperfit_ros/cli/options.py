"""The options with which `fit`, `find` and `track` describe a target and its surroundings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import click

from hyperfit_ros.cli.common import radius_option

Numbers = tuple[float, ...]


def _numbers(
    name: str, metavar: str, valid: Callable[[Numbers], bool], expected: str, meaning: str
) -> Callable[[Any], Any]:
    def check(ctx: click.Context, param: click.Parameter, value: Numbers | None) -> Numbers | None:
        if value and not valid(value):
            raise click.BadParameter(f'expected {expected}')
        return value or None

    count = len(metavar.split())
    return click.option(
        name, type=float, nargs=count, metavar=metavar, callback=check, help=meaning
    )


def _to_columns(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> Any:
    if len(names) not in (0, 2, 3) or len(set(names)) < len(names):
        raise click.BadParameter('expected three different columns, or two for points in a plane')
    return names


origin_option = _numbers(
    '--origin',
    'X Y Z',
    lambda values: all(map(math.isfinite, values)),
    'three finite numbers',
    "The sensor's position among the points.",
)
roi_option = _numbers(
    '--roi',
    'X0 Y0 Z0 X1 Y1 Z1',
    lambda values: all(low < high for low, high in zip(values[:3], values[3:], strict=True)),
    'the lower corner, then the upper one',
    'Look only in the box between these corners.',
)
_semi_axes_option = _numbers(
    '--semi-axes',
    'A B C',
    lambda values: all(0 < value < math.inf for value in values),
    'three positive lengths',
    "An ellipsoid's known semi-axes in metres.",
)
_semi_axis_range_option = _numbers(
    '--semi-axis-range',
    'MIN MAX',
    lambda values: 0 < values[0] < values[1] < math.inf,
    'two positive lengths, the lesser first',
    "Bounds on each of an ellipsoid's estimated semi-axes.",
)
columns_option = click.option(
    '--columns',
    multiple=True,
    metavar='X Y Z',
    callback=_to_columns,
    help="A text file's coordinate columns, by name or by number from 1.",
)


def size_options(function: Callable) -> Callable:
    """Add `radius`, `semi_axes` and `semi_axis_range`; `given_size` picks the one in use."""
    return radius_option(required=False)(_semi_axes_option(_semi_axis_range_option(function)))


def given_size(sizes: dict[str, Any]) -> dict[str, Any]:
    """The one size that was given, if any, as a keyword argument of a fit or a target."""
    given = {name: value for name, value in sizes.items() if value is not None}
    if len(given) > 1:
        raise click.UsageError('give only one of --radius, --semi-axes and --semi-axis-range')
    return given
