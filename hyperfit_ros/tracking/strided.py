"""Read any strided, unaligned or byte-swapped array inside a kernel, without a copy.

Numba compiles a kernel anew for each dtype, alignment and rank, and cannot read swapped bytes.
A `Layout` is a plain tuple of integers instead, so one compiled kernel serves every driver.
It holds an address and no reference: keep the array alive while a kernel uses its layout.
"""

from __future__ import annotations

from ctypes import c_size_t
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hyperfit_ros.jit import subkernel
from hyperfit_ros.limits import MAX_CLOUD_POINTS

Layout = tuple[int, int, int, int, int, int, int]
ADDRESS, ROWS, COLUMNS, ROW_STEP, COLUMN_STEP, AXIS_STEP, KIND = range(7)

_HEADER = object.__basicsize__
_NATIVE = [np.dtype(code) for code in ('f4', 'f8', 'u4')]
KINDS = {dtype: kind for kind, dtype in enumerate(_NATIVE + [d.newbyteorder() for d in _NATIVE])}
"""The dtypes that kernels read in place."""


def as_cloud(points: Any) -> np.ndarray:
    """Return `points` as an (n, 3) or (rows, columns, 3) array that has a layout.

    Only lists and unusual dtypes are copied.
    """
    cloud = np.asarray(points)
    if cloud.size > 3 * MAX_CLOUD_POINTS:
        raise ValueError(
            f'the cloud has {cloud.size // 3:,} points; the limit is {MAX_CLOUD_POINTS:,}'
        )
    if cloud.shape == (0,):
        return np.empty((0, 3))
    if cloud.ndim not in (2, 3) or cloud.shape[-1] != 3:
        raise ValueError(
            f'expected points of shape (n, 3) or (rows, columns, 3), got {cloud.shape}'
        )
    if cloud.dtype in KINDS:
        return cloud
    if cloud.dtype.kind not in 'fiu':
        raise ValueError(f'expected points that are real numbers, got dtype {cloud.dtype}')
    return cloud.astype(np.float64)


def layout_of(array: np.ndarray) -> Layout:
    """Describe an (n, 3) or (rows, columns, 3) array with a dtype in `KINDS`; (n, 3) is one row."""
    # This is PyArray_DATA, which NumPy's ABI fixes. `array.ctypes.data` takes ten times as long.
    address, kind = c_size_t.from_address(id(array) + _HEADER).value, KINDS[array.dtype]
    shape, steps = array.shape, array.strides
    if len(shape) == 2:
        return address, 1, shape[0], 0, steps[0], steps[1], kind
    return address, shape[0], shape[1], steps[0], steps[1], steps[2], kind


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


load: Any = intrinsic(_load)
"""In a kernel, `load(address, kind)` is the number stored at an address, as a float64."""


@subkernel
def value_at(layout: Layout, row: int, column: int) -> float:
    """Return an entry's first number. The caller keeps `row` and `column` within the layout."""
    address = layout[ADDRESS] + row * layout[ROW_STEP] + column * layout[COLUMN_STEP]
    return load(address, layout[KIND])


@subkernel
def point_at(layout: Layout, row: int, column: int) -> tuple[float, float, float]:
    """Return x, y and z of one point, on the same terms."""
    address = layout[ADDRESS] + row * layout[ROW_STEP] + column * layout[COLUMN_STEP]
    step, kind = layout[AXIS_STEP], layout[KIND]
    return load(address, kind), load(address + step, kind), load(address + 2 * step, kind)
