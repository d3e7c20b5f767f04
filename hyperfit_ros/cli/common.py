"""The files and output that the commands share. Importing this loads nothing heavy."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hyperfit_ros.errors import advice_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INPUT = click.Path(path_type=Path, readable=False)
"""Readers check the path themselves, since unreadable data is exit status 1 and not 2."""
OUTPUT = click.Path(path_type=Path, dir_okay=False, writable=True)

_PICTURE_SUFFIXES = ('.png', '.svg', '.pdf', '.jpg', '.jpeg')


class Command(click.Command):
    """A command whose `multiple` options take a varying number of values, and which names a
    library that it lacks.

    `--topics a b` is read as `--topics a --topics b`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        variadic = {param.opts[0]: param for param in self.params if param.multiple}
        spread: list[str] = []
        option = ''
        for word in args:
            is_number = _is_number(word)
            if word.startswith('-') and not is_number:
                option = word.partition('=')[0]
            elif option in variadic and spread[-1] != option:
                if is_number or (variadic[option].type is click.STRING and not _is_input(word)):
                    spread.append(option)
                else:
                    option = ''
            spread.append(word)
        return super().parse_args(ctx, spread)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            raise click.ClickException(f'this command {advice_for(error)}') from error


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _is_input(word: str) -> bool:
    """Whether a word after a list of topics or columns is the file or bag instead."""
    path = Path(word)
    parts = '*.mcap', '*.db3', '*.zstd', '*/*[0-9]*.*'  # the last is a folder of sensors' files
    return path.is_file() or any(any(path.glob(part)) for part in parts)


def _to_picture(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _PICTURE_SUFFIXES:
        raise click.BadParameter(f'the name must end in one of {", ".join(_PICTURE_SUFFIXES)}')
    return path


json_option = click.option('--json', 'as_json', is_flag=True, help='Print only JSON.')
plot_option = click.option(
    '--plot', type=OUTPUT, callback=_to_picture, metavar='FILE.png', help='Draw the result.'
)


def check_outputs(source: Path, *outputs: Path | None) -> None:
    """Refuse outputs that would overwrite the input, a part of an input bag, or each other."""
    paths = [output for output in outputs if output]
    source = source.parent if source.name == 'metadata.yaml' else source
    inputs = [source]
    if source.is_dir():
        from hyperfit_ros.io.bags import BAG_PARTS

        inputs = [path for pattern in BAG_PARTS for path in source.glob(pattern)]
    for path in paths:
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise click.UsageError(f'{path} is the input; choose another name for the output')
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError('two outputs have the same name')


def note(text: str) -> None:
    """Tell the user something on standard error, which keeps `--json` output clean."""
    click.echo(text, err=True)


def print_json(value: Any) -> None:
    """Print strict JSON. Arrays become lists, and numbers that are not finite become null."""
    text = json.dumps(value, default=lambda array: array.tolist())
    click.echo(json.dumps(json.loads(text, parse_constant=lambda _: None)))


@contextmanager
def picture(path: Path, size: tuple[float, float] = (11, 4)) -> Iterator[Figure]:
    """Give a figure to draw on, and save it afterwards. Needs no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, constrained_layout=True)
    yield figure
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def escaped(name: str) -> str:
    """Return a user's name in a form that Matplotlib does not read as mathematics."""
    return name.replace('$', r'\$')
