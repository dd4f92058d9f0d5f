"""Instructions that numba does not give by itself: fast moves, and atomics. They check nothing."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

SIDE = 8
LANES = 64


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


@_intrinsic
def copy_bytes(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """``memcpy``, which beats a vectorised loop on rows of a few hundred bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.intp, types.intp, types.intp), generate


@_intrinsic
def transpose_square(
    typing: Any, like: Any, target: Any, target_stride: Any, source: Any, source_stride: Any
) -> Any:
    """Transpose SIDE x SIDE elements of the size of those of `like`, in vector registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row_type = ir.VectorType(ir.IntType(like.dtype.bitwidth), SIDE)

        def row(address: Any, stride: Any, k: int) -> Any:
            place = builder.add(address, builder.mul(stride, stride.type(k)))
            return builder.inttoptr(place, row_type.as_pointer())

        def interleave(a: Any, b: Any, half: int) -> Any:
            lanes = [half * SIDE // 2 + k // 2 + k % 2 * SIDE for k in range(SIDE)]
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), SIDE)(lanes))

        rows = [builder.load(row(arguments[3], arguments[4], k), align=1) for k in range(SIDE)]
        # Each perfect shuffle moves one bit of the row number into the column number.
        for _ in range(SIDE.bit_length() - 1):
            pairs = zip(rows[: SIDE // 2], rows[SIDE // 2 :], strict=True)
            rows = [interleave(a, b, half) for a, b in pairs for half in (0, 1)]
        for k, values in enumerate(rows):
            builder.store(values, row(arguments[1], arguments[2], k), align=1)

    return types.void(like, *[types.intp] * 4), generate


@_intrinsic
def transpose_bits(
    typing: Any, target: Any, to: Any, source: Any, of: Any, count: Any, low: Any
) -> Any:
    """Bit k of the target's row r becomes bit r of the source's row k, in LANES columns.

    It writes 8 rows and reads `count`, at most 8, from the corners `to` and `of`. In an array of
    two-byte cells, bits count from `low`, and writing the low byte clears the high one. It gives
    the number of rows up to the last that is not all zeros.
    """
    one_byte = ir.VectorType(ir.IntType(8), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lanes(array: Any) -> Any:
            return ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)

        def row(kind: Any, array: Any, corner: Any, k: Any) -> Any:
            i, j = cgutils.unpack_tuple(builder, corner)
            view = context.make_array(kind)(context, builder, array)
            first = cgutils.get_item_pointer(context, builder, kind, view, [builder.add(i, k), j])
            return builder.bitcast(first, lanes(kind).as_pointer())

        number = arguments[4].type
        first_read = low.literal_value * (source.dtype.bitwidth > 8)
        sums = [cgutils.alloca_once_value(builder, one_byte(None)) for _ in range(8)]
        with cgutils.for_range(builder, arguments[4]) as loop:
            k = builder.sub(builder.sub(arguments[4], number(1)), loop.index)
            cells = builder.load(row(source, arguments[2], arguments[3], k), align=1)
            for r, total in enumerate(sums):
                mask = lanes(source)([1 << first_read + r] * LANES)
                is_set = builder.icmp_unsigned("==", builder.and_(cells, mask), mask)
                twice = builder.add(builder.load(total), builder.load(total))
                builder.store(builder.sub(twice, builder.sext(is_set, one_byte)), total)
        used, whole = number(0), ir.IntType(LANES * 8)
        for r, total in enumerate(sums):
            place = row(target, arguments[0], arguments[1], number(r))
            cells = builder.zext(builder.load(total), lanes(target))
            if low.literal_value and target.dtype.bitwidth > 8:
                cells = builder.shl(cells, lanes(target)([low.literal_value] * LANES))
                cells = builder.or_(cells, builder.load(place, align=1))
            builder.store(cells, place, align=1)
            filled = builder.icmp_unsigned(
                "!=", builder.bitcast(builder.load(total), whole), whole(0)
            )
            used = builder.select(filled, number(r + 1), used)
        return used

    if not isinstance(low, types.IntegerLiteral):
        return None  # numba then tries again, with the literal
    corner = types.UniTuple(types.intp, 2)
    return types.intp(target, corner, source, corner, types.intp, low), generate


@_intrinsic
def fence(typing: Any) -> Any:
    """No read or write moves past it, in the compiler or in the processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@_intrinsic
def swap_if(typing: Any, words: Any, place: Any, expected: Any, new: Any) -> Any:
    """Set ``words[place]`` to `new` if it is `expected`, in one step, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(words)(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(first, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(words, types.int64, types.int64, types.int64), generate
