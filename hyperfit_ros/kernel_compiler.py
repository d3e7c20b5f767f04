"""Numba's compiler, set up for kernels that are built from many small functions.

Left alone, Numba optimises a function again at each level of the calls above it, unrolls every
little loop, and compiles a callee anew for each constant that it is passed. Together that doubles
the first start's wait. None of this changes what a kernel computes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core.compiler import Compiler


class SubkernelCompiler(Compiler):
    """Marks a function with an LLVM attribute, and leaves it for a kernel to optimise."""

    attribute = 'optsize'

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        add, optimise = library.add_ir_module, library._optimize_final_module

        def add_marked(module: Any) -> None:
            for defined in module.functions:
                if defined.blocks and function.__name__ in defined.name:
                    defined.attributes.add(self.attribute)
            add(module)

        library.add_ir_module = add_marked
        library._optimize_final_module = lambda: self.optimise(library._final_module, optimise)
        self.state.library = library
        return super().compile_extra(function)

    def optimise(self, module: Any, optimise: Callable[[], None]) -> None:
        pass


class VectorisedCompiler(SubkernelCompiler):
    attribute = 'noinline'  # into a caller that is optimised for size


class KernelCompiler(SubkernelCompiler):
    def optimise(self, module: Any, optimise: Callable[[], None]) -> None:
        # Shared copies of its callees would resolve to those that were never optimised.
        for callee in (f for f in module.functions if f.linkage == Linkage.linkonce_odr):
            callee.linkage = Linkage.internal
        optimise()


def without_literals(dispatcher: Any) -> Any:
    """Make a function from `numba.njit` take constants as it takes variables."""
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, kws: resolve(
            [numba.types.unliteral(arg) for arg in args], kws
        )
    return dispatcher
