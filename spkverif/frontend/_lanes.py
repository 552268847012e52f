"""A numba value that holds 16 floats, so that a kernel works on 16 frames at once.

numba does not vectorise FFT butterflies or short fixed loops by itself. `Lanes` is LLVM's
``<16 x float>``, which LLVM maps to whatever SIMD unit the machine has. It takes ``+ - * /`` and
``<`` (giving 1 or 0), with scalars on either side. A *tile* is a flat float32 array read as rows
of 16. Nothing here checks bounds.

numba's disk cache watches only the file that defines a kernel: after changing this file or
`_fft.py`, delete ``__pycache__``.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16

# Type checkers would count the typing context among an intrinsic's arguments.
intrinsic: Any = numba.extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FLAGS = ("contract", "nsz")


def helper(function: Callable) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(error_model="numpy", forceinline=True)(function)


def read_only(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Give a contiguous read-only view, so that all inputs share one compiled signature."""
    view: np.ndarray = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def new_tile(n_rows: int) -> np.ndarray:
    """Allocate a zeroed tile whose rows do not straddle cache lines."""
    memory = np.zeros((n_rows + 1) * LANES, np.float32)
    first = -(memory.ctypes.data // 4) % LANES
    return memory[first : first + n_rows * LANES]


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _instruction(result: Any, emit: Callable, *operand_types: Any) -> tuple:
    """Pair a signature with code that calls `emit`, scalars being spread over all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != _lanes:
                scalar = context.cast(builder, value, kind, types.float32)
                value = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
                value = builder.shuffle_vector(value, value, _INTEGERS(None))
            operands.append(value)
        return emit(builder, *operands)

    return result(*operand_types), generate


def _define_operator(emit: Callable, *operators: Callable) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> tuple:
        return _instruction(_lanes, emit, a, b)

    def choose(a: Any, b: Any) -> Callable | None:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if _lanes in (a, b) else None

    for symbol in operators:
        overload(symbol)(choose)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


_define_operator(lambda code, a, b: code.fadd(a, b, flags=_FLAGS), operator.add, operator.iadd)
_define_operator(lambda code, a, b: code.fsub(a, b, flags=_FLAGS), operator.sub, operator.isub)
_define_operator(lambda code, a, b: code.fmul(a, b, flags=_FLAGS), operator.mul, operator.imul)
_define_operator(lambda code, a, b: code.fdiv(a, b), operator.truediv)
_define_operator(lambda code, a, b: _if_less(code, a, b, _FLOATS(1.0), _FLOATS(0.0)), operator.lt)


@intrinsic
def spread(typing: Any, scalar: Any) -> tuple:
    """Put one number in every lane."""
    return _instruction(_lanes, lambda builder, value: value, scalar)


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> tuple:
    """Give `then` in the lanes where ``a < b``, and `otherwise` in the rest."""
    return _instruction(_lanes, _if_less, a, b, then, otherwise)


@intrinsic
def sqrt(typing: Any, x: Any) -> tuple:
    def emit(builder: Any, value: Any) -> Any:
        kind, name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.sqrt.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

    return _instruction(_lanes, emit, x)


@intrinsic
def _exponent(typing: Any, x: Any) -> tuple:
    """Give e of a positive x = m 2^e with m in [1, 2)."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INTEGERS), _INTEGERS(23))
        return builder.sitofp(builder.sub(biased, _INTEGERS(127)), _FLOATS)

    return _instruction(_lanes, emit, x)


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> tuple:
    """Give 2^e, the exponent being cut to a whole number."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.add(builder.fptosi(value, _INTEGERS), _INTEGERS(127))
        return builder.bitcast(builder.shl(biased, _INTEGERS(23)), _FLOATS)

    return _instruction(_lanes, emit, exponent)


@helper
def maximum(a: Any, b: Any) -> Any:
    return if_less(a, b, b, a)


@helper
def log(x: Any) -> Any:
    """Give the natural logarithm of positive, normal floats."""
    exponent = _exponent(x * 2**0.5)
    m = x * _power_of_two(0.0 - exponent)
    # ln m = 2 atanh(s), and |s| < 0.172 because m is within a factor sqrt(2) of 1.
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    return exponent * np.log(2.0) + s * (2.0 + s2 * (2 / 3 + s2 * (2 / 5 + s2 * (2 / 7))))


@helper
def cube_root(x: Any) -> Any:
    """Give the cube root of positive, normal floats."""
    logarithm = log(x) * (1 / 3)
    scale = _power_of_two(logarithm * (1 / np.log(2.0)))
    rest = logarithm - _exponent(scale) * np.log(2.0)
    series = spread(1.0)
    for order in range(8, 0, -1):
        series = 1.0 + series * (rest * (1 / order))
    return scale * series


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


@intrinsic
def get(typing: Any, tile: Any, row: Any) -> tuple:
    """Read a row of a tile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], values[1].type(LANES))
        return builder.load(_address(context, builder, tile, values[0], offset), align=4)

    return _lanes(tile, types.intp), generate


@intrinsic
def put(typing: Any, tile: Any, row: Any, value: Any) -> tuple:
    """Write a row of a tile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        offset = builder.mul(values[1], values[1].type(LANES))
        builder.store(values[2], _address(context, builder, tile, values[0], offset), align=4)

    return types.none(tile, types.intp, _lanes), generate


@intrinsic
def transpose(typing: Any, source: Any, first: Any, step: Any, tile: Any, row: Any) -> tuple:
    """Put ``source[first + lane * step + i]`` in row ``row + i`` of the tile, for i below 16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source_value, start, stride, tile_value, top = values
        rows = []
        for lane in range(LANES):
            offset = builder.add(start, builder.mul(stride, stride.type(lane)))
            rows.append(
                builder.load(_address(context, builder, source, source_value, offset), align=4)
            )
        # Four rounds of perfect shuffles transpose a 16 x 16 matrix.
        half = LANES // 2
        order = [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
        masks = _INTEGERS(order[:LANES]), _INTEGERS(order[LANES:])
        for _ in range(4):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], mask)
                for i in range(half)
                for mask in masks
            ]
        for i, value in enumerate(rows):
            offset = builder.mul(builder.add(top, top.type(i)), top.type(LANES))
            builder.store(value, _address(context, builder, tile, tile_value, offset), align=4)

    return types.none(source, types.intp, types.intp, tile, types.intp), generate
