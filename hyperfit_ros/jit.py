"""The decorators that turn per-point loops into cached Numba kernels, and records for their state.

Kernels allocate nothing. Python hands them their memory as records and arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from hyperfit_ros.kernel_cache import keep_on_disk
from hyperfit_ros.kernel_compiler import (
    KernelCompiler,
    SubkernelCompiler,
    VectorisedCompiler,
    without_literals,
)

Array = np.ndarray
Record = Any
"""One element of a structured array. Kernels change it in place."""
Function = TypeVar('Function', bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Infinities and NaNs keep their meaning: they mark missing returns and open bounds.
    'fastmath': {'nsz', 'arcp', 'contract', 'reassoc'},
    'error_model': 'numpy',
    'no_cfunc_wrapper': True,
    '_nrt': False,  # no reference counting
}
_CALLEE_OPTIONS: dict[str, Any] = {**_OPTIONS, 'no_cpython_wrapper': True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in the user's cache."""
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    keep_on_disk(compiled)
    return cast(Function, without_literals(compiled))


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call. Python must not call it."""
    return _callee(function, SubkernelCompiler)


def vectorised(function: Function) -> Function:
    """Like `subkernel`, for a function whose loops are worth the code that vectorising adds."""
    return _callee(function, VectorisedCompiler)


def _callee(function: Function, compiler: type) -> Function:
    compiled = numba.njit(pipeline_class=compiler, **_CALLEE_OPTIONS)(function)
    return cast(Function, without_literals(compiled))


def record(**fields: Any) -> np.dtype:
    """Declare named state for kernels. A field is a type, another record, or (type, shape)."""
    return np.dtype(list(fields.items()), align=True)


def new(dtype: np.dtype) -> Record:
    """Return one record of zeros. Python reads its fields as items, and kernels as attributes."""
    return np.zeros(1, dtype)[0]
