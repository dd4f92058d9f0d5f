"""Compiling kernels with numba: each variant at its first call, once, into a cache on disk."""

import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import sigutils, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from hicserve.workers import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# The dtypes of decoded counts, narrowest first. Each holds all values of those before it.
COUNT_TYPES = ("u1", "u2", "f4", "f8")

_PATIENCE = 5.0  # seconds for which a claim holds, since its process may be dead or stopped


def kernel(*signatures: str, nogil: bool = False) -> Callable[[Function], Function]:
    """Allow a function exactly these signatures.

    Those that are on disk are loaded at import. The others are compiled when a call needs them.
    """

    def declare(function: Function) -> Function:
        return cast(Function, _Kernel(function, signatures, nogil))

    return declare


def for_counts(signature: str) -> list[str]:
    """`signature`, with each of the count dtypes in place of ``COUNT``."""
    return [signature.replace("COUNT", name) for name in COUNT_TYPES]


class _Variant:
    """A function for one signature.

    Numba names its cache files after the function, and numbers them with no lock. With a name for
    each signature, processor and source, all who write a file agree on what it holds, also in a
    home folder that unlike machines share.
    """

    def __init__(self, function: Callable[..., Any], signature: str, nogil: bool) -> None:
        self.arguments, returned = sigutils.normalize_signature(signature)
        self.signature = typing.signature(returned, *self.arguments)
        code = function.__code__
        self._tag = hashlib.sha256(_build(code.co_filename) + signature.encode()).hexdigest()[:12]
        own = FunctionType(code, function.__globals__, None, function.__defaults__)
        own.__qualname__ = self._name = f"{function.__qualname__}_{self._tag}"
        jit = functools.partial(numba.njit, error_model="numpy", nogil=nogil, no_cfunc_wrapper=True)
        try:
            self._dispatcher = jit(cache=True)(own)
        except RuntimeError:  # no folder is writable
            self._dispatcher = jit()(own)
        folder = self._dispatcher.stats.cache_path
        self._folder = None if folder is None else Path(folder)

    def is_on_disk(self) -> bool:
        return self._folder is not None and any(self._folder.glob(f"*.{self._name}-*.nbc"))

    def load(self, neighbours: Iterable["_Variant"] = ()) -> Any:
        """Numba's compiled code, from the disk or else from the compiler.

        Workers need the same kernels at the same time. So while another process compiles this
        one, it compiles those of the `neighbours` that nobody has, which may be needed next.
        """
        ahead = (other for other in neighbours if not other.is_on_disk() and other.try_compile())
        with progress.compiling(anew=not self.is_on_disk()):
            while not self.try_compile():
                if next(ahead, None) is None:
                    time.sleep(0.01)
        return self._dispatcher.overloads[self.arguments]

    def try_compile(self) -> bool:
        """False if another process is at it. Its claim is only advice, and guards nothing."""
        claim = None if self._folder is None or self.is_on_disk() else self._folder / self._name
        if claim is not None and not _take(claim):
            return False
        try:
            self._dispatcher.compile(self.signature)
        except OSError:  # the folder is full, or gone
            if not self._dispatcher.overloads:
                raise
        finally:
            if claim is not None:
                with contextlib.suppress(OSError):
                    claim.unlink()
        return True


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Numba calls `compile` for types that it has not seen, from Python or from another kernel."""

    def __init__(self, function: Any, signatures: Sequence[str], nogil: bool) -> None:
        super().__init__(function, targetoptions={"nopython": True})
        variants = (_Variant(function, signature, nogil) for signature in signatures)
        self._variants = {variant.signature: variant for variant in variants}
        self.first = next(iter(self._variants.values()))
        self._converted: set[tuple[Any, ...]] = set()
        # This loads numba's implementations, which would otherwise delay the first job.
        self.targetctx.refresh()
        for variant in self._variants.values():
            if variant.is_on_disk():
                self.add_overload(variant.load())

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile(self, sig: Any) -> Any:
        given, _ = sigutils.normalize_signature(sig)
        chosen = self.typingctx.resolve_overload(self.py_func, self._variants, given, {}, False)
        if chosen is None:
            raise TypeError(f"{self.py_func.__name__} has no signature for {given}")
        if chosen.args not in self.overloads:
            # Within a kernel, a neighbour might call what is still half compiled.
            beside = [] if self.typingctx.callstack else list(self.py_func.__globals__.values())
            neighbours = [other.first for other in beside if isinstance(other, _Kernel)]
            self.add_overload(self._variants[chosen].load(neighbours))
        compiled = self.overloads[chosen.args]
        if given != chosen.args and given not in self._converted:
            # The entry point converts its arguments, so later calls can go straight to it.
            self._converted.add(given)
            self.add_overload(compiled._replace(signature=chosen.replace(args=given)))
            del self.overloads[given]  # other kernels must see the true signatures alone
        return compiled.entry_point


def _take(claim: Path) -> bool:
    """Make the file, and say whether no other process has lately."""
    with contextlib.suppress(OSError):  # the folder is full or gone, or the claim has just ended
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            return abs(time.time() - claim.stat().st_mtime) > _PATIENCE
    return True


@functools.cache
def _build(source: str) -> bytes:
    target = repr((cpu_target.target_context.codegen().magic_tuple(), numba.__version__))
    return hashlib.sha256(target.encode() + Path(source).read_bytes()).digest()
