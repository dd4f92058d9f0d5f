"""What is served."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request

from hicserve._wire.replies import MaskedRegions, SampleInfo, SamplePage
from hicserve._wire.requests import MaskRequest
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.listing import describe_sample, find_masked, list_samples
from hicserve.app.http import openapi
from hicserve.app.http.parsing import parse_query
from hicserve.app.planning.limits import Limits


def routes(catalog: Catalog, limits: Limits) -> APIRouter:
    router = APIRouter(tags=["samples"])

    @router.get("/v1/samples")
    async def samples(
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
        search: Annotated[str, Query(description="Part of a name, file name or metadata.")] = "",
        brief: Annotated[
            bool, Query(description="Names and formats only, which is quicker.")
        ] = False,
    ) -> SamplePage:
        """A page of samples in order of name. Unreadable files are listed with the reason."""
        return await list_samples(catalog, offset, limit, search, brief)

    @router.get("/v1/samples/{name:path}")
    async def sample(name: Annotated[str, Path(examples=["wildtype"])]) -> SampleInfo:
        """One sample's resolutions, chromosomes, weights, fields, total count and warnings."""
        return await catalog.retry_on_change(lambda: describe_sample(catalog, name))

    @router.get(
        "/v1/masked",
        openapi_extra=openapi.query_parameters(MaskRequest, sample="wildtype", resolution="4kb"),
    )
    async def masked(request: Request) -> MaskedRegions:
        """The runs of bins that have no usable weight. No pixel is read."""
        query = parse_query(MaskRequest, request.query_params, limits)
        return await catalog.retry_on_change(lambda: find_masked(catalog, query))

    return router
