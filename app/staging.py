"""The bounded memory through which streamed results pass."""

import contextlib
import mmap
from collections.abc import AsyncIterator

from hicserve.app.budgets import Budget
from hicserve.app.segments import Segment
from hicserve.workers.pool import Pool

_SMALLEST = 1 << 16
_MOST_IDLE = 32
_PATIENCE = 1.0


class Buffer:
    def __init__(self, size: int, pool: Pool) -> None:
        self.size = size
        self.segment = Segment.create(size, pool)
        self.memory = mmap.mmap(self.segment.descriptor, size)
        # Whether a worker may still write into it. Such a buffer is never used again.
        self.unsettled = False

    def close(self) -> None:
        self.memory.close()
        self.segment.close()


class Staging:
    """Buffers are reused, since fresh pages cost several times as much to fill."""

    def __init__(self, size: int, pool: Pool) -> None:
        self.budget = Budget(size, "bytes of results in flight (--stream-memory)")
        self._pool = pool
        self._idle: list[Buffer] = []

    @contextlib.asynccontextmanager
    async def hold(self, nbytes: int) -> AsyncIterator[None]:
        """Count memory against the budget, or raise OverloadedError."""
        await self.budget.room(nbytes, _PATIENCE)
        with self.budget.claim(nbytes):
            yield

    @contextlib.asynccontextmanager
    async def buffers(self, nbytes: int, count: int) -> AsyncIterator[list[Buffer]]:
        """All the buffers of one stream, taken together so that streams cannot deadlock."""
        size = max(_SMALLEST, 1 << (nbytes - 1).bit_length())
        taken: list[Buffer] = []
        async with self.hold(size * count):
            try:
                taken.extend(self._take(size) for _ in range(count))
                self._trim(0)
                yield taken
            finally:
                for buffer in taken:
                    if buffer.unsettled:
                        buffer.close()
                    else:
                        self._idle.append(buffer)
                self._trim(size * count)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self, size: int) -> Buffer:
        for index in reversed(range(len(self._idle))):
            if self._idle[index].size == size:
                return self._idle.pop(index)
        return Buffer(size, self._pool)

    def _trim(self, leaving: int) -> None:
        ceiling = self.budget.ceiling
        room = min(ceiling // 4, ceiling - self.budget.held + leaving)
        while self._idle and (
            len(self._idle) > _MOST_IDLE or sum(buffer.size for buffer in self._idle) > room
        ):
            self._idle.pop(0).close()
