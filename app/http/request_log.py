"""Each request's id, timing, log line and count."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hicserve._wire.headers import CALL_ID, REQUEST_ID
from hicserve.app.http.metrics import Metrics

logger = logging.getLogger("hicserve.requests")

_USABLE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_CLIENT_LEFT = 499


class Observation:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        headers = Headers(scope=scope)
        request_id = scope["request_id"] = _usable(headers.get(REQUEST_ID)) or secrets.token_hex(8)
        call_id = scope["call_id"] = _usable(headers.get(CALL_ID)) or request_id

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (REQUEST_ID.encode(), request_id.encode()),
                    (CALL_ID.encode(), call_id.encode()),
                    (b"server-timing", b"app;dur=%.2f" % (1000 * (time.perf_counter() - started))),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        finally:
            seconds, status = time.perf_counter() - started, scope.get("status", _CLIENT_LEFT)
            self._metrics.record(getattr(scope.get("route"), "path", "other"), status, seconds)
            if logger.isEnabledFor(logging.INFO):
                facts = {"request_id": request_id, "status": status, "seconds": round(seconds, 6)}
                line = (request_id, scope["method"], scope["path"][:200], status, 1000 * seconds)
                logger.info("%s %s %r %d %.1f ms", *line, extra={"facts": facts})


def _usable(offered: str | None) -> str | None:
    return offered if offered and _USABLE_ID.fullmatch(offered) else None
