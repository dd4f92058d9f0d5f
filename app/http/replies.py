"""HTTP replies: results with their manifest, and problem documents."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from http import HTTPStatus

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hicserve._wire.headers import FRAMED, MANIFEST
from hicserve._wire.replies import Manifest
from hicserve.app.http.request_state import Exchange
from hicserve.errors import HicserveError, UnavailableError

logger = logging.getLogger("hicserve")

PROBLEM = "application/problem+json"
NPY = "application/x-npy"
_CHUNK = 1 << 20
# Proxies refuse large headers.
_MANIFEST_HEADER_BYTES = 3000


def problem(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    extra = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})
    return Response(json.dumps(body), status, extra | (headers or {}), PROBLEM)


def problem_for(error: HicserveError) -> Response:
    return problem(error.status, error.code, str(error))


class Streamed(Response):
    """A body of known length. If it breaks off, the connection is cut short of that length."""

    def __init__(
        self,
        exchange: Exchange,
        head: bytes,
        chunks: AsyncIterator[bytes | memoryview],
        nbytes: int,
        media_type: str,
        headers: dict[str, str],
    ) -> None:
        super().__init__(
            None, 200, headers | {"content-length": str(len(head) + nbytes)}, media_type
        )
        self._exchange = exchange
        self._head = head
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request_id = self._exchange.service, self._exchange.request_id
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self._head, "more_body": True})
        try:
            async for chunk in self._chunks:
                async with asyncio.timeout(service.settings.stall_timeout):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            async with asyncio.timeout(service.settings.stall_timeout):
                await send({"type": "http.response.body"})
        except HicserveError as error:
            logger.warning("Stream %s broke off: %s", request_id, error)
            if not isinstance(error, UnavailableError):
                service.failures.put(scope["call_id"], type(error)(str(error)))
        except TimeoutError:
            logger.warning("Stream %s was dropped: its client stopped reading.", request_id)


def result(
    exchange: Exchange,
    manifest: Manifest,
    head: bytes,
    chunks: AsyncIterator[bytes | memoryview],
    nbytes: int,
    media_type: str,
) -> Response:
    """A result, with its manifest in a header, or on a first line for the Python client."""
    if exchange.framed:
        line = manifest.model_dump_json().encode() + b"\n"
        return Streamed(exchange, line + head, chunks, nbytes, FRAMED, {})
    return Streamed(exchange, head, chunks, nbytes, media_type, {MANIFEST: _header(manifest)})


async def buffered(
    exchange: Exchange, manifest: Manifest, parts: list[bytes], media_type: str
) -> Response:
    """A result that is already whole in memory."""
    nbytes = sum(map(len, parts))
    await exchange.cleanup.enter_async_context(exchange.service.staging.hold(nbytes))
    return result(exchange, manifest, b"", in_chunks(parts), nbytes, media_type)


async def in_chunks(parts: list[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            yield part[start : start + _CHUNK]


def _header(manifest: Manifest) -> str:
    """The manifest as ASCII JSON, with its lists cut short if it is too long."""
    longest = max(len(manifest.samples), len(manifest.windows), len(manifest.warnings))
    keep = min(longest, 64)
    while True:
        names = list(manifest.samples)[:keep]
        facts = {
            "shape": manifest.shape,
            "dtype": manifest.dtype,
            "samples": {name: vars(manifest.samples[name]) for name in names},
            "windows": manifest.windows[:keep],
            "warnings": manifest.warnings[:keep],
            **({"truncated": True} if keep < longest else {}),
        }
        text = json.dumps(facts, separators=(",", ":")).replace("\x7f", "\\u007f")
        if len(text) <= _MANIFEST_HEADER_BYTES or not keep:
            return text
        keep //= 2
