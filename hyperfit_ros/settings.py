"""Settings, each declared once with its unit, range and meaning.

That declaration feeds the ROS parameter, the launch argument, the command-line option and the
docs. This module holds the settings that several nodes or commands share.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

ANY_LENGTH = -1
_NOUNS = {float: 'number', int: 'whole number', bool: 'true or false', str: 'text'}


@dataclass(frozen=True)
class Setting:
    """One value that a user can set. A default of None means that it may stay unset."""

    name: str
    kind: type
    meaning: str
    default: Any = None
    unit: str = ''
    length: int | None = None
    """None for one value, else the length of a list, or ANY_LENGTH."""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    may_be_infinite: bool = False
    ascending: bool = False
    """Whether no number of the list may be less than the one before."""
    choices: tuple[str, ...] = ()
    live: bool = False
    """Whether it can change while the node runs."""
    group: str = ''
    """Settings of one group are alternatives: setting one clears the others."""

    def under(self, prefix: str) -> Setting:
        """Return the same setting as `prefix.name`."""
        return replace(self, name=f'{prefix}.{self.name}', group=self.group and prefix + self.group)

    @property
    def expected(self) -> str:
        """Say which values are allowed, such as '3 numbers > 0, in m'."""
        if self.choices:
            return 'one of ' + ', '.join(self.choices)
        noun = _NOUNS[self.kind]
        if self.length == ANY_LENGTH:
            noun = 'a list of names' if self.kind is str else f'a list of {noun}s'
        elif self.length:
            noun = f'{self.length} {"ascending " * self.ascending}{noun}s'
        elif self.kind in (float, int):
            noun = f'a {noun}'
        limits = {'>': self.above, '≥': self.at_least, '≤': self.at_most}
        bounds = ' and'.join(f' {sign} {at:g}' for sign, at in limits.items() if at is not None)
        return noun + bounds + (f', in {self.unit}' if self.unit else '')

    def parse(self, value: Any) -> Any:
        """Return a typed or written value as this setting's type; an empty one is the default."""
        if value is None or (hasattr(value, '__len__') and len(value) == 0):
            return self.default
        try:
            if self.length is None:
                return self._parse_item(value)
            if isinstance(value, str):
                value = re.findall(r"""[^\s,\[\]'"]+""", value)
            items = [self._parse_item(item) for item in value]
            if items and self.length not in (ANY_LENGTH, len(items)):
                raise ValueError
            if self.ascending and items != sorted(items):
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            shown = list(value) if hasattr(value, 'tolist') else value
            raise ValueError(f'{self.name} must be {self.expected}; got {shown!r}') from None
        return items or self.default

    def _parse_item(self, value: Any) -> Any:
        if self.kind is bool:
            return bool(('false', 'true').index(str(value).lower()))
        if self.kind is str:
            if not isinstance(value, str) or (self.choices and value not in self.choices):
                raise ValueError
            return value
        number = float(value)
        if (
            isinstance(value, bool)
            or math.isnan(number)
            or (math.isinf(number) and not self.may_be_infinite)
            or number != self.kind(number)
            or (self.above is not None and number <= self.above)
            or (self.at_least is not None and number < self.at_least)
            or (self.at_most is not None and number > self.at_most)
        ):
            raise ValueError
        return self.kind(number)


def markdown_table(settings: Iterable[Setting]) -> str:
    """Return the reference page's table of these settings."""
    lines = ['| Parameter | Value | Default | Live | Meaning |', '|---|---|---|---|---|']
    for setting in settings:
        shown = str(setting.default).replace("'", '')
        shown = shown.lower() if setting.kind is bool else shown
        default = 'unset' if setting.default in (None, '', []) else f'`{shown}`'
        live = 'yes' if setting.live else 'no'
        lines.append(
            f'| `{setting.name}` | {setting.expected} | {default} | {live} | {setting.meaning} |'
        )
    return '\n'.join(lines)


def _size(name: str, meaning: str, length: int | None = None) -> Setting:
    return Setting(name, float, meaning, unit='m', length=length, above=0, live=True, group='size')


def _bounds(name: str, meaning: str) -> Setting:
    return replace(_size(name, meaning, 2), ascending=True)


def _corner(name: str, side: str) -> Setting:
    meaning = (
        f"{side} corner of the box that the target's centre must lie in. Unset, it is at infinity."
    )
    return Setting(name, float, meaning, unit='m', length=3, may_be_infinite=True, live=True)


RADIUS = _size('radius', 'Known radius of a sphere.')
RADIUS_RANGE = _bounds('radius_range', 'Least and greatest radius of a sphere of unknown size.')
SEMI_AXES = _size('semi_axes', 'Known semi-axes of an ellipsoid.', 3)
SEMI_AXIS_RANGE = _bounds(
    'semi_axis_range', 'Least and greatest semi-axis of an ellipsoid of unknown size.'
)
ROI_MIN, ROI_MAX = _corner('roi.min', 'Lower'), _corner('roi.max', 'Upper')
NOMINAL_RADIUS = replace(
    RADIUS, meaning='Nominal radius of the ball, which is then measured.', live=False
)
CALIBRATION_TOPICS = Setting(
    'topics', str, 'Two or more topics; the first is the reference.', length=ANY_LENGTH
)
FIELD_STRENGTH = Setting(
    'field_strength',
    float,
    "The Earth's total field on site, to which new calibrations are scaled; if unset, the "
    "sensor's mean gain is kept.",
    unit='T',
    above=0,
)
RELIABILITY = Setting(
    'reliability',
    str,
    'Reliability of the subscriptions; `auto` matches the publisher.',
    default='auto',
    choices=('auto', 'reliable', 'best_effort'),
)
