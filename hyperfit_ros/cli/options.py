"""Command-line options made from `Setting`s, and those that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from hyperfit_ros import settings
from hyperfit_ros.settings import ANY_LENGTH, Setting

Numbers = tuple[float, ...]
Decorator = Callable[[Any], Any]


def option(
    setting: Setting, metavar: str | None = None, check: Callable[[Any], Any] | None = None
) -> Decorator:
    """Return the option `--name` for a setting, which gives its type, range, default and help.

    A list reaches the command as a tuple. `check` sees each value that is not None, and returns
    the one to use or raises ValueError. A list of any length needs `cls=common.Command`.
    """
    flag = '--' + setting.name.replace('_', '-')
    if setting.kind is bool:
        return click.option(flag, is_flag=True, help=setting.meaning)

    def read(given: Any) -> Any:
        value = _parse(setting, given)
        return check(value) if check and value is not None else value

    choice = click.Choice(setting.choices, case_sensitive=False)
    return click.option(
        flag,
        type=choice if setting.choices else setting.kind,
        nargs=max(setting.length or 1, 1),
        multiple=setting.length == ANY_LENGTH,
        metavar=metavar or '|'.join(setting.choices) or None,
        callback=_callback(read),
        help=_help(setting),
    )


def radius_option(radius: Setting = settings.RADIUS, required: bool = True) -> Decorator:
    """Return `--radius R [RMAX]`: one number is `radius`, and two are the radius range."""

    def read(given: Numbers) -> float | Numbers | None:
        if len(given) == 1:
            return _parse(radius, given[0])
        if len(given) > 2:
            raise ValueError('expected a radius, or the least and the greatest')
        return _parse(settings.RADIUS_RANGE, given)

    return click.option(
        '--radius',
        type=float,
        multiple=True,
        required=required,
        callback=_callback(read),
        metavar='R [RMAX]',
        help=f'{_help(radius)} With RMAX: {settings.RADIUS_RANGE.meaning.lower()}',
    )


def _parse(setting: Setting, given: Any) -> Any:
    try:
        value = setting.parse(given)
    except ValueError:
        raise ValueError(f'expected {setting.expected}') from None
    return tuple(value) if isinstance(value, list) else value


def _callback(read: Callable[[Any], Any]) -> Callable[..., Any]:
    def callback(ctx: click.Context, param: click.Parameter, given: Any) -> Any:
        try:
            return read(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _help(setting: Setting) -> str:
    if setting.kind is str:
        return setting.meaning
    default = '' if setting.default is None else f'; by default {setting.default}'
    return f'{setting.meaning} Takes {setting.expected}{default}.'


def _ordered_corners(roi: Numbers) -> Numbers:
    if not all(low < high for low, high in zip(roi[:3], roi[3:], strict=True)):
        raise ValueError('expected the lower corner, then the upper one')
    return roi


def _distinct_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) not in (0, 2, 3) or len(set(names)) < len(names):
        raise ValueError('expected two or three different columns')
    return names


def roi_option(meaning: str) -> Decorator:
    """Return `--roi`, which holds the tracker's `roi.min` and then its `roi.max`."""
    both_corners = replace(settings.ROI_MIN, name='roi', length=6, meaning=meaning)
    return option(both_corners, 'X0 Y0 Z0 X1 Y1 Z1', _ordered_corners)


ORIGIN = Setting('origin', float, "The sensor's position among the points.", unit='m', length=3)
COLUMNS = Setting(
    'columns',
    str,
    'The columns of a text file that hold x, y and z, by name or by number from 1.',
    default=(),
    length=ANY_LENGTH,
)
origin_option = option(ORIGIN, 'X Y Z')
columns_option = option(COLUMNS, 'X Y [Z]', _distinct_columns)


def size_options(function: Callable) -> Callable:
    """Add `radius`, `semi_axes` and `semi_axis_range`; `given_size` picks the one in use."""
    function = option(settings.SEMI_AXIS_RANGE, 'MIN MAX')(function)
    function = option(settings.SEMI_AXES, 'A B C')(function)
    return radius_option(required=False)(function)


def given_size(sizes: dict[str, Any]) -> dict[str, Any]:
    """The one size that was given, if any, as a keyword argument of a fit or a target."""
    given = {name: value for name, value in sizes.items() if value is not None}
    if len(given) > 1:
        raise click.UsageError('give only one of --radius, --semi-axes and --semi-axis-range')
    return given
