"""The decorators that turn per-point loops into cached Numba kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hyperfit_ros.kernel_cache import keep_on_disk

Function = TypeVar('Function', bound=Callable[..., Any])

# Infinities and NaNs keep their meaning: they mark missing returns and open bounds.
_FASTMATH = {'nsz', 'arcp', 'contract', 'reassoc'}
_OPTIONS: dict[str, Any] = {'fastmath': _FASTMATH, 'error_model': 'numpy', 'no_cfunc_wrapper': True}
_SUBKERNEL_OPTIONS: dict[str, Any] = {**_OPTIONS, 'no_cpython_wrapper': True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in the user's cache."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    keep_on_disk(compiled)
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call. Python must not call it."""
    return cast(Function, numba.njit(**_SUBKERNEL_OPTIONS)(function))
