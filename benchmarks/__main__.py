"""Run the benchmarks: every module of this package that defines `run(quick)`."""

from __future__ import annotations

import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob('*.py') if '\ndef run(' in path.read_text()
)


@click.command(epilog=f'Benchmarks: {", ".join(NAMES)}.')
@click.argument('names', nargs=-1, type=click.Choice(NAMES), metavar='[NAME]...')
@click.option('--quick', is_flag=True, help='Few runs, and no figures: only shows that it works.')
def main(names: tuple[str, ...], quick: bool) -> None:
    """Print the named benchmarks, or all of them, as Markdown."""
    libraries = ', '.join(f'{name} {version(name)}' for name in ('numpy', 'scipy', 'numba'))
    print(f'{platform.machine()}, Python {platform.python_version()}, {libraries}')
    for name in names or NAMES:
        print(f'\n## {name}', flush=True)
        import_module(f'benchmarks.{name}').run(quick)


main(prog_name='python -m benchmarks')
