"""Telling the other workers what is being decoded, so that they need not decode it too.

A claim is advice, and guards nothing. The front end removes those of a worker that has died.
"""

import contextlib
from collections.abc import Iterator

from hicserve._arrays import Ints
from hicserve.workers.cache.atomics import fence
from hicserve.workers.cache.ring import Name
from hicserve.workers.jit import kernel
from hicserve.workers.protocol.cache_memory import CLAIMS, WRITING, CacheMemory


class Claims:
    def __init__(self, memory: CacheMemory, worker: int) -> None:
        self._rows = memory.rows
        self._worker = worker

    @contextlib.contextmanager
    def take(self, names: list[Name]) -> Iterator[list[bool]]:
        """Claim up to `CLAIMS` names, and give for each whether no other worker has."""
        assert len(names) <= CLAIMS
        try:
            yield [
                _take(self._rows, self._worker, place, hash(name))
                for place, name in enumerate(names, WRITING)
            ]
        finally:
            self._rows[self._worker, WRITING:] = 0


@kernel("b1(i8[:, ::1], i8, i8, i8)")
def _take(rows: Ints, worker: int, place: int, hashed: int) -> bool:
    """Of two that claim at once, both may fail, but never both succeed."""
    rows[worker, place] = hashed
    fence()
    for other in range(len(rows)):
        for claim in rows[other, WRITING:]:
            if claim == hashed and other != worker:
                rows[worker, place] = 0
                return False
    return True
