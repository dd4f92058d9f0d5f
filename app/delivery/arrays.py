"""Carrying out a plan: into the client's segment, or as an npy stream in bounded memory."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack

from starlette.responses import Response

from hicserve._wire import npy
from hicserve._wire.headers import FRAMED, SEGMENT, SHARE_FROM
from hicserve.app.delivery.stream_buffers import Buffer
from hicserve.app.dispatch.tasks import discard
from hicserve.app.http import replies
from hicserve.app.http.request_state import Exchange
from hicserve.app.planning.matrices import Plan
from hicserve.app.service import Service
from hicserve.errors import FileChangedError
from hicserve.workers.protocol.jobs import Recipe, SegmentRef
from hicserve.workers.protocol.windows import Window

_PART_PER_WORKER = 8 << 20
# A strip needs the stored rows above it again, so a large window is cut in few, large strips.
_LARGEST_PART = 64 << 20

_Placed = tuple[Recipe, Window, int]
_Part = tuple[list[_Placed], int]


async def deliver(exchange: Exchange, plan: Plan) -> Response:
    """Status 201 is a result in the segment; 202 asks for a segment, or a larger one."""
    service, headers = exchange.service, exchange.headers
    segment = None
    if exchange.framed and SEGMENT in headers:
        segment = service.handover.find(headers[SEGMENT])
    if segment is not None and plan.nbytes <= segment.size:
        await plan.prepare(service)
        await _fill(service, plan, _place(plan, plan.items), len(plan.items), segment)
        return _manifest_alone(service, plan, 201)
    threshold = headers.get(SHARE_FROM, "")[:18] if exchange.framed else ""
    if threshold.isascii() and threshold.isdigit() and plan.nbytes >= int(threshold):
        return _manifest_alone(service, plan, 202)
    await plan.prepare(service)
    return await _stream(exchange, plan)


def _manifest_alone(service: Service, plan: Plan, status: int) -> Response:
    return Response(plan.manifest(service).model_dump_json() + "\n", status, None, FRAMED)


def _place(plan: Plan, items: list[tuple[str, Window]]) -> Iterator[_Placed]:
    size = plan.item_nbytes
    return ((plan.recipes[name], window, k * size) for k, (name, window) in enumerate(items))


async def _fill(
    service: Service, plan: Plan, placed: Iterable[_Placed], count: int, segment: SegmentRef
) -> None:
    dtype = plan.options.dtype
    jobs = await service.compute(count, lambda: service.router.fill_jobs(placed, segment, dtype))
    await service.pool.run(jobs)


def _parts(service: Service, plan: Plan) -> Iterator[_Part]:
    """The result in order, as runs of whole windows or as strips of one. The first is largest."""
    largest = min(_LARGEST_PART, service.settings.stream_memory // 8)
    if plan.item_nbytes <= largest or plan.options.transform:
        usual = min(largest, _PART_PER_WORKER * service.pool.size)
        count = max(1, usual // plan.item_nbytes)
        for start in range(0, len(plan.items), count):
            items = plan.items[start : start + count]
            yield list(_place(plan, items)), len(items) * plan.item_nbytes
        return
    row_nbytes = plan.item_nbytes // plan.item_shape[0]
    rows = max(1, largest // row_nbytes)
    for name, window in plan.items:
        for top in range(0, window.height, rows):
            strip = window.strip(top, min(rows, window.height - top))
            yield [(plan.recipes[name], strip, 0)], strip.height * row_nbytes


async def _stream(exchange: Exchange, plan: Plan) -> Response:
    """Workers fill one buffer while the other is sent. They never wait for the reader."""
    service = exchange.service
    parts = _parts(service, plan)
    opening = list(itertools.islice(parts, 2))

    async def fill(buffer: Buffer, part: _Part) -> tuple[Buffer, int]:
        while buffer.lent:  # rare, and ended by the stall timeout at the latest
            await asyncio.sleep(0.001)
        buffer.unsettled = True
        await _fill(service, plan, part[0], len(part[0]), buffer.segment.ref)
        buffer.unsettled = False
        return buffer, part[1]

    async with AsyncExitStack() as held:
        staged = service.staging.buffers(opening[0][1], len(opening))
        buffers = await held.enter_async_context(staged)
        filling = deque(asyncio.create_task(fill(*p)) for p in zip(buffers, opening, strict=True))
        held.callback(discard, filling)
        # An error in the first part can still be a proper reply.
        await filling[0]
        exchange.cleanup.push_async_exit(held.pop_all())

    async def chunks() -> AsyncIterator[bytes | memoryview]:
        while filling:
            try:
                buffer, nbytes = await filling[0]
            except FileChangedError:
                await service.catalog.recheck()
                raise
            filling.popleft()
            for chunk in buffer.chunks(nbytes):
                yield chunk
            if (part := next(parts, None)) is not None:
                filling.append(asyncio.create_task(fill(buffer, part)))

    head = npy.header(plan.shape, plan.options.dtype)
    return replies.result(
        exchange, plan.manifest(service), head, chunks(), plan.nbytes, replies.NPY
    )
