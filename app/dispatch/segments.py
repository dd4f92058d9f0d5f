"""Memory that the front end holds open for workers to write into."""

import asyncio
import itertools
import mmap
import os
import secrets
import tempfile

from hicserve._memory import memfd
from hicserve.app.dispatch.pool import Pool
from hicserve.workers.protocol.jobs import SegmentRef
from hicserve.workers.protocol.startup import PASSES_DESCRIPTORS

_numbers = itertools.count()


class Segment:
    """It is in no folder, so nothing is left of it once the processes that hold it have gone."""

    def __init__(self, size: int, handle: int | str, pool: Pool) -> None:
        self._pool = pool
        self.ref = SegmentRef(next(_numbers), size, handle)
        pool.share(self.ref)

    def close(self) -> None:
        self._pool.forget(self.ref.number)
        if isinstance(self.ref.handle, int):
            # Freeing many pages takes a while.
            asyncio.get_running_loop().run_in_executor(None, os.close, self.ref.handle)


def create_segment(size: int, pool: Pool) -> tuple[Segment, mmap.mmap]:
    """A segment of the front end's own, and its memory."""
    if not PASSES_DESCRIPTORS:
        tag = f"hicserve-{secrets.token_hex(16)}"
        memory = mmap.mmap(-1, size, tagname=tag)  # type: ignore[call-arg]
        return Segment(size, tag, pool), memory
    try:
        descriptor = memfd.create("hicserve-stream", size)
    except OSError:
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            descriptor = os.dup(file.fileno())
    try:
        memory = mmap.mmap(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return Segment(size, descriptor, pool), memory
