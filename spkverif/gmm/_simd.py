"""Vector operations that LLVM does not find by itself in the mixture's kernels.

They use LLVM's generic vectors, so they compile for any processor. Each takes contiguous
float32 arrays with flat offsets into them, and checks no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
WORD = 64

_LANE_INDEX = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its type hints count the typing context as an argument


def _pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, position: int, width: int
) -> Any:
    """Point into the array at `position` among the arguments, at the offset that follows it."""
    array, offset = arguments[position : position + 2]
    data = context.make_array(signature.args[position])(context, builder, array).data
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
        words = _pointer(context, builder, signature, arguments, 0, WORD)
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
        word = _pointer(context, builder, signature, arguments, 0, WORD)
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
        total = _pointer(context, builder, signature, arguments, 0, LANES)
        term = _pointer(context, builder, signature, arguments, 2, LANES)
        scaled = builder.fmul(
            builder.load(term, align=4), _splat(builder, arguments[4], LANES), flags=["contract"]
        )
        updated = builder.fadd(builder.load(total, align=4), scaled, flags=["contract"])
        builder.store(updated, total, align=4)

    return types.void(target, types.intp, source, types.intp, types.float32), generate


@intrinsic
def blend(
    typing: Any, target: Any, at: Any, a: Any, i: Any, b: Any, j: Any, weight: Any, gain: Any
) -> Any:
    """``target[at:at + LANES] = (a[i:i + LANES] + weight * b[j:j + LANES]) * gain``"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, first, second = (
            _pointer(context, builder, signature, arguments, position, LANES)
            for position in (0, 2, 4)
        )
        weights, gains = (_splat(builder, value, LANES) for value in arguments[6:])
        weighted = builder.fmul(builder.load(second, align=4), weights, flags=["contract"])
        total = builder.fadd(builder.load(first, align=4), weighted, flags=["contract"])
        builder.store(builder.fmul(total, gains), out, align=4)

    index, factor = types.intp, types.float32
    return types.void(target, index, a, index, b, index, factor, factor), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch ``array[offset]`` into the second-level cache. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _pointer(context, builder, signature, arguments, 0, 1)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))],
        )

    return types.void(array, types.intp), generate
