"""Checks before a file is read, and writes that happen whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hyperfit_ros.errors import InputError, advice_for
from hyperfit_ros.limits import MAX_FILE_BYTES


def check_readable(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    """Raise InputError unless `path` is a readable file of 1 to `limit` bytes."""
    if not path.is_file():
        raise InputError(f'{path} is not a file' if path.exists() else f'{path} does not exist')
    if not os.access(path, os.R_OK):
        raise InputError(f'no permission to read {path}')
    size = path.stat().st_size
    if size == 0:
        raise InputError(f'{path} is empty')
    if size > limit:
        raise InputError(f'{path} has {size:,} bytes; the limit is {limit:,}')


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Turn what a format's library raises on a file, or its absence, into an InputError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            yield
    except ModuleNotFoundError as error:
        raise InputError(f'reading {path} {advice_for(error)}') from error
    except Exception as error:  # on damaged bytes the libraries raise whatever they run into
        cause = ' '.join(str(error).split())[:200] or type(error).__name__
        raise InputError(f'cannot read {path} as {kind}: {cause}') from error


@contextmanager
def replacing(path: str | Path) -> Iterator[TextIO]:
    """Open a text file that takes the place of `path` only if the block ends without error."""
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
        with path.open('w', encoding='utf-8', newline='') as file:
            yield file
        return
    path = path.resolve()  # write through a symbolic link
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f'.{path.name}.{uuid.uuid4().hex[:8]}.tmp')
    try:
        with draft.open('x', encoding='utf-8', newline='') as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
