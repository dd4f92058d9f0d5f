"""The two instructions by which kernels in different processes agree on shared memory."""

from collections.abc import Callable
from typing import Any, cast

from numba import extending, types


def _fence(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


def _swap_if(typing: Any, words: Any, place: Any, expected: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(words)(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(first, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(words, types.int64, types.int64, types.int64), generate


# No read or write moves past it, in the compiler or in the processor.
fence = cast(Callable[[], None], extending.intrinsic(_fence))
# Set ``words[place]`` to `new` if it is `expected`, in one step, and say whether it was.
swap_if = cast(Callable[..., bool], extending.intrinsic(_swap_if))
