"""Two moves that LLVM does not find by itself. They take addresses, and check nothing."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

SIDE = 8


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., None]:
    return cast(Callable[..., None], extending.intrinsic(definition))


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
