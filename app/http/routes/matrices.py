"""Matrices: one, a batch, or a pile-up."""

from fastapi import APIRouter, Request, Response

from hicserve._wire.replies import Manifest
from hicserve._wire.requests import BatchRequest, MatrixRequest, PileupRequest
from hicserve.app.delivery.arrays import deliver
from hicserve.app.delivery.encoded import MEDIA_TYPES, encode
from hicserve.app.delivery.pileups import pile_up
from hicserve.app.http import openapi
from hicserve.app.http.parsing import parse_body, parse_query
from hicserve.app.http.replies import NPY
from hicserve.app.http.request_state import exchange_of
from hicserve.app.planning.matrices import count_items, plan_batch, plan_matrix

router = APIRouter(tags=["matrices"], default_response_class=Response)

_MANIFEST = {"schema": openapi.reference(Manifest)}
_ENCODED = dict.fromkeys([NPY, *MEDIA_TYPES.values()], openapi.BINARY)
_EXAMPLE = {"sample": "wildtype", "region": "chr1:2M-4M"}


@router.get(
    "/v1/matrix",
    openapi_extra=openapi.query_parameters(MatrixRequest, **_EXAMPLE, resolution="64kb"),
    responses={200: {"content": _ENCODED | {"application/json": _MANIFEST}}},
)
async def matrix(request: Request) -> Response:
    """One window, (H, W). The `hicserve-manifest` header says which bins and weights were used."""
    exchange = exchange_of(request)
    service = exchange.service
    query = parse_query(MatrixRequest, request.query_params, service.settings)

    async def attempt() -> Response:
        plan = await plan_matrix(service, query)
        return await (
            deliver(exchange, plan) if query.format == "npy" else encode(exchange, query, plan)
        )

    return await service.catalog.steadily(attempt)


@router.post(
    "/v1/batch",
    openapi_extra=openapi.json_body(
        BatchRequest,
        grid={
            "samples": ["wildtype", "cohesin_depleted"],
            "regions": ["chr1:1280k-2560k", ["chr2", 0, 1_280_000]],
            "resolution": 64_000,
        },
        items={"items": [_EXAMPLE | {"region2": "chr2:0-2M"}], "resolution": "16kb"},
    ),
    responses={200: {"content": {NPY: openapi.BINARY, "application/json": _MANIFEST}}},
)
async def batch(request: Request) -> Response:
    """One npy array: (samples, regions, H, W), or (items, H, W)."""
    exchange = exchange_of(request)
    service = exchange.service
    body = await parse_body(BatchRequest, exchange)
    exchange.cleanup.enter_context(service.windows.claim(count_items(body)))

    async def attempt() -> Response:
        plan = await plan_batch(service, body)
        if body.dry_run:
            return Response(plan.manifest(service).model_dump_json(), media_type="application/json")
        return await deliver(exchange, plan)

    return await service.catalog.steadily(attempt)


@router.post(
    "/v1/pileup",
    openapi_extra=openapi.json_body(
        PileupRequest,
        loops={
            "sample": "wildtype",
            "features": [["chr1:2000k-2004k", "chr1:2400k-2404k"]],
            "flank": "40kb",
            "resolution": 4000,
            "over_expected": True,
        },
    ),
    responses={200: {"content": {NPY: openapi.BINARY}}},
)
async def pileup(request: Request) -> Response:
    """The mean of the finite values in the windows around regions, or pairs of regions."""
    exchange = exchange_of(request)
    body = await parse_body(PileupRequest, exchange)
    exchange.cleanup.enter_context(exchange.service.windows.claim(len(body.features)))
    return await exchange.service.catalog.steadily(lambda: pile_up(exchange, body))
