"""The mean of many windows, summed by the workers."""

import math

import numpy as np

from hicserve._wire import npy
from hicserve.app.delivery.stream_buffers import StreamBuffers
from hicserve.app.dispatch.pool import Pool
from hicserve.app.planning.plan import MatrixOutput
from hicserve.errors import InvalidRequestError
from hicserve.workers.protocol.jobs import PileUp
from hicserve.workers.protocol.windows import Windows

# Windows are grouped by position alone, so the order of summing never depends on the workers.
_ROWS_A_JOB = 512
_CELLS_A_JOB = 1 << 22
_BYTES_AT_ONCE = 64 << 20


async def pile_up(pool: Pool, buffers: StreamBuffers, output: MatrixOutput) -> list[bytes]:
    """The parts of an npy file."""
    (view,) = output.views
    jobs = [
        (pool.router.home(view, next(iter(some[:1]))), PileUp(view, some))
        for some in _group(output.windows, view.symmetric)
    ]
    # Each job answers with a float64 and an int64 array.
    answer = 16 * math.prod(output.item_shape)
    step = max(1, _BYTES_AT_ONCE // answer)
    async with buffers.hold(answer * (min(step, len(jobs)) + 1)):
        total, seen = np.zeros(output.item_shape), np.zeros(output.item_shape, np.int64)
        for start in range(0, len(jobs), step):
            for sums, counts in await pool.run(jobs[start : start + step]):
                total += sums
                seen += counts
        with np.errstate(all="ignore"):
            mean = (total / seen).astype(output.dtype)
    if np.isinf(mean).any():
        raise InvalidRequestError(f"The mean is too large for {output.dtype}. Use float64.")
    return [npy.header(mean.shape, output.dtype), mean.tobytes()]


def _group(windows: Windows, symmetric: bool) -> list[Windows]:
    bands = windows.stored_rows(symmetric)[0] // _ROWS_A_JOB
    order = np.lexsort((*windows.flips.T[::-1], *windows.first.T[::-1], bands))
    most = max(1, min(512, _CELLS_A_JOB // math.prod(windows.size[0].tolist())))
    runs = np.split(order, np.flatnonzero(np.diff(bands[order])) + 1)
    return [windows[run[k : k + most]] for run in runs for k in range(0, len(run), most)]
