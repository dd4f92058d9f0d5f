"""Named entries in a ring of memory that all workers read and write, without a lock.

A position counts all bytes ever taken from the ring, so none is used twice. A writer moves the
head past the bytes that it needs, fills them, and only then puts their position in the index. So
the index names only whole entries, and one is intact until the head is more than a lap past it.
A reader checks that after it has copied what it wanted.
"""

import hashlib
import struct
from typing import TypeAlias

import numpy as np

from hicserve._arrays import Array, Ints
from hicserve.workers.jit import kernel
from hicserve.workers.matrix.intrinsics import fence, swap_if
from hicserve.workers.protocol.cache_memory import CLOCK, HEAD, LINE, ZONES, CacheMemory

# The two halves of a key's digest, and two numbers. Neighbours in the first of these lie close
# in the index.
Name: TypeAlias = tuple[int, int, int, int]

# An entry's header is its name, its length in bytes and its form, in one line.
_LENGTH, _FORM = 4, 5
_SPREAD = 0x9E3779B1


def digest(key: str) -> tuple[int, int]:
    hashed = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()
    return struct.unpack("qq", hashed)


class Ring:
    def __init__(self, memory: CacheMemory, worker: int) -> None:
        self._memory = memory
        self._worker = worker
        self._bytes = memory.ring
        self._capacity = len(memory.ring)
        self._parts = memory.counters, memory.zones, memory.places, memory.ring.view(np.int64)

    def get(self, name: Name) -> tuple[int, int, Array] | None:
        """An entry's position, form and bytes. They may change at any time: see `is_intact`."""
        position, length, form = _find(*self._parts, *name)
        if position < 0:
            return None
        start = position % self._capacity + LINE
        return position, form, self._bytes[start : start + length]

    def is_intact(self, position: int) -> bool:
        """Whether all that was read so far of the entry at this position was its own."""
        return _head(self._memory.counters) <= position + self._capacity

    def put(self, name: Name, form: int, content: Array) -> None:
        """Keep some bytes, and a number that says how to read them, in place of the oldest."""
        position = self.reserve(len(content))
        if position >= 0:
            self.publish(position, name, form, content)

    def reserve(self, length: int) -> int:
        """A position for an entry, or -1 if there is none to be had now."""
        size = LINE + -(-length // LINE) * LINE
        if size > self._capacity:
            return -1
        memory = self._memory
        return _reserve(memory.counters, memory.rows, self._worker, size, self._capacity)

    def publish(self, position: int, name: Name, form: int, content: Array) -> None:
        start = position % self._capacity
        struct.pack_into("6q", self._bytes.data, start, *name, len(content), form)
        self._bytes[start + LINE : start + LINE + len(content)] = content
        _publish(*self._parts, self._memory.rows[self._worker], position)

    def fits_a_zone(self, length: int) -> bool:
        """Whether an entry would end among those that `oldest_use` speaks of."""
        return (length + 2 * LINE) * ZONES <= self._capacity

    @property
    def is_full(self) -> bool:
        return self._memory.counters.item(HEAD) > self._capacity

    @property
    def oldest_use(self) -> int:
        """The clock when any of the entries that are next to go was last used."""
        zone = self._memory.counters.item(HEAD) * ZONES // self._capacity
        return self._memory.zones.item((zone + 1) % ZONES)


@kernel("i8(i8[::1])")
def _head(counters: Ints) -> int:
    fence()
    return int(counters[HEAD])


@kernel("void(i8[::1], i8, i8, i8, i8)")
def _mark_used(zones: Ints, clock: int, start: int, length: int, capacity: int) -> None:
    for zone in range(start * ZONES // capacity, (start + length) * ZONES // capacity + 1):
        if zones[zone % ZONES] != clock:  # a write would take the line from every other core
            zones[zone % ZONES] = clock


@kernel("UniTuple(i8, 3)(i8[::1], i8[::1], i8[:, ::1], i8[::1], i8, i8, i8, i8)")
def _find(
    counters: Ints, zones: Ints, places: Ints, words: Ints, a: int, b: int, i: int, j: int
) -> tuple[int, int, int]:
    capacity = 8 * len(words)
    for place in places[(a + i + j * _SPREAD) % len(places)]:
        position = place - 1
        if position < 0 or _head(counters) > position + capacity:
            continue
        at = position % capacity // 8
        if (words[at], words[at + 1], words[at + 2], words[at + 3]) == (a, b, i, j):
            length, form = words[at + _LENGTH], words[at + _FORM]
            if _head(counters) <= position + capacity:
                _mark_used(zones, counters[CLOCK], 8 * at, length, capacity)
                return position, length, form
    return -1, 0, 0


@kernel("i8(i8[::1], i8[:, ::1], i8, i8, i8)")
def _reserve(counters: Ints, rows: Ints, worker: int, size: int, capacity: int) -> int:
    """A writer that is a lap behind, because it was stopped, may still write its bytes.

    So each says what it takes before taking it, and those who come later leave that alone.
    """
    while True:
        head = _head(counters)
        left = capacity - head % capacity
        position = head if size <= left else head + left
        rows[worker, 0], rows[worker, 1] = position, position + size
        fence()
        if swap_if(counters, HEAD, head, position + size):
            break
    fence()
    for row in rows:
        start, end = row[0], row[1]
        ahead = start % capacity - position % capacity
        if 0 < end <= position and start - end < ahead < size:
            rows[worker, 1] = 0
            return -1
    return position


@kernel("void(i8[::1], i8[::1], i8[:, ::1], i8[::1], i8[::1], i8)")
def _publish(
    counters: Ints, zones: Ints, places: Ints, words: Ints, row: Ints, position: int
) -> None:
    """Two that take one place in the index at once lose one of their entries, and no more."""
    capacity = 8 * len(words)
    at = position % capacity // 8
    bucket = places[(words[at] + words[at + 2] + words[at + 3] * _SPREAD) % len(places)]
    _mark_used(zones, counters[CLOCK], 8 * at, words[at + _LENGTH], capacity)
    oldest = 0
    for way in range(len(bucket)):
        oldest = way if bucket[way] < bucket[oldest] else oldest
    fence()
    bucket[oldest] = position + 1
    row[1] = 0
