"""The `hyperfit` command: finds each subcommand and turns refusals into exit status 1."""

from __future__ import annotations

import atexit
import gc
import logging
from importlib import import_module
from typing import Any

import click

from hyperfit_ros import __version__
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.interrupts import handling_ctrl_c

COMMANDS = (
    'demo',
    'fit',
    'find',
    'track',
    'intrinsics',
    'mag',
    'extrinsics',
    'check',
    'register',
    'locate',
)
"""Each is the `command` of the module of that name, which imports NumPy only when it runs."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f'hyperfit_ros.cli.{cmd_name}').command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with handling_ctrl_c():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except (FitError, InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f'Warning: {record.getMessage()}', err=True)


_WARNINGS = _Warnings(logging.WARNING)


@click.group(cls=_Commands, context_settings={'help_option_names': ['-h', '--help']})
@click.version_option(__version__, prog_name='hyperfit')
def main() -> None:
    """Fit, find and track spheres and ellipsoids, and calibrate sensors with them.

    Exit status: 0 for a result, 1 for refused or unreadable data, 2 for a wrong call.
    """
    logging.getLogger('hyperfit_ros').addHandler(_WARNINGS)
    # The libraries' objects live to the end. Searching them for garbage, while they are imported
    # and again at exit, would take a third of a short run.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
