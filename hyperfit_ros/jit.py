"""The decorators that turn per-point loops into cached Numba kernels, and records for their state.

Kernels allocate nothing. Python hands them their memory as records and arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler import Compiler

from hyperfit_ros.kernel_cache import keep_on_disk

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


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in the user's cache."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    keep_on_disk(compiled)
    return cast(Function, _without_literals(compiled))


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call. Python must not call it."""
    compiled = numba.njit(no_cpython_wrapper=True, pipeline_class=_Unoptimised, **_OPTIONS)(
        function
    )
    return cast(Function, _without_literals(compiled))


class _Unoptimised(Compiler):
    """Leaves a subkernel for the kernel that calls it to optimise.

    Numba would optimise it once more at each level of the calls between, and take a third longer.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None
        self.state.library = library
        return super().compile_extra(function)


def _without_literals(dispatcher: Any) -> Any:
    """Keep Numba from compiling a function anew for each constant that another kernel passes it."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(
        [*map(numba.types.unliteral, args)], kws
    )
    return dispatcher


def record(**fields: Any) -> np.dtype:
    """Declare named state for kernels. A field is a type, another record, or (type, shape)."""
    return np.dtype(list(fields.items()), align=True)


def new(dtype: np.dtype) -> Record:
    """Return one record of zeros. Python reads its fields as items, and kernels as attributes."""
    return np.zeros(1, dtype)[0]
