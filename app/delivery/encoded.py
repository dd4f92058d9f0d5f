"""One window as JSON, as a PNG image or as a sparse npz file, each made by a worker."""

import math

from starlette.responses import Response

from hicserve._wire.requests import MatrixRequest
from hicserve.app.http import replies
from hicserve.app.http.request_state import Exchange
from hicserve.app.planning.matrices import Plan
from hicserve.errors import InvalidRequestError, LimitError
from hicserve.workers.protocol import jobs

MEDIA_TYPES = {"json": "application/json", "png": "image/png", "npz": "application/x-npz"}


async def encode(exchange: Exchange, request: MatrixRequest, plan: Plan) -> Response:
    service, settings = exchange.service, exchange.service.settings
    _check(request, math.prod(plan.shape), settings.max_json_pixels)
    await plan.prepare(service)
    ((name, window),) = plan.items
    recipe = plan.recipes[name]
    job: jobs.Job[bytes]
    if request.format == "json":
        job = jobs.EncodeJson(recipe, window, request.dtype)
    elif request.format == "png":
        job = jobs.DrawHeatmap(recipe, window, request.scale, request.vmin, request.vmax)
    else:
        job = jobs.ReadSparse(recipe.view, window, request.dtype, settings.max_sparse_pixels)
    parts = [await service.pool.run_one(job, service.router.home(recipe.view, window))]
    manifest = plan.manifest(service)
    if request.format == "json":
        parts = [manifest.model_dump_json().encode()[:-1] + b',"matrix":', *parts, b"}"]
    return await replies.buffered(exchange, manifest, parts, MEDIA_TYPES[request.format])


def _check(request: MatrixRequest, pixels: int, max_json_pixels: int) -> None:
    if request.format == "json" and pixels > max_json_pixels:
        raise LimitError(
            f"{pixels:,} pixels are over the limit of {max_json_pixels:,} for JSON "
            "(--max-json-pixels). Use format=npy."
        )
    if request.format == "npz" and (request.transform or request.dtype == "float16"):
        raise InvalidRequestError("A sparse result takes no transform and no float16. Use npy.")
    if request.vmin is not None and request.vmax is not None and request.vmin >= request.vmax:
        raise InvalidRequestError("vmin must be less than vmax.")
