"""Memory that the front end holds open for workers to write results into."""

import asyncio
import mmap
import os

from hicserve.app.dispatch.memory import create_memory, refer_to
from hicserve.app.dispatch.pool import Pool


class Segment:
    def __init__(self, size: int, handle: int | str, pool: Pool) -> None:
        self._pool = pool
        self.ref = refer_to(size, handle)
        pool.share(self.ref)

    def close(self) -> None:
        self._pool.forget(self.ref.number)
        if isinstance(self.ref.handle, int):
            # Freeing many pages takes a while.
            asyncio.get_running_loop().run_in_executor(None, os.close, self.ref.handle)


def create_segment(size: int, pool: Pool) -> tuple[Segment, mmap.mmap]:
    """A segment of the front end's own, and its memory."""
    handle, memory = create_memory("stream", size)
    return Segment(size, handle, pool), memory
