"""Admitting a request, reading its body, and ending its work if its client goes away."""

import asyncio
import logging
from contextlib import AsyncExitStack

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from hicserve._genome.units import format_bytes
from hicserve.app.http.replies import problem_for
from hicserve.app.http.request_state import SCOPE_KEY, Exchange
from hicserve.app.service import Service
from hicserve.errors import HicserveError, InvalidRequestError, LimitError

logger = logging.getLogger("hicserve")

_ALWAYS_ADMITTED = ("/healthz", "/readyz", "/metrics")
# Most requests are over by then, and never pay for being watched.
_WATCH_AFTER = 0.05


class Intake:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        try:
            async with AsyncExitStack() as cleanup:
                exchange = Exchange(
                    service, scope["request_id"], Headers(scope=scope), b"", cleanup
                )
                scope[SCOPE_KEY] = exchange
                if scope["path"] not in _ALWAYS_ADMITTED:
                    cleanup.enter_context(service.requests.claim(1))
                if scope["method"] == "POST":
                    exchange.body = await self._read_body(exchange, receive)
                if (failure := service.failures.get(scope["call_id"])) is not None:
                    service.failures.drop(scope["call_id"])
                    raise failure
                with _Watch(receive):
                    await self._app(scope, receive, send)
        except HicserveError as error:
            await problem_for(error)(scope, receive, send)
        except Exception:
            logger.exception("Request %s failed.", scope["request_id"])
            if "status" not in scope:
                detail = f"The server failed. Its log has more, under {scope['request_id']}."
                await problem_for(HicserveError(detail))(scope, receive, send)

    async def _read_body(self, exchange: Exchange, receive: Receive) -> bytes:
        settings = self._service.settings
        declared = int(exchange.headers.get("content-length", 0))
        chunks: list[bytes] = []
        size = claimed = 0
        more = True
        while True:
            wanted = max(declared, size)
            if wanted > settings.max_body:
                limit = format_bytes(settings.max_body)
                raise LimitError(f"The body is over the limit of {limit} (--max-body). Split it.")
            if wanted > claimed:
                exchange.cleanup.enter_context(self._service.bodies.claim(wanted - claimed))
                claimed = wanted
            if not more:
                return b"".join(chunks)
            try:
                async with asyncio.timeout(settings.stall_timeout):
                    message = await receive()
            except TimeoutError:
                message = {"type": "timeout"}
            if message["type"] != "http.request":
                raise InvalidRequestError("The body stopped arriving. Send it whole.")
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            more = message.get("more_body", False)


class _Watch:
    """Cancels the enclosed work, quietly, when the client disconnects."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._task = asyncio.current_task()
        self._gone = False
        self._pending: asyncio.TimerHandle | asyncio.Task[None]

    def __enter__(self) -> None:
        self._pending = asyncio.get_running_loop().call_later(_WATCH_AFTER, self._begin)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._pending.cancel()
        if self._gone and self._task is not None and kind is asyncio.CancelledError:
            return self._task.uncancel() == 0
        return False

    def _begin(self) -> None:
        self._pending = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if self._task is not None:
            self._gone = True
            self._task.cancel()
