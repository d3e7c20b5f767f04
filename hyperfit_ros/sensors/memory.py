"""The package's only raw-memory code: read any strided array in a kernel, and copy records.

Numba compiles a kernel anew for each dtype, alignment and rank, and cannot read swapped bytes. A
`Strided` describes an array by integers instead, so one compiled kernel serves every driver. It
holds an address and no reference: keep the array alive while a kernel reads it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hyperfit_ros.jit import Array, Record, record, subkernel

STRIDED = record(address=int, row_step=int, column_step=int, axis_step=int, kind=int)
"""Where the entries of a (rows, columns) grid lie, in bytes. An address of zero is no array."""
Strided = tuple[int, int, int, int, int]
NO_ARRAY: Strided = (0, 0, 0, 0, 0)

_NATIVE = [np.dtype(code) for code in ('f4', 'f8', 'u4', 'u2', 'u1')]
_READABLE = _NATIVE + [dtype.newbyteorder() for dtype in _NATIVE[:2]]
KINDS = {dtype: kind for kind, dtype in enumerate(_READABLE)}
"""The dtypes that kernels read in place."""


def describe(array: Array, organised: bool) -> Strided:
    """Return the fields of STRIDED for an array whose dtype is in `KINDS`."""
    steps = array.strides + (0,) if organised else (0,) + array.strides + (0,)
    return array.__array_interface__['data'][0], steps[0], steps[1], steps[2], KINDS[array.dtype]


def _emit_load(builder: Any, address: Any, dtype: np.dtype) -> Any:
    """Emit an unaligned load of one `dtype` value, widened to a double."""
    word = ir.IntType(8 * dtype.itemsize)
    bits = builder.load(builder.inttoptr(address, word.as_pointer()), align=1)
    if not dtype.isnative:
        bits = builder.bswap(bits)
    if dtype.kind == 'u':
        return builder.uitofp(bits, ir.DoubleType())
    if dtype.itemsize == 8:
        return builder.bitcast(bits, ir.DoubleType())
    return builder.fpext(builder.bitcast(bits, ir.FloatType()), ir.DoubleType())


def _load(typing_context: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cases = [builder.append_basic_block() for _ in KINDS]
        done = builder.append_basic_block()
        switch = builder.switch(arguments[1], cases[0])
        values = []
        for (dtype, code), case in zip(KINDS.items(), cases, strict=True):
            switch.add_case(code, case)
            builder.position_at_end(case)
            values.append(_emit_load(builder, arguments[0], dtype))
            builder.branch(done)
        builder.position_at_end(done)
        result = builder.phi(ir.DoubleType())
        for value, case in zip(values, cases, strict=True):
            result.add_incoming(value, case)
        return result

    return types.float64(types.int64, types.int64), emit


def _copy(typing_context: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size = context.get_constant(types.intp, source.size)
        cgutils.raw_memmove(builder, arguments[1], arguments[0], size, 1)

    return (types.void(source, target), emit) if source == target else None


def _clear(typing_context: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, arguments[0], context.get_constant(types.intp, target.size), 0)

    return types.void(target), emit


load: Any = intrinsic(_load)
"""In a kernel, `load(address, kind)` is the number stored at an address, as a float64."""
copy: Any = intrinsic(_copy)
"""In a kernel, `copy(source, target)` copies one record to another of its type."""
clear: Any = intrinsic(_clear)
"""In a kernel, `clear(target)` fills a record with zeros."""


@subkernel
def value_at(array: Record, row: int, column: int) -> float:
    """Return an entry's first number. The caller keeps `row` and `column` within the grid."""
    return load(array.address + row * array.row_step + column * array.column_step, array.kind)


@subkernel
def vector_at(array: Record, row: int, column: int) -> tuple[float, float, float]:
    """Return an entry's three numbers, on the same terms."""
    address = array.address + row * array.row_step + column * array.column_step
    step, kind = array.axis_step, array.kind
    return load(address, kind), load(address + step, kind), load(address + 2 * step, kind)
