"""Range requests for one URL: side by side, and again after a failure that may pass.

An error never quotes a URL, or a library's message, which might.
"""

import asyncio
import atexit
import errno
import functools
import gc
import random
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from hicserve._extras import require
from hicserve.errors import FileChangedError, RemoteFileError, UnreadableFileError
from hicserve.workers import progress
from hicserve.workers.readers.remote import replies
from hicserve.workers.readers.remote.addresses import BucketAddress, Reply, WebAddress
from hicserve.workers.readers.remote.replies import Refusal, Setback, Stamp

Outcome = TypeVar("Outcome")

_ATTEMPTS = 3
_AT_ONCE = 8
# The timeout starts again with each so many bytes, and the job's timeout with each so many.
_STEADY, _PROGRESS = 1 << 10, 1 << 16
# How long one request waits in all for a host that asks for it, and the longest pause it is given.
_PATIENCE, _LONGEST_PAUSE = 30.0, 600.0
# A file that is overwritten during a reply leaves no mark on it. After so long, the host is asked.
_LONG_TRANSFER = 0.25
_CHANGED = (
    "its remote file has changed. Try again. If this lasts, the host's ETag varies between "
    "replies, and the file must be downloaded."
)


class Host:
    """The way to one file.

    Attributes
    ----------
    latency
        The fewest seconds that a reply has taken to begin.
    rate
        The most bytes a second that a `fetch` has brought.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self._address = (BucketAddress if url.startswith("s3://") else WebAddress)(url)
        self._timeout = timeout
        self._not_before = 0.0
        self._longest_transfer = 0.0
        self.latency = float("inf")
        self.rate = 0.0

    async def stamp(self) -> Stamp:
        """The file's state now. This is a GET, since a URL is signed for one method."""
        return (await self._request(0, 1, afresh=True)).stamp

    def fetch(self, content: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes from each start to each end, all of the file's state `content`.

        Each reply is held to that state, since hosts differ in the conditions that they obey.
        """

        async def one(turns: asyncio.Semaphore, start: int, end: int) -> bytes:
            parts = []
            async with turns:
                while start < end:
                    reply = await self._request(start, end)
                    if not reply.stamp.matches(content):
                        raise FileChangedError(_CHANGED)
                    parts.append(reply.data)
                    start += len(reply.data)
            return b"".join(parts)

        async def together() -> list[bytes]:
            turns = asyncio.Semaphore(_AT_ONCE)
            tasks = [asyncio.create_task(one(turns, *edges)) for edges in ranges]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

        self._longest_transfer, started = 0.0, time.perf_counter()
        found = run(together())
        self.rate = max(self.rate, sum(map(len, found)) / (time.perf_counter() - started))
        if self._longest_transfer > _LONG_TRANSFER and not run(self.stamp()).matches(content):
            raise FileChangedError(_CHANGED)
        return found

    async def _request(self, start: int, end: int, afresh: bool = False) -> Reply:
        failures, give_up = 0, time.monotonic() + _PATIENCE
        while True:
            pause = self._not_before - time.monotonic()
            if pause > 0 and self._not_before > give_up:
                raise RemoteFileError(f"its host is busy, and asks to wait {pause:.0f} s more.")
            await asyncio.sleep(max(pause, 0))
            try:
                send = functools.partial(self._send, start, end)
                return await self._address.request(send, afresh)
            except Refusal as refusal:
                error = UnreadableFileError(f"{refusal}.")
                error.errno = errno.EACCES  # it says nothing of the file's content
                raise error from None
            except ValueError:
                raise UnreadableFileError("its URL is malformed.") from None
            except Setback as setback:
                if setback.wait is not None:
                    until = time.monotonic() + min(max(setback.wait, 0.5), _LONGEST_PAUSE)
                    self._not_before = max(self._not_before, until)
                    continue
                failures += 1
                if failures == _ATTEMPTS:
                    message = f"its host failed {_ATTEMPTS} times ({setback}). Check the network."
                    raise RemoteFileError(message) from None
            await asyncio.sleep(random.uniform(0.1, 0.3) * failures)

    async def _send(self, start: int, end: int, url: Any, **options: Any) -> Reply:
        aiohttp = require("aiohttp", "remote")
        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        loop = asyncio.get_running_loop()
        try:
            sent = time.perf_counter()
            async with (
                asyncio.timeout(self._timeout) as limit,
                _session().get(url, headers=headers, **options) as reply,
            ):
                begun = time.perf_counter()
                self.latency = min(self.latency, begun - sent)

                def renew() -> None:
                    limit.reschedule(loop.time() + self._timeout)

                if reply.status not in (200, 206, 416):
                    said = await _read(reply, 1 << 12, lambda: None)
                    raise replies.failure(reply.status, reply.headers, said)
                stamp, length = replies.announced(reply.status, reply.headers, start, end)
                body = await _read(reply, 2 * length + 1024, renew) if length else b""
        except aiohttp.ClientConnectorCertificateError:
            raise Refusal("its host's certificate is not trusted. Check SSL_CERT_FILE") from None
        except (aiohttp.InvalidURL, aiohttp.RedirectClientError, aiohttp.TooManyRedirects) as error:
            raise Refusal(f"its URL leads to no file ({type(error).__name__})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Setback(type(error).__name__) from None
        self._longest_transfer = max(self._longest_transfer, time.perf_counter() - begun)
        data = replies.unpacked(body, reply.headers, length)
        return Reply(stamp, data, reply.url if reply.history else None)


@functools.lru_cache(1024)
def host_for(url: str, timeout: float) -> Host:
    return Host(url, timeout)


async def _read(reply: Any, most: int, renew: Callable[[], None]) -> bytes:
    """A reply's body, or somewhat over `most` bytes of it."""
    parts, count = [], 0
    while count <= most and (part := await reply.content.readany()):
        parts.append(part)
        before, count = count, count + len(part)
        if count // _STEADY > before // _STEADY:
            renew()
        if count // _PROGRESS > before // _PROGRESS:
            progress.report()
    return b"".join(parts)


def run(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """The loop runs in the caller's thread, and only while there is something to wait for."""
    # h5py holds its lock while it waits for us. If one of the loop's helper threads collected an
    # h5py object meanwhile, it would wait for that lock.
    gc.disable()
    try:
        # The first turn notices the connections that hosts have closed since the last.
        _loop().run_until_complete(asyncio.sleep(0))
        return _loop().run_until_complete(work)
    finally:
        gc.enable()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


@functools.cache
def _session() -> Any:
    aiohttp = require("aiohttp", "remote")
    session = aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(),
        trust_env=True,
        auto_decompress=False,
        requote_redirect_url=False,
        read_bufsize=1 << 20,
    )
    atexit.register(lambda: run(session.close()))
    return session
