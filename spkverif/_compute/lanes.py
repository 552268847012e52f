"""All the LLVM code: a numba value that holds 16 floats, and its instructions. For kernels only.

numba does not vectorise FFT butterflies or short fixed loops by itself. `Lanes` is LLVM's
``<16 x float>``, which LLVM maps to whatever SIMD unit the machine has. It takes ``+ - * /`` and
``<`` (giving 1 or 0), with scalars on either side. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .arrays import LANES, WORD
from .kernels import helper

#: Rows of `multiply_block`, whose totals fit the registers of AVX-512.
BLOCK = 4

# Type checkers would count the typing context among an intrinsic's arguments.
intrinsic: Any = numba.extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_QUAD = ir.VectorType(ir.FloatType(), 4)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FLAGS = ("contract", "nsz")
# Adding this rounds a float to a whole number, which it leaves in the lowest bits, biased as an
# exponent is.
_ROUNDER = 1.5 * 2**23 + 127


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _splat(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    first = builder.insert_element(_FLOATS(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _instruction(result: Any, emit: Callable, *operand_types: Any) -> tuple:
    """Pair a signature with code that calls `emit`, scalars being spread over all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != _lanes:
                value = _splat(builder, context.cast(builder, value, kind, types.float32))
            operands.append(value)
        return emit(builder, *operands)

    return result(*operand_types), generate


def _define_operator(emit: Callable, *operators: Callable) -> None:
    # Not through `overload`, which would compile a function for each pair of operand types.
    for symbol in operators:
        type_callable(symbol)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
        for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(symbol, *operands)(_instruction(_lanes, emit)[1])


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
def maximum(typing: Any, a: Any, b: Any) -> tuple:
    return _instruction(_lanes, lambda builder, x, y: _if_less(builder, x, y, y, x), a, b)


@intrinsic
def positive_bits(typing: Any, x: Any) -> tuple:
    """Give an integer with one bit for each lane: whether it is above zero."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", value, _FLOATS(0.0)), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _instruction(types.int64, emit, x)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> tuple:
    """Give the position of the lowest set bit, or 64 if there is none."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(
        values[0], cgutils.false_bit
    )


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
def _as_exponent(typing: Any, x: Any) -> tuple:
    """Give the float whose exponent field is the lowest bits of x."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.shl(builder.bitcast(value, _INTEGERS), _INTEGERS(23))
        return builder.bitcast(bits, _FLOATS)

    return _instruction(_lanes, emit, x)


@helper
def log(x: Any) -> Any:
    """Give the natural logarithm of positive, normal floats."""
    exponent = _exponent(x * 2**0.5)
    m = x * _as_exponent(_ROUNDER - exponent)
    # ln m = 2 atanh(s), and |s| < 0.172 because m is within a factor sqrt(2) of 1.
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    return exponent * np.log(2.0) + s * (2.0 + s2 * (2 / 3 + s2 * (2 / 5 + s2 * (2 / 7))))


@helper
def exp(x: Any) -> Any:
    """Give e to the power of x in [-80, 80], to a few parts in a million."""
    binary = x * (1 / np.log(2.0))
    rounded = binary + _ROUNDER
    f = binary - (rounded - _ROUNDER)
    series = 0.9999992 + f * (0.6931220 + f * (0.2402498 + f * (0.0559171 + f * 0.0095605)))
    return _as_exponent(rounded) * series


@helper
def cube_root(x: Any) -> Any:
    """Give the cube root of positive, normal floats."""
    logarithm = log(x) * (1 / 3)
    scale = _as_exponent(logarithm * (1 / np.log(2.0)) + _ROUNDER)
    rest = logarithm - _exponent(scale) * np.log(2.0)
    series = spread(1.0)
    for order in range(8, 0, -1):
        series = 1.0 + series * (rest * (1 / order))
    return scale * series


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    """Emit a pointer to 16 floats at a flat offset into a contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _accessors(unit: int) -> tuple[Any, Any]:
    """Make the instructions that read and write 16 floats at a multiple of `unit` floats."""

    def pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], values[1].type(unit))
        return _address(context, builder, signature.args[0], values[0], offset)

    def read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(pointer(context, builder, signature, values), align=4)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], pointer(context, builder, signature, values), align=4)

    return (
        intrinsic(lambda typing, array, at: (_lanes(array, types.intp), read)),
        intrinsic(lambda typing, array, at, value: (types.none(array, types.intp, _lanes), write)),
    )


load, store = _accessors(1)  # at a flat offset
get, put = _accessors(LANES)  # a row of a tile


@intrinsic
def transpose(typing: Any, source: Any, first: Any, step: Any, tile: Any, row: Any) -> tuple:
    """Put ``source[first + lane * step + i]`` in row ``row + i`` of the tile, for i below 16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source_value, start, stride, tile_value, top = values

        def quad(lane: int, column: int) -> Any:
            offset = builder.add(builder.mul(stride, stride.type(lane)), stride.type(column))
            address = _address(context, builder, source, source_value, builder.add(start, offset))
            return builder.load(builder.bitcast(address, _QUAD.as_pointer()), align=4)

        def shuffled(a: Any, b: Any, order: Sequence[int]) -> Any:
            mask = ir.VectorType(ir.IntType(32), len(order))(list(order))
            return builder.shuffle_vector(a, b, mask)

        # Loads put quads in their places, and these move floats only within quads. Crossing them,
        # as whole-vector shuffles do, is slow without AVX-512.
        orders = [
            [q + half + i // 2 + i % 2 * LANES for q in range(0, LANES, 4) for i in range(4)]
            for half in (0, 2)
        ]
        for column in range(0, LANES, 4):
            rows = []
            for lane in range(4):
                a, b, c, d = (quad(lane + q, column) for q in range(0, LANES, 4))
                halves = shuffled(a, b, range(8)), shuffled(c, d, range(8))
                rows.append(shuffled(*halves, range(LANES)))
            for _ in range(2):  # two rounds of perfect shuffles transpose 4 x 4
                rows = [shuffled(rows[i], rows[i + 2], order) for i in (0, 1) for order in orders]
            for i, value in enumerate(rows, column):
                offset = builder.mul(builder.add(top, top.type(i)), top.type(LANES))
                builder.store(value, _address(context, builder, tile, tile_value, offset), align=4)

    return types.none(source, types.intp, types.intp, tile, types.intp), generate


@intrinsic
def multiply_block(typing: Any, factors: Any, first: Any, tiles: Any, out: Any, row: Any) -> tuple:
    """Fill ``out[row:row + BLOCK]`` with `BLOCK` columns of `factors`, from `first`, times terms.

    `factors` is (1 + n_terms, WORD), with constants on top. `tiles` are WORD / 16 equal tiles on
    end, with a row for each term. A row of `out` is `WORD` long. Unlike BLAS, this packs nothing.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, terms = (
            context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 2)
        )
        index = values[1].type
        n_rows, height = (builder.udiv(array.nitems, index(WORD)) for array in (weights, terms))

        def column_factors(term: Any) -> list[Any]:
            start = builder.add(builder.mul(term, index(WORD)), values[1])
            places = (builder.gep(weights.data, [builder.add(start, index(r))]) for r in rows)
            return [_splat(builder, builder.load(place)) for place in places]

        def vector(k: int, tile_row: Any) -> Any:
            offset = builder.mul(tile_row, index(LANES))
            return _address(context, builder, signature.args[k], values[k], offset)

        rows, n_tiles = range(BLOCK), WORD // LANES
        at_once = n_tiles if "+avx512f" in context.codegen().magic_tuple()[2] else 1
        for some in np.arange(n_tiles).reshape(-1, at_once).tolist():
            constants = column_factors(index(0))
            totals = {
                (r, v): cgutils.alloca_once_value(builder, constants[r]) for r in rows for v in some
            }
            with cgutils.for_range(builder, builder.sub(n_rows, index(1))) as loop:
                column = column_factors(builder.add(loop.index, index(1)))
                for (r, v), total in totals.items():
                    term = vector(2, builder.add(builder.mul(height, index(v)), loop.index))
                    product = builder.fmul(column[r], builder.load(term, align=4), flags=_FLAGS)
                    builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)
            for (r, v), total in totals.items():
                place = builder.add(builder.mul(values[4], index(n_tiles)), index(r * n_tiles + v))
                builder.store(builder.load(total), vector(3, place), align=4)

    return types.none(factors, types.intp, tiles, out, types.intp), generate
