"""One window as JSON, as a PNG image or as a sparse npz file, each made by a worker."""

from hicserve._wire.requests import MatrixRequest
from hicserve.app.dispatch.pool import Pool
from hicserve.app.planning.plan import MatrixOutput
from hicserve.workers.protocol import jobs


async def encode(
    pool: Pool, output: MatrixOutput, request: MatrixRequest, max_sparse_pixels: int
) -> bytes:
    (view,), (window,) = output.views, output.windows
    job: jobs.Job[bytes]
    if request.format == "json":
        job = jobs.EncodeJson(view, window, request.dtype)
    elif request.format == "png":
        job = jobs.DrawHeatmap(view, window, request.scale, request.vmin, request.vmax)
    else:
        job = jobs.ReadSparse(view, window, request.dtype, max_sparse_pixels)
    return await pool.run_one(job)
