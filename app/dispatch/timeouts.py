"""Timeouts that do not count the time for which the server was suspended."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from hicserve import _clock


@contextlib.asynccontextmanager
async def timeout(seconds: float) -> AsyncIterator[None]:
    """As `asyncio.timeout`."""
    loop, deadline = asyncio.get_running_loop(), _clock.now() + seconds
    pending: asyncio.TimerHandle

    def check() -> None:
        nonlocal pending
        if _clock.now() < deadline:
            pending = loop.call_later(_clock.TICK, check)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        pending = loop.call_later(min(seconds, _clock.TICK), check)
        try:
            yield
        finally:
            pending.cancel()
