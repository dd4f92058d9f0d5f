"""Compiling kernels with numba, once, into a cache on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The dtypes of decoded counts, narrowest first. Each holds all values of those before it.
COUNT_TYPES = ("u1", "u2", "f4", "f8")


def kernel(*signatures: str) -> Callable[[Function], Function]:
    """Compile a function for exactly these signatures, at import.

    Numba numbers its cache files in the order of compiling, with no lock. A fixed order means
    that workers that compile at the same time agree on what each file holds.
    """

    def compile_it(function: Function) -> Function:
        def build(cache: bool) -> Any:
            return numba.njit(list(signatures), cache=cache, error_model="numpy")(function)

        try:
            return cast(Function, build(cache=True))
        except (RuntimeError, OSError):  # no folder is writable
            return cast(Function, build(cache=False))

    return compile_it


def for_counts(signature: str) -> list[str]:
    """`signature`, with each of the count dtypes in place of ``COUNT``."""
    return [signature.replace("COUNT", name) for name in COUNT_TYPES]
