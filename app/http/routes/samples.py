"""What is served."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from starlette.datastructures import QueryParams

from hicserve._wire.replies import MaskedRegions, SampleInfo, SamplePage
from hicserve._wire.requests import MaskRequest, SampleRequest
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.listing import describe_sample, find_masked, list_samples
from hicserve.app.http import openapi
from hicserve.app.http.parsing import parse_either, parse_query
from hicserve.app.planning.limits import Limits

_ABOUT_MERGED = f"{SampleRequest.model_fields['merged'].description} It is JSON."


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
    async def sample(
        name: Annotated[str, Path(examples=["wildtype"])],
        merged: Annotated[str | None, Query(description=_ABOUT_MERGED)] = None,
    ) -> SampleInfo:
        """One sample's resolutions, chromosomes, weights, fields, total count and warnings."""
        given = {"sample": name} | ({} if merged is None else {"merged": merged})
        asked = parse_query(SampleRequest, QueryParams(given), limits)
        return await catalog.retry_on_change(lambda: describe_sample(catalog, asked))

    @router.post(
        "/v1/sample", openapi_extra=openapi.json_body(SampleRequest, example={"sample": "wildtype"})
    )
    async def sample_by_post(request: Request) -> SampleInfo:
        """As `/v1/samples/{name}`, for a `merged` that is too long for a URL."""
        asked = await parse_either(SampleRequest, request, limits)
        return await catalog.retry_on_change(lambda: describe_sample(catalog, asked))

    @openapi.get_or_post(
        router, "/v1/masked", MaskRequest, {"sample": "wildtype", "resolution": "4kb"}
    )
    async def masked(request: Request) -> MaskedRegions:
        """The runs of bins that have no usable weight. Only computing weights reads pixels."""
        asked = await parse_either(MaskRequest, request, limits)
        return await catalog.retry_on_change(lambda: find_masked(catalog, asked))

    return router
