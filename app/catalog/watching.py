"""Keeping the listing current as files come, go and change."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from hicserve import _clock
from hicserve.app.catalog.discovery import Listing, Scanner
from hicserve.app.catalog.merging import separate_namesakes
from hicserve.app.dispatch.tasks import timeout
from hicserve.errors import HicserveError, UnavailableError

# Requests start a scan in the background after this long, and wait for one after twice that.
# An idle server never scans, and a slow file system is scanned less often.
_RESCAN = 0.75
_SCAN_SHARE = 0.1


class Watcher:
    def __init__(self, scanner: Scanner, merge_by: list[str], patience: float) -> None:
        self.listing = Listing()
        self.interval = _RESCAN
        # Each is told after a scan whether the names of the maps have changed.
        self.listeners: list[Callable[[bool], None]] = []
        self._scanner = scanner
        self._sheets = dict(scanner.sheet_versions)  # those behind the listing
        self._merge_by = merge_by
        self._patience = patience
        self._scanned = float("-inf")
        self._scan: asyncio.Task[HicserveError | None] | None = None

    async def current(self, fresh: bool) -> Listing:
        """A name never stands for what an earlier sheet said."""
        edited = self._sheets and await self._in_time(
            asyncio.to_thread(self._scanner.sheets_changed, self._sheets)
        )
        await self.refresh(0 if edited else self.interval / 4 if fresh else 2 * self.interval)
        return self.listing

    async def refresh(self, max_age: float) -> None:
        """Return once the listing is from a scan that began at most `max_age` seconds ago."""
        oldest = time.monotonic() - max_age
        while True:
            due = self._scanned < max(oldest, time.monotonic() - self.interval)
            if due and (self._scan is None or self._scan.done()):
                self._scan = asyncio.create_task(self._rescan())
            if self._scanned >= oldest or self._scan is None:
                return
            scan = self._scan  # another request may start the next before this one wakes
            await self._in_time(asyncio.wait([scan]))
            if error := scan.result():
                raise error.with_traceback(None)

    async def _in_time(self, answer: Awaitable[object]) -> object:
        try:
            async with timeout(self._patience):
                return await answer
        except TimeoutError:
            raise UnavailableError(
                "The served folders do not answer. Check their storage."
            ) from None

    async def _rescan(self) -> HicserveError | None:
        """After an error no listing is recent, so every request scans again until it is mended."""
        started, awake = time.monotonic(), _clock.now()
        try:
            listing = await asyncio.to_thread(self._scanner.scan)
            separate_namesakes(self._merge_by, listing)
        except HicserveError as error:
            self._scanned = float("-inf")
            return error
        if same := listing.entries == self.listing.entries:
            listing.entries, listing.by_name = self.listing.entries, self.listing.by_name
        self.listing, self._scanned = listing, started
        self._sheets = dict(self._scanner.sheet_versions)
        self.interval = max(_RESCAN, (_clock.now() - awake) / _SCAN_SHARE)
        for listener in self.listeners:
            listener(not same)
        return None
