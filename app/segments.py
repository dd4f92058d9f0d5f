"""Memory that the front end holds open for workers to write into."""

import asyncio
import itertools
import os
import sys
import tempfile

from hicserve.workers.jobs import SegmentRef
from hicserve.workers.pool import Pool

_numbers = itertools.count()


class Segment:
    """It owns a descriptor. On Linux it has no name: workers reach it through /proc."""

    def __init__(self, descriptor: int, pool: Pool, path: str | None = None) -> None:
        status = os.fstat(descriptor)
        self.descriptor = descriptor
        self._path = path
        self._pool = pool
        path = path or f"/proc/{os.getpid()}/fd/{descriptor}"
        self.ref = SegmentRef(next(_numbers), path, status.st_ino, status.st_size)

    @classmethod
    def create(cls, size: int, pool: Pool) -> "Segment":
        path = None
        if sys.platform == "linux":
            descriptor = os.memfd_create("hicserve-stream")
        else:
            descriptor, path = tempfile.mkstemp(prefix="hicserve-")
        os.ftruncate(descriptor, size)
        return cls(descriptor, pool, path)

    def close(self) -> None:
        # Freeing many pages takes a while. Workers are told afterwards, when no late job can
        # map the segment again.
        closing = asyncio.get_running_loop().run_in_executor(None, self._close)
        closing.add_done_callback(lambda _: self._pool.forget(self.ref.number))

    def _close(self) -> None:
        os.close(self.descriptor)
        if self._path is not None:
            os.unlink(self._path)
