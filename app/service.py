"""The parts of a running server."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from hicserve._memory.lru import Lru
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.discovery import Scanner
from hicserve.app.delivery.segment_socket import Handover
from hicserve.app.delivery.stream_buffers import Staging
from hicserve.app.dispatch.budgets import Budget
from hicserve.app.dispatch.pool import Pool
from hicserve.app.dispatch.routing import Router
from hicserve.app.planning.expected import ExpectedStore
from hicserve.app.settings import Settings
from hicserve.errors import HicserveError

Value = TypeVar("Value")

_QUICK_ITEMS = 500


class Service:
    def __init__(self, settings: Settings, scanner: Scanner, pool: Pool) -> None:
        self.settings = settings
        self.pool = pool
        self.router = Router(settings)
        self.catalog = Catalog(scanner, pool, settings.job_timeout)
        self.expected = ExpectedStore(pool)
        self.handover = Handover(settings.socket, settings.max_shared, pool)
        self.staging = Staging(settings.stream_memory, pool)
        self.requests = Budget(settings.max_requests, "requests (--max-requests)")
        self.windows = Budget(settings.max_queued, "windows (--max-queued)")
        self.bodies = Budget(4 * settings.max_body, "bytes of request bodies")
        # What workers noticed in a matrix. It goes with every later reply too, since a cached
        # block, or a stream that has begun, could not say it again.
        self.notes: Lru[str, str] = Lru(4096)
        pool.on_note = self._note
        # Why a stream broke off, by request id, for the client's next try.
        self.failures: Lru[str, HicserveError] = Lru(256)
        self._thinking = asyncio.Semaphore(2)

    async def compute(self, items: int, call: Callable[[], Value]) -> Value:
        """Run work that grows with `items`: at once if it is quick, else off the event loop."""
        if items <= _QUICK_ITEMS:
            return call()
        async with self._thinking:
            return await asyncio.to_thread(call)

    def _note(self, key: str, text: str) -> None:
        self.notes.put(key, text)
