"""Vector operations that LLVM does not find by itself in the mixture kernel.

They use LLVM's generic vectors, so they compile for any processor. Each takes contiguous
float32 arrays with flat offsets into them, and checks no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
WORD = 64

_LANE_INDEX = ir.IntType(32)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(ir.FloatType(), width)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(ir.FloatType(), width), None)
    first = builder.insert_element(empty, value, _LANE_INDEX(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(_LANE_INDEX, width), None)
    )


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def maximum(typing: Any, array: Any, offset: Any, n_words: Any) -> Any:
    """The largest of ``n_words * WORD`` values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = _pointer(context, builder, signature.args[0], *arguments[:2], WORD)
        running = cgutils.alloca_once_value(builder, builder.load(words, align=4))
        with cgutils.for_range(builder, arguments[2]) as loop:
            word = builder.load(builder.gep(words, [loop.index]), align=4)
            builder.store(_larger(builder, word, builder.load(running)), running)
        best, width = builder.load(running), WORD
        while width > 1:
            width //= 2
            lanes = ir.VectorType(_LANE_INDEX, width)
            low, high = (
                builder.shuffle_vector(best, best, lanes(list(range(start, start + width))))
                for start in (0, width)
            )
            best = _larger(builder, low, high)
        return builder.extract_element(best, _LANE_INDEX(0))

    return types.float32(array, types.intp, types.intp), generate


@intrinsic
def bits_at_least(typing: Any, array: Any, offset: Any, threshold: Any) -> Any:
    """One bit for each of `WORD` values: whether it reaches `threshold`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = _pointer(context, builder, signature.args[0], *arguments[:2], WORD)
        reached = builder.fcmp_ordered(
            ">=", builder.load(word, align=4), _splat(builder, arguments[2], WORD)
        )
        return builder.bitcast(reached, ir.IntType(WORD))

    return types.int64(array, types.intp, types.float32), generate


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit, or `WORD` if there is none."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@intrinsic
def add_scaled(typing: Any, target: Any, at: Any, source: Any, offset: Any, scale: Any) -> Any:
    """``target[at:at + LANES] += scale * source[offset:offset + LANES]``"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = _pointer(context, builder, signature.args[0], *arguments[:2], LANES)
        term = _pointer(context, builder, signature.args[2], *arguments[2:4], LANES)
        scaled = builder.fmul(
            builder.load(term, align=4), _splat(builder, arguments[4], LANES), flags=["contract"]
        )
        updated = builder.fadd(builder.load(total, align=4), scaled, flags=["contract"])
        builder.store(updated, total, align=4)

    return types.void(target, types.intp, source, types.intp, types.float32), generate
