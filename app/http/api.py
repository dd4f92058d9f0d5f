"""The ASGI application."""

import functools
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from hicserve._messages import quote
from hicserve._version import __version__
from hicserve._wire import headers
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.delivery.segment_socket import SegmentSocket
from hicserve.app.delivery.stream_buffers import StreamBuffers
from hicserve.app.dispatch.budgets import Budget
from hicserve.app.dispatch.pool import Pool
from hicserve.app.http import openapi
from hicserve.app.http.access import Access
from hicserve.app.http.admission import Admission
from hicserve.app.http.metrics import Metrics
from hicserve.app.http.replies import problem, problem_for
from hicserve.app.http.request_log import RequestLog
from hicserve.app.http.routes import higlass, matrices, operations, samples
from hicserve.app.settings import Settings
from hicserve.errors import InvalidRequestError


def create_app(
    settings: Settings,
    catalog: Catalog,
    pool: Pool,
    segments: SegmentSocket,
    buffers: StreamBuffers,
) -> ASGIApp:
    requests = Budget(settings.max_requests, "requests (--max-requests)")
    queued = Budget(settings.max_queued, "windows (--max-queued)")
    metrics = Metrics(pool, requests, buffers.budget, segments)
    api = FastAPI(
        title="hicserve",
        version=__version__,
        summary="Hi-C contact matrices by region. Coordinates are 0-based and half-open.",
        redoc_url=None,
        redirect_slashes=False,
    )
    api.include_router(matrices.routes(catalog, pool, segments, buffers, queued, settings))
    api.include_router(samples.routes(catalog, settings))
    api.include_router(higlass.routes(catalog, pool, buffers, settings))
    api.include_router(operations.routes(pool, segments, metrics.registry))
    api.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    api.openapi = functools.cache(lambda: openapi.describe(api))  # type: ignore[method-assign]
    api.add_exception_handler(HTTPException, _no_route)
    api.add_exception_handler(RequestValidationError, _bad_parameter)

    # The last one added is the first to see a request.
    api.add_middleware(
        Admission, requests=requests, max_body=settings.max_body, on_file_change=catalog.recheck
    )
    api.add_middleware(Access, settings=settings)
    if settings.cors_origin:
        api.add_middleware(
            CORSMiddleware,
            allow_origins=[origin.rstrip("/") for origin in settings.cors_origin],
            allow_methods=["GET", "POST"],
            allow_headers=["authorization", "content-type"],
            # HiGlass sends its requests with credentials. We use no cookies.
            allow_credentials=True,
            expose_headers=[headers.MANIFEST, headers.REQUEST_ID],
        )
    return RequestLog(api, metrics, settings.stall_timeout)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = f"No route for {request.method} {quote(request.scope['path'])}. See /docs."
    return problem(error.status_code, "unknown_route", detail, dict(error.headers or {}))


async def _bad_parameter(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return problem_for(InvalidRequestError(f"{first['loc'][-1]}: {first['msg']}."))
