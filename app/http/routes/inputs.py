"""Genomes and tracks: which are served, and one region of one."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hicserve._wire.replies import InputSummary
from hicserve._wire.requests import SequenceRequest, TrackRequest
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.inputs import find_inputs, list_inputs
from hicserve.app.http import openapi
from hicserve.app.http.array_replies import ArrayReplies
from hicserve.app.http.parsing import parse_query
from hicserve.app.http.replies import NPY
from hicserve.app.http.request_state import state_of
from hicserve.app.planning.limits import Limits
from hicserve.app.planning.single_inputs import plan_sequence, plan_track

_Brief = Annotated[bool, Query(description="Names only, which opens no file.")]


def routes(catalog: Catalog, arrays: ArrayReplies, limits: Limits) -> APIRouter:
    router = APIRouter(tags=["genomes and tracks"])

    @router.get("/v1/genomes")
    async def genomes(brief: _Brief = False) -> list[InputSummary]:
        """The genomes in order of name. Unreadable files are listed with the reason."""
        return await list_inputs(catalog, "genome", brief)

    @router.get("/v1/tracks")
    async def tracks(brief: _Brief = False) -> list[InputSummary]:
        """The bigWig tracks in order of name. Unreadable files are listed with the reason."""
        return await list_inputs(catalog, "track", brief)

    @router.get(
        "/v1/sequence",
        response_class=Response,
        openapi_extra=openapi.query_parameters(
            SequenceRequest, genome="genome", region="chr1:0-60"
        ),
        responses={
            200: {"content": {"text/plain": {"schema": {"type": "string"}}, NPY: openapi.BINARY}}
        },
    )
    async def sequence(request: Request) -> Response:
        """A region's bases, in upper case."""
        query = parse_query(SequenceRequest, request.query_params, limits)
        deliver = arrays.deliver if query.format == "npy" else arrays.deliver_text

        async def attempt() -> Response:
            (genome,) = (await find_inputs(catalog, "genome", [query.genome])).values()
            return await deliver(state_of(request.scope), plan_sequence(query, genome, limits))

        return await catalog.retry_on_change(attempt)

    @router.get(
        "/v1/track",
        response_class=Response,
        openapi_extra=openapi.query_parameters(
            TrackRequest, track="ctcf", region="chr1:0-2M", resolution=1000
        ),
        responses={200: {"content": {NPY: openapi.BINARY}}},
    )
    async def track(request: Request) -> Response:
        """The exact mean of each bin, counted from the region's start."""
        query = parse_query(TrackRequest, request.query_params, limits)

        async def attempt() -> Response:
            (file,) = (await find_inputs(catalog, "track", [query.track])).values()
            return await arrays.deliver(state_of(request.scope), plan_track(query, file, limits))

        return await catalog.retry_on_change(attempt)

    return router
