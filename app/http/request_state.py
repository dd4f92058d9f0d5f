"""One request, as the routes see it."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import Request

from hicserve._wire import headers
from hicserve.app.service import Service

SCOPE_KEY = "hicserve.exchange"


@dataclass
class Exchange:
    service: Service
    request_id: str
    headers: Headers
    body: bytes
    cleanup: AsyncExitStack  # unwound once the reply is sent, or abandoned

    @property
    def framed(self) -> bool:
        return self.headers.get("accept") == headers.FRAMED


def exchange_of(request: Request) -> Exchange:
    exchange: Exchange = request.scope[SCOPE_KEY]
    return exchange
