"""Memory that processes share by being spawned with it."""

import contextlib
import functools
import mmap
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any, ClassVar, Self

from hicserve._memory import memfd


class Inherited:
    """It starts as zeros, and takes memory only where it is written."""

    SIZE: ClassVar[int]

    def __init__(self, descriptor: int = -1) -> None:
        """Without a descriptor, the memory is this process's own."""
        self._descriptor = descriptor

    @classmethod
    def create(cls) -> Self:
        """For the processes that are spawned with it, if the system can share it."""
        with contextlib.suppress(OSError):
            return cls(memfd.create(f"hicserve-{cls.__name__}", cls.SIZE))
        return cls()

    def __reduce__(self) -> tuple[Callable[..., "Inherited"], tuple[Any, ...]]:
        if self._descriptor < 0:
            return type(self), ()
        return _received, (type(self), reduction.DupFd(self._descriptor))

    @functools.cached_property
    def _memory(self) -> mmap.mmap:
        return mmap.mmap(self._descriptor, self.SIZE)


def _received(kind: type[Inherited], descriptor: Any) -> Inherited:
    return kind(descriptor.detach())
