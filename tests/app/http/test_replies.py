"""Sending a body."""

import asyncio

from hicserve.app.delivery.arrays import Body
from hicserve.app.http.replies import NPY, Streamed
from hicserve.app.http.request_state import RequestState


def test_a_stalled_send_ends_even_where_the_kernel_keeps_the_connection(caplog):
    async def send(message):
        if message.get("body") == b"values":
            await asyncio.Event().wait()

    scope = {"headers": []}
    RequestState(scope, stall_timeout=0.01)
    asyncio.run(asyncio.wait_for(Streamed(Body.of([b"values"]), NPY)(scope, None, send), 5))
    assert "stopped reading" in caplog.text
