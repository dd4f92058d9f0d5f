"""The HiGlass tile protocol. As its viewers expect, one bad id is an entry, not an error reply."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from hicserve.app.catalog.listing import list_samples
from hicserve.app.dispatch.tasks import gather
from hicserve.app.http import replies
from hicserve.app.http.request_state import exchange_of
from hicserve.app.planning import tilesets
from hicserve.errors import HicserveError, LimitError, UnavailableError

router = APIRouter(prefix="/api/v1", tags=["higlass"])

_MOST_IDS = 1000
_TILE_BYTES = 360_000
_Ids = Annotated[list[str], Query(default_factory=list)]


async def _for_each(
    request: Request, ids: list[str], answer: Callable[[str], Awaitable[bytes]], each: int
) -> Response:
    exchange = exchange_of(request)
    service = exchange.service
    if len(ids) > _MOST_IDS:
        raise LimitError(f"At most {_MOST_IDS} ids go in one request.")
    await exchange.cleanup.enter_async_context(service.staging.hold(len(ids) * each))

    async def entry(name: str) -> bytes:
        try:
            value = await service.catalog.steadily(lambda: answer(name))
        except UnavailableError:
            raise
        except HicserveError as error:
            value = json.dumps({"error": str(error)}).encode()
        return b"%s:%s" % (json.dumps(name).encode(), value)

    entries = await gather(map(entry, dict.fromkeys(ids)))
    parts = [*(part for found in entries for part in (b",", found)), b"}"][bool(entries) :]
    nbytes = sum(map(len, parts))
    return replies.Streamed(
        exchange, b"{", replies.in_chunks(parts), nbytes, "application/json", {}
    )


@router.get("/tileset_info/")
async def tileset_info(request: Request, d: _Ids) -> Response:
    """The resolutions, weights and chromosomes of each tileset `d`."""
    catalog = exchange_of(request).service.catalog

    async def answer(uid: str) -> bytes:
        return json.dumps(await tilesets.tileset_info(catalog, uid)).encode()

    return await _for_each(request, d, answer, 0)


@router.get("/tiles/")
async def tiles(request: Request, d: _Ids) -> Response:
    """Each tile `d`, named UID.zoom.x.y[.transform]."""
    service = exchange_of(request).service
    return await _for_each(request, d, lambda name: tilesets.draw_tile(service, name), _TILE_BYTES)


@router.get("/chrom-sizes/", response_class=PlainTextResponse)
async def chrom_sizes(request: Request, id: str) -> Response:
    """A tileset's chromosomes, as TSV."""
    catalog = exchange_of(request).service.catalog
    info = await catalog.steadily(lambda: tilesets.tileset_info(catalog, id))
    return PlainTextResponse("".join(f"{name}\t{size}\n" for name, size in info["chromsizes"]))


@router.get("/tilesets/")
async def list_tilesets(
    request: Request,
    dt: _Ids,
    ac: str = "",
    limit: Annotated[int, Query(ge=1)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """The tilesets whose names hold `ac`, if `dt` admits matrices."""
    page = await list_samples(exchange_of(request).service.catalog, 0, 2**62, ac, brief=False)
    found = [sample for sample in page.samples if sample.resolutions and (not dt or "matrix" in dt)]

    def link(start: int) -> str:
        return str(request.url.include_query_params(offset=max(start, 0)))

    return {
        "count": len(found),
        "next": link(offset + limit) if offset + limit < len(found) else None,
        "previous": link(offset - limit) if offset else None,
        "results": [
            {
                "uuid": tilesets.uid_of(sample.name),
                "name": sample.name,
                "filetype": "cooler",
                "datatype": "matrix",
                "coordSystem": sample.assembly or "",
            }
            for sample in found[offset : offset + limit]
        ],
    }
