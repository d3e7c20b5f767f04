"""The decorators that turn per-point loops into cached Numba kernels."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar('Function', bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
# Infinities and NaNs keep their meaning: they mark missing returns and open bounds.
_FASTMATH = {'nsz', 'arcp', 'contract', 'reassoc'}
_OPTIONS: dict[str, Any] = {'fastmath': _FASTMATH, 'error_model': 'numpy', 'no_cfunc_wrapper': True}
_SUBKERNEL_OPTIONS: dict[str, Any] = {**_OPTIONS, 'no_cpython_wrapper': True}
_CONFIG: Any = numba.config  # its entries are made at import, so no type checker sees them


@cache
def _cache_folder(subpackage: str) -> str:
    """Name a cache folder after all the source that a subpackage's kernels are built from.

    Numba alone watches only a kernel's own file, and would keep stale copies of its callees.
    """
    digest = hashlib.sha256(repr(_CONFIG.BOUNDSCHECK).encode())
    digest.update(Path(__file__).read_bytes())
    for folder in sorted({'fitting', subpackage}):
        for path in sorted((_PACKAGE / folder).rglob('*.py')):
            source = path.read_bytes()
            if b'hyperfit_ros.jit import' in source:
                digest.update(source)
    home = os.environ.get('NUMBA_CACHE_DIR') or os.environ.get('XDG_CACHE_HOME') or '~/.cache'
    return os.path.join(os.path.expanduser(home), 'hyperfit_ros', digest.hexdigest()[:16])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in the user's cache."""
    before = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = _cache_folder(function.__module__.split('.')[1])
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable, so compile on every start
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    finally:
        _CONFIG.CACHE_DIR = before


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call. Python must not call it."""
    return cast(Function, numba.njit(**_SUBKERNEL_OPTIONS)(function))
