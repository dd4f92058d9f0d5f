"""What a server's workers keep for each other, without a lock."""

import contextlib
import functools
import hashlib
import mmap
import time
from collections.abc import Callable, Iterable
from multiprocessing import reduction
from typing import Any, ClassVar, Self

import deflate
import numpy as np
from numpy.typing import NDArray

from hicserve._memory import memfd

PAGE = 1 << 15
_SLOTS = 8192
_TABLE = 4 * 8 * _SLOTS
_CLAIMED = -1  # in place of a length
_CLAIM_LASTS = 2 * 10**9  # nanoseconds
_MARKS = 1 << 22


class Inherited:
    """Shared by being spawned with it. It starts as zeros, and takes memory only where written."""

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


def file_number(key: str) -> int:
    """The name of a file's page 0. Page `n` is named `n` more."""
    digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest()
    return (int.from_bytes(digest) >> 2) + 1


class SharedPages(Inherited):
    """Pages of files. The longest unused makes room.

    A page is copied out and then held to a checksum of its name and its bytes. So a race between
    workers, or the death of one, costs a page and nothing else.
    """

    ROOM: ClassVar[int] = PAGE
    SIZE = _TABLE + _SLOTS * ROOM

    def get(self, name: int) -> bytes | None:
        slot = self._slot(name)
        if slot is None:
            return None
        _, _, length, checksum = self._table[:, slot].tolist()
        if length == _CLAIMED:
            return None
        start = _TABLE + slot * self.ROOM
        data = self._memory[start : start + length]
        if _checksum(name, data) != checksum:
            return None
        self._table[1, slot] = time.monotonic_ns()
        return data

    def put(self, name: int, data: bytes | memoryview) -> None:
        slot = self._take(name)
        start = _TABLE + slot * self.ROOM
        self._memory[start : start + len(data)] = data
        self._table[3, slot] = _checksum(name, data)
        self._table[2, slot] = len(data)

    def claim(self, name: int) -> bool:
        """Say that a page is on its way, unless it is here or another has just said so."""
        slot = self._slot(name)
        if slot is not None:
            _, used, length = self._table[:3, slot].tolist()
            if length != _CLAIMED or used > time.monotonic_ns() - _CLAIM_LASTS:
                return False
        self._take(name)
        return True

    def release(self, names: Iterable[int]) -> None:
        """Give up the claims on those that have not come."""
        for name in names:
            slot = self._slot(name)
            if slot is not None and self._table[2, slot] == _CLAIMED:
                self._table[:, slot] = 0

    def survey(self, base: int, pages: range) -> tuple[set[int], set[int]]:
        """Of some pages of the file `base`: those that are here, and those on their way."""
        numbers = self._table[0] - base
        slots = np.flatnonzero((pages.start <= numbers) & (numbers < pages.stop))
        numbers, claimed = numbers[slots], self._table[2, slots] == _CLAIMED
        coming = claimed & (self._table[1, slots] > time.monotonic_ns() - _CLAIM_LASTS)
        return set(numbers[~claimed].tolist()), set(numbers[coming].tolist())

    def _slot(self, name: int) -> int | None:
        matches = self._table[0] == name
        slot = int(matches.argmax())
        return slot if matches[slot] else None

    def _take(self, name: int) -> int:
        slot = self._slot(name)
        slot = int(self._table[1].argmin()) if slot is None else slot
        self._table[:3, slot] = name, time.monotonic_ns(), _CLAIMED
        return slot

    @functools.cached_property
    def _table(self) -> "np.ndarray[Any, Any]":
        """For each slot: a page's name, when it was last used, its length and its checksum."""
        return np.ndarray((4, _SLOTS), np.int64, self._memory)


class SharedTables(SharedPages):
    """Smaller pages, each of which says where the chunks of one cell are."""

    ROOM = 1 << 13
    SIZE = _TABLE + _SLOTS * ROOM


def _checksum(name: int, data: bytes | memoryview) -> int:
    return name ^ deflate.crc32(data)


class SharedMarks(Inherited):
    """Numbers. A slot holds the last that fell on it, so a mark may be lost but never made up."""

    SIZE = 8 * _MARKS

    def add(self, lo: int, hi: int) -> None:
        numbers = np.arange(lo, hi)
        self._slots[numbers & _MARKS - 1] = numbers

    def cover(self, lo: int, hi: int) -> bool:
        numbers = np.arange(lo, hi)
        return bool((self._slots[numbers & _MARKS - 1] == numbers).all())

    @property
    def _slots(self) -> NDArray[np.int64]:
        return np.ndarray(_MARKS, np.int64, self._memory)
